#include "sim/machine/spin_detector.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <string_view>

#include "sim/machine/cluster.hpp"

namespace sim {
namespace {

// Most stalls are over sooner than this, and cost nothing.
constexpr std::uint64_t kFirstRound = 8;
// Only from here on is each lane followed.
constexpr std::uint64_t kFirstRoundOfLongStall = 512;

std::uint64_t mix(std::uint64_t hash, const void* data, std::size_t bytes) {
  return hash * 0x9E3779B97F4A7C15 +
         std::hash<std::string_view>{}({static_cast<const char*>(data), bytes});
}

}  // namespace

void SpinDetector::reset() {
  if (rounds_ > 0) *this = {};
}

void SpinDetector::record(const Warp& warp, LaneMask lanes, std::uint32_t first,
                          std::uint32_t count) {
  const std::size_t end = std::min<std::size_t>(first + count, ran_.size());
  for (std::size_t pc = first; pc < end; ++pc) {
    is_stale_ |= !ran_[pc];
    ran_[pc] = true;
  }
  if (rounds_ < kFirstRoundOfLongStall) return;
  std::vector<LaneMask>& masks = lanes_that_ran_.try_emplace(&warp, ran_.size()).first->second;
  for (std::size_t pc = first; pc < end; ++pc) {
    if ((lanes & ~masks[pc]) != 0) round_of_last_new_op_ = rounds_;
    masks[pc] |= lanes;
  }
}

// A lane that has lately come to a new op may not have been through its whole loop yet.
bool SpinDetector::no_lane_can_leave(const Program& program) const {
  if (lanes_that_ran_.empty() || round_of_last_new_op_ > rounds_ / 4 * 3) return false;
  std::set<std::vector<bool>> loops;
  for (const auto& [warp, masks] : lanes_that_ran_) {
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      std::vector<bool> ran(masks.size());
      for (std::size_t pc = 0; pc < masks.size(); ++pc) ran[pc] = (masks[pc] & lane_bit(lane)) != 0;
      loops.insert(std::move(ran));
    }
  }
  return std::ranges::all_of(loops,
                             [&](const auto& ran) { return has_invariant_exits(program, ran); });
}

std::uint64_t SpinDetector::state_of(Warp& warp) const {
  std::uint64_t hash = warp.carry;
  for (const Warp::Path& path : warp.paths())  // In any order.
    hash += std::rotl((std::uint64_t{path.pc} << 32 | path.lanes) * 0x9E3779B97F4A7C15, 29) *
            path.lanes;
  for (const std::uint32_t slot : steering_.slots)
    hash = mix(hash, warp.cells<std::uint32_t>({.slot = slot}), kWarpLanes * sizeof(std::uint32_t));
  return mix(hash, warp.local_memory(0),
             std::size_t{kWarpLanes} * warp.cluster().program().local_bytes);
}

bool SpinDetector::have_all_warps_repeated(Cluster& cluster) {
  const bool begins = states_.empty();
  std::size_t index = 0;
  for (Cta& cta : cluster.ctas()) {
    for (Warp& warp : cta.warps()) {
      if (begins) {
        states_.push_back(state_of(warp));
        has_repeated_.push_back(false);
      } else if (!has_repeated_[index]) {
        has_repeated_[index] = state_of(warp) == states_[index];
      }
      ++index;
    }
  }
  return std::ranges::count(has_repeated_, false) == 0;
}

// The record of ops begins anew whenever the count of rounds doubles, which drops the loops that
// have ended, and lets the time between two equal states be as long as it needs.
SpinDetector::Verdict SpinDetector::examine(Cluster& cluster) {
  if (++rounds_ < kFirstRound) return Verdict::working;
  const bool is_idle = cluster.async().idle();
  if (std::has_single_bit(rounds_)) {
    is_endless_ = is_idle && no_lane_can_leave(cluster.program());
    lanes_that_ran_.clear();
    ran_.assign(cluster.program().ops.size(), false);
    is_stale_ = true;
    return Verdict::working;
  }
  if (is_endless_) return Verdict::spinning;
  if (std::exchange(is_stale_, false)) {
    steering_ = find_steering(cluster.program(), ran_);
    states_.clear();
    has_repeated_.clear();
  }
  if (steering_.reads_clock) return Verdict::reads_clock;
  return have_all_warps_repeated(cluster) && is_idle ? Verdict::spinning : Verdict::working;
}

}  // namespace sim
