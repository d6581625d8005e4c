/// @file
/// Composition, which the rest of the algebra builds on. Plain C++20.
#pragma once

#include <cstdint>

#include <layout/value.hpp>

namespace layout {

/// While the right operand has at most this many indices, composition() finds a result if one
/// exists.
inline constexpr std::int64_t kExhaustiveSize = 8192;

namespace detail {

/// A layout's sum of digit times stride, where the last leaf has no end.
class Unbounded {
 public:
  TCGEN05_HOST_DEVICE constexpr explicit Unbounded(const Layout& layout) {
    Builder merged;
    for (int i = 0; i < layout.leaf_count; ++i) {
      // The last leaf must stay even if its extent is 1; any larger extent will do.
      merged.merge(i + 1 == layout.leaf_count ? 2 : layout.leaves[i].extent,
                   layout.leaves[i].stride);
    }
    digits_ = merged.flat();
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int bounded_digits() const {
    return digits_.leaf_count - 1;
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t radix(int digit) const {
    return digits_.leaves[digit].extent;
  }

  TCGEN05_HOST_DEVICE constexpr std::int64_t operator()(std::int64_t index) const {
    std::int64_t sum = 0;
    for (int i = 0; i < bounded_digits(); index /= radix(i++))
      sum += index % radix(i) * digits_.leaves[i].stride;
    return checked_sum(sum, checked_product(index, digits_.leaves[bounded_digits()].stride));
  }

 private:
  Layout digits_;
};

/// Adds `pieces` in place of `leaf`, inside that leaf's brackets.
TCGEN05_HOST_DEVICE constexpr void substitute(Builder& result, const Leaf& leaf,
                                              const Builder& pieces) {
  Layout mode = pieces.flat();
  mode.leaves[0].opens += leaf.opens;
  mode.leaves[mode.leaf_count - 1].closes += leaf.closes;
  result.add(mode);
}

/// Cuts each leaf of `inner` into runs, each of which steps through the digits of `outer` without a
/// carry. If no digit overflows when all runs are at their ends, `outer` is linear on every sum of
/// them, which proves the result for any size. Returns false if that argument does not hold.
TCGEN05_HOST_DEVICE constexpr bool compose_without_carries(const Unbounded& outer,
                                                           const Layout& inner, Builder& result) {
  std::int64_t loads[kMaxLeaves] = {};
  for (int i = 0; i < inner.leaf_count; ++i) {
    Builder pieces;
    std::int64_t step = inner.leaves[i].stride;
    for (std::int64_t left = inner.leaves[i].extent; left > 1;) {
      std::int64_t run = left;
      for (std::int64_t digit = 0, rest = step; digit < outer.bounded_digits();
           rest /= outer.radix(digit++)) {
        const std::int64_t move = rest % outer.radix(digit);
        if (move > 0 && (outer.radix(digit) - 1) / move + 1 < run)
          run = (outer.radix(digit) - 1) / move + 1;
      }
      if (left % run != 0) return false;
      for (std::int64_t digit = 0, rest = step; digit < outer.bounded_digits();
           rest /= outer.radix(digit++)) {
        const std::int64_t load = rest % outer.radix(digit) * (run - 1);
        if (load >= outer.radix(digit) - loads[digit]) return false;
        loads[digit] += load;
      }
      pieces.merge(run, outer(step));
      left /= run;
      if (left > 1) step *= run;
    }
    substitute(result, inner.leaves[i], pieces);
  }
  return true;
}

/// Reads the only possible result off the values along each leaf, then checks it at every index.
TCGEN05_HOST_DEVICE constexpr Layout compose_exhaustively(const Unbounded& outer,
                                                          const Layout& inner) {
  const std::int64_t origin = outer(inner(0));
  Builder fitted;
  std::int64_t step = 1;
  for (int i = 0; i < inner.leaf_count; ++i) {
    Builder pieces;
    for (std::int64_t left = inner.leaves[i].extent; left > 1;) {
      const std::int64_t stride = outer(inner(step)) - origin;
      if (stride < 0)
        refuse("no layout: the offset falls from {} at index 0 to {} at index {}", origin,
               origin + stride, step);
      std::int64_t run = 2;
      while (run < left && outer(inner(run * step)) - outer(inner((run - 1) * step)) == stride)
        ++run;
      if (left % run != 0) {
        refuse(
            "no layout: the offsets step by {} until index {} breaks off with {}, and that run of "
            "{} does not divide {}",
            stride, run * step, outer(inner(run * step)), run, left);
      }
      pieces.merge(run, stride);
      left /= run;
      step *= run;
    }
    substitute(fitted, inner.leaves[i], pieces);
  }

  Layout result = fitted.as_is();
  result.origin = origin;
  result = checked(result);
  for (std::int64_t index = 0; index < step; ++index) {
    if (result(index) != outer(inner(index))) {
      refuse("no layout: index {} must give {}, but the only layout that fits each mode gives {}",
             index, outer(inner(index)), result(index));
    }
  }
  return result;
}

}  // namespace detail

/// The layout R with R(i) = outer(inner(i)), in which each leaf of `inner` becomes a mode of its
/// size. Beyond its size, `outer` goes on along its last leaf. A refusal names an index that shows
/// that there is no such layout, or says that `inner` is larger than kExhaustiveSize.
TCGEN05_HOST_DEVICE constexpr Layout composition(const Layout& outer, const Layout& inner) {
  const detail::Unbounded digits(outer);
  detail::Builder result;
  if (inner == inner.plain() && detail::compose_without_carries(digits, inner, result))
    return detail::framed_like(outer, result.as_is());
  if (inner.size() > kExhaustiveSize) {
    detail::refuse(
        "the right operand carries between the left one's modes, or has a swizzle or an origin; "
        "its {} indices are more than the {} that are searched",
        inner.size(), std::int64_t{kExhaustiveSize});
  }
  return detail::framed_like(outer, detail::compose_exhaustively(digits, inner));
}

}  // namespace layout
