#pragma once

#include "backward/correction.cuh"
#include "backward/target.cuh"
#include "sm90/epilogue.cuh"

// From a warpgroup's accumulator to a gradient. A whole warp makes each call.
namespace fmha::detail::backward {

/// Corrects a thread's two rows of dS K, and their terms.
template <class Element, class Fragment>
TCGEN05_DEVICE void take_out_excess(float (&dq)[Fragment::kValues], const RowCorrection (&rows)[2],
                                    const Problem& problem, const WorkTile& work) {
#pragma unroll
  for (int slot = 0; slot < Fragment::kRows; ++slot) {
    if (Fragment::first_column() == 0) rows[slot].update_terms(problem);
    rows[slot].excess<Element>(problem, work).template subtract_from<2>([&](const auto& subtract) {
#pragma unroll
      for (int i = 2 * slot; i < Fragment::kValues; i += 2 * Fragment::kRows)
        subtract(dq + i, Fragment::first_column() + Fragment::key(i));
    });
  }
  __syncwarp();
}

/// Writes the 64 rows of a work tile from `first_row` on.
template <class Element, bool kByKeys, int kValues>
TCGEN05_DEVICE void write_rows(const float (&sums)[kValues], const Target& target,
                               const WorkTile& work, int first_row, float factor) {
  const auto write_as = [&]<class Written>(Written) {
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      const int row = first_row + sm90::Fragment<2 * kValues>::row(slot);
      sm90::write_row<Written>(sums, slot, factor, [&](int column) {
        return target_row<Written, kByKeys>(target, work, row, column);
      });
    }
  };
  if (target.tensor.type == Type::fp32) {
    write_as(float{});
  } else {
    write_as(Element{});
  }
}

}  // namespace fmha::detail::backward
