#pragma once

#include <tcgen05/threads.cuh>

#include "problem/config.cuh"

namespace fmha::detail::sm90 {

/// Makes two consumers issue their MMAs in turn, so that one's softmax hides behind the other's
/// MMAs. Each has a named barrier, at which it waits and the other arrives.
template <class K>
struct PingPong {
  int tile;

  /// Gives the first consumer its first turn.
  TCGEN05_DEVICE void begin() const {
    if (tile == kLastTile) pass();
  }
  TCGEN05_DEVICE void wait() const {
    if constexpr (K::kHasTwoConsumers) tcgen05::bar_sync(kFirstFreeBarrier + tile, kThreads);
  }
  /// A zero that is worked out from some value keeps ptxas from passing before that is known.
  TCGEN05_DEVICE void pass(int zero = 0) const {
    if constexpr (K::kHasTwoConsumers)
      tcgen05::bar_arrive(kFirstFreeBarrier + (tile == kLastTile ? 0 : tile + 1) + zero, kThreads);
  }
  /// Ends a consumer's last turn. Nobody would wait for the second consumer's arrival.
  TCGEN05_DEVICE void end() const {
    if (tile != kLastTile) pass();
  }

 private:
  static constexpr int kLastTile = K::kQueryTiles - 1;
  static constexpr int kThreads = 2 * tcgen05::kWarpgroupThreads;
};

}  // namespace fmha::detail::sm90
