#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace forms {

inline constexpr int kSmemBytes = 16 * 1024;

// What the shared and the tensor memory of one or two CTAs hold. They start as noise, so that
// a read from the wrong place gives a wrong result.
struct Memories {
  int ctas;
  int columns;
  std::vector<std::uint32_t> smem, tmem;

  Memories(int cta_count, int column_count, std::mt19937& engine)
      : ctas(cta_count),
        columns(column_count),
        smem(ctas * kSmemBytes / 4),
        tmem(ctas * 128 * columns) {
    for (std::uint32_t& word : smem) word = engine();
    for (std::uint32_t& cell : tmem) cell = engine();
  }

  std::uint32_t& cell(int cta, int lane, int column) {
    return tmem[(cta * 128 + lane) * columns + column];
  }
  std::uint32_t* shared(int cta, int byte) { return &smem[(cta * kSmemBytes + byte) / 4]; }
};

// Sets `width` bits, from bit `first` of `words` on.
inline void set_bits(std::uint32_t* words, int first, int width, std::uint32_t value) {
  for (int bit = first; bit < first + width; ++bit, value >>= 1)
    words[bit / 32] = (words[bit / 32] & ~(1U << bit % 32)) | (value & 1) << bit % 32;
}

}  // namespace forms
