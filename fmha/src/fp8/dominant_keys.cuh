#pragma once

#include "fp8/block_maxima.cuh"
#include "problem/problem.hpp"

namespace fmha::detail::fp8 {

/// log2 of the largest power of two in e4m3.
inline constexpr float kLog2LargestWeight = 8;
/// log2 of the least weight that the largest of a group of keys should have. e4m3 begins to lose
/// bits below 2^-6, and a group's other keys need some room.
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
  /// Is false in most blocks, and take() would then find nothing in this thread's rows.
  TCGEN05_DEVICE static bool may_exist(const Maxima& maxima, const Scoring& scoring) {
    bool any = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot)
      any |= leads(maxima.of_row[slot], maxima.least(slot), scoring);
    return any;
  }

  /// Masks their scores, and brings `maxima` up to date. Returns whether the warp has any.
  /// `row_max(slot)` includes this block. Called by a whole warp, as is for_each().
  TCGEN05_DEVICE bool take(typename Maxima::Scores& scores, Maxima& maxima, const Scoring& scoring,
                           const auto& row_max) {
    float bounds[kRows];
    bool any = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      const float least = maxima.least_from(negligible_below(row_max(slot), scoring), slot);
      const bool has_some = leads(maxima.of_row[slot], least, scoring);
      bounds[slot] =
          has_some ? fmaf(kLog2Span, tcgen05::rcp_approx(scoring.log2_scale), least) : INFINITY;
      any |= has_some;
    }
    if (__any_sync(~0U, any) == 0) return false;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      std::uint32_t bits = 0;
#pragma unroll
      for (int i = 32 * word; i < 32 * (word + 1); ++i) {
        scores_[i] = scores[i];
        if (scores[i] > bounds[Fragment::slot(i)]) {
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
  TCGEN05_DEVICE void for_each(const auto& use) {
    const int first_lane = tcgen05::lane_index() / kLanes * kLanes;
    int word = 0;
    while (true) {
      while (word < kWords - 1 && taken_[word] == 0) ++word;
      const std::uint32_t bits = taken_[word];
      const std::uint32_t lanes = __ballot_sync(~0U, bits != 0);
      if (lanes == 0) break;
      // Of the threads that share a row, the first with a key goes first.
      const int owner = first_lane + max(__ffs(lanes >> first_lane & (1U << kLanes) - 1) - 1, 0);
      if (owner == tcgen05::lane_index()) taken_[word] = bits & (bits - 1);
      const int own = 32 * word + max(__ffs(bits) - 1, 0);
      const int i = __shfl_sync(~0U, own, owner);
      const float score = __shfl_sync(~0U, bits != 0 ? scores_[own] : -INFINITY, owner);
      use(Fragment::slot(i), Fragment::key(i) + (owner - first_lane) * Fragment::kNeighbours, score);
    }
    // TMA writes the next block of V where these reads were.
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

 private:
  TCGEN05_DEVICE static bool leads(float score, float other, const Scoring& scoring) {
    return (score - other) * scoring.log2_scale > kLog2Span;
  }

  alignas(16) float scores_[Fragment::kValues];
  std::uint32_t taken_[kWords];
};

}  // namespace fmha::detail::fp8
