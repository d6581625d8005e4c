#pragma once

#include <cstdint>

#include <layout/row.cuh>
#include <layout/smem_tile.cuh>

#include "problem/problem.hpp"
#include "problem/rows.hpp"

namespace fmha::detail {

/// The shared memory through which each of `kWarps` hands its rows to TMA, if a kernel has any.
template <class K, int kWarps, bool = (K::kStagedColumns > 0)>
struct OutputStages {};

template <class K, int kWarps>
struct OutputStages<K, kWarps, true> {
  layout::SmemTile<typename K::Half, K::stage_layout()> of_warp[kWarps];
};

/// Where one row's values go. Columns from `columns` on are dropped.
template <class Element>
struct OutputRow {
  int columns;
  Element* start;

  /// Stores a vector of `Element`s, which must not straddle a multiple of 8 columns.
  template <class Vector>
  TCGEN05_DEVICE void store(int column, Vector values) const {
    if (column < columns) *reinterpret_cast<Vector*>(start + column) = values;
  }
};

/// Rounds two values of the output. A mean of the type's largest values can come out a little too
/// large, since the weights were rounded, so this saturates. A true infinity becomes NaN first, so
/// that it does not pass for a number.
template <class Element>
TCGEN05_DEVICE std::uint32_t round_output(float even, float odd) {
  return layout::pack_saturating<Element>(fmaf(even, 0, even), fmaf(odd, 0, odd));
}

/// In elements.
TCGEN05_DEVICE std::int64_t offset_of(const Strides& strides, TensorRow row) {
  return row.batch * strides.batch + row.token * strides.seq + row.head * strides.heads;
}

TCGEN05_DEVICE void store_lse(const Problem& problem, TensorRow row, float lse) {
  if (problem.lse == nullptr) return;
  problem.lse[(std::int64_t{row.batch} * problem.heads + row.head) * problem.queries + row.token] =
      lse;
}

}  // namespace fmha::detail
