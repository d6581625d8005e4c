#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "sim/program/lanes.hpp"
#include "sim/program/loop_analysis.hpp"

namespace sim {

class Cluster;
class Warp;

/// Tells an endless loop from a long one, in a cluster that stores nothing.
///
/// While no memory changes, a warp's future depends only on the registers that steer it. If they
/// come back to values that they had before, at the same instruction, it will go round for ever.
/// So will a loop whose exits test only invariants, even if a count of tries steers its back-off.
class SpinDetector {
 public:
  enum class Verdict : std::uint8_t { working, reads_clock, spinning };

  /// Forgets all, since memory has changed.
  void reset();
  /// These lanes of a warp have run `count` ops from `first` on.
  void note(const Warp& warp, LaneMask lanes, std::uint32_t first, std::uint32_t count) {
    if (!ran_.empty()) record(warp, lanes, first, count);
  }
  /// To be called after each round in which no memory changed.
  Verdict examine(Cluster& cluster);

 private:
  void record(const Warp& warp, LaneMask lanes, std::uint32_t first, std::uint32_t count);
  [[nodiscard]] bool no_lane_can_leave(const Program& program) const;
  [[nodiscard]] std::uint64_t state_of(Warp& warp) const;
  bool have_all_warps_repeated(Cluster& cluster);

  std::uint64_t rounds_ = 0;

  std::vector<bool> ran_;  // For each op, since the last power of two of rounds.
  bool is_stale_ = true;   // Ops have run that `steering_` does not account for.
  Steering steering_;
  std::vector<std::uint64_t> states_;  // For each warp, as it was when `steering_` was found.
  std::vector<bool> has_repeated_;

  std::map<const Warp*, std::vector<LaneMask>> lanes_that_ran_;  // As `ran_`, in long stalls.
  std::uint64_t round_of_last_new_op_ = 0;
  bool is_endless_ = false;
};

}  // namespace sim
