#include "sim/decode/module.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/decode/program_builder.hpp"
#include "sim/numerics/float_format.hpp"

namespace sim {

using Kind = ptx::Operand::Kind;

std::uint64_t literal_bits(const ptx::Operand& literal, const ptx::Type& type) {
  if (literal.kind == Kind::integer) {
    if (type == ptx::kPred) return (literal.value != 0) != literal.negated ? 1 : 0;
    return type == ptx::kF32 || type == ptx::kF64
               ? float_format(type.name).encode(static_cast<double>(literal.value))
               : literal.value;
  }
  if (literal.kind != Kind::f32 && literal.kind != Kind::f64)
    throw Unsupported("expected a register or a number");
  if (type == ptx::kF32 && literal.kind == Kind::f64)
    return kF32Format.encode(kF64Format.decode(literal.value));
  if (type == ptx::kF64 && literal.kind == Kind::f32)
    return kF64Format.encode(kF32Format.decode(literal.value));
  return literal.value;
}

Module::Module(ptx::Module syntax, GlobalMemory& memory, int arch, InstructionLookup lookup)
    : syntax_(std::move(syntax)), memory_(memory), arch_(arch), lookup_(lookup) {
  for (const ptx::Variable& variable : syntax_.variables) {
    if (variable.external || (variable.space != Space::global && variable.space != Space::constant))
      continue;
    if (variables_.contains(variable.name))
      throw Unsupported(fmt::format("{}: {} is defined twice", syntax_.name, variable.name));
    std::byte* storage =
        memory.allocate(variable.bytes, variable.is_managed ? GlobalMemory::Kind::managed
                                                            : GlobalMemory::Kind::variable);
    if (storage == nullptr)
      throw Unsupported(fmt::format("{}: no memory for {}", syntax_.name, variable.name));
    memory.clear(storage, variable.bytes);
    variables_[variable.name] = {storage, variable.bytes};
  }
  for (const ptx::Variable& variable : syntax_.variables) {
    if (variable.external || !variables_.contains(variable.name)) continue;
    const std::span<std::byte> storage = variables_[variable.name];
    const std::size_t size = variable.type.bytes();
    for (std::size_t i = 0; i < std::min(variable.initializer.size(), storage.size() / size); ++i) {
      const __uint128_t bits = initial_value(variable.initializer[i], variable.type);
      std::memcpy(&storage[i * size], &bits, size);
    }
  }
}

Module::~Module() {
  for (const auto& [name, storage] : variables_) memory_.release(storage.data());
}

std::uint64_t Module::initial_value(const ptx::Operand& value, const ptx::Type& type) {
  if (value.kind != Kind::name) return literal_bits(value, type);
  if (const auto target = variable(value.name))
    return reinterpret_cast<std::uint64_t>(target->data()) + value.value;
  const auto function = syntax_.functions.find(value.name);
  if (function == syntax_.functions.end())
    throw Unsupported(fmt::format("{}: {} is not defined", syntax_.name, value.name));
  pointed_to_.push_back(&function->second);
  return address_of(function->second);
}

// One kernel may store a pointer that another calls. The text is searched for `mov.u64 x, name;`,
// since parsing every body would take too long.
const std::vector<const ptx::Function*>& Module::pointed_to() {
  if (std::exchange(has_searched_code_, true)) return pointed_to_;
  const std::string_view text = *syntax_.text;
  for (std::size_t at = text.find("mov."); at < text.size(); at = text.find("mov.", at)) {
    const std::size_t end = std::min(text.find(';', at), text.size());
    std::string_view statement = text.substr(at, end - at);
    statement = statement.substr(0, statement.find_last_not_of(" \t\r\n") + 1);
    const auto function =
        syntax_.functions.find(statement.substr(statement.find_last_of(", \t\n") + 1));
    if (function != syntax_.functions.end()) pointed_to_.push_back(&function->second);
    at = end;
  }
  return pointed_to_;
}

void Module::raise_recursion_bytes(std::uint64_t bytes) {
  for (auto& [name, program] : kernels_) {
    const bool recurses = std::ranges::any_of(
        program.frames, [](const auto& entry) { return entry.second.saved_bytes > 0; });
    if (recurses && bytes > recursion_bytes_) {
      program.local_bytes = static_cast<std::uint32_t>(
          std::min(program.local_bytes + bytes - recursion_bytes_, kMaxLocalBytes));
    }
  }
  recursion_bytes_ = std::max(bytes, recursion_bytes_);
}

const Program* Module::kernel(std::string_view name) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return &known->second;
  const auto function = syntax_.functions.find(name);
  if (function == syntax_.functions.end() || !function->second.is_entry ||
      function->second.body.empty())
    return nullptr;
  return &kernels_.emplace(function->first, ProgramBuilder(*this, function->second).build())
              .first->second;
}

std::optional<std::span<std::byte>> Module::variable(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace sim
