#pragma once

#include "common/arithmetic.cuh"
#include "common/problem.hpp"

// Masking and online softmax over one thread's share of a tile of scores. A `Share` type describes
// it:
//   kValues, kRows       how many scores the thread holds, and of how many rows;
//   kThreadsPerRow       how many neighbouring lanes share each of those rows;
//   slot(i)              which of the thread's rows score i is in (the same for i and i + 1, i
//   even); row(slot), key(i)    places in the tile, counted from the thread's first row and key.
namespace fmha::detail {

/// A tile of scores, and one thread's first place in it.
struct ScoreTile {
  int first_row;
  int rows;
  int first_key;
  int keys;
  int thread_row;
  int thread_key;
};

/// Applies the transform and the mask. Most tiles need neither, and only pay for the test.
/// Called by a whole warp.
template <class Share>
TCGEN05_DEVICE void prepare_scores(float (&scores)[Share::kValues], const Problem& problem,
                                   const ScoreTile& tile) {
  const Scoring& scoring = problem.scoring;
  const bool is_transformed = scoring.transform != Scoring::Transform::none;
  const bool has_late_keys = tile.first_key + tile.keys - 1 > problem.band.last_key(tile.first_row);
  const bool has_early_keys =
      tile.first_key < tile.first_row + tile.rows - 1 + problem.band.first_offset;
  // One vote makes one branch of three, and each costs some 40 cycles.
  if (__any_sync(~0U, is_transformed || has_late_keys || has_early_keys) == 0) return;

  if (is_transformed) {
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) scores[i] *= scoring.inner;
    if (scoring.transform == Scoring::Transform::tanh) {
#pragma unroll
      for (int i = 0; i < Share::kValues; ++i) scores[i] = accurate_tanh(scores[i]);
    }
  }

  const int row = tile.first_row + tile.thread_row;
  const int key = tile.first_key + tile.thread_key;
  if (has_late_keys) {
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) {
      if (Share::key(i) > problem.band.last_key(row + Share::row(Share::slot(i))) - key)
        scores[i] = -INFINITY;
    }
  }
  if (has_early_keys) {
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) {
      if (Share::key(i) < problem.band.first_key(row + Share::row(Share::slot(i))) - key)
        scores[i] = -INFINITY;
    }
  }
}

/// What ends a row.
struct RowResult {
  float multiplier;  // For the accumulated output.
  float lse;
};

/// The running state of a thread's rows.
///
/// A row's weights are 2^(score * scale - offset). The offset follows the row's maximum lazily: it
/// moves only when a score passes it by more than `Scoring::slack`. So after the first tile the
/// output is rarely rescaled, and the threads of a row rarely need to compare their maxima.
template <class Share, int kPolynomialPairs>
class OnlineSoftmax {
 public:
  using Scores = float[Share::kValues];
  using Factors = float[Share::kRows];

  /// Takes in a tile's maxima. Returns whether any row of the warp moved its offset; if so, the
  /// output so far must be multiplied by `factors`. Called by a whole warp.
  TCGEN05_DEVICE bool observe(const Scores& scores, const Scoring& scoring, Factors& factors) {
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
      passed |= row.max > row.limit;
      factors[slot] = 1;
    }
    if (__any_sync(~0U, passed) == 0) return false;

#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) {
      Row& row = rows_[slot];
      row.max = row_max(row.max);
      if (row.max > row.limit) {
        const float offset = row.max * scoring.scale;
        // Before a row's first key its offset means nothing, and its output and sum are 0.
        factors[slot] = fast_exp2(fminf(row.offset - offset, 0));
        row.sum = {row.sum.x * factors[slot], row.sum.y * factors[slot]};
        row.offset = offset;
        row.limit = row.max + scoring.slack;
      }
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

  /// Whether every row of the warp has seen a key, and so has an offset. Called by a whole warp.
  [[nodiscard]] TCGEN05_DEVICE bool has_offsets() const {
    bool all = true;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) all &= rows_[slot].limit > -INFINITY;
    return __all_sync(~0U, all) != 0;
  }

  /// Finds a tile's weights without observe(), on the bet that the offsets can stay; the sums show
  /// whether any weight grew too large. If the warp loses the bet, nothing but `weights` has
  /// changed. A row's true maximum is then no longer known. Called by a whole warp.
  TCGEN05_DEVICE bool try_exponentiate(const Scores& scores, const Scoring& scoring,
                                       Scores& weights) {
    // Small enough for fp16, and large enough that observe() then moves the offset.
    constexpr int kValuesPerRow = Share::kValues / Share::kRows;
    constexpr float kLargestSum = kValuesPerRow << kLog2Slack;
    static_assert(kLargestSum < 65504 && kPolynomialPairs == 0,
                  "a weight that overflows must show in its sum");
    OnlineSoftmax trial;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot) trial.rows_[slot].offset = rows_[slot].offset;
#pragma unroll
    for (int i = 0; i < Share::kValues; ++i) weights[i] = scores[i];
    trial.exponentiate(weights, scoring);

    bool is_small = true;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot)
      is_small &= trial.rows_[slot].sum.x + trial.rows_[slot].sum.y <= kLargestSum;
    if (__all_sync(~0U, is_small) == 0) return false;
#pragma unroll
    for (int slot = 0; slot < Share::kRows; ++slot)
      rows_[slot].sum = add(rows_[slot].sum, trial.rows_[slot].sum);
    return true;
  }

  /// Called by a whole warp, after the last tile.
  [[nodiscard]] TCGEN05_DEVICE RowResult finish(int slot, const Problem& problem, int head) const {
    const Row& row = rows_[slot];
    const float sum = across_row(row.sum.x + row.sum.y, [](float a, float b) { return a + b; });
    float log2_total = row.offset + __log2f(sum);
    float multiplier = __fdividef(1, sum);
    if (problem.sinks != nullptr) {
      const float keys = log2_total;
      const float sink = problem.sinks[head] * kLog2E;
      const float larger = fmaxf(keys, sink);
      if (larger > -INFINITY) log2_total = larger + __log2f(1 + fast_exp2(-fabsf(keys - sink)));
      multiplier *= fast_exp2(keys - log2_total);
    }
    if (problem.unnormalized)
      multiplier = fast_exp2(fmaf(-row_max(row.max), problem.scoring.scale, row.offset));
    return {.multiplier = sum == 0 ? 0 : multiplier, .lse = log2_total * kLn2};
  }

 private:
  // Independent running maxima for each row, to hide the instruction's latency.
  static constexpr int kChains = 4 / Share::kRows;

  struct Row {
    float max = -INFINITY;  // Of the scores that this thread has seen.
    float limit = -INFINITY;
    float offset = 0;
    float2 sum = {0, 0};
  };

  TCGEN05_DEVICE static float across_row(float value, const auto& combine) {
#pragma unroll
    for (int distance = 1; distance < Share::kThreadsPerRow; distance *= 2)
      value = combine(value, __shfl_xor_sync(~0U, value, distance));
    return value;
  }

  TCGEN05_DEVICE static float row_max(float value) {
    return across_row(value, [](float a, float b) { return fmaxf(a, b); });
  }

  Row rows_[Share::kRows];
};

}  // namespace fmha::detail
