/// @file
/// A typed tile in shared memory, with its moves by TMA. Works from sm_90 on.
#pragma once

#include <type_traits>

#include <layout/smem_matrix.cuh>
#include <tcgen05/store_map.hpp>
#include <tcgen05/tma.cuh>

namespace layout {
namespace detail {

// Calls `copy(panel, origin)` for each panel, since one TMA box is no wider than the swizzle.
template <SmemLayout kLayout, int kRank>
TCGEN05_DEVICE void for_each_panel(tcgen05::Coordinates<kRank> origin, const auto& copy) {
  static_assert(kRank >= 2, "a tile's origin has a coordinate for each of its map's 2 to 5 axes");
  constexpr int kPanels = kLayout.panels();
  constexpr int kWidth = kLayout.panel_width();
#pragma unroll
  for (int panel = 0; panel < kPanels; ++panel, origin.at[0] += kWidth) copy(panel, origin);
}

template <SmemLayout kLayout>
TCGEN05_DEVICE void* line_of(void* panel, int line) {
  constexpr int kBytes = row_bytes(kLayout.swizzle);
  return static_cast<std::byte*>(panel) + line * kBytes;
}

template <class Map>
TCGEN05_DEVICE const CUtensorMap& for_stores(const Map& map) {
  static_assert(std::is_same_v<Map, tcgen05::StoreMap>,
                "a store needs a tcgen05::StoreMap, whose rows it cannot overrun");
  return map.map();
}

}  // namespace detail

/// Fills some of a tile's lines by TMA, from `first_line` on: as many as the boxes of the map hold.
/// Each panel's part must begin at a multiple of 128 bytes, as any line does with the 128-byte
/// swizzle. The other arguments are those of load(), and only the lines' bytes count on `loaded`.
template <class T, SmemLayout kLayout, class Barrier, int kRank>
TCGEN05_DEVICE void load_lines(SmemTile<T, kLayout>& tile, int first_line, const CUtensorMap& map,
                               Barrier&& loaded, tcgen05::Coordinates<kRank> origin,
                               auto... options) {
  detail::for_each_panel<kLayout>(origin, [&](int panel, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_load(detail::line_of<kLayout>(tile.panel(panel), first_line), map, at, loaded,
                      options...);
  });
}

/// Fills four lines from `first_line` on with any four rows of a matrix, by tcgen05::tma_gather().
/// Give the map's second axis a box of 1. The tile needs a swizzle, and `first_line` is a multiple
/// of 4.
template <class T, SmemLayout kLayout, class Barrier>
TCGEN05_DEVICE void gather_lines(SmemTile<T, kLayout>& tile, int first_line, const CUtensorMap& map,
                                 Barrier&& loaded, tcgen05::FourRows rows, auto... policy) {
  static_assert(kLayout.swizzle != Swizzle::none,
                "four lines must fill a multiple of 128 bytes, which needs a swizzle");
  detail::for_each_panel<kLayout>(tcgen05::Coordinates{rows.column, 0}, [&](int panel, auto at) {
    rows.column = at.at[0];
    tcgen05::tma_gather(detail::line_of<kLayout>(tile.panel(panel), first_line), map, rows, loaded,
                        policy...);
  });
}

/// Fills a tile by TMA, from `origin` of a map that tensor_map() made for its layout, and counts
/// `sizeof tile` bytes on `loaded`: an Mbarrier, or in a pair a RemoteMbarrier. A CtaMask to
/// multicast and a CachePolicy may follow, in that order. Called by one thread.
template <class T, SmemLayout kLayout, class Barrier, int kRank = 2>
TCGEN05_DEVICE void load(SmemTile<T, kLayout>& tile, const CUtensorMap& map, Barrier&& loaded,
                         tcgen05::Coordinates<kRank> origin = {}, auto... options) {
  load_lines(tile, 0, map, loaded, origin, options...);
}

/// Stores a tile by TMA through a tcgen05::StoreMap, with an optional CachePolicy. Called by one
/// thread, once each writer has called `fence_proxy_async`; it then calls `bulk_commit_group`.
template <class T, SmemLayout kLayout, class Map, int kRank = 2>
TCGEN05_DEVICE void store(const SmemTile<T, kLayout>& tile, const Map& map,
                          tcgen05::Coordinates<kRank> origin = {}, auto... policy) {
  detail::for_each_panel<kLayout>(origin, [&](int panel, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_store(detail::for_stores(map), at, tile.panel(panel), policy...);
  });
}

/// A store() that combines each element with the tensor's atomically.
template <tcgen05::TmaReduce kOperation, class T, SmemLayout kLayout, class Map, int kRank = 2>
TCGEN05_DEVICE void reduce(const SmemTile<T, kLayout>& tile, const Map& map,
                           tcgen05::Coordinates<kRank> origin = {}, auto... policy) {
  static_assert(kLayout.type == Type::s32 ||
                    (sizeof(T) == 2 && kOperation <= tcgen05::TmaReduce::max) ||
                    (sizeof(T) == 4 && kOperation == tcgen05::TmaReduce::add),
                "TMA reduces s32 in every way, 16-bit floats by add, min or max, and fp32 by add");
  detail::for_each_panel<kLayout>(origin, [&](int panel, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_reduce<kOperation>(detail::for_stores(map), at, tile.panel(panel), policy...);
  });
}

/// Brings what load() would read into the L2 cache. Called by one thread.
template <SmemLayout kLayout, int kRank>
TCGEN05_DEVICE void prefetch(const CUtensorMap& map, tcgen05::Coordinates<kRank> origin,
                             auto... policy) {
  detail::for_each_panel<kLayout>(origin, [&](int /*panel*/, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_prefetch(map, at, policy...);
  });
}

}  // namespace layout
