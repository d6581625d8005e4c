#pragma once

#include <cstdint>

#include "problem/problem.hpp"

namespace fmha::detail {

/// A row of a query tile.
struct Query {
  int token;  // Within its sequence.
  int head;
  bool exists;
};

/// What ends a row.
struct RowResult {
  float multiplier;  // For the accumulated output.
  float lse;         // Or, for one split's part, PartTotal::rest.
  float anchor = 0;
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

/// In elements.
TCGEN05_DEVICE std::int64_t offset_of(const Strides& strides, int batch, int token, int head) {
  return batch * strides.batch + token * strides.seq + head * strides.heads;
}

/// A row of `out`, from a column on. Here, the query's token counts within its batch entry.
template <class Element>
TCGEN05_DEVICE OutputRow<Element> output_row(const Problem& problem, int batch, Query query,
                                             int column) {
  return {.columns = query.exists ? problem.value_dim - column : 0,
          .start = static_cast<Element*>(problem.out) +
                   offset_of(problem.out_strides, batch, query.token, query.head) + column};
}

TCGEN05_DEVICE void store_lse(const Problem& problem, int batch, Query query, float lse) {
  if (query.exists && problem.lse != nullptr)
    problem
        .lse[(std::int64_t{batch} * problem.heads + query.head) * problem.queries + query.token] =
        lse;
}

}  // namespace fmha::detail
