#include "sim/trace/wavefronts.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace sim {
namespace {

constexpr std::size_t kBanks = 32;
constexpr std::uint64_t kWordBytes = 4;

std::uint32_t words_of_busiest_bank(std::span<const std::uint64_t> words) {
  std::array<std::uint32_t, kBanks> load{};
  for (const std::uint64_t word : words) ++load[word % kBanks];
  return std::ranges::max(load);
}

std::span<std::uint64_t> each_once(std::span<std::uint64_t> values) {
  std::ranges::sort(values);
  return {values.begin(), std::ranges::unique(values).begin()};
}

std::array<const Range*, kWarpLanes> by_lane(std::span<const Range> ranges) {
  std::array<const Range*, kWarpLanes> of_lane{};
  for (const Range& range : ranges) {
    for (const int lane : SetBits(range.threads)) of_lane[lane] = &range;
  }
  return of_lane;
}

// The lanes that need no delivery of their own: half of them, if each has the same address as its
// neighbour, or each as its neighbour but one.
LaneMask paired_lanes(std::span<const Range> ranges) {
  const auto of_lane = by_lane(ranges);
  for (const int apart : {1, 2}) {
    LaneMask paired = 0;
    bool all_agree = true;
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      if ((lane & apart) == 0 || of_lane[lane] == nullptr || of_lane[lane ^ apart] == nullptr)
        continue;
      all_agree &= of_lane[lane]->begin == of_lane[lane ^ apart]->begin;
      paired |= LaneMask{1} << lane;
    }
    if (all_agree) return paired;
  }
  return 0;
}

}  // namespace

Wavefronts shared_wavefronts(std::span<const Range> ranges) {
  Wavefronts total;
  std::array<std::uint64_t, kBanks> words{};
  std::size_t count = 0;
  const auto serve = [&] {
    total.count += words_of_busiest_bank(each_once(std::span(words).first(count)));
    ++total.least;
    count = 0;
  };
  const bool is_wide = ranges.front().end - ranges.front().begin > kWordBytes;
  const LaneMask paired = is_wide ? paired_lanes(ranges) : 0;
  for (const Range& range : ranges) {
    if (range.threads != 0 && (range.threads & ~paired) == 0) continue;
    for (std::uint64_t word = range.begin / kWordBytes; word * kWordBytes < range.end; ++word) {
      words[count++] = word;
      if (count == kBanks) serve();
    }
  }
  if (count > 0) serve();
  return total;
}

std::uint32_t l1_wavefronts(std::span<const Range> ranges, bool shares_words) {
  constexpr std::size_t kLinesAtOnce = 4;
  const auto of_lane = by_lane(ranges);
  const std::uint64_t width =
      std::bit_ceil(std::clamp(ranges.front().end - ranges.front().begin, kWordBytes, kLineBytes));
  const std::size_t group = kLineBytes / width;
  std::uint32_t total = 0;
  for (std::size_t first = 0; first < kWarpLanes; first += group) {
    std::array<std::uint64_t, kBanks> words{};
    std::array<std::uint64_t, kWarpLanes> lines{};
    std::size_t lanes = 0;
    for (const Range* range : std::span(of_lane).subspan(first, group)) {
      if (range == nullptr) continue;
      // An aligned vector's later words conflict just as its first does.
      words[lanes] = range->begin / kWordBytes;
      lines[lanes++] = range->begin / kLineBytes;
    }
    const auto used = std::span(words).first(lanes);
    const std::size_t lookups = each_once(std::span(lines).first(lanes)).size();
    total += std::max<std::uint32_t>(words_of_busiest_bank(shares_words ? each_once(used) : used),
                                     (lookups + kLinesAtOnce - 1) / kLinesAtOnce);
  }
  return total;
}

std::uint32_t most_lanes_at_an_address(std::span<const Range> ranges) {
  std::uint32_t most = 1;
  for (const Range& range : ranges) {
    LaneMask lanes = 0;
    for (const Range& other : ranges) lanes |= other.begin == range.begin ? other.threads : 0;
    most = std::max<std::uint32_t>(most, std::popcount(lanes));
  }
  return most;
}

std::vector<TracedLine> lines_of(std::span<const Range> ranges) {
  constexpr std::uint64_t kSectors = kLineBytes / kSectorBytes;
  // A lane's bytes are aligned, so they lie in one sector.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> bytes_by_sector;
  for (const Range& range : ranges) {
    const std::uint64_t bytes = (1ULL << std::min(range.end - range.begin, kSectorBytes)) - 1;
    const std::uint64_t sector = range.begin / kSectorBytes;
    if (bytes_by_sector.empty() || bytes_by_sector.back().first != sector)
      bytes_by_sector.emplace_back(sector, 0);
    bytes_by_sector.back().second |= bytes << range.begin % kSectorBytes;
  }
  std::ranges::sort(bytes_by_sector);
  std::vector<TracedLine> lines;
  std::uint64_t covered = 0;
  for (const auto& [sector, bytes] : bytes_by_sector) {
    if (lines.empty() || lines.back().number != sector / kSectors)
      lines.push_back({.number = sector / kSectors, .sectors = 0, .whole_sectors = 0});
    const unsigned bit = 1U << sector % kSectors;
    covered = bytes | ((lines.back().sectors & bit) != 0 ? covered : 0);
    lines.back().sectors |= bit;
    if (covered == UINT32_MAX) lines.back().whole_sectors |= bit;
  }
  return lines;
}

std::vector<std::uint64_t> blocks_of(std::span<const Range> ranges, std::uint64_t bytes) {
  std::vector<std::uint64_t> blocks;
  for (const Range& range : ranges) {
    for (std::uint64_t block = range.begin / bytes; block * bytes < range.end; ++block) {
      if (blocks.empty() || blocks.back() != block) blocks.push_back(block);
    }
  }
  std::ranges::sort(blocks);
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  return blocks;
}

bool are_scattered(std::span<const std::uint64_t> blocks) {
  constexpr std::size_t kMostStrides = 3;
  std::vector<std::uint64_t> strides;
  std::size_t neighbours = 0;
  for (std::size_t i = 1; i < blocks.size(); ++i) {
    const std::uint64_t stride = blocks[i] - blocks[i - 1];
    neighbours += stride == 1 ? 1 : 0;
    if (std::ranges::count(strides, stride) == 0) strides.push_back(stride);
  }
  return strides.size() > kMostStrides && 4 * neighbours < blocks.size();
}

}  // namespace sim
