#pragma once

#include "sm90/config.cuh"
#include "softmax/online_softmax.cuh"

namespace fmha::detail::fp8 {

/// The softmax weights of one key block in e4m3, as a wgmma's A.
///
/// e4m3 spans only 2^18, which a row's weights soon exceed. So each block of a row has a scale of
/// its own, by which its largest weight is exactly 256. No weight can overflow, and none is lost
/// beside a large one in another block. `factors` takes P V back to the units of the row's sums.
template <int kKeys>
struct BlockWeights {
  using Fragment = sm90::Fragment<kKeys>;
  using Scores = float[Fragment::kValues];
  static constexpr int kRows = Fragment::kRows;

  struct PerRow {
    float of[kRows];
  };

  /// Each row's largest score, which the softmax takes in too. A whole warp makes each call.
  template <class Softmax>
  TCGEN05_DEVICE static PerRow maxima_of(const Scores& scores, Softmax& softmax) {
    PerRow maxima;
    softmax.find_maxima(scores, maxima.of);
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      softmax.row(slot).max = fmaxf(softmax.row(slot).max, maxima.of[slot]);
      maxima.of[slot] = max_of_lanes<Fragment::kThreadsPerRow>(maxima.of[slot]);
    }
    return maxima;
  }

  /// What to subtract from each row's logits in base 2. It calls `rescale(factors)` if a reference
  /// may have moved.
  template <class Softmax>
  TCGEN05_DEVICE static PerRow offsets_for(PerRow maxima, Scores& scores, Softmax& softmax,
                                           const Scoring& scoring, const auto& rescale) {
    constexpr float kLog2Largest = 8;
    // A block this far below the reference adds nothing. The bound keeps a masked one finite.
    constexpr float kLog2Negligible = -100;
    typename Softmax::Factors moves;
    if (softmax.follow_maxima(scores, scoring, moves)) [[unlikely]] {
      rescale(moves);
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) maxima.of[slot] -= softmax.row(slot).base(scoring);
    }
    PerRow offsets;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      offsets.of[slot] = fmaxf(fmaf(maxima.of[slot], scoring.log2_scale, -kLog2Largest),
                               softmax.row(slot).offset + kLog2Negligible);
    }
    return offsets;
  }

  /// The row's sum is that of the weights before they are rounded, which keeps the LSE exact.
  template <class Softmax>
  TCGEN05_DEVICE void set(const Scores& scores, const PerRow& offsets, Softmax& softmax,
                          const Scoring& scoring) {
    float sums[kRows] = {-0.F, -0.F};  // Adding it is free.
#pragma unroll
    for (int word = 0; word < kKeys / 8; ++word) {
      const int slot = word % kRows;
      float weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float score = scores[word / kRows * 8 + 2 * slot + i / 2 * 4 + i % 2];
        weights[i] = tcgen05::ex2_approx(fmaf(score, scoring.log2_scale, -offsets.of[slot]));
        sums[slot] += weights[i];
      }
      words[word] = layout::detail::to_cell<__nv_fp8_e4m3>(weights);
    }
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      auto& row = softmax.row(slot);
      factors[slot] = tcgen05::ex2_approx(offsets.of[slot] - row.offset);
      row.sum.x = fmaf(sums[slot], factors[slot], row.sum.x);
    }
  }

  std::uint32_t words[kKeys / 8];
  float factors[kRows];
};

}  // namespace fmha::detail::fp8
