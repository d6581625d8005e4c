#include "sim/decode/decoder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/decode/lanewise.hpp"
#include "sim/machine/special_registers.hpp"

namespace sim {

namespace {

using Kind = ptx::Operand::Kind;

std::vector<std::string_view> words_of(std::string_view mnemonic) {
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < mnemonic.size(); at += words.back().size() + 1)
    words.push_back(mnemonic.substr(at, mnemonic.find('.', at) - at));
  return words;
}

}  // namespace

Decoder::Decoder(FunctionContext& context, const ptx::Instruction& instruction,
                 std::string_view opcode)
    : context_(context), instruction_(instruction), modifiers_(words_of(instruction.mnemonic)) {
  for (const std::string_view word : words_of(opcode)) take(word);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<int> Decoder::take_any(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return std::nullopt;
  const auto index = static_cast<int>(std::ranges::find(modifiers, *found) - modifiers.begin());
  modifiers_.erase(found);
  return index;
}

int Decoder::take_one(std::initializer_list<std::string_view> modifiers) {
  const auto index = take_any(modifiers);
  if (!index)
    refuse(fmt::format("only forms with a modifier such as .{} are modelled", *modifiers.begin()));
  return *index;
}

std::optional<std::string_view> Decoder::take_prefixed(std::string_view prefix) {
  const auto found = std::ranges::find_if(
      modifiers_, [&](std::string_view modifier) { return modifier.starts_with(prefix); });
  if (found == modifiers_.end()) return std::nullopt;
  const std::string_view rest = found->substr(prefix.size());
  modifiers_.erase(found);
  return rest;
}

std::optional<ptx::Type> Decoder::take_optional_type() {
  const auto found = std::ranges::find_if(
      modifiers_, [](std::string_view name) { return ptx::find_type(name).has_value(); });
  if (found == modifiers_.end()) return std::nullopt;
  const auto type = ptx::find_type(*found);
  modifiers_.erase(found);
  return type;
}

ptx::Type Decoder::take_type() {
  const auto type = take_optional_type();
  if (!type) refuse("its type is missing or not modelled");
  return *type;
}

Space Decoder::take_space() {
  constexpr Space kSpaces[] = {Space::global, Space::constant,       Space::shared,
                               Space::shared, Space::shared_cluster, Space::local,
                               Space::param,  Space::param,          Space::param};
  const auto index = take_any({"global", "const", "shared", "shared::cta", "shared::cluster",
                               "local", "param", "param::entry", "param::func"});
  return index ? kSpaces[*index] : Space::generic;
}

int Decoder::take_vector() { return 1 << (take_any({"v2", "v4", "v8"}).value_or(-1) + 1); }

std::optional<Rounding> Decoder::take_rounding() {
  const auto index = take_any({"rn", "rz", "rm", "rp", "rna"});
  return index ? std::optional(static_cast<Rounding>(*index)) : std::nullopt;
}

MemoryOrder Decoder::take_ordering(MemoryOrder order) {
  enum class Semantics : std::uint8_t { weak, is_volatile, relaxed, acquire, release, acq_rel, sc };
  if (const auto index =
          take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"})) {
    const auto given = static_cast<Semantics>(*index);
    order.is_strong = given != Semantics::weak;
    order.acquires = given == Semantics::acquire || given >= Semantics::acq_rel;
    order.releases = given >= Semantics::release;
  }
  if (const auto scope = take_any({"cta", "cluster", "gpu", "sys", "gl"}))
    order.scope = std::min(static_cast<Scope>(*scope), Scope::gpu);
  return order;
}

Caching Decoder::take_caching() {
  if (take("nc")) return Caching::non_coherent;
  return take_any({"cg", "cv"}) ? Caching::l2 : Caching::l1;
}

bool Decoder::take_cache_hints() {
  const bool has_policy = take("L2::cache_hint");
  while (take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"}) || take_prefixed("L1::") ||
         take_prefixed("L2::")) {
  }
  return has_policy;
}

int Decoder::take_cta_group() {
  return take_any({"cta_group::1", "cta_group::2"}).value_or(-1) + 1;
}

const ptx::Operand& Decoder::peek() const {
  require(has_operand(), "it has too few operands");
  return instruction_.operands[next_];
}

const ptx::Operand& Decoder::next() {
  const ptx::Operand& operand = peek();
  ++next_;
  return operand;
}

std::span<const ptx::Operand> Decoder::next_parts() {
  const ptx::Operand& operand = next();
  if (operand.kind == Kind::list || operand.kind == Kind::pair) return operand.parts;
  return {&operand, 1};
}

std::int64_t Decoder::next_immediate() {
  require(peek().kind == Kind::integer, "an operand must be an immediate");
  return next().value;
}

Arg Decoder::address_constant(const Symbol& symbol, std::int64_t offset, std::uint8_t slots) {
  const std::uint64_t address = symbol.address + offset;
  if (symbol.space != Space::shared) {
    return context_.builder.constant(std::to_string(address), slots,
                                     [=](const Warp&, int) { return address; });
  }
  const bool dynamic = symbol.is_dynamic_shared;
  return context_.builder.constant(
      fmt::format("{} {}", dynamic ? "dynamic" : "static", address), slots,
      [=](const Warp& warp, int) {
        const std::uint64_t start = dynamic ? warp.cluster().program().dynamic_shared_start : 0;
        return (static_cast<std::uint64_t>(warp.cta().rank()) << kRankShift) + start + address;
      });
}

Arg Decoder::address_of_variable(const Symbol& symbol, std::int64_t offset, std::uint8_t slots) {
  if (symbol.space != Space::local || context_.function.is_entry)
    return address_constant(symbol, offset, slots);
  return derive(context_.builder.frame().base,
                each_lane([from_base = symbol.address + offset](const Sources& s) {
                  return s[0] + from_base;
                }),
                slots == 1 ? ptx::kB32 : ptx::kB64);
}

Arg Decoder::derive(Arg source, Action action, const ptx::Type& type) {
  const Arg result = context_.new_register(type);
  std::vector<Arg> interrupted = std::exchange(args_, {});
  write(result);
  read(source);
  emit(action);
  args_ = std::move(interrupted);
  return result;
}

Arg Decoder::value_of(const ptx::Operand& operand, const ptx::Type& type) {
  const std::uint8_t slots = std::min<std::uint8_t>(slots_for(type), 2);
  if (operand.kind != Kind::name)
    return address_constant({.address = literal_bits(operand, type)}, 0, slots);
  if (const auto found = context_.find_register(scope(), operand.name)) {
    require(operand.value == 0, "only an address may add to a register");
    return operand.negated ? derive(*found, lanewise<bool, bool>([](bool value) { return !value; }))
                           : *found;
  }
  if (auto special = special_register(operand.name, context_.builder.module().syntax()))
    return context_.builder.constant(std::string(operand.name), slots, std::move(special));
  if (const auto symbol = context_.find_variable(scope(), operand.name))
    return address_of_variable(*symbol, operand.value, slots);

  const auto& functions = context_.builder.module().syntax().functions;
  const auto function = functions.find(operand.name);
  if (function == functions.end())
    refuse(fmt::format("{} is not defined, or not modelled", operand.name));
  context_.builder.include(function->second);
  return address_constant({.address = address_of(function->second)}, 0, slots);
}

Arg Decoder::sized(Arg arg, const ptx::Type& type, Width width) const {
  require(arg.slots == slots_for(type) ||
              (width == Width::at_least && arg.slots == 2 && type.bits <= 32),
          "an operand has the wrong width");
  return arg;
}

int Decoder::read(Arg arg) {
  arg.read = true;
  args_.push_back(arg);
  return static_cast<int>(args_.size()) - 1;
}

int Decoder::write(Arg arg) {
  arg.written = true;
  args_.push_back(arg);
  return static_cast<int>(args_.size()) - 1;
}

int Decoder::read(const ptx::Operand& operand, const ptx::Type& type, Width width) {
  return read(sized(value_of(operand, type), type, width));
}

int Decoder::write(const ptx::Operand& operand, const ptx::Type& type, Width width) {
  if (operand.kind == Kind::sink) return write(context_.new_register(type));
  const auto found = context_.find_register(scope(), operand.name);
  if (!found) refuse("a result must go to a declared register");
  return write(sized(*found, type, width));
}

int Decoder::modify(const ptx::Operand& operand, const ptx::Type& type) {
  const int index = write(operand, type);
  args_[index].read = true;
  return index;
}

int Decoder::literal(std::uint64_t bits, const ptx::Type& type) {
  return read(address_constant({.address = bits}, 0, slots_for(type)));
}

AddressOperand Decoder::address(const ptx::Operand& operand, Space space) {
  require(operand.kind == Kind::address, "an operand must be an address in brackets");
  const ptx::Operand& base = operand.parts.front();
  if (base.kind != Kind::name) return {.arg = read(base, ptx::kB64), .space = space};
  if (const auto found = context_.find_register(scope(), base.name))
    return {.arg = read(*found), .space = space, .offset = base.value};
  const auto symbol = context_.find_variable(scope(), base.name);
  if (!symbol) refuse(fmt::format("{} is not defined", base.name));
  const Symbol origin{.space = symbol->space, .is_dynamic_shared = symbol->is_dynamic_shared};
  return {.arg = read(origin.space == Space::local ? context_.builder.frame().base
                                                   : address_constant(origin, 0, 2)),
          .space = symbol->space,
          .offset = static_cast<std::int64_t>(symbol->address + base.value)};
}

int Decoder::tmem_address() {
  require(peek().kind == Kind::address, "an operand must be an address in brackets");
  ptx::Operand base = next().parts.front();
  const auto offset =
      base.kind == Kind::name ? static_cast<std::uint32_t>(std::exchange(base.value, 0)) : 0;
  const Arg arg = sized(value_of(base, ptx::kB32), ptx::kB32, Width::exactly);
  if (offset == 0) return read(arg);
  return read(derive(arg, lanewise<std::uint32_t, std::uint32_t>(
                              [offset](std::uint32_t value) { return value + offset; })));
}

void Decoder::write_pair(const ptx::Type& first, const ptx::Type& second) {
  const auto parts = next_parts();
  require(!parts.empty() && parts.size() <= 2, "it has one or two results");
  write(parts[0], first);
  write(parts.size() == 2 ? parts[1] : ptx::Operand{.kind = Kind::sink}, second);
}

Op& Decoder::emit(Action action, Convergence convergence) {
  Op op{.action = action,
        .args = std::exchange(args_, {}),
        .convergence = convergence,
        .mnemonic = instruction_.mnemonic,
        .ptx_line = instruction_.ptx_line,
        .source_line = instruction_.source_line};
  if (instruction_.guard) {
    op.guard = context_.find_register(scope(), instruction_.guard->name);
    if (!op.guard)
      throw Unsupported(fmt::format("{}:{}: the guard is not a declared register",
                                    context_.builder.module().syntax().name,
                                    instruction_.ptx_line));
    op.guard->read = true;
    op.guard_negated = instruction_.guard->negated;
  }
  return context_.ops.emplace_back(std::move(op));
}

void Decoder::refuse(std::string_view reason) const { throw Unsupported(std::string(reason)); }

void Decoder::require_all_taken() const {
  if (!modifiers_.empty()) refuse(fmt::format(".{} is not modelled", modifiers_.front()));
  require(!has_operand(), "it has too many operands");
}

void decode_instruction(FunctionContext& context, const ptx::Instruction& instruction) {
  const auto ops_before = std::ssize(context.ops);
  try {
    const auto [opcode, decode] = context.builder.module().find_instruction(instruction.mnemonic);
    Decoder decoder(context, instruction, opcode);
    decode(decoder);
    decoder.require_all_taken();
  } catch (const Unsupported& refusal) {
    context.ops.erase(context.ops.begin() + ops_before, context.ops.end());
    std::vector<std::string>& refusals = context.builder.program().refusals;
    refusals.push_back(fmt::format("cannot run {}: {}", instruction.mnemonic, refusal.what()));
    Decoder(context, instruction, {}).emit([index = refusals.size() - 1](Warp& warp, const Op&) {
      throw Unsupported(warp.cluster().program().refusals[index]);
    });
  }
}

}  // namespace sim
