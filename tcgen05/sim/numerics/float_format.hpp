#pragma once

#include <cstdint>
#include <string_view>

namespace sim {

enum class Rounding : std::uint8_t { nearest_even, toward_zero, down, up, nearest_away };

/// (-1)^negative * significand * 2^exponent
struct ExactValue {
  bool negative = false;
  std::uint64_t significand = 0;
  int exponent = 0;
};

/// A binary floating-point format, with conversions that round as PTX does.
struct FloatFormat {
  enum class Specials : std::uint8_t { ieee, nan_only, none };

  int exponent_bits;
  int fraction_bits;
  Specials specials = Specials::ieee;

  [[nodiscard]] constexpr int bits() const { return 1 + exponent_bits + fraction_bits; }
  [[nodiscard]] constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] constexpr int min_exponent() const { return 1 - bias(); }
  [[nodiscard]] constexpr std::uint64_t sign_bit() const {
    return std::uint64_t{1} << (bits() - 1);
  }
  /// The NaN that the GPU produces; the largest value in a format that has none.
  [[nodiscard]] constexpr std::uint64_t nan() const { return sign_bit() - 1; }
  constexpr bool operator==(const FloatFormat&) const = default;

  [[nodiscard]] double decode(std::uint64_t code) const;
  [[nodiscard]] std::uint64_t encode(ExactValue value, Rounding rounding,
                                     bool saturate = false) const;
  [[nodiscard]] std::uint64_t encode(double value, Rounding rounding = Rounding::nearest_even,
                                     bool saturate = false) const;
  /// A quiet NaN with this one's sign and leading payload, as operations that involve f64 give.
  [[nodiscard]] std::uint64_t encode_payload(double nan_value) const;
  /// Turns a subnormal into a zero of the same sign.
  [[nodiscard]] std::uint64_t flushed(std::uint64_t code) const;

 private:
  [[nodiscard]] std::uint64_t largest() const;
};

inline constexpr FloatFormat kF64Format{11, 52};
inline constexpr FloatFormat kF32Format{8, 23};
inline constexpr FloatFormat kTf32Format{8, 10};
inline constexpr FloatFormat kBf16Format{8, 7};
inline constexpr FloatFormat kF16Format{5, 10};
inline constexpr FloatFormat kE5m2Format{5, 2};
inline constexpr FloatFormat kE4m3Format{4, 3, FloatFormat::Specials::nan_only};
inline constexpr FloatFormat kE3m2Format{3, 2, FloatFormat::Specials::none};
inline constexpr FloatFormat kE2m3Format{2, 3, FloatFormat::Specials::none};
inline constexpr FloatFormat kE2m1Format{2, 1, FloatFormat::Specials::none};

/// The format of a PTX type's name, such as "bf16". Throws Unsupported for any other.
FloatFormat float_format(std::string_view name);

/// max or min, in which a NaN loses and -0 is below +0.
double extreme(bool largest, double a, double b);

/// a + b, rounded to odd: rounding that again to f32 or narrower equals rounding the exact sum
/// once.
double sum_for_rounding(double a, double b, Rounding rounding);

}  // namespace sim
