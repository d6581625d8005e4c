#pragma once

#include <library_types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "sim/runtime/device.hpp"

// The one operation behind all the cuBLAS and cuBLASLt calls that the simulator serves.
namespace sim {

/// A batch of matrices in device memory. Strides count elements.
struct Matrix {
  const void* data = nullptr;
  cudaDataType type = CUDA_R_32F;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 1;
  std::int64_t column_stride = 0;
  std::int64_t batch_stride = 0;
  bool is_pointer_array = false;  // `data` has the address of each matrix.

  [[nodiscard]] Matrix transposed() const;
};

/// alpha or beta, and the scale of a whole matrix.
struct Factor {
  double value = 1;
  const void* on_device = nullptr;  // If not null, read when the work runs.
  cudaDataType type = CUDA_R_32F;

  static Factor at(const void* pointer, cudaDataType type, bool is_on_device);
};

/// The scales of A's rows, or of B's columns.
struct VectorScales {
  const void* data = nullptr;
  cudaDataType type = CUDA_R_32F;
  /// Each run of this many along K has a scale, in the tiles that tcgen05.mma reads. 0 for one in
  /// all.
  std::int64_t block = 0;
};

/// D = d_scale * activation(alpha * a_scale * b_scale * A B + beta * c_scale * C + bias)
struct Matmul {
  enum class Activation : std::uint8_t { none, relu, gelu };

  Matrix a;
  std::optional<Matrix> b;  // Without it, A stands for the product.
  Matrix c;
  Matrix d;
  Factor alpha{};
  Factor beta{};
  std::int64_t batches = 1;
  Factor a_scale{};
  Factor b_scale{};
  Factor c_scale{};
  Factor d_scale{};
  VectorScales a_scales{};
  VectorScales b_scales{};
  std::optional<Matrix> bias{};
  Activation activation = Activation::none;
  float* largest = nullptr;  // Gets the largest magnitude in D, before d_scale.
};

/// Sums in double precision, and rounds once. `name` is the library's function.
void enqueue_matmul(Device& device, cudaStream_t stream, const std::string& name,
                    const Matmul& matmul);

}  // namespace sim
