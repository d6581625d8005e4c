#pragma once

#include "fp8/codes.cuh"
#include "fp8/dominant_keys.cuh"
#include "fp8/half_exp2.cuh"
#include "sm90/config.cuh"

namespace fmha::detail::fp8 {

/// The softmax weights of one key block in e4m3, as a wgmma's A.
///
/// e4m3 spans only 2^18, which a row's weights soon exceed. So each block of a row has a scale of
/// its own, by which its largest weight is exactly 256. No weight can overflow, and none is lost
/// beside a large one in another block. `factors` takes P V back to the units of the row's sums.
///
/// With `kSparesMufu`, one exponential in four comes from HalfExp2.
template <int kKeys, bool kSparesMufu>
struct BlockWeights {
  using Fragment = sm90::Fragment<kKeys>;
  using Maxima = BlockMaxima<Fragment>;
  using Scores = float[Fragment::kValues];
  static constexpr int kRows = Fragment::kRows;

  /// Where a key's value lies in a transposed block of V; see transposer.cuh.
  TCGEN05_DEVICE static int place_of(int key) {
    return key / 16 * 16 + key % 8 / 2 * 4 + key / 8 % 2 * 2 + key % 2;
  }

  /// Masks each row's keys from its end on, and returns the last of those ends in the warp. Called
  /// by a whole warp.
  TCGEN05_DEVICE static int mask_from(Scores& scores, const int (&ends)[kRows]) {
    const int first_end = __reduce_min_sync(~0U, min(ends[0], ends[1]));
#pragma unroll
    for (int key = 0; key < kKeys; key += kPieceKeys) {
      if (key + kPieceKeys <= first_end) continue;
#pragma unroll
      for (int i = key / 2; i < (key + kPieceKeys) / 2; ++i) {
        if (Fragment::key(i) >= ends[Fragment::slot(i)] - Fragment::first_column())
          scores[i] = -INFINITY;
      }
    }
    return __reduce_max_sync(~0U, max(ends[0], ends[1]));
  }

  /// The keys from `end` on must be masked. The row's sum is that of the weights before they are
  /// rounded to e4m3. It calls `near_end` with a zero that is known only when few are left.
  template <class Softmax>
  TCGEN05_DEVICE void set(const Scores& scores, int end, const Maxima& maxima, Softmax& softmax,
                          const Scoring& scoring, const auto& near_end) {
    // A block this far below the reference adds nothing. The bound keeps a masked one finite.
    constexpr float kLog2Negligible = -100;
    float offsets[kRows];
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      offsets[slot] =
          tcgen05::max_nan(fmaf(maxima.of_row[slot], scoring.log2_scale, -kLog2LargestWeight),
                           softmax.row(slot).offset + kLog2Negligible);
    }
    Sums sums;
    std::uint32_t signs = 0;
#pragma unroll
    for (int n = 0; n < kKeys / kPieceKeys; ++n) {
      // P takes the second piece's registers, so that goes first.
      const int piece = kKeys == 256 && n < 2 ? 1 - n : n;
      constexpr int kWords = kPieceKeys / 8;
      if (piece > 0 && piece * kPieceKeys >= end) {
#pragma unroll
        for (int i = 0; i < kWords; ++i) words[piece * kWords + i] = 0;
        continue;
      }
#pragma unroll
      for (int word = piece * kWords; word < (piece + 1) * kWords; ++word) {
        words[word] = codes_of(scores, word, scoring.log2_scale, offsets[word % kRows], sums);
        if (word == kWordNearEnd)
          signs = __float_as_uint(sums.of_row[0]) | __float_as_uint(sums.of_row[1]);
      }
    }
    near_end(static_cast<int>(signs >> 31));
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      auto& row = softmax.row(slot);
      factors[slot] = tcgen05::ex2_approx(offsets[slot] - row.offset);
      row.sum.x = fmaf(sums.total(slot), factors[slot], row.sum.x);
    }
  }

  std::uint32_t words[kKeys / 8];
  float factors[kRows];

 private:
  // A causal mask's edge crosses only one such piece, so the others are taken whole or skipped.
  static constexpr int kPieceKeys = 64;
  static constexpr int kWordNearEnd = kKeys / 8 - 4;
  static constexpr int kWordsPerHalfWord = 4;

  struct Sums {
    static constexpr int kHalfPairs = Maxima::kPerRow / kWordsPerHalfWord / 2;

    float of_row[kRows] = {-0.F, -0.F};  // Adding it is free.
    __half2 halves[kRows][kHalfPairs] = {};

    [[nodiscard]] TCGEN05_DEVICE float total(int slot) const {
      if (!kSparesMufu) return of_row[slot];
      const float2 both_sums = __half22float2(sum_of<kHalfPairs>(halves[slot]));
      return of_row[slot] + (both_sums.x + both_sums.y);
    }
  };

  TCGEN05_DEVICE static std::uint32_t codes_of(const Scores& scores, int word, float log2_scale,
                                               float offset, Sums& sums) {
    const int slot = word % kRows;
    const int in_row = word / kRows;
    const float* own = &scores[in_row * 8 + 2 * slot];
    const float four[] = {own[0], own[1], own[4], own[5]};
    if (kSparesMufu && in_row % kWordsPerHalfWord == 1) {
      const HalfExp2 half_exp2(log2_scale, offset);
      __half2* pairs = &sums.halves[slot][in_row / kWordsPerHalfWord * 2];
      pairs[0] = half_exp2({four[0], four[1]});
      pairs[1] = half_exp2({four[2], four[3]});
      return join(narrow(pairs[0]), narrow(pairs[1]));
    }
    float weights[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      weights[i] = tcgen05::ex2_approx(fmaf(four[i], log2_scale, -offset));
      sums.of_row[slot] += weights[i];
    }
    return layout::detail::to_cell<__nv_fp8_e4m3>(weights);
  }
};

}  // namespace fmha::detail::fp8
