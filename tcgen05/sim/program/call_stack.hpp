#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "sim/program/program.hpp"

namespace sim {

inline constexpr std::uint64_t kMaxLocalBytes = std::uint64_t{512} * 1024;

/// For each frame, those that may follow it on the stack.
using CallGraph = std::map<Frame*, std::set<Frame*>>;

/// Returns the local memory that a thread needs: its deepest chain of frames, or, if calls can
/// recurse, one of each and `recursion_bytes`. Makes the frames that may recur save their
/// registers.
std::uint32_t lay_out_stack(const CallGraph& calls, Frame& entry, std::uint64_t recursion_bytes);

}  // namespace sim
