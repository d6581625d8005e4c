#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

// .npy files as floats. Both functions throw std::runtime_error, with the file's name and the
// cause.
namespace fmha::host {

struct Array {
  std::vector<std::int64_t> shape;
  std::vector<float> values;  // The last axis is contiguous.
};

/// Reads float16, float32 or float64, in either byte order and axis order, from formats 1 to 3.
Array read_npy(const std::filesystem::path& path);

/// Writes little-endian float32 in format 1.0. A regular file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace fmha::host
