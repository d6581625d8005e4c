#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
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
/// word that the busiest bank must deliver. It serves twice as many lanes if they read in pairs.
Wavefronts shared_wavefronts(std::span<const Range> ranges);

/// The aligned blocks of `bytes` that the ranges touch, each once, as their addresses over `bytes`.
std::vector<std::uint64_t> blocks_of(std::span<const Range> ranges, std::uint64_t bytes);

/// Whether sorted blocks lie at random, and not as the rows of a few tiles do.
bool are_scattered(std::span<const std::uint64_t> blocks);

/// Which sectors an SM's L1 holds. It drops those that it has used least recently.
class L1Cache {
 public:
  L1Cache(std::uint64_t bytes, std::size_t warps) : size_(bytes / kSectorBytes), fills_(warps) {}

  struct User {
    int warp = 0;
    std::uint32_t step = 0;  // Of the warp's own path.
  };
  enum class Found : std::uint8_t { no, on_its_way, yes };

  /// The sector is there afterwards. A CTA's warps take turns here, but run side by side on a card.
  /// So a sector that another has asked for at about the same step has not arrived yet, and while
  /// one warp brings sectors in, each of the others brings as many.
  Found use(std::uint64_t sector, User user);

 private:
  struct Entry {
    User first_user{};
    std::uint64_t own_fills = 0;  // Of that warp, when it last used the sector.
    std::uint64_t all_fills = 0;  // When any warp did.
  };

  std::uint64_t size_;
  std::unordered_map<std::uint64_t, Entry> sectors_;
  std::uint64_t all_fills_ = 0;
  std::vector<std::uint64_t> fills_;  // The sectors that each warp has brought in.
};

}  // namespace sim
