#pragma once

#include <algorithm>
#include <cfloat>

#include "problem/rows.hpp"
#include "softmax/row_total.cuh"
#include "softmax/softmax_row.cuh"

namespace fmha::detail {

/// Online softmax over the scores that one thread holds; mask.cuh describes a `Fragment`.
///
/// For each key block call update_max() and exponentiate(). Or call speculate(), which skips the
/// maxima, and then commit() unless it has overflowed.
template <class Types, class Fragment, int kPolynomialPairs>
class OnlineSoftmax {
  static constexpr int kRows = Fragment::kRows;
  // Above this sum of a thread's weights of one row and block, some weight has passed the
  // threshold.
  static constexpr float kThresholdSum = 1.0F * Fragment::kValues / kRows * Types::kThresholdWeight;
  // Speculation sees only that sum, so it must also stop where a single weight could overflow.
  static constexpr float kLargestSum = std::min(kThresholdSum, Types::kLargestWeight);

 public:
  using Scores = float[Fragment::kValues];
  using Factors = float[kRows];
  static constexpr float kNoSum = -1;  // Every sum exceeds it.

  /// The sums of weights that were computed without a look at the maxima.
  struct Speculation {
    float sums[kRows] = {};

    [[nodiscard]] TCGEN05_DEVICE bool has_overflowed() const {
      bool is_large = false;
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) is_large |= sums[slot] > kLargestSum;
      return is_large;
    }
    /// For a limit from speculation_limit(). It takes fewer instructions than the two tests that
    /// it stands for, and errs only towards true.
    [[nodiscard]] TCGEN05_DEVICE bool exceeds(float limit) const {
      return !(fmaxf(sums[0], sums[kRows - 1]) <= limit);
    }
  };

  [[nodiscard]] TCGEN05_DEVICE auto& row(int slot) { return rows_[slot]; }

  /// For a padding row. Whatever its scores are, they then never make the warp rescale.
  TCGEN05_DEVICE void mask_row(int slot, const Scoring& scoring) {
    rows_[slot].limit = scoring.huge;
    rows_[slot].offset = INFINITY;
  }

  /// Takes in a block's maxima. Returns whether any row of the warp may have moved its reference;
  /// if so, the output so far must be multiplied by `factors`. Called by a whole warp.
  TCGEN05_DEVICE bool update_max(Scores& scores, const Scoring& scoring, Factors& factors) {
    take_maxima(scores);
    return follow_maxima(scores, scoring, factors);
  }

  /// The two halves of update_max(), for a row that several warps share.
  TCGEN05_DEVICE void take_maxima(const Scores& scores) {
    float partial[kRows][kChains];
    chain_maxima(scores, partial);
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
#pragma unroll
      for (int i = 0; i < kChains; i += 2)
        rows_[slot].max = max3(rows_[slot].max, partial[slot][i], partial[slot][i + 1]);
    }
  }

  TCGEN05_DEVICE bool follow_maxima(Scores& scores, const Scoring& scoring, Factors& factors) {
    bool needs_attention = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      needs_attention |= rows_[slot].max > rows_[slot].limit || !rows_[slot].is_plain(scoring);
      factors[slot] = 1;
    }
    if (__any_sync(~0U, needs_attention) == 0) return false;
    move_references(scores, scoring, factors);
    return true;
  }

  /// update_max() for the rows' first block, where the references are sure to move.
  TCGEN05_DEVICE void set_max(Scores& scores, const Scoring& scoring) {
    take_maxima(scores);
    Factors unused;
    move_references(scores, scoring, unused);
  }

  /// Turns some of the scores that update_max() has seen into weights.
  TCGEN05_DEVICE void exponentiate(Scores& scores, const Scoring& scoring, int begin = 0,
                                   int end = Fragment::kValues) {
    using tcgen05::ex2_approx;
#pragma unroll
    for (int i = begin; i < end; i += 2) {
      Row& row = rows_[Fragment::slot(i)];
      const float2 x = tcgen05::fma_f32x2({scores[i], scores[i + 1]}, both(scoring.log2_scale),
                                          both(-row.offset));
      const bool by_polynomial = i / 2 * kPolynomialPairs % 8 < kPolynomialPairs;
      const float2 weights =
          by_polynomial ? polynomial_exp2(x) : float2{ex2_approx(x.x), ex2_approx(x.y)};
      row.sum = tcgen05::add_f32x2(row.sum, weights);
      scores[i] = weights.x;
      scores[i + 1] = weights.y;
    }
  }

  /// Whether a speculation of this thread may be committed.
  [[nodiscard]] TCGEN05_DEVICE bool may_speculate(const Problem& problem) const {
    bool all = !problem.needs_maxima;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) all &= rows_[slot].is_plain(problem.scoring);
    return all;
  }

  /// The largest sum that a speculation may have: kNoSum, if there may be none.
  [[nodiscard]] TCGEN05_DEVICE float speculation_limit(const Problem& problem) const {
    return may_speculate(problem) ? kLargestSum : kNoSum;
  }

  /// Computes a block's weights on the guess that the references can stay.
  TCGEN05_DEVICE Speculation speculate(const Scores& scores, const Scoring& scoring,
                                       Scores& weights) const {
    // With one long chain for each row, ptxas starts adding early, and not after the last MMA.
    Speculation result;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) result.sums[slot] = -0.F;  // Adding it is free.
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i) {
      const int slot = Fragment::slot(i);
      weights[i] = tcgen05::ex2_approx(fmaf(scores[i], scoring.log2_scale, -rows_[slot].offset));
      result.sums[slot] += weights[i];
    }
    return result;
  }

  /// For a speculation that has overflowed nowhere in the warp. The true maxima are then unknown.
  TCGEN05_DEVICE void commit(const Speculation& speculation) {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) rows_[slot].sum.x += speculation.sums[slot];
  }

  /// For one that has, before update_max(). In fp16, a row of nearly equal scores overflows by its
  /// sum though no score passes the limit, and would do so in every block. Its total is large
  /// enough to need no headroom below, so this makes update_max() raise its reference all the same.
  TCGEN05_DEVICE void abandon(const Problem& problem) {
    if constexpr (kLargestSum < kThresholdSum) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        Row& row = rows_[slot];
        if (may_speculate(problem) && row.sum.x + row.sum.y > kLargestSum)
          row.max = fmaxf(row.max, __fadd_ru(row.limit, FLT_MIN));
      }
    }
  }

  /// Adds the state of a row's earlier segments. Called by a whole warp.
  TCGEN05_DEVICE SegmentFactors absorb(int slot, const OnlineSoftmax& earlier,
                                       const Scoring& scoring) {
    return rows_[slot].absorb(earlier.rows_[slot], scoring);
  }

  /// Called by a whole warp, after the last block. A split's result is normalised, and has no sink.
  /// `kIsPlain` leaves out splits, sinks and unnormalised results, and with them every branch.
  template <bool kIsPlain = false>
  [[nodiscard]] TCGEN05_DEVICE RowResult finish(int slot, const Problem& problem, const auto& work,
                                                QueryRow query) const {
    const Row& row = rows_[slot];
    const Scoring& scoring = problem.scoring;
    const float sum = kLosesNan && !(row.max < INFINITY) ? NAN : row.row_sum();
    const float inverse = sum == 0 ? 0 : tcgen05::rcp_approx(sum);
    const float log2_sum = tcgen05::lg2_approx(sum);
    if (!kIsPlain && work.is_split()) {
      const float anchor = problem.unnormalized ? row.row_max() : row.limit;
      const float rest = (row.log2_factor_to(anchor, scoring) + log2_sum) * kLn2;
      return {.multiplier = inverse, .lse = {anchor, sum == 0 ? -INFINITY : rest}};
    }
    const RowTotal total =
        row_total(kIsPlain ? nullptr : problem.sinks, query.head,
                  fmaf(row.base(scoring), scoring.scale, (row.offset + log2_sum) * kLn2),
                  work.should_have_keys(query.token));
    const float multiplier = !kIsPlain && problem.unnormalized
                                 ? tcgen05::ex2_approx(row.log2_factor_to(row.row_max(), scoring))
                                 : total.share * inverse;
    return {.multiplier = isnan(total.lse) ? NAN : (sum == 0 ? 0 : multiplier),
            .lse = {0, total.lse}};
  }

 private:
  using Row = SoftmaxRow<Types, Fragment::kThreadsPerRow>;

  // Independent running maxima for each row, to hide the instruction's latency.
  static constexpr int kChains = 4 / kRows;
  // The polynomial turns NaN into 0, so the maximum must carry a NaN, or an infinity, to finish().
  static constexpr bool kLosesNan = kPolynomialPairs > 0;
  static_assert(!kLosesNan || Fragment::kThreadsPerRow == 1, "row_max() would drop the NaN");

  TCGEN05_DEVICE static float max2(float a, float b) {
    return kLosesNan ? tcgen05::max_nan(a, b) : fmaxf(a, b);
  }
  TCGEN05_DEVICE static float max3(float a, float b, float c) {
    return kLosesNan ? tcgen05::max3_nan(a, b, c) : tcgen05::max3(a, b, c);
  }

  TCGEN05_DEVICE static void chain_maxima(const Scores& scores, float (&partial)[kRows][kChains]) {
#pragma unroll
    for (int i = 0; i < Fragment::kValues; i += 2) {
      float& chain = partial[Fragment::slot(i)][i / 2 / kRows % kChains];
      chain = i < 2 * kRows * kChains ? max2(scores[i], scores[i + 1])
                                      : max3(chain, scores[i], scores[i + 1]);
    }
  }

  TCGEN05_DEVICE void move_references(Scores& scores, const Scoring& scoring, Factors& factors) {
    bool has_base = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      Row& row = rows_[slot];
      row.max = row.row_max();
      factors[slot] = row.follow_max(scoring);
      has_base |= row.base(scoring) != 0;
    }
    subtract_bases(scores, scoring, has_base);
  }

  TCGEN05_DEVICE void subtract_bases(Scores& scores, const Scoring& scoring, bool has_base) const {
    if (__any_sync(~0U, has_base) != 0) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < Fragment::kValues; ++i)
        scores[i] -= rows_[Fragment::slot(i)].base(scoring);
    }
  }

  Row rows_[kRows];
};

}  // namespace fmha::detail
