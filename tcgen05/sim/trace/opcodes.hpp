#pragma once

#include <algorithm>
#include <string_view>

#include "sim/program/program.hpp"

namespace sim {

inline bool has_opcode(const Op& op, std::initializer_list<std::string_view> opcodes) {
  return std::ranges::count(opcodes, op.mnemonic.substr(0, op.mnemonic.find('.'))) > 0;
}

inline bool has_modifier(const Op& op, std::string_view modifier) {
  return op.mnemonic.find(modifier) != std::string_view::npos;
}

/// ptxas may turn such an op's guard into a branch, so a trace has it only where it runs.
inline bool is_guarded_access(const Op& op) {
  return op.guard && has_opcode(op, {"ld", "st", "atom", "red"});
}

}  // namespace sim
