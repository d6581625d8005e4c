#pragma once

#include <type_traits>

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
/// It lies in local memory, since it is indexed at run time. As a member it would take its whole
/// object there.
template <class Fragment>
class DominantKeys {
  using Maxima = BlockMaxima<Fragment>;
  static constexpr int kRows = Fragment::kRows;
  static constexpr int kLanes = Fragment::kThreadsPerRow;
  static constexpr int kChains = Maxima::kChains;
  static constexpr int kPerChain = Maxima::kPerRow / kChains;
  // A bit for each of a row's scores in one thread, chain after chain.
  using Bits = std::conditional_t<Maxima::kPerRow <= 64, std::uint64_t, unsigned __int128>;
  static constexpr float kLog2Span = kLog2LargestWeight - kLog2LeastWeight;

 public:
  /// A score above this dominates `other`. So take() finds nothing unless a row's maximum is above
  /// that for the least() of one of its threads.
  TCGEN05_DEVICE static float bound_over(float other, const Scoring& scoring) {
    return fmaf(kLog2Span, tcgen05::rcp_approx(scoring.log2_scale), other);
  }

  /// What a row's blocks so far allow the next: no score up to this bound dominates. A row starts
  /// with -infinity. `largest` and `least` are of the latest block.
  ///
  /// Weights that are small beside the ordinary ones of an earlier block may vanish. That spares
  /// most of a language model's sinks the way around the MMA. The span is narrower than within a
  /// block, since those ordinary weights may be only a few recent keys'. And the bound halves
  /// whenever a block needs it, so that all such blocks together lose at most twice what one may.
  TCGEN05_DEVICE static float next_bound(float bound, float largest, float least,
                                         const Scoring& scoring) {
    constexpr float kLog2SpanAcrossBlocks = 9;
    const float halving = tcgen05::rcp_approx(scoring.log2_scale);
    return fmaxf(fmaf(kLog2SpanAcrossBlocks, halving, least),
                 largest > bound_over(least, scoring) ? bound - halving : bound);
  }

  /// Masks their scores, and brings `maxima` up to date. Returns whether the warp has any.
  /// `row_max(slot)` includes this block, and `row_bounds` are from next_bound(). Called by a whole
  /// warp, as is for_each().
  TCGEN05_DEVICE bool take(typename Maxima::Scores& scores, Maxima& maxima, const Scoring& scoring,
                           const float (&row_bounds)[kRows], const auto& row_max) {
    float bounds[kRows];
    bool any = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      const float least = maxima.least_from(negligible_below(row_max(slot), scoring), slot);
      bounds[slot] = fmaxf(row_bounds[slot], bound_over(least, scoring));
      any |= maxima.of_row[slot] > bounds[slot];
    }
    if (__any_sync(~0U, any) == 0) return false;
    Bits taken[kRows] = {};
    Maxima::for_each_chain([&](int slot, int chain) {
      float& largest = maxima.of_chain[slot][chain];
      // Most chains have none.
      if (__any_sync(~0U, largest > bounds[slot]) == 0) return;
      std::uint32_t bits = 0;
      float rest[2] = {-INFINITY, -INFINITY};
#pragma unroll
      for (int i = 0; i < kPerChain; ++i) {
        float& score = scores[Maxima::index_of(slot, i * kChains + chain)];
        if (score > bounds[slot]) {
          scores_[slot][chain * kPerChain + i] = score;
          bits |= 1U << i;
          score = -INFINITY;
        }
        rest[i % 2] = tcgen05::max_nan(rest[i % 2], score);
      }
      largest = tcgen05::max_nan(rest[0], rest[1]);
      taken[slot] |= Bits{bits} << chain * kPerChain;
    });
    maxima.join_chains();
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) taken_[slot] = taken[slot];
    return true;
  }

  /// Calls `use(key, scores)` in all the threads that share a key's rows, with its score in each
  /// row that it dominates, and -infinity in the others. The key counts from the block's first.
  /// Threads with fewer keys than others in the warp get only -infinity.
  TCGEN05_DEVICE void for_each(const auto& use) const {
    const int first_lane = tcgen05::lane_index() / kLanes * kLanes;
    Bits left = 0;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) left |= taken_[slot];
    while (const std::uint32_t lanes = __ballot_sync(~0U, left != 0)) {
      const int own = left != 0 ? lowest_bit(left) : 0;
      // Of the threads that share a row, the first with a key goes first.
      const int owner = first_lane + max(__ffs(lanes >> first_lane & (1U << kLanes) - 1) - 1, 0);
      float scores[kRows];
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        const bool is_taken = ((taken_[slot] & left) >> own & 1) != 0;
        scores[slot] = __shfl_sync(~0U, is_taken ? scores_[slot][own] : -INFINITY, owner);
      }
      if (owner == tcgen05::lane_index()) left &= left - 1;
      const int bit = __shfl_sync(~0U, own, owner);
      const int i = Maxima::index_of(0, bit % kPerChain * kChains + bit / kPerChain);
      use(Fragment::key(i) + (owner - first_lane) * Fragment::kNeighbours, scores);
    }
    // TMA writes the next block of V where these reads were.
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

 private:
  TCGEN05_DEVICE static int lowest_bit(Bits bits) {
    const auto low = static_cast<long long>(bits);
    if constexpr (sizeof bits > sizeof low) {
      if (low == 0) return 63 + __ffsll(static_cast<long long>(bits >> 64));
    }
    return __ffsll(low) - 1;
  }

  float scores_[kRows][Maxima::kPerRow];  // Only those that were taken.
  Bits taken_[kRows];
};

}  // namespace fmha::detail::fp8
