/// @file
/// A typed tile in shared memory. Works from sm_90 on.
#pragma once

#include <cstddef>
#include <cstdint>

#include <layout/row.cuh>
#include <layout/smem.hpp>
#include <tcgen05/fence.cuh>
#include <tcgen05/tma.cuh>

namespace layout {

/// The storage of a tile, with the size and alignment that its layout needs.
template <class T, SmemLayout kLayout>
class alignas(kLayout.alignment()) SmemTile {
  static_assert(8 * sizeof(T) == bits_of(kLayout.type),
                "the element type must be as wide as the layout's");

 public:
  /// An element. Before an MMA reads what a thread wrote, that thread needs `fence_proxy_async`.
  TCGEN05_DEVICE T& operator()(int row, int column) {
    return *reinterpret_cast<T*>(bytes_ + offset<kLayout.in_bytes()>(row, column));
  }

  /// The descriptor for an MMA that begins at this element. `column` is a multiple of the MMA's K;
  /// `row` is a multiple of 8 in a K-major tile, and of the panel width in an MN-major one.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::SmemDescriptor descriptor(int row = 0,
                                                                  int column = 0) const {
    constexpr tcgen05::SmemDescriptor kAtZero = kLayout.descriptor();
    const std::uint32_t start = tcgen05::smem_offset(bytes_);
    return kAtZero.advanced(start).advanced(offset<kLayout.in_bytes().plain()>(row, column));
  }

  /// The start of a panel, which one TMA copy fills.
  TCGEN05_DEVICE void* panel(int index) { return bytes_ + index * kPanelBytes; }

 private:
  static constexpr int kPanelBytes = kLayout.panel_bytes();
  std::byte bytes_[kLayout.bytes()];
};

/// Rounds values into row `threadIdx.x % rows` of a K-major 16-bit tile, from `column` on, and
/// fences them for MMAs. `column` is a multiple of 8.
template <class T, SmemLayout kLayout, int kCount>
TCGEN05_DEVICE void store_row(SmemTile<T, kLayout>& tile, const Row<kCount>& row, int column = 0) {
  static_assert(kLayout.major == Major::k && kCount % 8 == 0,
                "the values must fill 16-byte pieces of a K-major tile");
  constexpr int kRows = kLayout.rows;
#pragma unroll
  for (int i = 0; i < kCount; i += 8) {
    *reinterpret_cast<uint4*>(&tile(static_cast<int>(threadIdx.x % kRows), column + i)) =
        pack8<T>(row, i);
  }
  tcgen05::fence_proxy_async();
}

/// Fills a tile by TMA, from `origin` of a map that tensor_map() made for its layout, and counts
/// `sizeof tile` bytes on `loaded`: an Mbarrier, or in a pair a RemoteMbarrier. Called by one
/// thread.
template <class T, SmemLayout kLayout, class Barrier, int kRank = 2>
TCGEN05_DEVICE void load(SmemTile<T, kLayout>& tile, const CUtensorMap& map, Barrier&& loaded,
                         tcgen05::Coordinates<kRank> origin = {}) {
  constexpr int kPanels = kLayout.panels();
  constexpr int kWidth = kLayout.panel_width();
#pragma unroll
  for (int panel = 0; panel < kPanels; ++panel, origin.at[0] += kWidth) {
    tcgen05::tma_load(tile.panel(panel), map, origin, loaded);
  }
}

/// Brings what load() would read into the L2 cache. Called by one thread.
template <SmemLayout kLayout, int kRank>
TCGEN05_DEVICE void prefetch(const CUtensorMap& map, tcgen05::Coordinates<kRank> origin) {
  constexpr int kPanels = kLayout.panels();
  constexpr int kWidth = kLayout.panel_width();
#pragma unroll
  for (int panel = 0; panel < kPanels; ++panel, origin.at[0] += kWidth)
    tcgen05::tma_prefetch(map, origin);
}

}  // namespace layout
