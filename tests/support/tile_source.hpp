#pragma once

#include <cuda.h>
#include <cuda_bf16.h>

#include <layout/smem.hpp>

#include "support/device_buffer.hpp"
#include "support/matrices.hpp"

namespace support {

/// A random bf16 matrix on the device, stored in a tile's major, with the map that loads it.
class TileSource {
 public:
  using Element = __nv_bfloat16;

  TileSource(const layout::SmemLayout& tile, unsigned seed)
      : rows_(random_values<Element>(tile.rows * tile.columns, seed)),
        stored_(tile.major == layout::Major::k ? rows_ : transposed(rows_, tile.columns)) {
    const auto spec = layout::tensor_map(
        tile, stored_.data(), {{tile.line_length(), 1}, {tile.lines(), tile.line_length()}});
    if (const tcgen05::Status status = tcgen05::encode(spec, map_); !status.ok())
      throw std::runtime_error(status.message());
  }

  /// Row-major, whatever the tile's major.
  [[nodiscard]] const std::vector<Element>& rows() const { return rows_; }
  [[nodiscard]] const CUtensorMap& map() const { return map_; }

 private:
  CUtensorMap map_{};
  std::vector<Element> rows_;
  DeviceBuffer<Element> stored_;
};

}  // namespace support
