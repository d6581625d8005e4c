#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "sim/memory/global_memory.hpp"
#include "sim/memory/store_buffer.hpp"
#include "sim/memory/tensor_map.hpp"

namespace sim {

/// The rows of global memory that one tensor copy moves.
class TensorBox {
 public:
  struct Place {
    std::array<std::int32_t, TensorMap::kMaxRank> coordinates{};
    int rank = 0;
    bool picks_rows = false;  // gather4 and scatter4: a column, and then four rows.
    bool is_store = false;
    bool is_im2col = false;
    /// For im2col, the filter's tap: it moves each pixel along the image's axes.
    std::array<std::uint16_t, TensorMap::kMaxRank - 2> offsets{};
  };

  /// Throws a Fault if the map is invalid, or the box lies inside the tensor but outside its
  /// memory.
  TensorBox(const TensorMap& map, const Place& place, const GlobalMemory& memory);

  [[nodiscard]] const TensorMap& map() const { return map_; }
  /// As the elements are packed in global memory.
  [[nodiscard]] std::uint32_t row_bytes() const { return row_bytes_; }
  [[nodiscard]] std::uint32_t bytes() const {
    return static_cast<std::uint32_t>(rows_.size()) * row_bytes_;
  }

  /// How many bytes past the end of the tensor's rows a store writes.
  [[nodiscard]] std::uint32_t overrun_bytes() const {
    return std::ranges::any_of(rows_, [](std::uint64_t row) { return row != 0; }) ? overrun_bytes_
                                                                                  : 0;
  }

  /// Calls `visit(global address, offset in the box, bytes)` for each run that lies inside the
  /// tensor.
  void for_each_run(const auto& visit) const {
    for (std::uint32_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row] != 0) visit(rows_[row], row * row_bytes_ + skipped_bytes_, inside_bytes_);
    }
  }

  /// The rows back to back, with the fill where they leave the tensor.
  [[nodiscard]] std::vector<std::byte> gather(const StoreBuffer& memory) const;

 private:
  /// Repeats the rows so far at each of these coordinates of the next axis.
  void extend(int axis, const std::vector<std::int64_t>& coordinates);
  /// Repeats the one row so far at each pixel.
  void walk_pixels(const Place& place);

  TensorMap map_;
  std::vector<std::uint64_t> rows_;  // The first address inside the tensor, or 0.
  std::uint32_t row_bytes_ = 0;
  std::uint32_t skipped_bytes_ = 0;
  std::uint32_t inside_bytes_ = 0;
  std::uint32_t overrun_bytes_ = 0;
};

}  // namespace sim
