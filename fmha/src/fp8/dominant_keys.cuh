#pragma once

#include "fp8/block_maxima.cuh"
#include "problem/problem.hpp"

namespace fmha::detail::fp8 {

/// log2 of the largest power of two in e4m3.
inline constexpr float kLog2LargestWeight = 8;
/// log2 of the least weight that the largest in each quarter of a block should have. e4m3 begins to
/// lose bits below 2^-6, and the other keys need some room.
inline constexpr float kLog2LeastWeight = -4;

/// A score this far below its row's maximum counts as masked. The bound keeps every weight and sum
/// within fp32's range, whatever the reference.
TCGEN05_DEVICE float negligible_below(float row_max, const Scoring& scoring) {
  constexpr float kLog2Negligible = -80;
  return fmaf(kLog2Negligible, tcgen05::rcp_approx(scoring.log2_scale), row_max);
}

/// The keys that lead their block by more than e4m3 can span, such as attention sinks.
///
/// Beside them the block's other weights would round to zero. That is little of the row's sum, but
/// a sink's value is often tiny, and those weights are then the output. So a warp takes such keys
/// out of the block, and adds their values itself, in fp32. The MMA gets the rest, at their own
/// scale.
///
/// It belongs in local memory, since it is rarely used and is indexed at run time.
template <class Fragment>
class DominantKeys {
  using Maxima = BlockMaxima<Fragment>;
  static constexpr int kRows = Fragment::kRows;
  static constexpr int kLanes = Fragment::kThreadsPerRow;
  static constexpr int kWords = Fragment::kValues / 32;
  static constexpr float kLog2Span = kLog2LargestWeight - kLog2LeastWeight;

 public:
  /// A score above this dominates `other`. So take() finds nothing unless a row's maximum is above
  /// that for the least() of one of its threads.
  TCGEN05_DEVICE static float bound_over(float other, const Scoring& scoring) {
    return fmaf(kLog2Span, tcgen05::rcp_approx(scoring.log2_scale), other);
  }

  /// Masks their scores, and brings `maxima` up to date. Returns whether the warp has any.
  /// `row_max(slot)` includes this block. Called by a whole warp, as is for_each().
  TCGEN05_DEVICE bool take(typename Maxima::Scores& scores, Maxima& maxima, const Scoring& scoring,
                           const auto& row_max) {
    float bounds[kRows];
    bool any = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      bounds[slot] =
          bound_over(maxima.least_from(negligible_below(row_max(slot), scoring), slot), scoring);
      any |= maxima.of_row[slot] > bounds[slot];
    }
    if (__any_sync(~0U, any) == 0) return false;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      std::uint32_t bits = 0;
#pragma unroll
      for (int i = 32 * word; i < 32 * (word + 1); ++i) {
        if (scores[i] > bounds[Fragment::slot(i)]) {
          scores_[i] = scores[i];
          bits |= 1U << i % 32;
          scores[i] = -INFINITY;
        }
      }
      taken_[word] = bits;
    }
    maxima.find(scores);
    return true;
  }

  /// Calls `use(slot, key, score)` in all the threads that share a key's row. The key counts from
  /// the block's first. Threads with fewer keys than others in the warp get a score of -infinity.
  TCGEN05_DEVICE void for_each(const auto& use) const {
    const int first_lane = tcgen05::lane_index() / kLanes * kLanes;
    unsigned __int128 bits = 0;
#pragma unroll
    for (int word = kWords - 1; word >= 0; --word) bits = bits << 32 | taken_[word];
    while (const std::uint32_t lanes = __ballot_sync(~0U, bits != 0)) {
      const auto low = static_cast<long long>(bits);
      const int own =
          (low != 0 ? __ffsll(low) : 64 + __ffsll(static_cast<long long>(bits >> 64))) - 1;
      const float own_score = bits != 0 ? scores_[own] : -INFINITY;
      // Of the threads that share a row, the first with a key goes first.
      const int owner = first_lane + max(__ffs(lanes >> first_lane & (1U << kLanes) - 1) - 1, 0);
      if (owner == tcgen05::lane_index()) bits &= bits - 1;
      const int i = __shfl_sync(~0U, own, owner);
      const float score = __shfl_sync(~0U, own_score, owner);
      use(Fragment::slot(i), Fragment::key(i) + (owner - first_lane) * Fragment::kNeighbours,
          score);
    }
    // TMA writes the next block of V where these reads were.
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

 private:
  float scores_[Fragment::kValues];  // Only those that were taken.
  alignas(kWords * 4) std::uint32_t taken_[kWords];
};

}  // namespace fmha::detail::fp8
