#pragma once

#include "fp8/dominant_keys.cuh"
#include "fp8/sm90/integer_max.cuh"
#include "sm90/config.cuh"

namespace fmha::detail::fp8 {

/// The softmax weights of one key block in e4m3, as a wgmma's A.
///
/// e4m3 spans only 2^18, which a row's weights soon exceed. So each block of a row has a scale of
/// its own, by which its largest weight is exactly 256. No weight can overflow, and none is lost
/// beside a large one in another block. `factors` takes P V back to the units of the row's sums.
template <int kKeys>
struct BlockWeights {
  using Fragment = sm90::Fragment<kKeys>;
  using Maxima = BlockMaxima<Fragment>;
  using Scores = float[Fragment::kValues];
  static constexpr int kRows = Fragment::kRows;

  /// Where a key's value lies in a transposed block of V; see transposer.cuh.
  TCGEN05_DEVICE static int place_of(int key) {
    return key / 16 * 16 + key % 8 / 2 * 4 + key / 8 % 2 * 2 + key % 2;
  }

  /// Maxima::find() in half the instructions, but wrong in a chain whose scores are all negative.
  /// Returns whether this thread has one. Called by a whole warp, as is the next.
  TCGEN05_DEVICE static bool guess_maxima(const Scores& scores, Maxima& maxima) {
    maxima.find_chains(scores, [](auto... three) { return max3_unless_negative(three...); });
    maxima.join_chains();
    float least = maxima.of_chain[0][0];
    Maxima::for_each_chain([&](int slot, int i) { least = fminf(least, maxima.of_chain[slot][i]); });
    return least < 0;
  }

  /// Takes the other half to put that right.
  TCGEN05_DEVICE static void correct_maxima(const Scores& scores, Maxima& maxima) {
    Maxima negative;
    negative.find_chains(scores, [](auto... three) { return max3_if_negative(three...); });
    Maxima::for_each_chain([&](int slot, int i) {
      maxima.of_chain[slot][i] = fmaxf(maxima.of_chain[slot][i], negative.of_chain[slot][i]);
    });
    maxima.join_chains();
  }

  /// The row's sum is that of the weights before they are rounded, which keeps the LSE exact.
  template <class Softmax>
  TCGEN05_DEVICE void set(const Scores& scores, const Maxima& maxima, Softmax& softmax,
                          const Scoring& scoring) {
    // A block this far below the reference adds nothing. The bound keeps a masked one finite.
    constexpr float kLog2Negligible = -100;
    float offsets[kRows];
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      offsets[slot] = fmaxf(fmaf(maxima.of_row[slot], scoring.log2_scale, -kLog2LargestWeight),
                            softmax.row(slot).offset + kLog2Negligible);
    }
    float sums[kRows] = {-0.F, -0.F};  // Adding it is free.
#pragma unroll
    for (int word = 0; word < kKeys / 8; ++word) {
      const int slot = word % kRows;
      float weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float score = scores[word / kRows * 8 + 2 * slot + i / 2 * 4 + i % 2];
        weights[i] = tcgen05::ex2_approx(fmaf(score, scoring.log2_scale, -offsets[slot]));
        sums[slot] += weights[i];
      }
      words[word] = layout::detail::to_cell<__nv_fp8_e4m3>(weights);
    }
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      auto& row = softmax.row(slot);
      factors[slot] = tcgen05::ex2_approx(offsets[slot] - row.offset);
      row.sum.x = fmaf(sums[slot], factors[slot], row.sum.x);
    }
  }

  std::uint32_t words[kKeys / 8];
  float factors[kRows];
};

}  // namespace fmha::detail::fp8
