#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "sim/program/lanes.hpp"

namespace sim {

/// A hardware barrier of a CTA or a cluster. It counts warps; one has arrived when all of its live
/// lanes have.
class Barrier {
 public:
  /// The count of the predicates given to `bar.red`.
  struct Tally {
    std::uint32_t votes = 0;
    std::uint32_t voters = 0;
  };

  explicit Barrier(std::size_t warps) : members_(warps) {}

  /// Sets how many warps end this phase; 0 stands for all that have not exited.
  void expect(std::uint32_t warps) { expected_ = warps; }

  void vote(LaneMask voters, LaneMask in_favour) {
    tally_.voters += std::popcount(voters);
    tally_.votes += std::popcount(voters & in_favour);
  }

  /// Records the arrival of `lanes`, which is 0 if the call only reports that lanes have exited.
  /// Returns whether that ended the phase.
  bool arrive(std::size_t warp, LaneMask lanes, LaneMask live) {
    Member& member = members_[warp];
    member.exited = live == 0;
    member.lanes |= lanes;
    if (member.lanes != 0 && (live & ~member.lanes) == 0) {
      member.lanes = 0;
      member.arrived = true;
      ++arrivals_;
    }
    if (arrivals_ == 0 || missing() > 0) return false;

    for (Member& each : members_) each.arrived = false;
    last_tally_ = std::exchange(tally_, {});
    arrivals_ = 0;
    ++generation_;
    return true;
  }

  /// The warps that the phase still waits for.
  [[nodiscard]] std::uint32_t missing() const {
    if (expected_ != 0) return expected_ - std::min(expected_, arrivals_);
    return std::ranges::count_if(
        members_, [](const Member& member) { return !member.arrived && !member.exited; });
  }

  /// Whether a warp is still running and has not arrived in this phase.
  [[nodiscard]] bool is_absent(std::size_t warp) const {
    return !members_[warp].arrived && !members_[warp].exited;
  }
  [[nodiscard]] std::uint32_t expected() const { return expected_; }
  [[nodiscard]] std::uint32_t arrivals() const { return arrivals_; }
  [[nodiscard]] std::uint32_t generation() const { return generation_; }
  [[nodiscard]] Tally last_tally() const { return last_tally_; }

 private:
  struct Member {
    LaneMask lanes = 0;  // The lanes that have arrived, until all live ones have.
    bool arrived = false;
    bool exited = false;
  };

  std::vector<Member> members_;
  std::uint32_t expected_ = 0;
  std::uint32_t arrivals_ = 0;
  std::uint32_t generation_ = 0;
  Tally tally_;
  Tally last_tally_;
};

}  // namespace sim
