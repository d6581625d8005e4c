#pragma once

#include <tcgen05/threads.cuh>

#include "problem/config.cuh"

namespace fmha::detail::sm90 {

/// Lets consumers issue their MMAs in turn, so that one's softmax hides behind the others' MMAs.
template <class Config>
struct Turns {
  int tile;

  TCGEN05_DEVICE void begin() const {
    if (tile == kLastTile) pass();
  }
  TCGEN05_DEVICE void take() const {
    if constexpr (Config::kHasRivals) tcgen05::bar_sync(kFirstFreeBarrier + tile, kThreads);
  }
  TCGEN05_DEVICE void pass() const {
    if constexpr (Config::kHasRivals)
      tcgen05::bar_arrive(kFirstFreeBarrier + (tile == kLastTile ? 0 : tile + 1), kThreads);
  }
  /// Passes a consumer's last turn.
  TCGEN05_DEVICE void end() const {
    if (tile != kLastTile) pass();
  }

 private:
  static constexpr int kLastTile = Config::kQueryTiles - 1;
  static constexpr int kThreads = 2 * tcgen05::kWarpgroupThreads;
};

}  // namespace fmha::detail::sm90
