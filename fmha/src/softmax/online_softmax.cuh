#pragma once

#include "epilogue/output.cuh"
#include "softmax/arithmetic.cuh"

// Masking and online softmax over one thread's share of a tile of scores. A `Share` type describes
// it:
//   kValues, kRows       how many scores the thread holds, and of how many rows;
//   kThreadsPerRow       how many neighbouring lanes share each of those rows;
//   slot(i)              which of the thread's rows score i is in; 2i and 2i + 1 share one;
//   key(i)               its place in the tile, counted from the thread's first key.
namespace fmha::detail {

/// The tokens and keys that a tile of scores spans.
struct ScoreTile {
  Band band;
  int first_token;
  int last_token;
  int first_key;
  int keys;

  [[nodiscard]] TCGEN05_DEVICE bool has_late_keys() const {
    return first_key + keys - 1 > band.last_key(first_token);
  }
  [[nodiscard]] TCGEN05_DEVICE bool has_early_keys() const {
    return first_key < last_token + band.first_offset;
  }
};

TCGEN05_DEVICE bool needs_preparing(const Scoring& scoring, const ScoreTile& tile) {
  const bool has_late_keys = tile.has_late_keys();
  const bool has_early_keys = tile.has_early_keys();
  return scoring.transform != Scoring::Transform::none || has_late_keys || has_early_keys;
}

/// Applies the transform and the mask. Most tiles need neither, and only pay for the test.
/// `token_of(slot)` is a row's token. Called by a whole warp.
template <class Share>
TCGEN05_DEVICE void prepare_scores(float (&scores)[Share::kValues], const Scoring& scoring,
                                   const ScoreTile& tile, int thread_key, const auto& token_of) {
  // One vote makes one branch of three, and each costs some 40 cycles.
  if (__any_sync(~0U, needs_preparing(scoring, tile)) == 0) return;

  if (scoring.transform != Scoring::Transform::none) {
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) scores[i] *= scoring.inner;
    if (scoring.transform == Scoring::Transform::tanh) {
#pragma unroll
      for (int i = 0; i < Share::kValues; ++i) scores[i] = accurate_tanh(scores[i]);
    }
  }

  const int key = tile.first_key + thread_key;
  int tokens[Share::kRows];
#pragma unroll
  for (int slot = 0; slot < Share::kRows; ++slot) tokens[slot] = token_of(slot);
  if (tile.has_late_keys()) {
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) {
      if (Share::key(i) > tile.band.last_key(tokens[Share::slot(i)]) - key) scores[i] = -INFINITY;
    }
  }
  if (tile.has_early_keys()) {
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) {
      if (Share::key(i) < tile.band.first_key(tokens[Share::slot(i)]) - key) scores[i] = -INFINITY;
    }
  }
}

/// A row's LSE, and its keys' share of the total, from the log2 of their weights' sum.
TCGEN05_DEVICE RowResult with_sink(const Problem& problem, int head, float keys) {
  if (problem.sinks == nullptr) return {.multiplier = 1, .lse = keys * kLn2};
  const float sink = problem.sinks[head] * kLog2E;
  const float larger = fmaxf(keys, sink);
  const float total =
      larger > -INFINITY ? larger + __log2f(1 + fast_exp2(-fabsf(keys - sink))) : keys;
  return {.multiplier = __fdividef(1, 1 + fast_exp2(sink - keys)), .lse = total * kLn2};
}

/// The running state of a thread's rows.
///
/// A row's weights are 2^(score * scale - offset). The offset follows the row's maximum lazily: it
/// moves only when a score passes it by more than `Scoring::slack`. So after the first tile the
/// output is rarely rescaled, and the threads of a row rarely need to compare their maxima.
///
/// A huge offset would be too coarse, so a row with huge scores subtracts a *base* from them
/// instead.
template <class Share, int kPolynomialPairs>
class OnlineSoftmax {
 public:
  using Scores = float[Share::kValues];
  using Factors = float[Share::kRows];

  /// The sums of weights that were found without observe(), which show whether any grew too large.
  struct Bet {
    float sums[Share::kRows] = {};

    [[nodiscard]] TCGEN05_DEVICE bool is_lost() const {
      // Small enough for fp16, and large enough that observe() then moves the offset.
      constexpr float kLargestSum = (Share::kValues / Share::kRows) << kLog2Slack;
      static_assert(kLargestSum < 65504, "a weight that overflows must show in its sum");
      bool is_large = false;
#pragma unroll
      for (int slot = 0; slot < Share::kRows; ++slot) is_large |= sums[slot] > kLargestSum;
      return is_large;
    }
  };

  /// For a row that holds no query. Whatever its scores are, they then sway no vote of the warp.
  TCGEN05_DEVICE void retire(int slot, const Scoring& scoring) {
    rows_[slot].limit = scoring.huge;
    rows_[slot].offset = INFINITY;
  }

  /// Takes in a tile's maxima. Returns whether any row of the warp may have moved its offset; if
  /// so, the output so far must be multiplied by `factors`. Called by a whole warp.
  TCGEN05_DEVICE bool observe(Scores& scores, const Scoring& scoring, Factors& factors) {
    float partial[Share::kRows][kChains];
#pragma unroll
    for (int i = 0; i < Share::kValues; i += 2) {
      float& chain = partial[Share::slot(i)][i / 2 / Share::kRows % kChains];
      chain = i < 2 * Share::kRows * kChains ? fmaxf(scores[i], scores[i + 1])
                                             : max3(chain, scores[i], scores[i + 1]);
    }
    bool passed = false;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) {
      Row& row = rows_[slot];
#pragma unroll
      for (int i = 0; i < kChains; i += 2)
        row.max = max3(row.max, partial[slot][i], partial[slot][i + 1]);
      passed |= row.max > row.limit || !row.is_plain(scoring);
      factors[slot] = 1;
    }
    if (__any_sync(~0U, passed) == 0) return false;

    bool has_base = false;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) {
      Row& row = rows_[slot];
      row.max = row_max(row.max);
      if (row.max > row.limit) factors[slot] = row.follow_max(scoring);
      has_base |= row.base(scoring) != 0;
    }
    if (__any_sync(~0U, has_base) != 0) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < Share::kValues; ++i) scores[i] -= rows_[Share::slot(i)].base(scoring);
    }
    return true;
  }

  /// Turns some of the observed scores into weights.
  TCGEN05_DEVICE void exponentiate(Scores& scores, const Scoring& scoring, int begin = 0,
                                   int end = Share::kValues) {
#pragma unroll
    for (int i = begin; i < end; i += 2) {
      Row& row = rows_[Share::slot(i)];
      const float2 x =
          multiply_add({scores[i], scores[i + 1]}, both(scoring.scale), both(-row.offset));
      const bool by_polynomial = i / 2 * kPolynomialPairs % 8 < kPolynomialPairs;
      const float2 weights =
          by_polynomial ? polynomial_exp2(x) : float2{fast_exp2(x.x), fast_exp2(x.y)};
      row.sum = add(row.sum, weights);
      scores[i] = weights.x;
      scores[i + 1] = weights.y;
    }
  }

  /// Whether a bet can be won: each of this thread's rows has an offset, and no base.
  [[nodiscard]] TCGEN05_DEVICE bool may_bet(const Problem& problem) const {
    bool all = !problem.needs_maxima;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) all &= rows_[slot].is_plain(problem.scoring);
    return all;
  }

  /// Finds a tile's weights on the bet that the offsets can stay.
  TCGEN05_DEVICE Bet bet(const Scores& scores, const Scoring& scoring, Scores& weights) const {
    // One long chain for each row makes ptxas start adding early. Else it adds after the last MMA.
    Bet placed;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) placed.sums[slot] = -0.F;  // Free to add.
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) {
      weights[i] = fast_exp2(fmaf(scores[i], scoring.scale, -rows_[Share::slot(i)].offset));
      placed.sums[Share::slot(i)] += weights[i];
    }
    return placed;
  }

  /// For a bet that the whole warp has won. A row's true maximum is then no longer known.
  TCGEN05_DEVICE void collect(const Bet& won) {
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) rows_[slot].sum.x += won.sums[slot];
  }

  /// Called by a whole warp, after the last tile. A split's part is normalised, and has no sink.
  [[nodiscard]] TCGEN05_DEVICE RowResult finish(int slot, const Problem& problem, int head,
                                                bool is_split) const {
    const Row& row = rows_[slot];
    const Scoring& scoring = problem.scoring;
    const float sum = across_lanes<Share::kThreadsPerRow>(row.sum.x + row.sum.y,
                                                          [](float a, float b) { return a + b; });
    // The offset, for weights that are relative to a score.
    const auto offset_from = [&](float score) {
      return fmaf(row.base(scoring) - score, scoring.scale, row.offset);
    };
    RowResult result;
    if (is_split) {
      const float anchor = problem.unnormalized ? row_max(row.max) : row.limit;
      result = {.multiplier = __fdividef(1, sum),
                .lse = sum == 0 ? -INFINITY : offset_from(anchor) + __log2f(sum),
                .anchor = anchor};
    } else {
      result = with_sink(problem, head, offset_from(0) + __log2f(sum));
      result.multiplier = problem.unnormalized ? fast_exp2(offset_from(row_max(row.max)))
                                               : __fdividef(result.multiplier, sum);
    }
    if (sum == 0) result.multiplier = 0;
    return result;
  }

 private:
  // Independent running maxima for each row, to hide the instruction's latency.
  static constexpr int kChains = 4 / Share::kRows;

  struct Row {
    float max = -INFINITY;  // Of the scores that this thread has seen.
    float limit = -INFINITY;
    float offset = 0;
    float2 sum = {0, 0};

    [[nodiscard]] TCGEN05_DEVICE bool is_plain(const Scoring& scoring) const {
      return fabsf(limit) <= scoring.huge;
    }
    [[nodiscard]] TCGEN05_DEVICE float base(const Scoring& scoring) const {
      return is_plain(scoring) || limit == -INFINITY ? 0 : limit;
    }

    /// Returns the factor for what has been summed so far.
    TCGEN05_DEVICE float follow_max(const Scoring& scoring) {
      const Row old = *this;
      limit = __fadd_rd(max, scoring.slack);
      offset = is_plain(scoring) ? max * scoring.scale : 0;
      // Before a row's first key its offset means nothing, and its output and sum are 0.
      const float factor = fast_exp2(
          fminf(fmaf(old.base(scoring) - base(scoring), scoring.scale, old.offset - offset), 0));
      sum = {sum.x * factor, sum.y * factor};
      return factor;
    }
  };

  TCGEN05_DEVICE static float row_max(float value) {
    return across_lanes<Share::kThreadsPerRow>(value, [](float a, float b) { return fmaxf(a, b); });
  }

  Row rows_[Share::kRows];
};

}  // namespace fmha::detail
