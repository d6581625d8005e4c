#include <algorithm>
#include <cmath>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/fast_f32.hpp"
#include "sim/instructions/instruction_set.hpp"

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
  decoder.take("sat");  // These conversions always saturate.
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

// A ue8m0 scale is an f32's exponent field, but 0 stands for 2^-127 and 255 for NaN.
uint64_t to_scale(uint32_t bits, bool rounds_up, bool satfinite) {
  const uint32_t magnitude = bits & ~f32::kSign;
  if (std::isnan(std::bit_cast<float>(bits))) return 0xFF;
  const uint32_t below = magnitude >> 23;
  const bool is_above = magnitude > (below == 0 ? 1U << 22 : below << 23);
  return std::min(below + (rounds_up && is_above ? 1 : 0), satfinite ? 0xFEU : 0xFFU);
}

Action convert_scales(Decoder& decoder, const ptx::Type& to, const ptx::Type& from) {
  if (to.name == "bf16x2") {
    decoder.take_one({"rn"});
    return each_lane([](const Sources& s) {
      const auto widen = [](uint64_t code) {
        return code == 0xFF ? kBf16Format.nan() : std::max<uint64_t>(code << 7, 0x40);
      };
      return widen(s[0] >> 8 & 0xFF) << 16 | widen(s[0] & 0xFF);
    });
  }
  const bool from_pair = from.name == "bf16x2";
  decoder.require(from_pair || from == ptx::kF32, "its types do not belong together");
  if (!from_pair) decoder.read(from);
  return each_lane([from_pair, rounds_up = decoder.take_one({"rz", "rp"}) == 1,
                    satfinite = decoder.take("satfinite")](const Sources& s) {
    const auto narrow = [&](uint64_t bits) {
      return to_scale(static_cast<uint32_t>(bits), rounds_up, satfinite);
    };
    return from_pair ? narrow(s[0] >> 16 << 16) << 8 | narrow(s[0] << 16)
                     : narrow(s[0]) << 8 | narrow(s[1]);
  });
}

// A value goes away from zero if adding the random bits to those that it loses gives a carry.
struct StochasticRounding {
  FloatFormat format;
  int random_bits;
  bool relu;
  bool satfinite;

  uint64_t operator()(uint64_t source, uint64_t random) const {
    double value = kF32Format.decode(source);
    if (relu && value <= 0) value = 0;
    if (value == 0 || !std::isfinite(value))
      return format.encode(value, Rounding::nearest_even, satfinite);
    const int unit = std::max(std::ilogb(value), format.min_exponent()) - format.fraction_bits;
    const double units = std::floor(std::ldexp(std::abs(value), -unit) +
                                    std::ldexp(extend(random, random_bits, false), -random_bits));
    return format.encode(std::copysign(std::ldexp(units, unit), value), Rounding::nearest_even,
                         satfinite);
  }
};

Action round_two_stochastically(Decoder& decoder, const ptx::Type& to, const ptx::Type& from) {
  decoder.require(to.bits == 32 && to.elements == 2 && from == ptx::kF32,
                  "its types do not belong together");
  decoder.read(from);
  decoder.read(ptx::kB32);
  const FloatFormat format = float_format(to.element_name());
  const StochasticRounding narrow{.format = format,
                                  .random_bits = kF32Format.fraction_bits - format.fraction_bits,
                                  .relu = decoder.take("relu"),
                                  .satfinite = decoder.take("satfinite")};
  return each_lane(
      [=](const Sources& s) { return narrow(s[0], s[2] >> 16) << 16 | narrow(s[1], s[2]); });
}

// NVIDIA does not say how the four share the random bits. Each gets a byte here, so the odds of
// rounding up are a card's, but not always the outcome.
void round_four_stochastically(Decoder& decoder, const FloatFormat& format) {
  constexpr int kValues = 4;
  for (const char* modifier : {"rs", "satfinite", "f32"}) decoder.take_one({modifier});
  const int stride = format.bits() == 4 ? 4 : 8;
  decoder.write(stride == 4 ? ptx::kB16 : ptx::kB32);
  const auto values = decoder.next_parts();
  decoder.require(values.size() == kValues, "it takes four values");
  for (const ptx::Operand& value : values) decoder.read(value, ptx::kF32);
  const int random = decoder.read(ptx::kB32);
  const StochasticRounding narrow{
      .format = format, .random_bits = 8, .relu = decoder.take("relu"), .satfinite = true};
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const uint64_t bytes = warp.bits(op.args[random], lane);
      uint64_t packed = 0;
      for (int i = 0; i < kValues; ++i)
        packed |= narrow(warp.bits(op.args[kValues - i], lane), bytes >> 8 * i) << stride * i;
      warp.set_bits(op.args[0], lane, packed);
    }
  });
}

// An s2f6 is a signed byte of 64ths, which a ue8m0 may scale.
Action convert_fixed_point(Decoder& decoder, const ptx::Type& to, const ptx::Type& from) {
  const bool widens = to.name == "bf16x2";
  const bool from_singles = from == ptx::kF32;
  decoder.require(widens || from_singles || from.name == "bf16x2",
                  "its types do not belong together");
  decoder.take_one({"rn"});
  if (from_singles) decoder.read(from);
  decoder.take("scaled::n2::ue8m0") ? decoder.read(ptx::kB16) : decoder.literal(0x7F7F);
  return each_lane(
      [=, relu = decoder.take("relu"), satfinite = decoder.take("satfinite")](const Sources& s) {
        uint64_t packed = 0;
        for (int i = 0; i < 2; ++i) {
          const auto code = static_cast<int>(s[from_singles ? 2 : 1] >> 8 * i & 0xFF);
          const double unit = code == 0xFF ? NAN : std::ldexp(1.0, code - 127 - 6);
          double value = widens         ? static_cast<std::int8_t>(s[0] >> 8 * i) * unit
                         : from_singles ? kF32Format.decode(s[1 - i]) / unit
                                        : kBf16Format.decode(s[0] >> 16 * i & 0xFFFF) / unit;
          if (relu && value <= 0) value = 0;
          if (widens) {
            packed |= kBf16Format.encode(value, Rounding::nearest_even, satfinite) << 16 * i;
            continue;
          }
          const double whole =
              std::isnan(value) ? 127 : std::clamp(std::nearbyint(value), -127.0, 127.0);
          packed |= (static_cast<uint64_t>(static_cast<int>(whole)) & 0xFF) << 8 * i;
        }
        return packed;
      });
}

void decode_pack(Decoder& decoder) {
  decoder.take_one({"sat"});
  const int choice = decoder.take_one({"u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"});
  const Integer to{.bits = 16 >> choice / 2, .is_signed = choice % 2 == 1};
  decoder.take_one({"s32"});
  if (to.bits < 16) decoder.take_one({"b32"});
  add_operands(decoder, ptx::kB32, to.bits < 16 ? 3 : 2);
  decoder.emit(each_lane([to](const Sources& s) {
    const auto narrow = [&](uint64_t word) {
      return extend(to.clamped(static_cast<std::int32_t>(word)), to.bits, false);
    };
    return (s[2] << to.bits | narrow(s[0])) << to.bits | narrow(s[1]);
  }));
}

void decode_cvt(Decoder& decoder) {
  for (const std::string element : {"e4m3", "e5m2", "e3m2", "e2m3", "e2m1"}) {
    if (decoder.take(element + "x4"))
      return round_four_stochastically(decoder, float_format(element));
  }
  const ptx::Type to = decoder.take_type();
  const ptx::Type from = decoder.take_type();
  decoder.require(std::min(to.bits, from.bits) >= 8 && std::max(to.bits, from.bits) <= 64,
                  "its types must have 8 to 64 bits");
  const auto width = [](const ptx::Type& type) {
    return type.is_float() ? Decoder::Width::exactly : Decoder::Width::at_least;
  };
  decoder.write(decoder.next(), to, width(to));
  decoder.read(decoder.next(), from, width(from));
  if (decoder.take("rs")) {
    decoder.emit(round_two_stochastically(decoder, to, from));
  } else if (to.name == "s2f6x2" || from.name == "s2f6x2") {
    decoder.emit(convert_fixed_point(decoder, to, from));
  } else if (to.name == "ue8m0x2" || from.name == "ue8m0x2") {
    decoder.emit(convert_scales(decoder, to, from));
  } else if (to.is_float() && from.is_float()) {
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

InstructionGroup conversion_instructions() {
  return {{"cvt", decode_cvt}, {"cvt.pack", decode_pack}};
}

}  // namespace sim
