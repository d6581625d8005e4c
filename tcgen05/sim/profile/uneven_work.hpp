#pragma once

#include <span>

#include "sim/profile/replay.hpp"

namespace sim::profile {

/// What follows when a card deals out clusters of different lengths, in the grid's order.
struct Dealing {
  double cost = 1;  // The launch's time, relative to that of as many clusters of the mean length.
  /// The clusters of the SMs that end last, each with the traced one whose length is nearest to
  /// its own. Empty if all are about equally long.
  std::map<std::uint64_t, std::uint64_t> of_last_group{};
  double beyond_stand_ins = 1;  // Their work, relative to that of those traced ones.
};

/// Estimates the clusters' lengths from those that the replays have.
Dealing deal_out(std::span<const History> replays, const Placement& placement,
                 const ptx::Extents& grid);

}  // namespace sim::profile
