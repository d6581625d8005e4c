#include <algorithm>
#include <cmath>

#include "sim/machine/instructions/fast_f32.hpp"
#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/instructions/lanewise.hpp"

namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;
using Wide = __int128_t;

struct Integer {
  int bits;
  bool is_signed;

  [[nodiscard]] Wide lowest() const { return is_signed ? -(Wide{1} << (bits - 1)) : 0; }
  [[nodiscard]] Wide highest() const { return (Wide{1} << (is_signed ? bits - 1 : bits)) - 1; }
  [[nodiscard]] uint64_t clamped(Wide value) const {
    return static_cast<uint64_t>(std::clamp(value, lowest(), highest()));
  }

  [[nodiscard]] Wide value(uint64_t raw) const {
    const uint64_t extended = extend(raw, bits, is_signed);
    return is_signed ? Wide{static_cast<std::int64_t>(extended)} : Wide{extended};
  }
};

Integer integer_of(const ptx::Type& type) {
  return {.bits = type.bits, .is_signed = type.is_signed()};
}

double round_to_whole(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::toward_zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

std::optional<Rounding> take_whole_rounding(Decoder& decoder) {
  const auto index = decoder.take_any({"rni", "rzi", "rmi", "rpi"});
  return index ? std::optional(static_cast<Rounding>(*index)) : std::nullopt;
}

// `.ftz` only ever concerns f32.
double number(const FloatFormat& format, uint64_t code, bool ftz) {
  code = extend(code, format.bits(), false);
  return format.decode(ftz && format == kF32Format ? format.flushed(code) : code);
}

Action integer_to_integer(Decoder& decoder, Integer to, Integer from) {
  return each_lane([=, sat = decoder.take("sat")](const Sources& s) {
    return sat ? to.clamped(from.value(s[0]))
               : extend(extend(s[0], from.bits, from.is_signed), to.bits, to.is_signed);
  });
}

Action integer_to_float(Decoder& decoder, FloatFormat to, Integer from) {
  decoder.take("ftz");
  return each_lane([=, rounding = decoder.take_rounding().value_or(Rounding::nearest_even),
                    sat = decoder.take("sat")](const Sources& s) {
    const Wide value = sat ? std::clamp<Wide>(from.value(s[0]), 0, 1) : from.value(s[0]);
    return to.encode(
        {.negative = value < 0, .significand = static_cast<uint64_t>(value < 0 ? -value : value)},
        rounding);
  });
}

Action float_to_integer(Decoder& decoder, Integer to, FloatFormat from) {
  decoder.take("sat");  // Saturation is the only behaviour.
  return each_lane([=, rounding = take_whole_rounding(decoder).value_or(Rounding::toward_zero),
                    ftz = decoder.take("ftz")](const Sources& s) {
    const double value = number(from, s[0], ftz);
    if (std::isnan(value))
      return from == kF64Format || to.bits == 64
                 ? extend(uint64_t{1} << (to.bits - 1), to.bits, to.is_signed)
                 : 0;
    return to.clamped(
        static_cast<Wide>(std::clamp(round_to_whole(value, rounding), -0x1p65, 0x1p65)));
  });
}

struct FloatToFloat {
  FloatFormat to;
  FloatFormat from;
  int to_stride;
  int from_stride;  // 0 where each element has an operand of its own.
  int elements;
  Rounding rounding;
  std::optional<Rounding> to_whole;
  bool ftz;
  bool sat;
  bool relu;
  bool satfinite;

  uint64_t operator()(const Sources& s) const {
    uint64_t packed = 0;
    for (int i = 0; i < elements; ++i) {
      packed |= convert(from_stride == 0 ? s[elements - 1 - i] : s[0] >> i * from_stride)
                << i * to_stride;
    }
    return packed;
  }

  [[nodiscard]] uint64_t convert(uint64_t source) const {
    double value = number(from, source, ftz);
    if (std::isnan(value) && !sat) {
      if (ftz && from == kF32Format) value = from.decode(from.nan());
      if (to == kF64Format || from == kF64Format) return to.encode_payload(value);
      if (to == kF32Format && from == kBf16Format) return source << 16;
      if (to == kTf32Format && rounding == Rounding::nearest_away) return source >> 13 << 13;
    }
    if (to_whole) value = round_to_whole(value, *to_whole);
    if (sat) value = value > 0 ? std::min(value, 1.0) : 0.0;
    if (relu && value <= 0) value = 0;
    const uint64_t code = to.encode(value, rounding, satfinite);
    if (to == kTf32Format) return code << 13;
    return ftz && to == kF32Format ? to.flushed(code) : code;
  }
};

Action float_to_float(Decoder& decoder, const ptx::Type& to, const ptx::Type& from) {
  const FloatToFloat form{.to = float_format(to.element_name()),
                          .from = float_format(from.element_name()),
                          .to_stride = to.bits / to.elements,
                          .from_stride = from.elements == 1 ? 0 : from.bits / from.elements,
                          .elements = to.elements,
                          .rounding = decoder.take_rounding().value_or(Rounding::nearest_even),
                          .to_whole = take_whole_rounding(decoder),
                          .ftz = decoder.take("ftz"),
                          .sat = decoder.take("sat"),
                          .relu = decoder.take("relu"),
                          .satfinite = decoder.take("satfinite")};
  if (to.elements == 2 && from.elements == 1) decoder.read(from);

  const bool is_plain_pair = to.elements == 2 && from == ptx::kF32 &&
                             form.rounding == Rounding::nearest_even && !form.relu &&
                             !form.satfinite;
  if (is_plain_pair && form.to == kBf16Format) {
    return fast_lanewise<uint32_t, uint32_t, uint32_t>(
        [](uint32_t high, uint32_t low) { return f32::to_bf16(high) << 16 | f32::to_bf16(low); });
  }
  if (is_plain_pair && form.to == kF16Format) {
    return fast_lanewise<uint32_t, uint32_t, uint32_t>(
        [](uint32_t high, uint32_t low) { return f32::to_f16(high) << 16 | f32::to_f16(low); });
  }
  return each_lane(form);
}

void decode_cvt(Decoder& decoder) {
  const ptx::Type to = decoder.take_type();
  const ptx::Type from = decoder.take_type();
  decoder.require(std::min(to.bits, from.bits) >= 8 && std::max(to.bits, from.bits) <= 64,
                  "its types must have 8 to 64 bits");
  const auto width = [](const ptx::Type& type) {
    return type.is_float() ? Decoder::Width::exactly : Decoder::Width::at_least;
  };
  decoder.write(decoder.next(), to, width(to));
  decoder.read(decoder.next(), from, width(from));
  if (to.is_float() && from.is_float()) {
    decoder.emit(float_to_float(decoder, to, from));
  } else if (to.is_float()) {
    decoder.emit(integer_to_float(decoder, float_format(to.name), integer_of(from)));
  } else if (from.is_float()) {
    decoder.emit(float_to_integer(decoder, integer_of(to), float_format(from.name)));
  } else {
    decoder.emit(integer_to_integer(decoder, integer_of(to), integer_of(from)));
  }
}

}  // namespace

InstructionGroup conversion_instructions() { return {{"cvt", decode_cvt}}; }

}  // namespace sim
