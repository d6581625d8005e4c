#pragma once

#include <tcgen05/tma.cuh>

#include "mla/gather.cuh"

namespace fmha::detail::mla {

/// A warp's `kRows` keys where they lie together in a page. It copies them as a Gather's rows do,
/// but by TMA, which takes few instructions and less of shared memory's time. A whole warp makes
/// each call.
template <int kRows>
struct Boxes {
  static constexpr int kRowBytes = 2 * kPanelChannels;
  static constexpr int kBytes = kRows * kRowBytes;

  const CUtensorMap& map;
  tcgen05::Mbarrier& loaded;
  int first_row;
  int token;
  int page;
  int channel = 0;

  /// The same rows, from `offset` bytes on.
  [[nodiscard]] TCGEN05_DEVICE Boxes from(int offset) const {
    return {map, loaded, first_row, token, page, channel + offset / 2};
  }

  TCGEN05_DEVICE void copy(int offset, auto& tile, int panel, int panels = 1) const {
    if (tcgen05::elect_one()) {
#pragma unroll
      for (int i = 0; i < panels; ++i) {
        tcgen05::tma_load(static_cast<std::byte*>(tile.panel(panel + i)) + first_row * kRowBytes,
                          map, origin(offset / 2 + i * kPanelChannels), loaded);
      }
    }
    __syncwarp();
  }

  /// Brings the channels from `begin` up to `end` into L2.
  TCGEN05_DEVICE void prefetch(int begin, int end) const {
    if (tcgen05::elect_one()) {
#pragma unroll 1
      for (int at = begin; at < end; at += kPanelChannels) tcgen05::tma_prefetch(map, origin(at));
    }
    __syncwarp();
  }

 private:
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Coordinates<3> origin(int at) const {
    return {channel + at, token, page};
  }
};

}  // namespace fmha::detail::mla
