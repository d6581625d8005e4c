#include "sim/trace/wavefronts.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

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

// The lanes that need no delivery of their own: half of them, if each has the same address as its
// neighbour, or each as its neighbour but one.
LaneMask paired_lanes(std::span<const Range> ranges) {
  std::array<const Range*, kWarpLanes> of_lane{};
  for (const Range& range : ranges) {
    for (const int lane : SetBits(range.threads)) of_lane[lane] = &range;
  }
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
    total.count += words_of_busiest_bank(std::span(words).first(count));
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

L1Cache::Found L1Cache::use(std::uint64_t sector, User user) {
  constexpr std::int64_t kAboutTheSameStep = 32;
  std::uint64_t& own_fills = fills_[user.warp];
  const auto [found, is_new] = sectors_.try_emplace(sector);
  Entry& entry = found->second;
  const bool is_own = user.warp == entry.first_user.warp;
  const bool is_in_step =
      !is_own && std::abs(std::int64_t{user.step} - entry.first_user.step) < kAboutTheSameStep;
  const std::uint64_t age =
      is_own ? (own_fills - entry.own_fills) * fills_.size() : all_fills_ - entry.all_fills;
  // The cache's sets do not fill evenly, so lines last for up to half as long again.
  const std::uint64_t line = sector * kSectorBytes / kLineBytes;
  const std::uint64_t life = size_ + (line * 0x9E3779B97F4A7C15 >> 32) % (size_ / 2 + 1);
  if (is_new || (age >= life && !is_in_step)) {
    entry = {.first_user = user, .own_fills = own_fills++, .all_fills = all_fills_++};
    return Found::no;
  }
  if (is_own) entry.own_fills = own_fills;
  entry.all_fills = all_fills_;
  return is_in_step ? Found::on_its_way : Found::yes;
}

}  // namespace sim
