#pragma once

#include <cstdint>

#include "common/schedule.hpp"

namespace fmha::detail {

/// Where one query's results go. Rows and columns beyond the tensor are dropped.
template <class Element>
class OutputRow {
 public:
  /// Columns count from `first_column` of the V slice.
  TCGEN05_DEVICE OutputRow(const Problem& problem, const Work& work, int row, int first_column = 0)
      : columns_(row < problem.queries ? problem.value_dim - work.first_value - first_column : 0),
        start_(static_cast<Element*>(problem.out) + work.batch * problem.out_strides.batch +
               row * problem.out_strides.seq + work.head * problem.out_strides.heads +
               work.first_value + first_column) {}

  /// Stores a vector of `Element`s, which must not straddle a multiple of 8 columns.
  template <class Vector>
  TCGEN05_DEVICE void store(int column, Vector values) const {
    if (column < columns_) *reinterpret_cast<Vector*>(start_ + column) = values;
  }

 private:
  int columns_;
  Element* start_;
};

TCGEN05_DEVICE void store_lse(const Problem& problem, const Work& work, int row, float lse) {
  if (row < problem.queries && problem.lse != nullptr) {
    problem.lse[(std::int64_t{work.batch} * problem.heads + work.head) * problem.queries + row] =
        lse;
  }
}

}  // namespace fmha::detail
