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
/// With `kSparesMufu`, one exponential in eight comes from HalfExp2.
template <int kKeys, bool kSparesMufu>
struct BlockWeights {
  using Fragment = sm90::Fragment<kKeys>;
  using Maxima = BlockMaxima<Fragment>;
  using Scores = float[Fragment::kValues];
  static constexpr int kRows = Fragment::kRows;
  static constexpr int kHalfPairs = kKeys / 64;  // Of a row in one thread.
  static constexpr int kHalfWord = 1;            // Of every 8 of a row.

  /// Whether a word's exponentials come from HalfExp2.
  TCGEN05_HOST_DEVICE static constexpr bool spares_mufu(int word) {
    return kSparesMufu && word / kRows % 8 == kHalfWord;
  }

  /// Where a key's value lies in a transposed block of V; see transposer.cuh.
  TCGEN05_DEVICE static int place_of(int key) {
    return key / 16 * 16 + key % 8 / 2 * 4 + key / 8 % 2 * 2 + key % 2;
  }

  /// Maxima::find() in half the instructions, but wrong in a chain whose scores are all negative.
  /// Returns whether this thread has one. Called by a whole warp, as is the next.
  TCGEN05_DEVICE static bool guess_maxima(const Scores& scores, Maxima& maxima) {
    maxima.find_chains(scores,
                       [](auto... three) { return tcgen05::max3_unless_negative(three...); });
    maxima.join_chains();
    float least = maxima.of_chain[0][0];
    Maxima::for_each_chain(
        [&](int slot, int i) { least = fminf(least, maxima.of_chain[slot][i]); });
    return least < 0;
  }

  /// Takes the other half to put that right.
  TCGEN05_DEVICE static void correct_maxima(const Scores& scores, Maxima& maxima) {
    Maxima negative;
    negative.find_chains(scores, [](auto... three) { return tcgen05::max3_if_negative(three...); });
    Maxima::for_each_chain([&](int slot, int i) {
      maxima.of_chain[slot][i] =
          tcgen05::max_nan(maxima.of_chain[slot][i], negative.of_chain[slot][i]);
    });
    maxima.join_chains();
  }

  /// The row's sum is that of the weights before they are rounded to e4m3.
  template <class Softmax>
  TCGEN05_DEVICE void set(const Scores& scores, const Maxima& maxima, Softmax& softmax,
                          const Scoring& scoring) {
    // A block this far below the reference adds nothing. The bound keeps a masked one finite.
    constexpr float kLog2Negligible = -100;
    float offsets[kRows];
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      offsets[slot] =
          tcgen05::max_nan(fmaf(maxima.of_row[slot], scoring.log2_scale, -kLog2LargestWeight),
                           softmax.row(slot).offset + kLog2Negligible);
    }
    float sums[kRows] = {-0.F, -0.F};  // Adding it is free.
    __half2 halves[kRows][kHalfPairs];
#pragma unroll
    for (int word = 0; word < kKeys / 8; ++word) {
      const int slot = word % kRows;
      const float* own = &scores[word / kRows * 8 + 2 * slot];
      const float four[] = {own[0], own[1], own[4], own[5]};
      if (spares_mufu(word)) {
        const HalfExp2 half_exp2(scoring.log2_scale, offsets[slot]);
        __half2* pairs = &halves[slot][word / kRows / 8 * 2];
        pairs[0] = half_exp2({four[0], four[1]});
        pairs[1] = half_exp2({four[2], four[3]});
        words[word] = join(narrow(pairs[0]), narrow(pairs[1]));
        continue;
      }
      float weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        weights[i] = tcgen05::ex2_approx(fmaf(four[i], scoring.log2_scale, -offsets[slot]));
        sums[slot] += weights[i];
      }
      words[word] = layout::detail::to_cell<__nv_fp8_e4m3>(weights);
    }
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      auto& row = softmax.row(slot);
      factors[slot] = tcgen05::ex2_approx(offsets[slot] - row.offset);
      if constexpr (kSparesMufu) {
        const float2 both_sums = __half22float2(sum_of<kHalfPairs>(halves[slot]));
        sums[slot] += both_sums.x + both_sums.y;
      }
      row.sum.x = fmaf(sums[slot], factors[slot], row.sum.x);
    }
  }

  std::uint32_t words[kKeys / 8];
  float factors[kRows];
};

}  // namespace fmha::detail::fp8
