#pragma once

#include <cuda/cmath>

#include <fmha/fp8.hpp>
#include <layout/scales.hpp>

namespace fmha::detail::fp8 {

using fmha::fp8::Blocks;

/// Block scales come in tiles of so many tokens, and as many channels.
inline constexpr int kScaledTile = 128;

TCGEN05_HOST_DEVICE constexpr layout::ScaleLayout scale_tile_of(Blocks blocks) {
  return {.scaling =
              blocks == Blocks::nvfp4 ? layout::Scaling::ue4m3_per16 : layout::Scaling::ue8m0_per32,
          .rows = kScaledTile,
          .columns = kScaledTile};
}

/// Finds the tiles of one tensor's block scales.
struct ScaleTiles {
  int heads;
  int per_head;

  static ScaleTiles of(const Shape& shape) {
    return {.heads = static_cast<int>(shape.heads),
            .per_head = cuda::ceil_div(static_cast<int>(shape.seq), kScaledTile)};
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE std::int64_t index(int batch, int head, int token) const {
    return (std::int64_t{batch} * heads + head) * per_head + token / kScaledTile;
  }
};

}  // namespace fmha::detail::fp8
