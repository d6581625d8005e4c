#pragma once

#include "softmax/arithmetic.cuh"

namespace fmha::detail::fp8 {

/// The largest scores of one key block, in each row that a thread has a part of. softmax/mask.cuh
/// describes a `Fragment`.
///
/// A maximum needs several chains anyway, to hide its latency. Here a row's keys are dealt out in
/// turn to eight, and two neighbouring chains make a quarter of the block. The least of the
/// quarters' maxima shows how large the ordinary scores are, even if up to three keys, or a
/// sequence's first six, lead by far.
///
/// A NaN among the scores makes the row's maximum NaN, since HalfExp2 would hide it.
template <class Fragment>
struct BlockMaxima {
  static constexpr int kRows = Fragment::kRows;
  static constexpr int kLanes = Fragment::kThreadsPerRow;
  static constexpr int kChains = 8 / kLanes;  // Of a row in one thread.
  static constexpr int kPerRow = Fragment::kValues / kRows;
  using Scores = float[Fragment::kValues];

  /// Where a row's `n`th score lies among the thread's. It belongs to chain `n % kChains`.
  TCGEN05_HOST_DEVICE static constexpr int index_of(int slot, int n) {
    return n / 2 * 2 * kRows + 2 * slot + n % 2;
  }

  /// Called by a whole warp, as are join_chains(), least() and least_from().
  TCGEN05_DEVICE void find(const Scores& scores) {
    extend_chains<0, kLanes * kPerRow>(scores);
    join_chains();
  }

  /// Takes some of the block's keys into `of_chain`, which key 0 starts anew.
  template <int kFirstKey, int kEndKey>
  TCGEN05_DEVICE void extend_chains(const Scores& scores) {
#pragma unroll
    for (int first = kFirstKey / kLanes; first < kEndKey / kLanes; first += 2 * kChains) {
      for_each_chain([&](int slot, int i) {
        const auto score = [&](int n) { return scores[index_of(slot, n)]; };
        float& largest = of_chain[slot][i];
        largest = tcgen05::max3_nan(first == 0 ? score(i) : largest, score(first + i),
                                    score(first + i + kChains));
      });
    }
  }

  /// Fills `of_row` from `of_chain`.
  TCGEN05_DEVICE void join_chains() {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      float largest = quarter(slot, 0);
#pragma unroll
      for (int i = 2; i < kChains; i += 2) largest = tcgen05::max_nan(largest, quarter(slot, i));
      of_row[slot] =
          reduce_lanes<kLanes>(largest, [](auto... two) { return tcgen05::max_nan(two...); });
    }
  }

  TCGEN05_DEVICE static void for_each_chain(const auto& use) {
#pragma unroll
    for (int i = 0; i < kRows * kChains; ++i) use(i / kChains, i % kChains);
  }

  /// The least of this thread's quarters.
  [[nodiscard]] TCGEN05_DEVICE float least_of_thread(int slot) const {
    float result = quarter(slot, 0);
#pragma unroll
    for (int i = 2; i < kChains; i += 2) result = fminf(result, quarter(slot, i));
    return result;
  }

  /// The least of all the row's quarters.
  [[nodiscard]] TCGEN05_DEVICE float least(int slot) const {
    return min_of_lanes(least_of_thread(slot));
  }

  /// The same, unless that is below `bound`. The row then has few keys here, and this is the least
  /// of the chains that reach the bound, or infinity.
  [[nodiscard]] TCGEN05_DEVICE float least_from(float bound, int slot) const {
    float chain = INFINITY;
#pragma unroll
    for (const float each : of_chain[slot]) chain = each >= bound ? fminf(chain, each) : chain;
    chain = min_of_lanes(chain);
    const float least_quarter = least(slot);
    return least_quarter >= bound ? least_quarter : chain;
  }

  float of_chain[kRows][kChains];
  float of_row[kRows];

 private:
  TCGEN05_DEVICE static float min_of_lanes(float value) {
    return reduce_lanes<kLanes>(value, [](float a, float b) { return fminf(a, b); });
  }

  [[nodiscard]] TCGEN05_DEVICE float quarter(int slot, int first_chain) const {
    return tcgen05::max_nan(of_chain[slot][first_chain], of_chain[slot][first_chain + 1]);
  }
};

}  // namespace fmha::detail::fp8
