#pragma once

#include <cstdint>

#include "sim/numerics/float_format.hpp"

namespace sim {

inline constexpr int kMaxMmaExtent = 256;
inline constexpr int kMaxMmaDepth = 128;
/// A RowProduct takes at least this many terms, so shallower operands are padded with zeros.
inline constexpr int kLeastMmaDepth = 8;
/// Room for a vector that runs past N. It also keeps the rows in different sets of the CPU's cache.
inline constexpr int kOperandStride = kMaxMmaExtent + 16;
/// How far below the largest term's exponent an MMA keeps bits.
inline constexpr int kWindowBits = 25;
/// The same for a wgmma on fp8. Its f32 sums have only so many fraction bits, too.
inline constexpr int kHopperFp8WindowBits = 13;

/// The type of an MMA's A or B.
struct InputType {
  enum class Class : std::uint8_t { floating, unsigned_byte, signed_byte };

  Class kind = Class::floating;
  FloatFormat format = kF32Format;

  /// As an element counts in memory, padding aside.
  [[nodiscard]] int bits() const {
    if (kind != Class::floating) return 8;
    return format == kTf32Format ? 32 : format.bits();
  }
};

/// What an MMA's D holds, and how products are added to it.
enum class Sum : std::uint8_t {
  f32,
  f16,  // In the low half of a cell.
  s32_wrapping,
  s32_saturating,
};

/// One operand of one MMA instruction, as raw elements: `codes[k][i]`, where i counts M or N.
struct OperandCodes {
  std::uint32_t codes[kMaxMmaDepth][kOperandStride];
};

/// The same operand as numbers, each with the exponent that it was stored with.
struct Factors {
  void decode(const OperandCodes& raw, const InputType& type, int extent, int depth, bool negate);

  alignas(64) float values[kMaxMmaDepth][kOperandStride];
  alignas(64) std::int16_t exponents[kMaxMmaDepth][kOperandStride];
};

/// Row `row` of A against `count` rows of B from `first` on. `count` is a multiple of 8.
struct RowProduct {
  const Factors& a;
  int row;
  const Factors& b;
  int first;
  int count;
  int depth;
  int window_bits = kWindowBits;

  /// Adds the products to `sums`, bit for bit as the tensor cores of Hopper and Blackwell do: every
  /// term is cut toward zero `window_bits` below the largest exponent among them, and their exact
  /// sum is rounded once, toward zero for f32 and to nearest for f16.
  void add_to(std::uint32_t* sums, Sum sum) const;
  /// The same for float products, and only for each k whose bit is set in `terms`.
  void add_some_to(std::uint32_t* sums, Sum sum, std::uint32_t terms) const;
};

/// An MMA's last step: toward zero, but an overflow is infinite and a zero is positive.
std::uint32_t cut_to_f32(double sum);

/// Buffers for one MMA, which are too large for a stack and too hot to allocate each time.
struct MmaScratch {
  static MmaScratch& of_this_thread();

  /// Fills `chosen_b` for a row of `depth` stored elements. Two bits of its metadata place each 16
  /// bits of a wide A, and each byte of a narrow one, among four.
  void choose_b(std::uint64_t metadata, int element_bits, int extent, int depth);

  OperandCodes codes;
  Factors a;
  Factors b;
  Factors chosen_b;  // The part of B that one row of a sparse A meets.
};

}  // namespace sim
