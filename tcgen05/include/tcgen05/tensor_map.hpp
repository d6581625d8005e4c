/// @file
/// Builds the tensor maps that TMA copies need. The header is plain C++20.
#pragma once

#include <cstdint>

#include <tcgen05/status.hpp>
#include <tcgen05/types.hpp>

/// @cond
struct CUtensorMap_st;  // NOLINT(readability-identifier-naming): CUtensorMap, from <cuda.h>
/// @endcond

namespace tcgen05 {

/// The most axes that a tensor map can have.
inline constexpr int kMaxTensorRank = 5;

/// One axis of a tensor in global memory, in elements.
struct TensorAxis {
  /// Loads beyond it give zeros. Stores beyond it are dropped, with one exception: on the first
  /// axis they go in pieces of 16 bytes, and the piece in which a row ends is written whole. So a
  /// store to rows of 5 floats also overwrites the 3 that follow each.
  std::int64_t extent = 1;
  std::int64_t stride = 1;  ///< 1 for the first axis; otherwise a multiple of 16 bytes.
  int box = 1;              ///< How much of this axis one copy moves.
};

/// A tensor, and the box of it that one TMA copy moves.
struct TensorMapSpec {
  const void* data = nullptr;  ///< Device memory, aligned to 16 bytes.
  Type type = Type::bf16;      ///< The element type, which decides how tma_reduce() computes.
  int rank = 0;                ///< How many of `axes` are in use.
  TensorAxis axes[kMaxTensorRank] = {};  ///< The contiguous axis comes first.
  Swizzle swizzle = Swizzle::none;       ///< How the box is arranged in shared memory.
  /// Pads each 16 values to 16 bytes in shared memory, as the kinds `f8f6f4` and `mxf8f6f4` read
  /// them. A 6-bit type must be padded, and e2m1 may be. Blackwell only.
  bool padded = bits_of(type) == 6;
};

/// Checks a spec against the driver's rules, and names the first that it breaks.
Status validate(const TensorMapSpec& spec);

/// Validates a spec and encodes it as a `CUtensorMap`. Needs no link to libcuda.
Status encode(const TensorMapSpec& spec, CUtensorMap_st& map);

/// Where a convolution's window may begin along one spatial axis: from `lower` to below the extent
/// plus `upper`. With padding p, a filter of f taps and dilation d, they are -p and p - (f - 1) d.
struct Im2colAxis {
  int lower = 0;  ///< This and `upper` have 16, 8 or 5 bits, with 1, 2 or 3 spatial axes.
  int upper = 0;  ///< Counts from the end of the axis.
  int step = 1;   ///< The convolution's stride, from 1 to 8.
};

/// A batch of images, for tma_load_im2col().
struct Im2colSpec {
  /// Its axes are the channels, 1 to 3 spatial ones, and the images. Only the first has a box.
  TensorMapSpec tensor;
  int pixels = 0;                               ///< How many one copy moves, up to 1024.
  Im2colAxis windows[kMaxTensorRank - 2] = {};  ///< For each spatial axis.
};

/// validate() for an im2col map.
Status validate_im2col(const Im2colSpec& spec);

/// encode() for an im2col map.
Status encode_im2col(const Im2colSpec& spec, CUtensorMap_st& map);

}  // namespace tcgen05
