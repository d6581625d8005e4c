#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/events/events.hpp"

// What one warp-wide access costs shared memory and L1.
namespace sim {

inline constexpr std::uint64_t kLineBytes = 128;
inline constexpr std::uint64_t kSectorBytes = 32;

struct Wavefronts {
  std::uint32_t count = 0;
  std::uint32_t least = 0;  // With no bank conflict.
};

/// Shared memory serves 32 words at a time, in the order of the lanes, and takes one cycle for each
/// word that the busiest bank must deliver.
Wavefronts shared_wavefronts(std::span<const Range> ranges);

/// The aligned blocks of `bytes` that the ranges touch, each once, as their addresses over `bytes`.
std::vector<std::uint64_t> blocks_of(std::span<const Range> ranges, std::uint64_t bytes);

/// Which sectors an SM's L1 holds. It is direct-mapped through a hash, which spreads strided rows
/// as the real cache's sets do.
class L1Cache {
 public:
  explicit L1Cache(std::uint64_t bytes) : size_(bytes / kSectorBytes) {}

  /// Whether the sector was there. It is afterwards.
  bool load(std::uint64_t sector);

 private:
  std::uint64_t size_;
  std::vector<std::uint64_t> sectors_;
};

}  // namespace sim
