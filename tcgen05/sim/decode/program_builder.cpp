#include "sim/decode/program_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

#include "sim/decode/decoder.hpp"
#include "sim/program/slot_assignment.hpp"
#include "sim/ptx/parser.hpp"

namespace sim {
namespace {

constexpr std::uint64_t kMaxParameterBytes = 32'764;

Storage append(std::uint32_t& end, const ptx::Variable& variable, std::uint64_t limit) {
  const std::uint64_t offset = round_up(end, variable.alignment);
  if (offset + variable.bytes > limit) {
    throw Unsupported(fmt::format("{} does not fit in its state space, which has {} bytes",
                                  variable.name, limit));
  }
  end = static_cast<std::uint32_t>(offset + variable.bytes);
  return {.offset = static_cast<std::uint32_t>(offset),
          .bytes = static_cast<std::uint32_t>(variable.bytes)};
}

const ptx::Registers* declaration_in(const ptx::Scope& scope, std::string_view name) {
  if (const auto plain = scope.registers.find(name); plain != scope.registers.end())
    return &plain->second;
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto family = scope.numbered_registers.find(name.substr(0, digits));
  std::int64_t number = 0;
  if (family == scope.numbered_registers.end() ||
      std::from_chars(name.begin() + digits, name.end(), number).ec != std::errc{})
    return nullptr;
  return number < family->second.count ? &family->second : nullptr;
}

std::vector<Arg> registers_of(const std::vector<Op>& ops) {
  std::map<std::uint32_t, Arg> by_slot;
  for (const Op& op : ops) {
    for (const Arg& arg : op.args) {
      if (arg.written && !arg.fixed) by_slot.emplace(arg.slot, arg);
    }
  }
  const auto registers = std::views::values(by_slot);
  return {registers.begin(), registers.end()};
}

// The compiler copies accumulators where paths join, and ptxas removes those copies. Their
// destinations have several definitions. A copy that alone defines its destination is the
// program's own, and keeps the value from before the wait.
void find_snapshots(std::vector<Op>& ops) {
  std::set<std::uint32_t> accumulators;
  std::map<std::uint32_t, int> definitions;
  if (std::ranges::none_of(ops, &Op::accumulates_in_order)) return;
  for (const Op& op : ops) {
    for (const Arg& arg : op.args) {
      if (!arg.written || arg.fixed) continue;
      ++definitions[arg.slot];
      if (op.accumulates_in_order) accumulators.insert(arg.slot);
    }
  }
  for (Op& op : ops) {
    op.is_snapshot = op.is_copy && op.keeps_type && accumulators.contains(op.args[1].slot) &&
                     definitions[op.args[0].slot] == 1;
    if (op.is_snapshot) op.is_copy = false;
  }
}

}  // namespace

ProgramBuilder::ProgramBuilder(Module& module, const ptx::Function& entry)
    : module_(module),
      program_{
          .module = &module.syntax(), .entry = &entry, .static_shared_end = kReservedSharedBytes},
      frame_(&program_.frames[address_of(entry)]),
      undecoded_{&entry} {
  frame_->base = constant("0", 2, [](const Warp&, int) { return 0; });
  for (const ptx::Variable& parameter : entry.parameters) {
    program_.parameters.push_back(append(program_.parameter_bytes, parameter, kMaxParameterBytes));
    symbols_[&parameter] = {.space = Space::param, .address = program_.parameters.back().offset};
  }
}

Program ProgramBuilder::build() && {
  for (; !undecoded_.empty(); undecoded_.pop_front()) decode(*undecoded_.front());
  program_.local_bytes = lay_out_stack(calls_, program_.frames.at(address_of(*program_.entry)),
                                       module_.recursion_bytes());
  program_.dynamic_shared_start =
      static_cast<std::uint32_t>(round_up(program_.static_shared_end, dynamic_alignment_));
  return std::move(program_);
}

void ProgramBuilder::decode(const ptx::Function& function) {
  const ptx::Body& body = bodies_.emplace_back(ptx::parse_body(module_.syntax(), function));
  FunctionContext context(*this, function, body);
  frame_ = &program_.frames.at(address_of(function));
  calls_.try_emplace(frame_);
  std::vector<std::uint32_t> first_ops;
  const auto add = [&](const ptx::Instruction& instruction) {
    first_ops.push_back(static_cast<std::uint32_t>(context.ops.size()));
    decode_instruction(context, instruction);
  };
  std::ranges::for_each(body.instructions, add);
  add({.mnemonic = "ret", .ptx_line = function.body_line});

  for (Op& op : context.ops) {
    for (std::uint32_t& target : op.targets) target = first_ops[target];
  }
  if (!module_.syntax().is_debug) find_snapshots(context.ops);
  assign_slots(context.ops, context.register_count, program_.slot_count);

  const auto start = static_cast<std::uint32_t>(program_.ops.size());
  const auto first_line = static_cast<int>(program_.source_lines.size());
  frame_->start = start;
  if (!function.is_entry) {
    frame_->registers = registers_of(context.ops);
    frame_->registers.insert(frame_->registers.end(), {frame_->base, frame_->return_address});
  }
  for (Op& op : context.ops) {
    for (std::uint32_t& target : op.targets) target += start;
    if (op.source_line >= 0) op.source_line += first_line;
    program_.ops.push_back(std::move(op));
  }
  for (ptx::SourceLine line : body.source_lines) {
    if (line.inlined_at >= 0) line.inlined_at += first_line;
    program_.source_lines.push_back(line);
  }
}

Arg ProgramBuilder::constant(const std::string& key, std::uint8_t slots,
                             std::function<std::uint64_t(const Warp&, int)> value) {
  const auto [entry, is_new] =
      constants_.try_emplace(fmt::format("{}/{}", key, slots),
                             Arg{.slot = program_.slot_count, .slots = slots, .fixed = true});
  if (is_new) {
    program_.slot_count += slots;
    program_.constants.push_back({.arg = entry->second, .value = std::move(value)});
  }
  return entry->second;
}

Storage ProgramBuilder::place_local(Frame& frame, const ptx::Variable& variable) {
  const Storage storage = append(frame.bytes, variable, kMaxLocalBytes);
  frame.alignment = std::max(frame.alignment, variable.alignment);
  symbols_[&variable] = {.space = Space::local, .address = storage.offset};
  return storage;
}

Symbol ProgramBuilder::place(const ptx::Variable& variable) {
  if (symbols_.contains(&variable)) return symbols_[&variable];
  if (variable.space == Space::local || variable.space == Space::param) {
    return {.space = Space::local, .address = place_local(*frame_, variable).offset};
  }
  if (variable.space == Space::shared && variable.external) {
    dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
    program_.dynamic_shared_name = variable.name;
    return {.space = Space::shared, .is_dynamic_shared = true};
  }
  if (variable.space == Space::shared) {
    const Storage storage =
        append(program_.static_shared_end, variable, kReservedSharedBytes + kMaxSharedBytes);
    program_.variables.push_back(
        {.name = variable.name, .address = storage.offset, .bytes = storage.bytes});
    return symbols_[&variable] = {.space = Space::shared, .address = storage.offset};
  }
  const auto storage = module_.variable(variable.name);
  if (!storage)
    throw Unsupported(
        fmt::format("{} is defined in another module; compile without -rdc", variable.name));
  const auto address = reinterpret_cast<std::uint64_t>(storage->data());
  program_.variables.push_back(
      {.name = variable.name, .space = Space::global, .address = address, .bytes = variable.bytes});
  return symbols_[&variable] = {.space = Space::global, .address = address};
}

void ProgramBuilder::include(const ptx::Function& function) {
  if (function.is_entry) throw Unsupported("launching a kernel from the device is not modelled");
  if (function.body.empty())
    throw Unsupported(fmt::format(
        "the function {} has no body here; if it is yours, compile without -rdc", function.name));
  const auto [entry, is_new] = program_.frames.try_emplace(address_of(function));
  Frame& frame = entry->second;
  calls_[frame_].insert(&frame);
  if (is_new) {
    frame.base = {.slot = std::exchange(program_.slot_count, program_.slot_count + 2),
                  .slots = 2,
                  .fixed = true};
    frame.return_address = {.slot = program_.slot_count++, .fixed = true};
    undecoded_.push_back(&function);
    for (const ptx::Variable& parameter : function.parameters)
      frame.parameters.push_back(place_local(frame, parameter));
    for (const ptx::Variable& result : function.results)
      frame.results.push_back(place_local(frame, result));
  }
}

void ProgramBuilder::include_pointed_to() {
  for (const ptx::Function* function : module_.pointed_to()) {
    if (!function->is_entry && !function->body.empty()) include(*function);
  }
}

Arg FunctionContext::new_register(const ptx::Type& type) {
  return {.slot = register_count++, .slots = slots_for(type)};
}

std::optional<Arg> FunctionContext::find_register(int scope, std::string_view name) {
  for (; scope >= 0; scope = body.scopes[scope].parent) {
    if (const ptx::Registers* declared = declaration_in(body.scopes[scope], name)) {
      const auto [entry, is_new] = registers_.try_emplace({scope, name});
      if (is_new) entry->second = new_register(declared->type);
      return entry->second;
    }
  }
  return std::nullopt;
}

bool FunctionContext::is_predicate(int scope, std::string_view name) const {
  for (; scope >= 0; scope = body.scopes[scope].parent) {
    if (const ptx::Registers* declared = declaration_in(body.scopes[scope], name))
      return declared->type == ptx::kPred;
  }
  return false;
}

std::optional<Symbol> FunctionContext::find_variable(int scope, std::string_view name) {
  for (; scope >= 0; scope = body.scopes[scope].parent) {
    const auto& variables = body.scopes[scope].variables;
    if (const auto found = variables.find(name); found != variables.end())
      return builder.place(found->second);
  }
  for (const auto* variables :
       {&function.parameters, &function.results, &builder.module().syntax().variables}) {
    const auto found = std::ranges::find(*variables, name, &ptx::Variable::name);
    if (found != variables->end()) return builder.place(*found);
  }
  return std::nullopt;
}

std::vector<std::uint32_t> FunctionContext::find_targets(int scope, std::string_view name) const {
  const auto find_label = [&](std::string_view label) {
    for (int at = scope; at >= 0; at = body.scopes[at].parent) {
      const auto& labels = body.scopes[at].labels;
      if (const auto found = labels.find(label); found != labels.end()) return found->second;
    }
    throw Unsupported(fmt::format("the label {} is not defined", label));
  };
  for (int at = scope; at >= 0; at = body.scopes[at].parent) {
    const auto& tables = body.scopes[at].branch_tables;
    if (const auto table = tables.find(name); table != tables.end()) {
      std::vector<std::uint32_t> targets;
      std::ranges::transform(table->second, std::back_inserter(targets), find_label);
      return targets;
    }
  }
  return {find_label(name)};
}

}  // namespace sim
