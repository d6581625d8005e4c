#pragma once

#include "problem/problem.hpp"
#include "softmax/arithmetic.cuh"

namespace fmha::detail {

/// What two segments' outputs are multiplied by before they are added.
struct SegmentFactors {
  float own;
  float earlier;
};

/// One thread's running state for one row, which `kLanes` neighbouring lanes share.
///
/// The row's weights are 2^((score - base) * log2_scale - offset). The offset gives a reference
/// score the weight 2^Types::kLog2Reference. That reference follows the row's maximum lazily: it
/// moves only when a score passes `limit`. So after the first block the output is rarely rescaled,
/// and the lanes rarely need to compare their maxima.
///
/// The base is 0 unless the scores are huge. An offset would then be too coarse, so the scores are
/// made small first, by a subtraction that is exact.
template <class Types, int kLanes>
struct SoftmaxRow {
  float max = -INFINITY;    // Of the scores that this thread has seen.
  float limit = -INFINITY;  // The reference plus the rescale threshold.
  float offset = 0;
  float2 sum = {0, 0};  // Of this thread's weights, in two chains.

  [[nodiscard]] TCGEN05_DEVICE bool is_empty() const { return limit == -INFINITY; }
  /// Whether it has a reference that is not huge.
  [[nodiscard]] TCGEN05_DEVICE bool is_plain(const Scoring& scoring) const {
    return fabsf(limit) <= scoring.huge;
  }
  [[nodiscard]] TCGEN05_DEVICE float base(const Scoring& scoring) const {
    return is_plain(scoring) || is_empty() ? 0 : limit;
  }
  [[nodiscard]] TCGEN05_DEVICE float weight_of(float score, const Scoring& scoring) const {
    return tcgen05::ex2_approx(fmaf(score - base(scoring), scoring.log2_scale, -offset));
  }
  /// log2 of what turns these weights into those of `other`.
  [[nodiscard]] TCGEN05_DEVICE float log2_factor_to(const SoftmaxRow& other,
                                                    const Scoring& scoring) const {
    return fmaf(base(scoring) - other.base(scoring), scoring.log2_scale, offset - other.offset);
  }
  /// log2 of what turns these weights into exp(logit - the logit of `score`).
  [[nodiscard]] TCGEN05_DEVICE float log2_factor_to(float score, const Scoring& scoring) const {
    return fmaf(base(scoring) - score, scoring.log2_scale, offset);
  }

  /// Called by a whole warp, as are the next two.
  [[nodiscard]] TCGEN05_DEVICE float row_sum() const { return sum_of_lanes<kLanes>(sum.x + sum.y); }
  [[nodiscard]] TCGEN05_DEVICE float row_max() const { return max_of_lanes<kLanes>(max); }

  /// Adds the state of the same row over other keys. If either side saw no key, the other's bits do
  /// not change.
  TCGEN05_DEVICE SegmentFactors absorb(const SoftmaxRow& earlier, const Scoring& scoring) {
    const float gap = earlier.is_empty() ? -INFINITY
                      : is_empty()       ? INFINITY
                                         : earlier.log2_factor_to(*this, scoring);
    SegmentFactors factors{.own = tcgen05::ex2_approx(fminf(-gap, 0)),
                           .earlier = tcgen05::ex2_approx(fminf(gap, 0))};
    if (gap > 0) {
      limit = earlier.limit;
      offset = earlier.offset;
    }
    max = tcgen05::max_nan(max, earlier.max);
    sum = {fmaf(sum.x, factors.own, earlier.sum.x * factors.earlier),
           fmaf(sum.y, factors.own, earlier.sum.y * factors.earlier)};

    // The total stays within what one segment can reach, which is what keeps P V finite.
    if (row_sum() > Types::kSegmentKeys * Types::kThresholdWeight) {
      const SoftmaxRow old = *this;
      offset += 1;
      const float half = rescale_by(old.log2_factor_to(*this, scoring));
      factors = {.own = factors.own * half, .earlier = factors.earlier * half};
    }
    return factors;
  }

  /// Makes `max` the reference if it has passed the limit. Returns the factor for what has been
  /// summed so far. With no branch, a thread's rows do this side by side.
  TCGEN05_DEVICE float follow_max(const Scoring& scoring) {
    SoftmaxRow moved = *this;
    moved.limit = __fadd_rd(max, scoring.rescale_threshold);
    moved.offset =
        fmaf(moved.is_plain(scoring) ? max : 0, scoring.log2_scale, -Types::kLog2Reference);
    const float exponent = log2_factor_to(moved, scoring);
    const bool moves = max > limit;
    limit = moves ? moved.limit : limit;
    offset = moves ? moved.offset : offset;
    return rescale_by(moves ? exponent : 0);
  }

  /// Makes a finite score the reference, whether it lies above the last one or below, and returns
  /// the factor. It is for a caller with a rule of its own, in place of follow_max().
  TCGEN05_DEVICE float move_to(float score, const Scoring& scoring) {
    const SoftmaxRow old = *this;
    limit = score;
    offset = fmaf(is_plain(scoring) ? score : 0, scoring.log2_scale, -Types::kLog2Reference);
    const float factor =
        old.is_empty() ? 1 : tcgen05::ex2_approx(old.log2_factor_to(*this, scoring));
    sum = {sum.x * factor, sum.y * factor};
    return factor;
  }

 private:
  TCGEN05_DEVICE float rescale_by(float exponent) {
    // Before a row's first key its offset means nothing, and the factor must only be finite.
    const float factor = tcgen05::ex2_approx(fminf(exponent, 0));
    sum = {sum.x * factor, sum.y * factor};
    return factor;
  }
};

}  // namespace fmha::detail
