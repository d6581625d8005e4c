#pragma once

#include <cstdint>

#include "sim/machine/float_format.hpp"

namespace sim {

inline constexpr int kMaxMmaExtent = 256;
inline constexpr int kMaxMmaDepth = 64;
/// How far below the largest term's exponent an MMA keeps bits.
inline constexpr int kWindowBits = 25;

/// One operand of one MMA instruction, as raw elements: `codes[k][i]`, where i counts M or N.
struct OperandCodes {
  std::uint32_t codes[kMaxMmaDepth][kMaxMmaExtent];
};

/// The same operand as numbers, each with the exponent that it was stored with.
struct Factors {
  void decode(const OperandCodes& raw, const FloatFormat& format, int extent, int depth,
              bool negate);

  alignas(32) float values[kMaxMmaDepth][kMaxMmaExtent];
  alignas(32) std::int16_t exponents[kMaxMmaDepth][kMaxMmaExtent];
};

/// Adds A's row `row` times B's rows `first` to `first + count` to f32 `sums`, bit for bit as the
/// tensor cores of Hopper and Blackwell do: every term is cut toward zero 25 bits below the largest
/// exponent among them, and their exact sum is cut toward zero once. `count` is a multiple of 8.
void accumulate_row(const Factors& a, int row, const Factors& b, int first, int count, int depth,
                    std::uint32_t* sums);

/// An MMA's last step: toward zero, but an overflow is infinite and a zero is positive.
std::uint32_t cut_to_f32(double sum);

/// Buffers for one MMA, which are too large for a stack and too hot to allocate each time.
struct MmaScratch {
  static MmaScratch& of_this_thread();

  OperandCodes codes;
  Factors a;
  Factors b;
};

}  // namespace sim
