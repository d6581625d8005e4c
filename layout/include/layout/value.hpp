/// @file
/// The layout value: a function from coordinates to offsets. Plain C++20.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include <tcgen05/require.hpp>
#include <tcgen05/types.hpp>

/// Where each element of a tile lives, as values that work at compile time, on the host and on the
/// device.
namespace layout {

using tcgen05::Accumulate;
using tcgen05::CtaGroup;
using tcgen05::Major;
using tcgen05::Swizzle;
using tcgen05::Type;

/// The most leaves that one layout holds.
inline constexpr int kMaxLeaves = 16;

/// One `extent:stride` pair, with the brackets that stand beside it in the written form.
struct Leaf {
  std::int64_t extent = 1;  ///< How many values its coordinate takes.
  std::int64_t stride = 0;  ///< The offset between two of them.
  int opens = 0;            ///< Opening brackets before it.
  int closes = 0;           ///< Closing brackets after it.

  /// Compares every field.
  friend constexpr bool operator==(const Leaf&, const Leaf&) = default;
};

namespace detail {

using tcgen05::require;

TCGEN05_HOST_DEVICE constexpr std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  require(b == 0 || a <= INT64_MAX / b, "a layout's size and offsets must fit in 63 bits");
  return a * b;
}

}  // namespace detail

/// A nested shape with a stride for each leaf, written `(shape):(stride)` as in CuTe. An index
/// is split over the leaves, the leftmost fastest, and its offset is the sum of digit times stride.
/// The members are public only so that a layout can be a template argument.
struct Layout {
  int leaf_count = 1;            ///< The leaves in use.
  Leaf leaves[kMaxLeaves] = {};  ///< From left to right.

  /// The number of indices.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t size() const {
    std::int64_t product = 1;
    for (int i = 0; i < leaf_count; ++i)
      product = detail::checked_product(product, leaves[i].extent);
    return product;
  }

  /// One more than the largest offset.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t cosize() const {
    std::int64_t end = 1;
    for (int i = 0; i < leaf_count; ++i) {
      const std::int64_t reach = detail::checked_product(leaves[i].extent - 1, leaves[i].stride);
      detail::require(reach <= INT64_MAX - end, "a layout's size and offsets must fit in 63 bits");
      end += reach;
    }
    return end;
  }

  /// The number of top-level modes.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int rank() const {
    int modes = 0;
    for (int first = 0; first < leaf_count; first = end_of_mode(first)) ++modes;
    return modes;
  }

  /// A top-level mode.
  TCGEN05_HOST_DEVICE constexpr Layout operator[](int index) const {
    detail::require(index >= 0 && index < rank(), "a mode's index must be below the layout's rank");
    if (leaves[0].opens == 0) return *this;
    int first = 0;
    for (int i = 0; i < index; ++i) first = end_of_mode(first);
    const int end = end_of_mode(first);

    Layout mode{.leaf_count = end - first};
    for (int i = first; i < end; ++i) mode.leaves[i - first] = leaves[i];
    if (first == 0) --mode.leaves[0].opens;
    if (end == leaf_count) --mode.leaves[mode.leaf_count - 1].closes;
    return mode;
  }

  /// The offset of an index.
  TCGEN05_HOST_DEVICE constexpr std::int64_t operator()(std::int64_t index) const {
    detail::require(index >= 0 && index < size(), "a coordinate must lie inside the layout");
    std::int64_t offset = 0;
    for (int i = 0; i < leaf_count; ++i) {
      offset += index % leaves[i].extent * leaves[i].stride;
      index /= leaves[i].extent;
    }
    return offset;
  }

  /// The offset of a coordinate that has one index for each top-level mode.
  template <std::integral... Rest>
  TCGEN05_HOST_DEVICE constexpr std::int64_t operator()(std::int64_t first, std::int64_t second,
                                                        Rest... rest) const {
    const std::int64_t indices[] = {first, second, static_cast<std::int64_t>(rest)...};
    detail::require(rank() == 2 + static_cast<int>(sizeof...(rest)),
                    "a coordinate needs one index for each mode");
    std::int64_t offset = 0;
    for (int i = 0; i < rank(); ++i) offset += (*this)[i](indices[i]);
    return offset;
  }

  /// Whether two layouts are written alike.
  friend constexpr bool operator==(const Layout&, const Layout&) = default;

 private:
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int end_of_mode(int first) const {
    int depth = first == 0 ? 0 : 1;
    int end = first;
    do {
      depth += leaves[end].opens - leaves[end].closes;
      ++end;
    } while (depth > 1);
    return end;
  }
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr Layout checked(const Layout& layout) {
  require(layout.size() > 0 && layout.cosize() > 0, "a layout must not be empty");
  return layout;
}

template <Layout kLayout, int kLeaf>
TCGEN05_HOST_DEVICE constexpr std::uint32_t sum_from_leaf(std::uint32_t index) {
  constexpr auto kExtent = static_cast<std::uint32_t>(kLayout.leaves[kLeaf].extent);
  constexpr auto kStride = static_cast<std::uint32_t>(kLayout.leaves[kLeaf].stride);
  if constexpr (kLeaf + 1 == kLayout.leaf_count) {
    return index * kStride;
  } else {
    return index % kExtent * kStride + sum_from_leaf<kLayout, kLeaf + 1>(index / kExtent);
  }
}

}  // namespace detail

/// The layout `extent:stride`.
TCGEN05_HOST_DEVICE constexpr Layout strided(std::int64_t extent, std::int64_t stride) {
  detail::require(extent > 0, "an extent must be positive");
  detail::require(stride >= 0, "a stride must not be negative");
  return detail::checked({.leaves = {{.extent = extent, .stride = stride}}});
}

/// The layout whose top-level modes are the arguments.
template <std::same_as<Layout>... Rest>
TCGEN05_HOST_DEVICE constexpr Layout nest(const Layout& first, const Rest&... rest) {
  const Layout modes[] = {first, rest...};
  Layout whole{.leaf_count = 0};
  for (const Layout& mode : modes) {
    detail::require(whole.leaf_count + mode.leaf_count <= kMaxLeaves,
                    "a layout holds at most 16 leaves");
    for (int i = 0; i < mode.leaf_count; ++i) whole.leaves[whole.leaf_count++] = mode.leaves[i];
  }
  ++whole.leaves[0].opens;
  ++whole.leaves[whole.leaf_count - 1].closes;
  return detail::checked(whole);
}

/// `kLayout(index)` for device code: unchecked 32-bit arithmetic, with every constant folded in.
template <Layout kLayout>
TCGEN05_HOST_DEVICE constexpr std::uint32_t offset(std::uint32_t index) {
  static_assert(kLayout.size() <= UINT32_MAX && kLayout.cosize() <= UINT32_MAX,
                "indices and offsets must fit in 32 bits");
  return detail::sum_from_leaf<kLayout, 0>(index);
}

/// `kLayout(row, column)` for device code.
template <Layout kLayout>
TCGEN05_HOST_DEVICE constexpr std::uint32_t offset(std::uint32_t row, std::uint32_t column) {
  static_assert(kLayout.rank() == 2, "a coordinate needs one index for each mode");
  return offset<kLayout[0]>(row) + offset<kLayout[1]>(column);
}

/// The layout in CuTe's notation, such as "(8,(4,2)):(4,(1,32))".
std::string to_string(const Layout& layout);

}  // namespace layout
