#pragma once

#include "backward/steps.cuh"
#include "epilogue/output.cuh"

namespace fmha::detail::backward {

/// Where a stationary row's sums go, from `column` on. A row past the tile's end has no columns.
template <class Written, bool kByKeys>
TCGEN05_DEVICE OutputRow<Written> target_row(const Target& target, const WorkTile& work, int row,
                                             int column) {
  const Span& span = kByKeys ? work.keys : work.queries;
  const Output& tensor = target.tensor;
  const TensorRow at{
      .batch = span.batch, .token = span.first + work.first_row() + row, .head = work.head};
  return {.columns = row < work.rows ? static_cast<int>(tensor.shape.dim) - column : 0,
          .start = static_cast<Written*>(tensor.data) + work.split * target.split_stride +
                   offset_of(tensor.strides, at) + column};
}

}  // namespace fmha::detail::backward
