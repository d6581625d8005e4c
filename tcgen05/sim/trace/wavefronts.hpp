#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/trace/trace.hpp"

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

/// L1 has the same banks, and looks up four lines at a time. It serves the lanes in groups whose
/// values fill 128 bytes. The lanes of a cp.async do not share a word's delivery.
std::uint32_t l1_wavefronts(std::span<const Range> ranges, bool shares_words);

/// The most lanes that have one address.
std::uint32_t most_lanes_at_an_address(std::span<const Range> ranges);

/// The lines that the ranges touch, in order.
std::vector<TracedLine> lines_of(std::span<const Range> ranges);

/// The aligned blocks of `bytes` that the ranges touch, each once, as their addresses over `bytes`.
std::vector<std::uint64_t> blocks_of(std::span<const Range> ranges, std::uint64_t bytes);

/// Whether sorted blocks lie at random, and not as the rows of a few tiles do.
bool are_scattered(std::span<const std::uint64_t> blocks);

}  // namespace sim
