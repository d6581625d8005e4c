#pragma once

#include "softmax/arithmetic.cuh"

namespace fmha::detail::fp8 {

/// The largest scores of one key block, in each row that a thread has a part of. softmax/mask.cuh
/// describes a `Fragment`.
///
/// A row's keys are dealt out in turn to a few groups, and each group has a maximum of its own. That
/// costs nothing, since the maximum needs several chains anyway. The least of them then shows how
/// large the block's ordinary scores are, even where a few neighbouring keys lead by far.
template <class Fragment>
struct BlockMaxima {
  static constexpr int kRows = Fragment::kRows;
  static constexpr int kLanes = Fragment::kThreadsPerRow;
  static constexpr int kGroups = 4 / kRows;  // In each thread.
  using Scores = float[Fragment::kValues];

  TCGEN05_DEVICE static void for_each_group(const auto& use) {
#pragma unroll
    for (int i = 0; i < kRows * kGroups; ++i) use(i / kGroups, i % kGroups);
  }

  /// Fills `of_group`, by a function that gives the largest of three.
  TCGEN05_DEVICE void find_groups(const Scores& scores, const auto& max3) {
    constexpr int kPerRow = Fragment::kValues / kRows;
#pragma unroll
    for (int first = 0; first < kPerRow; first += 2 * kGroups) {
      for_each_group([&](int slot, int i) {
        const auto score = [&](int n) { return scores[n / 2 * 2 * kRows + 2 * slot + n % 2]; };
        float& largest = of_group[slot][i];
        largest = max3(first == 0 ? score(i) : largest, score(first + i), score(first + i + kGroups));
      });
    }
  }

  /// Fills `of_row` from those. Called by a whole warp, as are the others.
  TCGEN05_DEVICE void join_groups() {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      float largest = of_group[slot][0];
#pragma unroll
      for (int i = 1; i < kGroups; ++i) largest = tcgen05::max_nan(largest, of_group[slot][i]);
      of_row[slot] = max_of_lanes<kLanes>(largest);
    }
  }

  TCGEN05_DEVICE void find(const Scores& scores) {
    find_groups(scores, [](float a, float b, float c) { return tcgen05::max3_nan(a, b, c); });
    join_groups();
  }

  /// Follows a subtraction from the row's scores.
  TCGEN05_DEVICE void subtract(int slot, float base) {
    of_row[slot] -= base;
#pragma unroll
    for (int i = 0; i < kGroups; ++i) of_group[slot][i] -= base;
  }

  /// The least of this thread's groups.
  [[nodiscard]] TCGEN05_DEVICE float least(int slot) const {
    float result = of_group[slot][0];
#pragma unroll
    for (int i = 1; i < kGroups; ++i) result = fminf(result, of_group[slot][i]);
    return result;
  }

  /// The least of all the row's groups that reach `bound`, or infinity.
  [[nodiscard]] TCGEN05_DEVICE float least_from(float bound, int slot) const {
    float result = INFINITY;
#pragma unroll
    for (int i = 0; i < kGroups; ++i)
      result = of_group[slot][i] >= bound ? fminf(result, of_group[slot][i]) : result;
    return reduce_lanes<kLanes>(result, [](float a, float b) { return fminf(a, b); });
  }

  float of_group[kRows][kGroups];
  float of_row[kRows];
};

}  // namespace fmha::detail::fp8
