#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/ptx/target.hpp"

// A fatbin is nvcc's container of PTX and machine code for several GPUs. All here throws
// Unsupported if one is damaged.
namespace sim::ptx {

inline constexpr std::uint64_t kMaxImageBytes = std::uint64_t{1} << 30;

struct FatbinEntry {
  enum class Kind : std::uint8_t { ptx, cubin };

  Kind kind;
  Target target;
  std::uint64_t flags;
  std::uint32_t compressed_bytes;
  std::uint64_t plain_bytes;
  std::string_view payload;

  /// The decompressed PTX or cubin.
  [[nodiscard]] std::string contents() const;
};

bool is_fatbin(std::string_view image);
/// Its PTX and cubins, which point into it.
std::vector<FatbinEntry> entries_of(std::string_view fatbin);

/// What a program hands to the API by address alone: a fatbin, in nvcc's wrapper or not, a cubin,
/// or zero-terminated PTX.
std::string_view image_at(const void* start);

}  // namespace sim::ptx
