#pragma once

#include <tcgen05/tma.cuh>

#include "mla/gather.cuh"

namespace fmha::detail::mla {

/// A warp's keys where they lie together in a page. It copies them as a Gather's rows do,
/// but by TMA, which takes few instructions and less of shared memory's time. A whole warp makes
/// each call.
template <class K>
struct Boxes {
  static constexpr int kRowBytes = 2 * kPanelChannels;
  static constexpr int kBytes = Gather<K::kProducerWarps>::kWarpRows * kRowBytes;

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
    const auto load = [&](int i, auto... options) {
      tcgen05::tma_load(static_cast<std::byte*>(tile.panel(panel + i)) + first_row * kRowBytes, map,
                        origin(offset / 2 + i * kPanelChannels), loaded, options...);
    };
    if (tcgen05::elect_one()) {
      if constexpr (K::kSharesSlots) {
        // Each CTA loads one of a slot's two panels for both. Other tiles are its own.
        if (panels == K::kSlotPanels) {
          load(K::rank(), tcgen05::CtaMask{0b11});
        } else {
          load(0);
        }
      } else {
        // The keys would otherwise push the queries, the page table and the code out of L2.
#pragma unroll
        for (int i = 0; i < panels; ++i) load(i, tcgen05::cache_policy<tcgen05::Eviction::first>());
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
