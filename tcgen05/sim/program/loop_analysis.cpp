#include "sim/program/loop_analysis.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace sim {
namespace {

// Whether an op does more than compute registers or pass the time. Branches count.
bool has_effect(const Op& op) {
  if (op.mnemonic.starts_with("nanosleep")) return false;
  return !op.falls_through || op.mnemonic.starts_with("atom") ||
         std::ranges::none_of(op.args, &Arg::written);
}

// A mov from any other special register has that as an operand.
bool reads_clock(const Op& op) { return op.mnemonic.starts_with("mov") && op.args.size() == 1; }

std::vector<std::uint32_t> slots_read_by(const Op& op) {
  std::vector<std::uint32_t> slots;
  if (op.guard) slots.push_back(op.guard->slot);
  for (const Arg& arg : op.args) {
    for (std::uint32_t i = 0; (arg.read || !arg.written) && i < arg.slots; ++i)
      slots.push_back(arg.slot + i);
  }
  return slots;
}

bool writes(const Op& op, std::uint32_t slot) {
  return std::ranges::any_of(
      op.args, [&](const Arg& arg) { return arg.written && slot - arg.slot < arg.slots; });
}

std::vector<std::uint32_t> successors_of(const Op& op, std::uint32_t pc) {
  std::vector<std::uint32_t> successors = op.targets;
  if (op.falls_through || op.guard) successors.push_back(pc + 1);
  return successors;
}

class Invariants {
 public:
  Invariants(const Program& program, const std::vector<bool>& ran)
      : ops_(program.ops), predecessors_(ran.size() + 1), states_(ran.size()) {
    for (std::uint32_t pc = 0; pc < ran.size(); ++pc) {
      if (!ran[pc]) continue;
      for (const std::uint32_t next : successors_of(ops_[pc], pc))
        predecessors_[next].push_back(pc);
    }
  }

  // Whether an op's operands are the same each time. One that feeds itself finds itself `varying`.
  bool has_invariant_operands(std::uint32_t pc) {
    if (states_[pc] != State::unknown) return states_[pc] == State::invariant;
    states_[pc] = State::varying;
    if (reads_clock(ops_[pc])) return false;
    for (const std::uint32_t slot : slots_read_by(ops_[pc])) {
      const std::set<std::uint32_t> definitions = definitions_reaching(pc, slot);
      if (definitions.size() > 1) return false;
      if (definitions.size() == 1 && !has_invariant_operands(*definitions.begin())) return false;
    }
    states_[pc] = State::invariant;
    return true;
  }

 private:
  enum class State : std::uint8_t { unknown, varying, invariant };

  [[nodiscard]] std::set<std::uint32_t> definitions_reaching(std::uint32_t use,
                                                             std::uint32_t slot) const {
    std::set<std::uint32_t> definitions;
    std::vector<bool> is_visited(ops_.size());
    for (std::vector<std::uint32_t> pending = predecessors_[use]; !pending.empty();) {
      const std::uint32_t pc = pending.back();
      pending.pop_back();
      if (is_visited[pc]) continue;
      is_visited[pc] = true;
      if (writes(ops_[pc], slot)) {
        definitions.insert(pc);
        if (!ops_[pc].guard) continue;
      }
      pending.insert(pending.end(), predecessors_[pc].begin(), predecessors_[pc].end());
    }
    return definitions;
  }

  const std::vector<Op>& ops_;
  std::vector<std::vector<std::uint32_t>> predecessors_;  // Within the loop.
  std::vector<State> states_;
};

// Calls keep their state in slots that no op names.
bool has_calls(const Program& program) { return program.frames.size() > 1; }

}  // namespace

Steering find_steering(const Program& program, const std::vector<bool>& ran) {
  Steering steering;
  std::vector<bool> steers(program.slot_count, has_calls(program));
  const auto feeds_steering = [&](const Arg& arg) {
    const auto first = steers.begin() + arg.slot;
    return arg.written && std::find(first, first + arg.slots, true) != first + arg.slots;
  };
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (std::size_t pc = 0; pc < ran.size(); ++pc) {
      const Op& op = program.ops[pc];
      if (!ran[pc] || !(has_effect(op) || std::ranges::any_of(op.args, feeds_steering))) continue;
      for (const std::uint32_t slot : slots_read_by(op)) {
        has_grown |= !steers[slot];
        steers[slot] = true;
      }
      steering.reads_clock |= reads_clock(op);
    }
  }
  for (std::uint32_t slot = 0; slot < steers.size(); ++slot) {
    if (steers[slot]) steering.slots.push_back(slot);
  }
  return steering;
}

bool has_invariant_exits(const Program& program, const std::vector<bool>& ran) {
  // Values are not followed through calls or local memory.
  if (has_calls(program) || program.local_bytes > 0) return false;
  const auto is_outside = [&](std::uint32_t pc) { return pc >= ran.size() || !ran[pc]; };
  Invariants invariants(program, ran);
  for (std::uint32_t pc = 0; pc < ran.size(); ++pc) {
    if (!ran[pc]) continue;
    const Op& op = program.ops[pc];
    const std::vector<std::uint32_t> successors = successors_of(op, pc);
    if (std::ranges::all_of(successors, is_outside)) return false;
    const bool matters =
        op.targets.empty() ? has_effect(op) : std::ranges::any_of(successors, is_outside);
    if (matters && !invariants.has_invariant_operands(pc)) return false;
  }
  return true;
}

}  // namespace sim
