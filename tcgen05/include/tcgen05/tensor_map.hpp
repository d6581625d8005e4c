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

}  // namespace tcgen05
