#pragma once

#include <algorithm>
#include <array>
#include <random>

#include "sim/silicon/forms.hpp"

namespace silicon {

using std::uint64_t;
using Operands = std::array<uint64_t, 4>;

inline constexpr int kThreadsPerCta = 128;

/// Draws elements of one kind: edge values, any bits, or ordinary numbers.
class Source {
 public:
  explicit Source(Inputs inputs) {
    constexpr int kWidths[] = {64, 64, 32, 16, 16};
    constexpr int kFractions[] = {0, 52, 23, 10, 7};
    bits_ = kWidths[static_cast<int>(inputs)];
    fraction_ = kFractions[static_cast<int>(inputs)];
    if (fraction_ == 0) {
      edges_ = {0,
                1,
                2,
                15,
                16,
                31,
                32,
                33,
                63,
                64,
                255,
                0x7FFF,
                0x8000,
                0x7FFFFFFF,
                0x80000000,
                0xFFFFFFFF,
                INT64_MAX,
                uint64_t{1} << 63,
                ~uint64_t{1},
                ~uint64_t{0}};
      return;
    }
    for (const uint64_t magnitude :
         {uint64_t{0}, uint64_t{1}, unit() - 1, unit(), one() - 1, one(), one() + unit() / 2,
          infinity() - 1, infinity(), infinity() + unit() / 2 + 5}) {
      edges_.insert(edges_.end(), {magnitude, magnitude | sign()});
    }
  }

  // The first threads try every pair of edges; the others take turns, a CTA at a time, at each
  // style.
  Operands operands(int thread) {
    const auto count = static_cast<int>(edges_.size());
    if (thread < 8 * count * count)
      return {word(edges_[thread % count]), word(edges_[thread / count % count]), word(any_edge()),
              word(any_edge())};
    Operands result{};
    for (uint64_t& operand : result) {
      for (int shift = 0; shift < 64; shift += bits_)
        operand |= element(thread / kThreadsPerCta % 5) << shift;
    }
    return result;
  }

 private:
  [[nodiscard]] uint64_t sign() const { return uint64_t{1} << (bits_ - 1); }
  [[nodiscard]] uint64_t unit() const { return uint64_t{1} << fraction_; }
  [[nodiscard]] uint64_t infinity() const { return sign() - unit(); }
  [[nodiscard]] uint64_t one() const { return sign() / 2 - unit(); }
  uint64_t any_edge() { return edges_[random_() % edges_.size()]; }

  uint64_t word(uint64_t low) {
    for (int shift = bits_; shift < 64; shift += bits_) low |= any_edge() << shift;
    return low;
  }

  uint64_t element(int style) {
    const uint64_t bits = random_() >> (64 - bits_);
    if (style == 0) return bits;
    if (fraction_ == 0)
      return static_cast<uint64_t>(static_cast<std::int64_t>(bits) >> random_() % 64);
    const uint64_t sign_and_fraction = bits & (sign() | (unit() - 1));
    if (style == 1) return sign_and_fraction | (one() + (random_() % 8 - 4) * unit());
    if (style == 2)
      return sign_and_fraction | (random_() % 2 == 0 ? random_() % 3 * unit() : one());
    if (style == 3)
      return (sign_and_fraction & ~(unit() / 16 - 1)) | (one() + (random_() % 28 - 13) * unit());
    return random_() % 64 == 0
               ? any_edge()
               : sign_and_fraction | (one() + random_() % std::min(70, fraction_ + 5) * unit());
  }

  int bits_ = 0;
  int fraction_ = 0;
  std::vector<uint64_t> edges_;
  std::mt19937_64 random_{1};
};

}  // namespace silicon
