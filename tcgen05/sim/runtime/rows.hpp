#pragma once

#include <cstddef>

namespace sim {

/// The memory that a copy or a library's call touches: `height` rows of `width` bytes.
struct Rows {
  const void* start;
  std::size_t pitch;
  std::size_t width;
  std::size_t height;

  static Rows one(const void* start, std::size_t bytes) {
    return {.start = start, .pitch = bytes, .width = bytes, .height = 1};
  }

  [[nodiscard]] bool empty() const { return width == 0 || height == 0; }
  /// From its first byte to its last.
  [[nodiscard]] std::size_t span() const { return empty() ? 0 : (height - 1) * pitch + width; }
  [[nodiscard]] std::byte* row(std::size_t index) const {
    return static_cast<std::byte*>(const_cast<void*>(start)) + index * pitch;
  }
};

}  // namespace sim
