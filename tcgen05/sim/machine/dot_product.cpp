#include "sim/machine/dot_product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>

#include "sim/machine/simd.hpp"

namespace sim {
namespace {

using std::int32_t;
using std::uint32_t;

// Stand-ins for exponents, chosen so that a product with a zero counts for nothing, and one with an
// infinity or a NaN outranks all.
constexpr int kZeroExponent = -4000;
constexpr int kSpecialExponent = 12000;
// With the largest exponent inside this range, f32 holds every term that matters exactly.
constexpr int kFastRange = 100;
constexpr int kWidth = 8;

using Floats = float __attribute__((vector_size(4 * kWidth)));
using Ints = int32_t __attribute__((vector_size(4 * kWidth)));
using Shorts = std::int16_t __attribute__((vector_size(2 * kWidth)));
using HalfFloats = float __attribute__((vector_size(2 * kWidth)));
using Doubles = double __attribute__((vector_size(4 * kWidth)));
using Longs = std::int64_t __attribute__((vector_size(4 * kWidth)));

int stored_exponent(uint32_t f32_bits, int min_exponent) {
  const auto field = static_cast<int>(f32_bits >> 23 & 0xFF);
  const int exponent = field == 0xFF ? kSpecialExponent : std::max(field - 127, min_exponent);
  return f32_bits << 1 == 0 ? kZeroExponent : exponent;
}

void decode_operand(Factors& factors, const OperandCodes& raw, const FloatFormat& format,
                    int extent, int depth, bool negate) {
  const int magnitude_bits = format.bits() - 1;
  const auto magnitude_mask = static_cast<uint32_t>(format.nan());
  const auto largest = static_cast<int32_t>(format.encode(HUGE_VAL, Rounding::toward_zero, true));
  const bool has_infinity = format.specials == FloatFormat::Specials::ieee;
  const int low_bits = format == kTf32Format ? 13 : 0;
  const int fraction_shift = 23 - format.fraction_bits;
  const int min_exponent = format.min_exponent();
  const uint32_t rebias = (127 - format.bias()) << 23;
  // Subnormals of a narrow format are normal in f32. bf16's and tf32's need no change.
  const int32_t subnormal_end = format.exponent_bits == 8 ? 0 : 1 << format.fraction_bits;
  const float subnormal_unit = std::ldexp(1.0F, min_exponent - format.fraction_bits);
  const uint32_t flip = negate ? 1U << 31 : 0;

  for (int k = 0; k < depth; ++k) {
    for (int i = 0; i < extent; ++i) {
      const uint32_t code = raw.codes[k][i] >> low_bits;
      const auto magnitude = static_cast<int32_t>(code & magnitude_mask);
      const uint32_t normal = (magnitude << fraction_shift) + rebias;
      const auto subnormal = std::bit_cast<uint32_t>(
          static_cast<float>(magnitude < subnormal_end ? magnitude : 0) * subnormal_unit);
      const uint32_t special = has_infinity && magnitude == largest + 1 ? 0x7F800000 : 0x7FFFFFFF;
      const uint32_t finite = magnitude < subnormal_end ? subnormal : normal;
      const uint32_t bits =
          (magnitude > largest ? special : finite) | ((code >> magnitude_bits << 31) ^ flip);
      factors.values[k][i] = std::bit_cast<float>(bits);
      factors.exponents[k][i] = static_cast<std::int16_t>(stored_exponent(bits, min_exponent));
    }
  }
}

// The rule itself, for any input.
uint32_t exact_sum(const Factors& a, int row, const Factors& b, int column, int depth,
                   uint32_t old) {
  int top = stored_exponent(old, kF32Format.min_exponent());
  double plain = std::bit_cast<float>(old);
  for (int k = 0; k < depth; ++k) {
    top = std::max(top, a.exponents[k][row] + b.exponents[k][column]);
    plain += double{a.values[k][row]} * b.values[k][column];
  }
  if (!std::isfinite(plain)) return static_cast<uint32_t>(kF32Format.encode(plain));
  if (top < kZeroExponent / 2) return 0;

  const double scale = std::ldexp(1.0, kWindowBits - top);
  double sum = std::trunc(std::bit_cast<float>(old) * scale);
  for (int k = 0; k < depth; ++k)
    sum += std::trunc(double{a.values[k][row]} * b.values[k][column] * scale);
  return cut_to_f32(sum / scale);
}

template <class Vector>
void load(Vector& vector, const void* source) {
  std::memcpy(&vector, source, sizeof vector);
}

// The rule for eight sums at once. Returns false, changing nothing, if one is outside the fast
// range.
template <int kDepth>
bool fast_sums(const float* a, const Shorts* a_exponents, const Factors& b, int column,
               uint32_t* sums) {
  Shorts product_top = Shorts{} + std::int16_t{2 * kZeroExponent};
#pragma GCC unroll 32
  for (int k = 0; k < kDepth; ++k) {
    Shorts exponents;
    load(exponents, &b.exponents[k][column]);
    exponents += a_exponents[k];
    product_top = exponents > product_top ? exponents : product_top;
  }
  Ints old;
  load(old, sums);
  const Ints old_top = old << 1 == 0 ? Ints{} + kZeroExponent : (old >> 23 & 0xFF) - 127;
  Ints top = __builtin_convertvector(product_top, Ints);
  top = old_top > top ? old_top : top;
  top = top < kZeroExponent / 2 ? Ints{} : top;
  const auto outside = reinterpret_cast<Longs>((top > kFastRange) | (top < -kFastRange));
  if ((outside[0] | outside[1] | outside[2] | outside[3]) != 0) return false;

  // A term is below 2^27, so eight of them and the old sum fit in 32 bits; doubles add those up.
  const auto scale = reinterpret_cast<Floats>((127 + kWindowBits - top) << 23);
  Ints partial = __builtin_convertvector(reinterpret_cast<Floats>(old) * scale, Ints);
  Doubles totals[2] = {};
#pragma GCC unroll 32
  for (int k = 0; k < kDepth; ++k) {
    Floats values;
    load(values, &b.values[k][column]);
    partial += __builtin_convertvector(values * a[k] * scale, Ints);
    if (k % 8 != 7) continue;
    totals[0] +=
        __builtin_convertvector(__builtin_shufflevector(partial, partial, 0, 1, 2, 3), Doubles);
    totals[1] +=
        __builtin_convertvector(__builtin_shufflevector(partial, partial, 4, 5, 6, 7), Doubles);
    partial = Ints{};
  }
  constexpr std::int64_t kF32Bits = ~std::int64_t{0} << 29;
  const auto low = __builtin_convertvector(
      reinterpret_cast<Doubles>(reinterpret_cast<Longs>(totals[0]) & kF32Bits), HalfFloats);
  const auto high = __builtin_convertvector(
      reinterpret_cast<Doubles>(reinterpret_cast<Longs>(totals[1]) & kF32Bits), HalfFloats);
  const Floats result = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7) *
                        reinterpret_cast<Floats>((127 - kWindowBits + top) << 23);
  std::memcpy(sums, &result, sizeof result);
  return true;
}

template <int kDepth>
void accumulate_at_depth(const Factors& a, int row, const Factors& b, int first, int count,
                         uint32_t* sums) {
  float values[kDepth];
  Shorts exponents[kDepth];
  for (int k = 0; k < kDepth; ++k) {
    values[k] = a.values[k][row];
    exponents[k] = Shorts{} + a.exponents[k][row];
  }
  for (int start = 0; start < count; start += kWidth) {
    if (fast_sums<kDepth>(values, exponents, b, first + start, sums + start)) continue;
    for (int i = start; i < start + kWidth; ++i)
      sums[i] = exact_sum(a, row, b, first + i, kDepth, sums[i]);
  }
}

void accumulate(const Factors& a, int row, const Factors& b, int first, int count, int depth,
                uint32_t* sums) {
  if (depth == 8) accumulate_at_depth<8>(a, row, b, first, count, sums);
  if (depth == 16) accumulate_at_depth<16>(a, row, b, first, count, sums);
  if (depth == 32) accumulate_at_depth<32>(a, row, b, first, count, sums);
}

template <auto kFunction, class... Arguments>
SIM_WIDE_VECTORS void call_wide(Arguments&... arguments) {
  kFunction(arguments...);
}

template <auto kFunction, class... Arguments>
void call_fastest(Arguments&... arguments) {
  has_wide_vectors() ? call_wide<kFunction>(arguments...) : kFunction(arguments...);
}

}  // namespace

void Factors::decode(const OperandCodes& raw, const FloatFormat& format, int extent, int depth,
                     bool negate) {
  call_fastest<decode_operand>(*this, raw, format, extent, depth, negate);
}

void accumulate_row(const Factors& a, int row, const Factors& b, int first, int count, int depth,
                    std::uint32_t* sums) {
  call_fastest<accumulate>(a, row, b, first, count, depth, sums);
}

std::uint32_t cut_to_f32(double sum) {
  const auto bits = static_cast<uint32_t>(kF32Format.encode(
      sum, std::abs(sum) >= 0x1p128 ? Rounding::nearest_even : Rounding::toward_zero));
  return bits << 1 == 0 ? 0 : bits;
}

MmaScratch& MmaScratch::of_this_thread() {
  thread_local const auto scratch = std::make_unique<MmaScratch>();
  return *scratch;
}

}  // namespace sim
