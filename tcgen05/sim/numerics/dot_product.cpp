#include "sim/numerics/dot_product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>

#include "sim/numerics/simd.hpp"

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
constexpr uint32_t kUnsettled = 0xFFFFFFFF;

// GCC drops the size of a vector type that depends on a template's argument, unless by typedef.
template <class T, int kCount>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * kCount)));  // NOLINT(modernize-use-using)
};
template <class T, int kCount>
using Vector = VectorOf<T, kCount>::type;

int stored_exponent(uint32_t f32_bits, int min_exponent) {
  const auto field = static_cast<int>(f32_bits >> 23 & 0xFF);
  const int exponent = field == 0xFF ? kSpecialExponent : std::max(field - 127, min_exponent);
  return f32_bits << 1 == 0 ? kZeroExponent : exponent;
}

void decode_bytes(Factors& factors, const OperandCodes& raw, bool is_signed, int extent,
                  int depth) {
  for (int k = 0; k < depth; ++k) {
    for (int i = 0; i < extent; ++i) {
      const auto code = static_cast<int>(raw.codes[k][i] & 0xFF);
      factors.values[k][i] = static_cast<float>(is_signed ? (code ^ 0x80) - 0x80 : code);
    }
  }
}

void decode_floats(Factors& factors, const OperandCodes& raw, const FloatFormat& format, int extent,
                   int depth, bool negate) {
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

uint32_t round_to_f16(double sum) {
  const auto bits = static_cast<uint32_t>(kF16Format.encode(sum));
  return bits == kF16Format.sign_bit() ? 0 : bits;
}

// The rule itself, for any input.
uint32_t exact_sum(const RowProduct& product, int i, uint32_t old, const FloatFormat& format,
                   uint32_t terms = ~0U) {
  const auto& [a, row, b, first, count, depth, window_bits] = product;
  const double addend = format.decode(old);
  int top =
      stored_exponent(std::bit_cast<uint32_t>(static_cast<float>(addend)), format.min_exponent());
  double plain = addend;
  for (int k = 0; k < depth; ++k) {
    if ((terms >> k & 1) == 0) continue;
    top = std::max(top, a.exponents[k][row] + b.exponents[k][first + i]);
    plain += double{a.values[k][row]} * b.values[k][first + i];
  }
  if (!std::isfinite(plain)) return static_cast<uint32_t>(format.encode(plain));
  if (top < kZeroExponent / 2) return 0;

  const double scale = std::ldexp(1.0, window_bits - top);
  double sum = std::trunc(addend * scale);
  for (int k = 0; k < depth; ++k) {
    if ((terms >> k & 1) != 0)
      sum += std::trunc(double{a.values[k][row]} * b.values[k][first + i] * scale);
  }
  return format == kF32Format ? cut_to_f32(sum / scale) : round_to_f16(sum / scale);
}

// One instruction's products add up to less than 2^24, which f32 holds exactly.
void add_integers(const RowProduct& product, uint32_t* sums, bool saturates) {
  float totals[kMaxMmaExtent] = {};
  for (int k = 0; k < product.depth; ++k) {
    for (int i = 0; i < product.count; ++i)
      totals[i] += product.a.values[k][product.row] * product.b.values[k][product.first + i];
  }
  for (int i = 0; i < product.count; ++i) {
    const std::int64_t sum = static_cast<int32_t>(sums[i]) + static_cast<std::int64_t>(totals[i]);
    sums[i] = static_cast<uint32_t>(saturates ? std::clamp<std::int64_t>(sum, INT32_MIN, INT32_MAX)
                                              : sum);
  }
}

template <class T>
void load(T& vector, const void* source) {
  std::memcpy(&vector, source, sizeof vector);
}

// The largest exponent among the products of each sum. Twice as many fit in a vector as sums do.
template <int kDepth, int kWidth>
void find_tops(const RowProduct& product, std::int16_t* tops) {
  using Shorts = Vector<std::int16_t, kWidth>;
  Shorts left[kDepth];
  for (int k = 0; k < kDepth; ++k) left[k] = Shorts{} + product.a.exponents[k][product.row];
  for (int start = 0; start < product.count; start += kWidth) {
    Shorts top = Shorts{} + std::int16_t{2 * kZeroExponent};
#pragma GCC unroll 32
    for (int k = 0; k < kDepth; ++k) {
      Shorts exponents;
      load(exponents, &product.b.exponents[k][product.first + start]);
      exponents += left[k];
      top = exponents > top ? exponents : top;
    }
    std::memcpy(tops + start, &top, sizeof top);
  }
}

// The rule for a vector of f32 sums. A sum outside the fast range comes out as kUnsettled.
template <int kDepth, int kWidth>
void add_vector(const float* left, const RowProduct& product, int start, const std::int16_t* tops,
                const uint32_t* sums, uint32_t* results) {
  using Floats = Vector<float, kWidth>;
  using Ints = Vector<int32_t, kWidth>;
  Vector<std::int16_t, kWidth> product_top;
  load(product_top, tops);
  Ints old;
  load(old, sums);
  const Ints old_top = old << 1 == 0 ? Ints{} + kZeroExponent : (old >> 23 & 0xFF) - 127;
  Ints top = __builtin_convertvector(product_top, Ints);
  top = old_top > top ? old_top : top;
  top = top < kZeroExponent / 2 ? Ints{} : top;
  const Ints distance = top < 0 ? -top : top;

  // A term is below 2^27, so eight of them and the old sum fit in 32 bits. The whole sum may not,
  // so it is kept in two parts.
  const auto scale = reinterpret_cast<Floats>((127 + product.window_bits - top) << 23);
  Ints partial = __builtin_convertvector(reinterpret_cast<Floats>(old) * scale, Ints);
  Ints high{};
  Ints low{};
#pragma GCC unroll 32
  for (int k = 0; k < kDepth; ++k) {
    Floats values;
    load(values, &product.b.values[k][product.first + start]);
    partial += __builtin_convertvector(values * left[k] * scale, Ints);
    if (k % 8 != 7) continue;
    high += partial >> 12;
    low += partial & 0xFFF;
    partial = Ints{};
  }
  // Both parts are exact in f32, so the error of their sum tells whether it was rounded outward.
  const Floats large = __builtin_convertvector(high, Floats) * 4096.0F;
  const Floats small = __builtin_convertvector(low, Floats);
  const Floats nearest = large + small;
  const Floats error = small - (nearest - large);
  Ints bits = reinterpret_cast<Ints>(nearest);
  bits = error * nearest < 0 ? bits - 1 : bits;
  const Floats result = reinterpret_cast<Floats>(bits) *
                        reinterpret_cast<Floats>((127 - product.window_bits + top) << 23);
  bits = distance > kFastRange ? Ints{} + static_cast<int32_t>(kUnsettled)
                               : reinterpret_cast<Ints>(result);
  std::memcpy(results, &bits, sizeof bits);
}

template <int kDepth, int kWidth>
void add_vectors(const RowProduct& product, uint32_t* sums) {
  std::int16_t tops[kOperandStride + 16];
  find_tops<kDepth, 2 * kWidth>(product, tops);
  float left[kDepth];
  for (int k = 0; k < kDepth; ++k) left[k] = product.a.values[k][product.row];
  uint32_t results[kMaxMmaExtent];
  int start = 0;
  for (; start + kWidth <= product.count; start += kWidth)
    add_vector<kDepth, kWidth>(left, product, start, tops + start, sums + start, results + start);
  if (start < product.count)
    add_vector<kDepth, 8>(left, product, start, tops + start, sums + start, results + start);

  int unsettled = 0;
  for (int i = 0; i < product.count; ++i) unsettled += results[i] == kUnsettled ? 1 : 0;
  for (int i = 0; unsettled > 0 && i < product.count; ++i) {
    if (results[i] == kUnsettled) results[i] = exact_sum(product, i, sums[i], kF32Format);
  }
  for (int i = 0; i < product.count; ++i) sums[i] = results[i];
}

// Calls `work(width)`, compiled for the widest vectors that the CPU has.
template <class Work>
SIM_WIDE_VECTORS void call_wide(const Work& work) {
  work(std::integral_constant<int, 8>{});
}

template <class Work>
SIM_WIDEST_VECTORS void call_widest(const Work& work) {
  work(std::integral_constant<int, 16>{});
}

void call_fastest(const auto& work) {
  switch (vector_floats()) {
    case 16: return call_widest(work);
    case 8: return call_wide(work);
    default: return work(std::integral_constant<int, 4>{});
  }
}

}  // namespace

void Factors::decode(const OperandCodes& raw, const InputType& type, int extent, int depth,
                     bool negate) {
  call_fastest([&](auto) {
    type.kind == InputType::Class::floating
        ? decode_floats(*this, raw, type.format, extent, depth, negate)
        : decode_bytes(*this, raw, type.kind == InputType::Class::signed_byte, extent, depth);
  });
}

void RowProduct::add_to(std::uint32_t* sums, Sum sum) const {
  if (sum == Sum::f16) {
    for (int i = 0; i < count; ++i) sums[i] = exact_sum(*this, i, sums[i] & 0xFFFF, kF16Format);
    return;
  }
  call_fastest([&](auto width) {
    if (sum != Sum::f32) return add_integers(*this, sums, sum == Sum::s32_saturating);
    if (depth == 8) return add_vectors<8, width()>(*this, sums);
    if (depth == 16) return add_vectors<16, width()>(*this, sums);
    add_vectors<32, width()>(*this, sums);
  });
  constexpr int kFractionBits = kF32Format.fraction_bits;
  for (int i = 0; window_bits < kFractionBits && i < count; ++i) {
    if (sums[i] != kF32Format.nan()) sums[i] &= ~0U << (kFractionBits - window_bits);
  }
}

void RowProduct::add_some_to(std::uint32_t* sums, Sum sum, std::uint32_t terms) const {
  for (int i = 0; i < count; ++i) {
    sums[i] = sum == Sum::f16 ? exact_sum(*this, i, sums[i] & 0xFFFF, kF16Format, terms)
                              : exact_sum(*this, i, sums[i], kF32Format, terms);
  }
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

void MmaScratch::choose_b(std::uint64_t metadata, int element_bits, int extent, int depth) {
  const auto place = [&](int unit) {
    return unit / 2 * 4 + static_cast<int>(metadata >> 2 * unit & 3);
  };
  for (int k = 0; k < depth; ++k) {
    const int source = element_bits == 32  ? place(2 * k) / 2
                       : element_bits == 4 ? 2 * place(k / 2) + k % 2
                                           : place(k);
    std::copy_n(b.values[source], extent, chosen_b.values[k]);
    std::copy_n(b.exponents[source], extent, chosen_b.exponents[k]);
  }
  // A is zero here, but a NaN that an earlier MMA left in B would still reach the sums.
  for (int k = depth; k < kLeastMmaDepth; ++k) {
    std::fill_n(chosen_b.values[k], extent, 0.0F);
    std::fill_n(chosen_b.exponents[k], extent, kZeroExponent);
  }
}

}  // namespace sim
