#pragma once

#include "problem/problem.hpp"
#include "softmax/arithmetic.cuh"
#include "softmax/mask_arrays.cuh"

// What happens to scores before the softmax: the transform, the bias, and then the masks.
//
// A `Fragment` type describes the scores of a tile that one thread holds:
//   kValues, kRows   how many there are, and of how many rows
//   kThreadsPerRow   how many neighbouring lanes share each of those rows
//   kNeighbours      how many in a row have consecutive keys
//   slot(i)          which of the thread's rows score i is in; 2i and 2i + 1 share one
//   key(i)           its key, counted from the thread's first key
namespace fmha::detail {

/// Whether a query tile's scores for a key block need prepare_scores(). Most do not.
TCGEN05_DEVICE bool needs_preparing(const Scoring& scoring, const auto& work, int tile, int block) {
  const bool needs_mask = work.needs_mask(tile, block);
  return scoring.transform != Scoring::Transform::none || needs_mask;
}

template <int kValues>
TCGEN05_DEVICE void transform_scores(float (&scores)[kValues], const Scoring& scoring) {
  if (scoring.transform == Scoring::Transform::none) return;
#pragma unroll
  for (int i = 0; i < kValues; ++i) scores[i] *= scoring.inner;
  if (scoring.transform != Scoring::Transform::softcap) return;
  // Unrolled whole, this would be a fifth of a kernel's code, and slow the kernels that never run
  // it. Registers cannot be indexed, so each lap takes the first part, and rotates the scores.
  // More than 64 of them leave no registers for that.
  constexpr int kPart = kValues <= 64 ? kValues / 4 : kValues;
#pragma unroll 1
  for (int done = 0; done < kValues; done += kPart) {
    float capped[kPart];
#pragma unroll
    for (int i = 0; i < kPart; ++i)
      capped[i] = softcap(scores[i], scoring.cap, scoring.inverse_cap);
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      scores[i] = i + kPart < kValues ? scores[(i + kPart) % kValues] : capped[i % kPart];
  }
}

/// Transforms and masks a thread's scores of a query tile. They are those of a block, or of
/// one of its equal parts. `thread_key` is the thread's first key within that, and `row_of(slot)`
/// is a QueryRow.
template <class Fragment, int kBlockKeys, class WorkTile>
TCGEN05_DEVICE void prepare_scores(float (&scores)[Fragment::kValues], const Scoring& scoring,
                                   const WorkTile& work, int tile, int block, int part,
                                   int thread_key, const auto& row_of) {
  constexpr int kKeys = Fragment::kValues / Fragment::kRows * Fragment::kThreadsPerRow;
  const int first_key = work.key_block(block) * kBlockKeys + part * kKeys;
  transform_scores(scores, scoring);

  const MaskBounds bounds = work.bounds();
  const int key = first_key + thread_key;
  int tokens[Fragment::kRows];
#pragma unroll
  for (int slot = 0; slot < Fragment::kRows; ++slot) tokens[slot] = row_of(slot).token;
  if constexpr (WorkTile::kTakesMaskArrays) {
    if (__any_sync(~0U, work.needs_mask_arrays(tile, block)) != 0) [[unlikely]] {
      ScorePlace<Fragment> place{.rows = {}, .first_key = first_key, .thread_key = thread_key};
#pragma unroll
      for (int slot = 0; slot < Fragment::kRows; ++slot)
        place.rows[slot] = work.nearest_in_tensor(row_of(slot));
      apply_mask_arrays(scores, work, place);
    }
  }
  if (bounds.is_late(work.first_token(tile), first_key + kKeys - 1)) {
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i) {
      if (Fragment::key(i) > bounds.last_key(tokens[Fragment::slot(i)]) - key)
        scores[i] = -INFINITY;
    }
  }
  if (bounds.is_early(work.last_token(tile), first_key)) {
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i) {
      if (Fragment::key(i) < bounds.first_key(tokens[Fragment::slot(i)]) - key)
        scores[i] = -INFINITY;
    }
  }
}

}  // namespace fmha::detail
