/// @file
/// Sharing a layout out among CTAs and threads. Plain C++20.
#pragma once

#include <cstdint>

#include <layout/tiling.hpp>

namespace layout {
namespace detail {

/// The tiler that cuts out contiguous tiles as large as the layout's modes.
TCGEN05_HOST_DEVICE constexpr Tiler extents_of(const Layout& layout) {
  Builder modes;
  for (int i = 0; i < layout.rank(); ++i) modes.add(strided(layout[i].size(), 1));
  return {modes.nested()};
}

/// zipped_divide(), which refuses where the last tiles would reach beyond the layout.
TCGEN05_HOST_DEVICE constexpr Layout divide_evenly(const Layout& layout, const Tiler& tiler) {
  const Layout tiles = zipped_divide(layout, tiler);
  if (tiles.size() != layout.size()) {
    refuse("the tiles must divide the layout, but they cover {} indices and it has {}",
           tiles.size(), layout.size());
  }
  return tiles;
}

/// One mode of `pair`, starting at an offset that the other mode gives.
TCGEN05_HOST_DEVICE constexpr Layout mode_at(const Layout& pair, int mode, std::int64_t start) {
  Layout kept = pair[mode];
  kept.origin = start;
  return framed_like(pair, kept);
}

}  // namespace detail

/// The tile at a coordinate among the tiles, as a CTA takes its part of a matrix. The coordinate is
/// one index, or one for each mode.
template <std::integral... Indices>
TCGEN05_HOST_DEVICE constexpr Layout local_tile(const Layout& layout, const Tiler& tiler,
                                                Indices... coordinate) {
  const Layout tiles = detail::divide_evenly(layout, tiler);
  return detail::mode_at(tiles, 0, tiles[1](coordinate...));
}

/// One thread's elements, where `threads` takes (row, column) to a thread's index and is repeated
/// across the layout. The thread gets one element of each repeat.
TCGEN05_HOST_DEVICE constexpr Layout local_partition(const Layout& layout, const Layout& threads,
                                                     std::int64_t thread) {
  const std::int64_t index = index_of(threads, thread);
  if (index < 0) detail::refuse("the layout of the threads has no thread {}", thread);
  const Layout tiles = detail::divide_evenly(layout, detail::extents_of(threads));
  return detail::mode_at(tiles, 1, tiles[0](index));
}

/// Which elements of a tile each thread holds: CuTe's TV layout, with its tiler.
struct ThreadValueLayout {
  Tiler tile;      ///< The extents of the tile.
  Layout indices;  ///< (thread, value) to an index of the tile, whose first mode is fastest.
};

/// Gives each thread a block of neighbouring elements, as CuTe's `make_tiled_copy` and
/// `make_layout_tv` do. `threads` takes a block's (row, column) to its thread, and `values` takes
/// an element's (row, column) within the block to its index in that thread.
TCGEN05_HOST_DEVICE constexpr ThreadValueLayout thread_value_layout(const Layout& threads,
                                                                    const Layout& values) {
  detail::require(right_inverse(threads).size() == threads.size() &&
                      right_inverse(values).size() == values.size(),
                  "the threads and the values must each be numbered from 0, with no gap or repeat");
  const Layout holders = raked_product(threads, values);
  const Layout split = nest(strided(threads.size(), 1), strided(values.size(), threads.size()));
  return {.tile = detail::extents_of(holders),
          .indices = composition(right_inverse(holders), split)};
}

/// (thread, value, tile) to the offsets of `layout`, over which the tile of `shares` is repeated.
/// `slice(result, thread, kAll, kAll)` is one thread's part.
TCGEN05_HOST_DEVICE constexpr Layout partition(const Layout& layout,
                                               const ThreadValueLayout& shares) {
  const Layout tiles = detail::divide_evenly(layout, shares.tile);
  const Layout held = composition(tiles[0], shares.indices);
  return detail::framed_like(tiles, nest(held[0], held[1], tiles[1]));
}

}  // namespace layout
