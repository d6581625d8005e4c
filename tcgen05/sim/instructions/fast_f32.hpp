#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <initializer_list>

// Branch-free f32 arithmetic as the GPU does it, for loops that the compiler vectorises.
namespace sim::f32 {

inline constexpr std::uint32_t kNan = 0x7FFFFFFF;
inline constexpr std::uint32_t kSign = 0x80000000;
inline constexpr std::uint32_t kExponent = 0x7F800000;

inline std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }
inline float value(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline bool is_nan(std::uint32_t bits) {
  return static_cast<std::int32_t>(bits & ~kSign) > static_cast<std::int32_t>(kExponent);
}

/// The bits that survive in a subnormal: all, or under `.ftz` only the sign.
constexpr std::uint32_t subnormal_mask(bool ftz) { return ftz ? kSign : ~std::uint32_t{0}; }

inline float input(std::uint32_t bits, std::uint32_t mask) {
  return value((bits & kExponent) == 0 ? bits & mask : bits);
}

inline std::uint32_t output(float result, std::uint32_t mask) {
  return is_nan(bits(result)) ? kNan : bits(input(bits(result), mask));
}

/// max or min, in which a NaN loses and -0 is below +0.
template <bool kLargest>
float extreme(float a, float b) {
  const auto rank = [](float x) {
    return static_cast<std::int32_t>((bits(x) & kSign) != 0 ? bits(x) ^ ~kSign : bits(x));
  };
  const bool b_wins = kLargest ? rank(b) > rank(a) : rank(b) < rank(a);
  const std::uint32_t winner = b_wins ? bits(b) : bits(a);
  const std::uint32_t unless_b_is_nan = is_nan(bits(b)) ? bits(a) : winner;
  return value(is_nan(bits(a)) ? bits(b) : unless_b_is_nan);
}

/// 2^x within the 2 ulp that the ISA allows `ex2.approx`, and exact at whole numbers.
inline float exp2(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float limited = extreme<false>(extreme<true>(x, -152), 129);
  const float shifted = limited + kRounder;
  const float fraction = limited - (shifted - kRounder);
  // Taylor's series, (ln 2)^i / i!, which is within 6e-9 on [-1/2, 1/2].
  float power = 1.52527338e-5F;
  for (const float term : {1.54035304e-4F, 1.33335581e-3F, 9.61812911e-3F, 5.55041087e-2F,
                           2.40226507e-1F, 6.93147181e-1F, 1.0F}) {
    power = power * fraction + term;
  }
  const auto whole = static_cast<std::int32_t>(bits(shifted) - bits(kRounder));
  const auto two_to = [](std::int32_t exponent) {
    return value(static_cast<std::uint32_t>(exponent + 127) << 23);
  };
  const float result = power * two_to(whole >> 1) * two_to(whole - (whole >> 1));
  return value(is_nan(bits(x)) ? kNan : bits(result));
}

/// Rounds to nearest even.
inline std::uint32_t to_bf16(std::uint32_t bits) {
  return is_nan(bits) ? kNan >> 16 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// Rounds to nearest even.
inline std::uint32_t to_f16(std::uint32_t word) {
  const auto magnitude = static_cast<std::int32_t>(word & ~kSign);
  const std::int32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // In a sum with 1/2, f32 itself rounds to the f16 subnormals' spacing.
  const auto subnormal = static_cast<std::int32_t>(bits(value(word & ~kSign) + 0.5F) - bits(0.5F));
  const std::int32_t finite = magnitude < (113 << 23) ? subnormal : normal;
  const auto code = static_cast<std::uint32_t>(finite > 0x7C00 ? 0x7C00 : finite);
  return is_nan(word) ? kNan >> 16 : code | (word & kSign) >> 16;
}

}  // namespace sim::f32
