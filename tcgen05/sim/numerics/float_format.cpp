#include "sim/numerics/float_format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "sim/findings/finding.hpp"

namespace sim {
namespace {

constexpr std::uint64_t low_bits(int count) { return (std::uint64_t{1} << count) - 1; }

bool is_away_from_zero(Rounding rounding, bool negative) {
  return rounding == (negative ? Rounding::down : Rounding::up);
}

std::uint64_t shift_right_rounding(const ExactValue& value, int shift, Rounding rounding) {
  if (shift <= 0) return value.significand << -shift;
  shift = std::min(shift, 66);
  const __uint128_t half = __uint128_t{1} << (shift - 1);
  const __uint128_t rest = value.significand & (2 * half - 1);
  const auto kept = static_cast<std::uint64_t>(__uint128_t{value.significand} >> shift);
  bool round_up = rest != 0 && is_away_from_zero(rounding, value.negative);
  if (rounding == Rounding::nearest_even) round_up = rest > half || (rest == half && kept % 2 == 1);
  if (rounding == Rounding::nearest_away) round_up = rest >= half;
  return round_up ? kept + 1 : kept;
}

}  // namespace

std::uint64_t FloatFormat::largest() const {
  if (specials == Specials::ieee) return nan() - low_bits(fraction_bits) - 1;
  return specials == Specials::nan_only ? nan() - 1 : nan();
}

double FloatFormat::decode(std::uint64_t code) const {
  if (*this == kF64Format) return std::bit_cast<double>(code);
  if (*this == kF32Format) return std::bit_cast<float>(static_cast<std::uint32_t>(code));
  const std::uint64_t magnitude = code & nan();
  const double sign = (code & sign_bit()) != 0 ? -1 : 1;
  if (magnitude > largest()) {
    const std::uint64_t payload = (magnitude & low_bits(fraction_bits)) << (52 - fraction_bits);
    return std::copysign(std::bit_cast<double>(kF64Format.largest() + 1 + payload), sign);
  }
  const auto field = static_cast<int>(magnitude >> fraction_bits);
  const std::uint64_t leading_one = field == 0 ? 0 : std::uint64_t{1} << fraction_bits;
  const auto unit = std::bit_cast<double>(
      static_cast<std::uint64_t>(std::max(field, 1) - bias() - fraction_bits + kF64Format.bias())
      << 52);
  return sign * static_cast<double>(leading_one | (magnitude & low_bits(fraction_bits))) * unit;
}

std::uint64_t FloatFormat::encode(ExactValue value, Rounding rounding, bool saturate) const {
  const std::uint64_t sign = value.negative ? sign_bit() : 0;
  if (value.significand == 0) return sign;
  const int exponent = std::max(
      value.exponent + static_cast<int>(std::bit_width(value.significand)) - 1, min_exponent());
  // The leading one adds 1 to the exponent field, and a carry out of the fraction another.
  const std::uint64_t magnitude =
      (static_cast<std::uint64_t>(exponent - min_exponent()) << fraction_bits) +
      shift_right_rounding(value, exponent - fraction_bits - value.exponent, rounding);
  if (magnitude <= largest()) return sign | magnitude;

  const bool to_nearest = rounding == Rounding::nearest_even || rounding == Rounding::nearest_away;
  const bool overflows = !saturate && specials != Specials::none &&
                         (to_nearest || is_away_from_zero(rounding, value.negative));
  return sign | (overflows ? largest() + 1 : largest());
}

std::uint64_t FloatFormat::encode(double value, Rounding rounding, bool saturate) const {
  if (std::isnan(value)) return *this == kF64Format ? encode_payload(value) : nan();
  const bool negative = std::signbit(value);
  if (std::isinf(value))
    return (negative ? sign_bit() : 0) |
           (saturate || specials == Specials::none ? largest() : largest() + 1);
  const std::uint64_t magnitude = std::bit_cast<std::uint64_t>(value) & kF64Format.nan();
  const auto field = static_cast<int>(magnitude >> 52);
  return encode(
      {.negative = negative,
       .significand = (magnitude & low_bits(52)) | (field == 0 ? 0 : std::uint64_t{1} << 52),
       .exponent = std::max(field, 1) - kF64Format.bias() - 52},
      rounding, saturate);
}

std::uint64_t FloatFormat::encode_payload(double nan_value) const {
  const auto code = std::bit_cast<std::uint64_t>(nan_value);
  const std::uint64_t quiet = std::uint64_t{1} << (fraction_bits - 1);
  return (std::signbit(nan_value) ? sign_bit() : 0) | (largest() + 1) | quiet |
         (code & low_bits(52)) >> (52 - fraction_bits);
}

std::uint64_t FloatFormat::flushed(std::uint64_t code) const {
  return (code & nan()) >> fraction_bits == 0 ? code & sign_bit() : code;
}

FloatFormat float_format(std::string_view name) {
  constexpr std::pair<std::string_view, FloatFormat> kFormats[] = {
      {"f64", kF64Format},   {"f32", kF32Format},   {"tf32", kTf32Format}, {"bf16", kBf16Format},
      {"f16", kF16Format},   {"e5m2", kE5m2Format}, {"e4m3", kE4m3Format}, {"e3m2", kE3m2Format},
      {"e2m3", kE2m3Format}, {"e2m1", kE2m1Format}};
  for (const auto& [known, format] : kFormats) {
    if (known == name) return format;
  }
  throw Unsupported("." + std::string(name) + " is not a floating-point type");
}

double extreme(bool largest, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  const bool a_is_less = a == b ? std::signbit(a) : a < b;
  return a_is_less == largest ? b : a;
}

double sum_for_rounding(double a, double b, Rounding rounding) {
  // Negating twice gives an exact zero the sign that it has when rounding down.
  const double sum = rounding == Rounding::down ? -(-a - b) : a + b;
  if (!std::isfinite(sum)) return sum;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  if (error == 0 || std::bit_cast<std::uint64_t>(sum) % 2 == 1) return sum;
  return std::nextafter(sum, error * std::numeric_limits<double>::infinity());
}

}  // namespace sim
