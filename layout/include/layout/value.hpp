/// @file
/// The layout value: a function from coordinates to offsets. Plain C++20.
#pragma once

#include <concepts>
#include <cstdint>

#include <layout/detail/refusal.hpp>

/// Where each element of a tile lives, as values that work at compile time, on the host and on the
/// device. What cannot be done is refused as by tcgen05::require().
namespace layout {

/// The most leaves that one layout holds.
inline constexpr int kMaxLeaves = 16;

/// Layout::cosize() needs a swizzle that changes only bits below this one.
inline constexpr int kWidestMeasuredSwizzle = 12;

/// One `extent:stride` pair, with the brackets that stand beside it in the written form.
struct Leaf {
  std::int64_t extent = 1;  ///< How many values its coordinate takes.
  std::int64_t stride = 0;  ///< The offset between two of them.
  int opens = 0;            ///< Opening brackets before it.
  int closes = 0;           ///< Closing brackets after it.

  /// Compares every field.
  friend constexpr bool operator==(const Leaf&, const Leaf&) = default;
};

/// CuTe's `Sw<bits,base,shift>`: XORs the bits from `base + shift` up onto those from `base` up.
/// It is its own inverse. It counts in the layout's unit, so bytes and elements need different
/// bases.
struct BitSwizzle {
  int bits = 0;   ///< How many bits change; 0 is no swizzle.
  int base = 0;   ///< The lowest that changes.
  int shift = 0;  ///< The distance to those that steer them; at least `bits`.

  /// The swizzled offset.
  template <std::integral Offset>
  TCGEN05_HOST_DEVICE constexpr Offset operator()(Offset offset) const {
    return offset ^ (offset >> shift & ((Offset{1} << bits) - 1) << base);
  }

  /// Compares every field.
  friend constexpr bool operator==(const BitSwizzle&, const BitSwizzle&) = default;
};

/// A nested shape with a stride for each leaf, written `(shape):(stride)` as in CuTe. An index is
/// split over the leaves, the leftmost fastest, and its offset is `swizzle(origin + the sum of
/// digit times stride)`. The members are public only so that a layout can be a template argument.
struct Layout {
  int leaf_count = 1;            ///< The leaves in use.
  Leaf leaves[kMaxLeaves] = {};  ///< From left to right.
  std::int64_t origin = 0;       ///< Where a slice begins in its parent.
  BitSwizzle swizzle{};          ///< Applied last.

  /// The number of indices.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t size() const {
    std::int64_t product = 1;
    for (int i = 0; i < leaf_count; ++i)
      product = detail::checked_product(product, leaves[i].extent);
    return product;
  }

  /// One more than the largest offset, swizzle included.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t cosize() const {
    std::int64_t top = origin;
    for (int i = 0; i < leaf_count; ++i)
      top =
          detail::checked_sum(top, detail::checked_product(leaves[i].extent - 1, leaves[i].stride));
    return detail::checked_sum(swizzle.bits == 0 ? top : largest_swizzled(top), 1);
  }

  /// The number of top-level modes.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int rank() const {
    int modes = 0;
    for (int first = 0; first < leaf_count; first = end_of_mode(first)) ++modes;
    return modes;
  }

  /// Whether it is a bare `extent:stride`.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr bool is_leaf() const { return leaves[0].opens == 0; }

  /// The shape and strides alone.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout plain() const {
    Layout result = *this;
    result.origin = 0;
    result.swizzle = {};
    return result;
  }

  /// The shape and strides of a top-level mode. slice() keeps the origin and the swizzle too.
  TCGEN05_HOST_DEVICE constexpr Layout operator[](int index) const {
    detail::require(index >= 0 && index < rank(), "a mode's index must be below the layout's rank");
    if (is_leaf()) return plain();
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
    return swizzle(origin + sum_over(0, leaf_count, index));
  }

  /// The offset of a coordinate that has one index for each top-level mode.
  template <std::integral... Rest>
  TCGEN05_HOST_DEVICE constexpr std::int64_t operator()(std::int64_t first, std::int64_t second,
                                                        Rest... rest) const {
    const std::int64_t indices[] = {first, second, static_cast<std::int64_t>(rest)...};
    std::int64_t offset = origin;
    int leaf = 0;
    for (const std::int64_t index : indices) {
      detail::require(leaf < leaf_count, "a coordinate needs one index for each mode");
      const int end = end_of_mode(leaf);
      offset += sum_over(leaf, end, index);
      leaf = end;
    }
    detail::require(leaf == leaf_count, "a coordinate needs one index for each mode");
    return swizzle(offset);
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

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t sum_over(int first, int end,
                                                                    std::int64_t index) const {
    detail::require(index >= 0, "a coordinate must lie inside the layout");
    std::int64_t sum = 0;
    for (int i = first; i < end; ++i) {
      sum += index % leaves[i].extent * leaves[i].stride;
      index /= leaves[i].extent;
    }
    detail::require(index == 0, "a coordinate must lie inside the layout");
    return sum;
  }

  // A swizzle keeps an offset in its block, so only those in the top one count. `steps[d]` is how
  // many of the current leaf's strides it takes to get d below the top, plus one; 0 if none do.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t largest_swizzled(
      std::int64_t top) const {
    detail::require(swizzle.base + swizzle.bits <= kWidestMeasuredSwizzle,
                    "cosize needs a swizzle within the low 12 bits");
    const auto reach = static_cast<int>(top % (1 << (swizzle.base + swizzle.bits)));
    std::int16_t steps[1 << kWidestMeasuredSwizzle] = {1};
    for (int i = 0; i < leaf_count; ++i) {
      const std::int64_t stride = leaves[i].stride;
      for (int d = 0; d <= reach; ++d) {
        const int before = stride > 0 && d >= stride ? steps[d - stride] : 0;
        const int now = before > 0 && before < leaves[i].extent ? before + 1 : 0;
        steps[d] = static_cast<std::int16_t>(steps[d] > 0 ? 1 : now);
      }
    }
    std::int64_t largest = 0;
    for (int d = 0; d <= reach; ++d) {
      if (steps[d] > 0 && swizzle(top - d) > largest) largest = swizzle(top - d);
    }
    return largest;
  }
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr Layout checked(const Layout& layout) {
  require(layout.size() > 0 && checked_sum(layout.plain().cosize(), layout.origin) > 0,
          "a layout must not be empty");
  return layout;
}

TCGEN05_HOST_DEVICE constexpr void require_plain(const Layout& layout) {
  require(layout.origin == 0 && layout.swizzle.bits == 0,
          "this operation needs a layout with no swizzle and no origin");
}

/// Collects leaves or modes from left to right.
class Builder {
 public:
  TCGEN05_HOST_DEVICE constexpr Builder& add(const Leaf& leaf) {
    require(whole_.leaf_count < kMaxLeaves, "a layout holds at most 16 leaves");
    whole_.leaves[whole_.leaf_count++] = leaf;
    return *this;
  }

  TCGEN05_HOST_DEVICE constexpr Builder& add(const Layout& mode) {
    require_plain(mode);
    for (int i = 0; i < mode.leaf_count; ++i) add(mode.leaves[i]);
    return *this;
  }

  /// Adds each top-level mode from `first` on.
  TCGEN05_HOST_DEVICE constexpr Builder& add_modes(const Layout& layout, int first = 0) {
    for (int i = first; i < layout.rank(); ++i) add(layout[i]);
    return *this;
  }

  /// Adds a bare leaf, unless it adds nothing or only continues the last one.
  TCGEN05_HOST_DEVICE constexpr Builder& merge(std::int64_t extent, std::int64_t stride) {
    if (extent == 1) return *this;
    Leaf* last = whole_.leaf_count == 0 ? nullptr : &whole_.leaves[whole_.leaf_count - 1];
    if (last == nullptr || stride % last->extent != 0 || stride / last->extent != last->stride)
      return add(Leaf{.extent = extent, .stride = stride});
    last->extent = checked_product(last->extent, extent);
    return *this;
  }

  /// What was added, in brackets.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout nested() const {
    if (whole_.leaf_count == 0) return {};
    Layout result = whole_;
    ++result.leaves[0].opens;
    ++result.leaves[result.leaf_count - 1].closes;
    return checked(result);
  }

  /// The same, but a lone leaf gets no brackets.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout flat() const {
    return whole_.leaf_count == 1 ? checked(whole_) : nested();
  }

  /// What was added, whose leaves brought their own brackets.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout as_is() const { return checked(whole_); }

 private:
  Layout whole_{.leaf_count = 0};
};

/// `shape` with the origin and the swizzle of `model`.
TCGEN05_HOST_DEVICE constexpr Layout framed_like(const Layout& model, Layout shape) {
  shape.origin = checked_sum(shape.origin, model.origin);
  shape.swizzle = model.swizzle;
  return checked(shape);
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

template <Layout kLayout>
TCGEN05_HOST_DEVICE constexpr std::uint32_t framed(std::uint32_t sum) {
  constexpr BitSwizzle kSwizzle = kLayout.swizzle;
  static_assert(kLayout.size() <= UINT32_MAX &&
                    kLayout.origin + kLayout.plain().cosize() <= UINT32_MAX &&
                    kSwizzle.base + kSwizzle.shift < 32,
                "indices and offsets must fit in 32 bits");
  return kSwizzle(static_cast<std::uint32_t>(kLayout.origin) + sum);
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
  detail::Builder modes;
  modes.add(first);
  (modes.add(rest), ...);
  return modes.nested();
}

/// `swizzle o layout`
TCGEN05_HOST_DEVICE constexpr Layout composition(const BitSwizzle& swizzle, Layout layout) {
  if (swizzle.bits == 0) return layout;
  detail::require(
      swizzle.bits > 0 && swizzle.base >= 0 && swizzle.shift >= swizzle.bits &&
          std::int64_t{swizzle.base} + swizzle.shift + swizzle.bits < 63,
      "a swizzle's shift must be at least its bit count, and all its bits must lie below bit 63");
  detail::require(layout.swizzle.bits == 0, "a layout has at most one swizzle");
  layout.swizzle = swizzle;
  return layout;
}

/// `kLayout(index)` for device code: unchecked 32-bit arithmetic, with every constant folded in.
template <Layout kLayout>
TCGEN05_HOST_DEVICE constexpr std::uint32_t offset(std::uint32_t index) {
  return detail::framed<kLayout>(detail::sum_from_leaf<kLayout, 0>(index));
}

/// `kLayout(row, column)` for device code.
template <Layout kLayout>
TCGEN05_HOST_DEVICE constexpr std::uint32_t offset(std::uint32_t row, std::uint32_t column) {
  static_assert(kLayout.rank() == 2, "a coordinate needs one index for each mode");
  return detail::framed<kLayout>(offset<kLayout[0]>(row) + offset<kLayout[1]>(column));
}

}  // namespace layout
