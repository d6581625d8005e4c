/// @file
/// Cutting a layout into tiles, and repeating one. Plain C++20.
#pragma once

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

}  // namespace layout
