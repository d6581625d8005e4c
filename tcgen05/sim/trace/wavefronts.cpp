#include "sim/trace/wavefronts.hpp"

#include <algorithm>
#include <array>

namespace sim {
namespace {

constexpr std::size_t kBanks = 32;
constexpr std::uint64_t kWordBytes = 4;

// Lanes that read one word share its delivery.
std::uint32_t words_of_busiest_bank(std::span<std::uint64_t> words) {
  std::ranges::sort(words);
  std::array<std::uint32_t, kBanks> load{};
  for (const std::uint64_t word : std::span(words.begin(), std::ranges::unique(words).begin()))
    ++load[word % kBanks];
  return std::ranges::max(load);
}

}  // namespace

Wavefronts shared_wavefronts(std::span<const Range> ranges) {
  Wavefronts total;
  std::array<std::uint64_t, kBanks> words{};
  std::size_t count = 0;
  const auto serve = [&] {
    total.count += words_of_busiest_bank(std::span(words).first(count));
    ++total.least;
    count = 0;
  };
  for (const Range& range : ranges) {
    for (std::uint64_t word = range.begin / kWordBytes; word * kWordBytes < range.end; ++word) {
      words[count++] = word;
      if (count == kBanks) serve();
    }
  }
  if (count > 0) serve();
  return total;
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

bool L1Cache::load(std::uint64_t sector) {
  constexpr std::uint64_t kSectorsPerLine = kLineBytes / kSectorBytes;
  sectors_.resize(size_);
  const std::uint64_t line = sector / kSectorsPerLine * 0x9E3779B97F4A7C15 >> 32;
  const std::uint64_t place = (line * kSectorsPerLine + sector % kSectorsPerLine) % size_;
  return std::exchange(sectors_[place], sector) == sector;
}

}  // namespace sim
