/// @file
/// Cutting a layout into tiles, and repeating one. Plain C++20.
#pragma once

#include <cstdint>
#include <initializer_list>

#include <layout/algebra.hpp>

namespace layout {

/// A layout for each of the first modes of another, written `<a,b>`. An operation with one works
/// mode by mode.
struct Tiler {
  Layout modes;  ///< Its top-level modes are those layouts.
};

/// The Tiler of the arguments.
template <std::same_as<Layout>... Modes>
TCGEN05_HOST_DEVICE constexpr Tiler by_mode(const Modes&... modes) {
  return {nest(modes...)};
}

namespace detail {

template <class Operation>
TCGEN05_HOST_DEVICE constexpr Builder each_mode(const Layout& layout, const Tiler& tiler,
                                                Operation operation) {
  require(tiler.modes.rank() <= layout.rank(), "a tiler must not have more modes than its layout");
  Builder results;
  for (int i = 0; i < tiler.modes.rank(); ++i) results.add(operation(layout[i], tiler.modes[i]));
  return results;
}

/// ((a, b), (c, d), e) becomes ((a, c), (b, d, e)).
TCGEN05_HOST_DEVICE constexpr Layout zip(const Layout& pairs, const Tiler& tiler) {
  Builder firsts;
  Builder seconds;
  for (int i = 0; i < tiler.modes.rank(); ++i) {
    firsts.add(pairs[i][0]);
    seconds.add(pairs[i][1]);
  }
  return framed_like(pairs,
                     nest(firsts.nested(), seconds.add_modes(pairs, tiler.modes.rank()).nested()));
}

TCGEN05_HOST_DEVICE constexpr Layout zip(const Layout& pair, const Layout& /*tile*/) {
  return pair;
}

/// (a, (b, c)) becomes (a, b, c).
TCGEN05_HOST_DEVICE constexpr Layout unpack_second(const Layout& pair) {
  return framed_like(pair, Builder().add(pair[0]).add_modes(pair[1]).nested());
}

/// ((a, b), (c, d)) becomes (a, b, c, d).
TCGEN05_HOST_DEVICE constexpr Layout unpack_both(const Layout& pair) {
  return framed_like(pair, Builder().add_modes(pair[0]).add_modes(pair[1]).nested());
}

/// The layout with modes 1:0 added, up to `rank`.
TCGEN05_HOST_DEVICE constexpr Layout padded(const Layout& layout, int rank) {
  Builder modes;
  modes.add_modes(layout);
  for (int i = layout.rank(); i < rank; ++i) modes.add(Leaf{});
  return framed_like(layout, modes.nested());
}

}  // namespace detail

/// Composes mode by mode. As in CuTe, modes beyond the tiler's are dropped.
TCGEN05_HOST_DEVICE constexpr Layout composition(const Layout& layout, const Tiler& tiler) {
  return detail::framed_like(
      layout, detail::each_mode(layout, tiler, [](const Layout& mode, const Layout& tile) {
                return composition(mode, tile);
              }).nested());
}

/// (an element of a tile, which tile), where `tile` picks the first tile's indices.
TCGEN05_HOST_DEVICE constexpr Layout logical_divide(const Layout& layout, const Layout& tile) {
  return composition(layout, nest(tile, complement(tile, layout.size())));
}

/// (an element of a block, which block), where `blocks` arranges copies of `block`.
TCGEN05_HOST_DEVICE constexpr Layout logical_product(const Layout& block, const Layout& blocks) {
  const Layout places =
      complement(block.plain(), detail::checked_product(block.size(), blocks.cosize()));
  return detail::framed_like(block, nest(block.plain(), composition(places, blocks)));
}

/// Divides mode by mode: ((tile 0, rest 0), (tile 1, rest 1), further modes...).
TCGEN05_HOST_DEVICE constexpr Layout logical_divide(const Layout& layout, const Tiler& tiler) {
  auto modes = detail::each_mode(layout, tiler, [](const Layout& mode, const Layout& tile) {
    return logical_divide(mode, tile);
  });
  return detail::framed_like(layout, modes.add_modes(layout, tiler.modes.rank()).nested());
}

/// Multiplies mode by mode: ((block 0, blocks 0), (block 1, blocks 1), further modes...).
TCGEN05_HOST_DEVICE constexpr Layout logical_product(const Layout& block, const Tiler& tiler) {
  auto modes = detail::each_mode(block, tiler, [](const Layout& mode, const Layout& blocks) {
    return logical_product(mode, blocks);
  });
  return detail::framed_like(block, modes.add_modes(block, tiler.modes.rank()).nested());
}

/// A Layout or a Tiler.
template <class T>
concept Tile = std::same_as<T, Layout> || std::same_as<T, Tiler>;

/// logical_divide(), grouped as ((tile 0, tile 1), (rest 0, rest 1, further modes...)).
template <Tile T>
TCGEN05_HOST_DEVICE constexpr Layout zipped_divide(const Layout& layout, const T& tile) {
  return detail::zip(logical_divide(layout, tile), tile);
}

/// logical_divide(), grouped as ((tile 0, tile 1), rest 0, rest 1, further modes...).
template <Tile T>
TCGEN05_HOST_DEVICE constexpr Layout tiled_divide(const Layout& layout, const T& tile) {
  return detail::unpack_second(zipped_divide(layout, tile));
}

/// logical_product(), grouped like zipped_divide().
template <Tile T>
TCGEN05_HOST_DEVICE constexpr Layout zipped_product(const Layout& block, const T& blocks) {
  return detail::zip(logical_product(block, blocks), blocks);
}

/// logical_product(), grouped like tiled_divide().
template <Tile T>
TCGEN05_HOST_DEVICE constexpr Layout tiled_product(const Layout& block, const T& blocks) {
  return detail::unpack_second(zipped_product(block, blocks));
}

/// logical_divide(), ungrouped: (tile 0, tile 1, rest 0, rest 1, further modes...).
template <Tile T>
TCGEN05_HOST_DEVICE constexpr Layout flat_divide(const Layout& layout, const T& tile) {
  return detail::unpack_both(zipped_divide(layout, tile));
}

/// logical_product(), ungrouped like flat_divide().
template <Tile T>
TCGEN05_HOST_DEVICE constexpr Layout flat_product(const Layout& block, const T& blocks) {
  return detail::unpack_both(zipped_product(block, blocks));
}

namespace detail {

/// logical_product(), with mode i of the block and of the blocks joined; `first` of them is faster.
TCGEN05_HOST_DEVICE constexpr Layout joined_product(const Layout& block, const Layout& blocks,
                                                    int first) {
  const int rank = block.rank() > blocks.rank() ? block.rank() : blocks.rank();
  const Layout product = logical_product(padded(block, rank), padded(blocks, rank));
  Builder modes;
  for (int i = 0; i < rank; ++i) modes.add(nest(product[first][i], product[1 - first][i]));
  return framed_like(product, modes.nested());
}

}  // namespace detail

/// A matrix of copies of `block`, side by side: ((block 0, blocks 0), (block 1, blocks 1)).
TCGEN05_HOST_DEVICE constexpr Layout blocked_product(const Layout& block, const Layout& blocks) {
  return detail::joined_product(block, blocks, 0);
}

/// A matrix of copies of `block`, interleaved: ((blocks 0, block 0), (blocks 1, block 1)).
TCGEN05_HOST_DEVICE constexpr Layout raked_product(const Layout& block, const Layout& blocks) {
  return detail::joined_product(block, blocks, 1);
}

namespace detail {

TCGEN05_HOST_DEVICE constexpr Layout tile_to_shape(const Layout& block, const std::int64_t* shape,
                                                   int rank, const int* order, int order_count) {
  require(block.rank() <= rank, "the shape needs an extent for each mode of the block");
  require(order_count == 0 || order_count == rank,
          "the order needs a number for each mode of the shape");
  const Layout atom = padded(block, rank);
  const auto copies = [&](int mode) {
    const std::int64_t extent = shape[mode];
    if (extent <= 0 || extent % atom[mode].size() != 0) {
      refuse("mode {} of the shape is {}, which is no positive multiple of the block's {}", mode,
             extent, atom[mode].size());
    }
    return extent / atom[mode].size();
  };
  const auto priority = [&](int mode) { return order_count == 0 ? 0 : order[mode]; };
  Builder blocks;
  for (int mode = 0; mode < rank; ++mode) {
    std::int64_t stride = 1;
    for (int other = 0; other < rank; ++other) {
      if (priority(other) < priority(mode) || (priority(other) == priority(mode) && other < mode))
        stride = checked_product(stride, copies(other));
    }
    blocks.add(strided(copies(mode), stride));
  }
  return blocked_product(atom, blocks.nested());
}

}  // namespace detail

/// Repeats `block`, such as a swizzle atom, until it has `shape`. The copies go first along the
/// mode whose `order` is lowest; by default, from left to right.
TCGEN05_HOST_DEVICE constexpr Layout tile_to_shape(const Layout& block,
                                                   std::initializer_list<std::int64_t> shape,
                                                   std::initializer_list<int> order = {}) {
  return detail::tile_to_shape(block, shape.begin(), static_cast<int>(shape.size()), order.begin(),
                               static_cast<int>(order.size()));
}

}  // namespace layout
