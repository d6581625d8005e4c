#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "sim/check/order/vector_clock.hpp"

namespace sim {

/// The lanes of a warp are separate threads, but an agent for each would make clocks 32 times as
/// large. So a warp is one agent, and a subset of its lanes gets an agent of its own only when that
/// subset signals, or runs __syncwarp, without the rest. Such an agent counts in its warp's epochs.
class LaneGroups {
 public:
  /// The subset's agent, which is taken from `next_agent` if it is new. Empty once the warp has too
  /// many subsets, and then the whole warp must stand in.
  std::optional<Agent> agent_for(Agent warp, LaneMask lanes, bool is_warp_sync, Agent& next_agent);

  /// Whether `clock` covers a warp's step in all of `lanes`. If the clock is that warp's own,
  /// `later_lanes` has the lanes that ask, and otherwise it is 0.
  [[nodiscard]] bool covers(const VectorClock& clock, Epoch step, LaneMask lanes,
                            LaneMask later_lanes) const;

 private:
  struct Group {
    Agent agent;
    LaneMask lanes;
    bool is_warp_sync;
  };

  std::unordered_map<Agent, std::vector<Group>> by_warp_;
};

/// Of the lanes that made an earlier access to some bytes, those that a later access to them must
/// be ordered after. `later_lanes` is 0 for another warp's access.
constexpr LaneMask lanes_to_order(LaneMask earlier, bool wrote, LaneMask later_lanes) {
  // Lanes that stored to the same bytes stored the same value, so any one of them will do.
  if (wrote && !std::has_single_bit(earlier) && (later_lanes & ~earlier) == 0) return 0;
  if (earlier == later_lanes) return 0;
  return std::has_single_bit(later_lanes) ? earlier & ~later_lanes : earlier;
}

}  // namespace sim
