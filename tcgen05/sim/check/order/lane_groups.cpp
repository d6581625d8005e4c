#include "sim/check/order/lane_groups.hpp"

#include <algorithm>

namespace sim {

std::optional<Agent> LaneGroups::agent_for(Agent warp, LaneMask lanes, bool is_warp_sync,
                                           Agent& next_agent) {
  constexpr std::size_t kMaxGroups = 12;
  std::vector<Group>& groups = by_warp_[warp];
  for (const Group& group : groups) {
    if (group.lanes == lanes && group.is_warp_sync == is_warp_sync) return group.agent;
  }
  if (groups.size() == kMaxGroups) return std::nullopt;
  groups.push_back({.agent = next_agent++, .lanes = lanes, .is_warp_sync = is_warp_sync});
  return groups.back().agent;
}

bool LaneGroups::covers(const VectorClock& clock, Epoch step, LaneMask lanes,
                        LaneMask later_lanes) const {
  if (lanes == 0 || clock.covers(step, FenceLevel::all_lanes)) return true;
  const auto groups = by_warp_.find(step.agent);
  if (groups == by_warp_.end()) return false;

  // A partial __syncwarp informs its members, and through them the members of later ones.
  const auto informed_by = [&](const Group& first) {
    LaneMask informed = first.lanes;
    for (LaneMask before = 0; std::exchange(before, informed) != informed;) {
      for (const Group& next : groups->second) {
        if (next.is_warp_sync && (next.lanes & informed) != 0 && clock.at(next.agent) >= step.clock)
          informed |= next.lanes;
      }
    }
    return informed;
  };
  for (const Group& group : groups->second) {
    if (clock.at(group.agent) < step.clock) continue;
    const LaneMask members = group.is_warp_sync ? informed_by(group) : group.lanes;
    if (!group.is_warp_sync || (later_lanes & ~members) == 0) lanes &= ~members;
  }
  return lanes == 0;
}

}  // namespace sim
