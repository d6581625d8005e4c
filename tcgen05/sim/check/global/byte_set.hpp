#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <unordered_map>

namespace sim {

/// A set of bytes of global memory, with a bit for each.
class ByteSet {
 public:
  void add(std::uint64_t begin, std::uint64_t end) {
    for_each_word(begin, end, [&](std::uint64_t word, std::uint64_t bits) {
      pages_[word / kWords][word % kWords] |= bits;
    });
  }

  void add(const ByteSet& other) {
    for (const auto& [number, page] : other.pages_) {
      Page& own = pages_[number];
      for (std::size_t i = 0; i < kWords; ++i) own[i] |= page[i];
    }
  }

  [[nodiscard]] bool meets(std::uint64_t begin, std::uint64_t end) const {
    bool met = false;
    for_each_word(begin, end, [&](std::uint64_t word, std::uint64_t bits) {
      const auto page = pages_.find(word / kWords);
      met |= page != pages_.end() && (page->second[word % kWords] & bits) != 0;
    });
    return met;
  }

 private:
  static constexpr std::size_t kWords = 64;
  using Page = std::array<std::uint64_t, kWords>;

  static void for_each_word(std::uint64_t begin, std::uint64_t end, const auto& visit) {
    for (std::uint64_t count = 0; begin < end; begin += count) {
      count = std::min(end - begin, 64 - begin % 64);
      visit(begin / 64, ~std::uint64_t{0} >> (64 - count) << begin % 64);
    }
  }

  std::unordered_map<std::uint64_t, Page> pages_;
};

}  // namespace sim
