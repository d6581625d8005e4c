/// @file
/// Operations on one layout. Each gives a result that obeys its law, or refuses. Plain C++20.
#pragma once

#include <cstdint>

#include <layout/composition.hpp>

namespace layout {
namespace detail {

/// The leaves of extent above 1, by rising stride. `step` is the first index at which a leaf's
/// coordinate is 1.
struct LeavesByStride {
  struct Entry {
    std::int64_t extent = 1;
    std::int64_t stride = 0;
    std::int64_t step = 1;
  };

  TCGEN05_HOST_DEVICE constexpr explicit LeavesByStride(const Layout& layout) {
    std::int64_t step = 1;
    for (int i = 0; i < layout.leaf_count; step *= layout.leaves[i++].extent) {
      const Leaf& leaf = layout.leaves[i];
      if (leaf.extent == 1) continue;
      int at = count++;
      for (; at > 0 && entries[at - 1].stride > leaf.stride; --at) entries[at] = entries[at - 1];
      entries[at] = {.extent = leaf.extent, .stride = leaf.stride, .step = step};
    }
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr const Entry* begin() const { return entries; }
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr const Entry* end() const { return entries + count; }

  int count = 0;
  Entry entries[kMaxLeaves] = {};
};

}  // namespace detail

/// In slice(), keeps a whole mode.
inline constexpr std::int64_t kAll = -1;

/// Fixes the top-level modes that get an index, and keeps those that get kAll.
template <std::integral... Indices>
TCGEN05_HOST_DEVICE constexpr Layout slice(const Layout& layout, Indices... coordinate) {
  const std::int64_t indices[] = {static_cast<std::int64_t>(coordinate)...};
  detail::require(layout.rank() == sizeof...(Indices),
                  "a coordinate needs one index for each mode");
  detail::Builder kept;
  std::int64_t start = 0;
  for (int i = 0; i < layout.rank(); ++i) {
    if (indices[i] == kAll) {
      kept.add(layout[i]);
    } else {
      start += layout[i](indices[i]);
    }
  }
  Layout result = kept.nested();
  result.origin = start;
  return detail::framed_like(layout, result);
}

/// The same function of the index, with as few leaves as possible and no nesting.
TCGEN05_HOST_DEVICE constexpr Layout coalesce(const Layout& layout) {
  detail::Builder merged;
  for (int i = 0; i < layout.leaf_count; ++i)
    merged.merge(layout.leaves[i].extent, layout.leaves[i].stride);
  return detail::framed_like(layout, merged.flat());
}

/// The rising offsets at which copies of `layout` tile 0 to `extent` without a gap or an overlap.
/// The last copies may reach beyond it.
TCGEN05_HOST_DEVICE constexpr Layout complement(const Layout& layout, std::int64_t extent) {
  detail::require_plain(layout);
  detail::require(extent > 0, "an extent must be positive");
  detail::Builder gaps;
  std::int64_t covered = 1;
  for (const auto& leaf : detail::LeavesByStride(layout)) {
    if (leaf.stride == 0) continue;
    if (leaf.stride % covered != 0) {
      detail::refuse(
          "no complement: index {} is at offset {}, which is no multiple of the {} that the "
          "smaller strides span",
          leaf.step, leaf.stride, covered);
    }
    gaps.merge(leaf.stride / covered, covered);
    covered = detail::checked_product(leaf.stride, leaf.extent);
  }
  return gaps.merge((extent - 1) / covered + 1, covered).flat();
}

/// The complement within the layout's own cosize.
TCGEN05_HOST_DEVICE constexpr Layout complement(const Layout& layout) {
  return complement(layout, layout.cosize());
}

/// A layout R with layout(R(i)) = i. Its size is that of the gapless run of offsets from 0 on.
TCGEN05_HOST_DEVICE constexpr Layout right_inverse(const Layout& layout) {
  detail::require_plain(layout);
  detail::Builder indices;
  std::int64_t covered = 1;
  for (const auto& leaf : detail::LeavesByStride(coalesce(layout))) {
    if (leaf.stride != covered) continue;
    indices.merge(leaf.extent, leaf.step);
    covered *= leaf.extent;
  }
  return indices.flat();
}

/// A layout L with L(layout(i)) = i. What it gives for other offsets is unspecified.
TCGEN05_HOST_DEVICE constexpr Layout left_inverse(const Layout& layout) {
  detail::require_plain(layout);
  detail::Builder indices;
  detail::LeavesByStride::Entry last{.extent = 1, .stride = 1, .step = 0};
  for (const auto& leaf : detail::LeavesByStride(coalesce(layout))) {
    if (leaf.stride % last.stride != 0) {
      detail::refuse(
          "the left inverse needs each stride to divide the next, but index {} is at offset {} and "
          "index {} at {}",
          last.step, last.stride, leaf.step, leaf.stride);
    }
    if (leaf.stride / last.stride < last.extent) {
      detail::refuse("no left inverse: the indices {} and {} are both at offset {}",
                     leaf.stride / last.stride * last.step, leaf.step, leaf.stride);
    }
    indices.merge(leaf.stride / last.stride, last.step);
    last = leaf;
  }
  return indices.merge(last.extent, last.step).flat();
}

/// The index at which a layout gives `offset`, or -1. The layout must have a left_inverse().
TCGEN05_HOST_DEVICE constexpr std::int64_t index_of(const Layout& layout, std::int64_t offset) {
  const Layout inverse = left_inverse(layout.plain());
  const std::int64_t sum = offset < 0 ? -1 : layout.swizzle(offset) - layout.origin;
  if (sum < 0 || sum >= inverse.size()) return -1;
  const std::int64_t index = inverse(sum);
  return index < layout.size() && layout(index) == offset ? index : -1;
}

namespace detail {

TCGEN05_HOST_DEVICE constexpr Layout split_elements(Layout layout, std::int64_t parts) {
  Leaf* contiguous = nullptr;
  for (int i = 0; i < layout.leaf_count; ++i) {
    Leaf& leaf = layout.leaves[i];
    if (leaf.stride == 1 && (contiguous == nullptr || contiguous->extent == 1)) contiguous = &leaf;
    leaf.stride = checked_product(leaf.stride, parts);
  }
  require(contiguous != nullptr,
          "narrowing the elements needs a leaf of stride 1 to hold their parts");
  contiguous->extent = checked_product(contiguous->extent, parts);
  contiguous->stride = 1;
  layout.origin = checked_product(layout.origin, parts);
  return layout;
}

TCGEN05_HOST_DEVICE constexpr Layout join_elements(Layout layout, std::int64_t parts) {
  for (std::int64_t joined = 1; joined < parts;) {
    Leaf* next = nullptr;
    for (int i = layout.leaf_count; i-- > 0;) {
      if (layout.leaves[i].stride == joined && layout.leaves[i].extent > 1)
        next = &layout.leaves[i];
    }
    const std::int64_t taken =
        next == nullptr || next->extent > parts / joined ? parts / joined : next->extent;
    if (next == nullptr || next->extent % taken != 0 || parts / joined % taken != 0) {
      refuse("no recast: the modes of stride {} do not fill whole groups of {} neighbours", joined,
             parts);
      break;
    }
    next->extent /= taken;
    next->stride = parts;
    joined *= taken;
  }
  for (int i = 0; i < layout.leaf_count; ++i) {
    Leaf& leaf = layout.leaves[i];
    if (leaf.extent > 1 && leaf.stride % parts != 0)
      refuse("no recast: the stride {} falls inside a group of {} neighbours", leaf.stride, parts);
    leaf.stride = leaf.stride / parts + (leaf.stride % parts != 0 ? 1 : 0);
  }
  if (layout.origin % parts != 0)
    refuse("no recast: the origin {} falls inside a group of {} neighbours", layout.origin, parts);
  layout.origin /= parts;
  return layout;
}

}  // namespace detail

/// The layout that covers the same bits with elements of another width. Both are powers of two.
TCGEN05_HOST_DEVICE constexpr Layout recast(const Layout& layout, int from_bits, int to_bits) {
  detail::require(from_bits > 0 && to_bits > 0 && (from_bits & (from_bits - 1)) == 0 &&
                      (to_bits & (to_bits - 1)) == 0,
                  "element widths must be powers of two");
  Layout result = layout;
  result.swizzle = {};
  result = from_bits > to_bits ? detail::split_elements(result, from_bits / to_bits)
                               : detail::join_elements(result, to_bits / from_bits);

  BitSwizzle swizzle = layout.swizzle;
  for (int bits = from_bits; bits > to_bits; bits /= 2) ++swizzle.base;
  for (int bits = to_bits; bits > from_bits; bits /= 2) --swizzle.base;
  detail::require(swizzle.bits == 0 || swizzle.base >= 0,
                  "no recast: the swizzle moves parts of the wider elements");
  return composition(swizzle, detail::checked(result));
}

}  // namespace layout
