#pragma once

#include <cstdint>
#include <vector>

#include "sim/program/program.hpp"

// What keeps a loop going while no memory changes. `ran` marks the ops that the loop has run.
namespace sim {

struct Steering {
  /// The registers that the loop's branches and side effects are computed from.
  std::vector<std::uint32_t> slots{};
  bool reads_clock = false;
};

Steering find_steering(const Program& program, const std::vector<bool>& ran);

/// Whether every way out of one thread's loop, and every side effect in it, is decided by loop
/// invariants. What has not happened yet then never will.
bool has_invariant_exits(const Program& program, const std::vector<bool>& ran);

}  // namespace sim
