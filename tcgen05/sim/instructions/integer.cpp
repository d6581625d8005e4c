#include <algorithm>
#include <functional>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

// Wide enough for any product or sum of two operands, so that nothing here overflows.
using Wide = __int128_t;

struct Format {
  int bits;
  bool is_signed;

  explicit Format(const ptx::Type& type) : bits(type.bits), is_signed(type.is_signed()) {}

  [[nodiscard]] Wide value(std::uint64_t raw) const {
    const std::uint64_t extended = extend(raw, bits, is_signed);
    return is_signed ? Wide{static_cast<std::int64_t>(extended)} : Wide{extended};
  }

  [[nodiscard]] __uint128_t product(std::uint64_t a, std::uint64_t b) const {
    return static_cast<__uint128_t>(value(a)) * static_cast<__uint128_t>(value(b));
  }
};

ptx::Type take_integer_type(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  decoder.require(!type.is_float() && type.elements == 1 && type.bits >= 16 && type.bits <= 64,
                  "its type must be an integer of 16, 32 or 64 bits");
  return type;
}

// Returns whether the type is a pair of 16-bit integers, and emits the op if so.
bool decode_halves(Decoder& decoder, const auto& compute) {
  const auto is_signed = decoder.take_any({"u16x2", "s16x2"});
  if (!is_signed) return false;
  add_operands(decoder, ptx::kB32, 2);
  decoder.emit(each_lane([compute, is_signed = *is_signed == 1](const Sources& s) {
    const auto half = [&](int shift) {
      const auto input = [&](int i) {
        return static_cast<int>(extend(s[i] >> shift, 16, is_signed));
      };
      return extend(compute(input(0), input(1)), 16, false) << shift;
    };
    return half(0) | half(16);
  }));
  return true;
}

enum class Half : std::uint8_t { low, high, wide, none };

// The forms with a carry flag: args[0] = left ± right ± carry, where left may be half a product.
struct CarryChain {
  Format format;
  Half half;
  bool subtracts;
  bool carries_in;
  bool carries_out;

  void operator()(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) {
      std::uint64_t left = warp.bits(op.args[1], lane);
      if (half != Half::none)
        left = static_cast<std::uint64_t>(format.product(left, warp.bits(op.args[2], lane)) >>
                                          (half == Half::high ? format.bits : 0));
      const Wide right = Wide{extend(warp.bits(op.args.back(), lane), format.bits, false)} +
                         (carries_in ? warp.carry >> lane & 1 : 0);
      const Wide total = Wide{extend(left, format.bits, false)} + (subtracts ? -right : right);
      warp.set_bits(op.args[0], lane, static_cast<std::uint64_t>(total));
      if (carries_out)
        warp.carry =
            (warp.carry & ~lane_bit(lane)) | (total >> format.bits != 0 ? lane_bit(lane) : 0);
    }
  }
};

template <bool kSubtracts, bool kCarriesIn>
void decode_sum(Decoder& decoder) {
  if (!kSubtracts && !kCarriesIn && decode_halves(decoder, std::plus<int>{})) return;
  const ptx::Type type = take_integer_type(decoder);
  const Format format(type);
  add_operands(decoder, type, 2);
  if (const bool carries_out = decoder.take("cc"); carries_out || kCarriesIn) {
    decoder.emit(CarryChain{.format = format,
                            .half = Half::none,
                            .subtracts = kSubtracts,
                            .carries_in = kCarriesIn,
                            .carries_out = carries_out});
  } else if (decoder.take("sat")) {
    decoder.emit(each_lane([format](const Sources& s) {
      const Wide right = format.value(s[1]);
      return static_cast<std::uint64_t>(std::clamp<Wide>(
          format.value(s[0]) + (kSubtracts ? -right : right), INT32_MIN, INT32_MAX));
    }));
  } else {
    decoder.emit(by_width(decoder, type, []<class T>(T) {
      return fast_lanewise<T, T, T>([](T a, T b) { return kSubtracts ? a - b : a + b; });
    }));
  }
}

template <bool kAdds, bool kCarriesIn = false>
void decode_product(Decoder& decoder) {
  const auto half = static_cast<Half>(decoder.take_one({"lo", "hi", "wide"}));
  const ptx::Type type = take_integer_type(decoder);
  const ptx::Type result = half == Half::wide && type.bits == 32 ? ptx::kB64 : type;
  const Format format(type);
  decoder.write(result);
  decoder.read(type);
  decoder.read(type);
  kAdds ? decoder.read(result) : decoder.literal(0, result);

  if (const bool carries_out = decoder.take("cc"); carries_out || kCarriesIn) {
    decoder.emit(CarryChain{.format = format,
                            .half = half,
                            .subtracts = false,
                            .carries_in = kCarriesIn,
                            .carries_out = carries_out});
  } else if (half == Half::low) {
    decoder.emit(by_width(decoder, type, []<class T>(T) {
      return fast_lanewise<T, T, T, T>([](T a, T b, T c) { return a * b + c; });
    }));
  } else {
    const int shift = half == Half::high ? type.bits : 0;
    decoder.emit(each_lane([format, shift](const Sources& s) {
      return static_cast<std::uint64_t>(format.product(s[0], s[1]) >> shift) + s[2];
    }));
  }
}

template <bool kAdds>
void decode_product24(Decoder& decoder) {
  const int shift = 16 * decoder.take_one({"lo", "hi"});
  const ptx::Type type = take_integer_type(decoder);
  add_operands(decoder, type, kAdds ? 3 : 2);
  decoder.emit(each_lane([shift, is_signed = type.is_signed()](const Sources& s) {
    return (extend(s[0], 24, is_signed) * extend(s[1], 24, is_signed) >> shift) + s[2];
  }));
}

// An instruction of `kCount` sources, given by what it does to their exact values.
template <int kCount, Wide (*kCompute)(Wide, Wide, Wide)>
void decode_exact(Decoder& decoder) {
  const ptx::Type type = take_integer_type(decoder);
  add_operands(decoder, type, kCount);
  decoder.emit(each_lane([format = Format(type)](const Sources& s) {
    return static_cast<std::uint64_t>(
        kCompute(format.value(s[0]), format.value(s[1]), format.value(s[2])));
  }));
}

// The ISA leaves division by zero open, so it gives poison.
Wide quotient(Wide a, Wide b, Wide /*unused*/) { return b == 0 ? -1 : a / b; }
Wide remainder(Wide a, Wide b, Wide /*unused*/) { return b == 0 ? -1 : a % b; }
Wide magnitude(Wide a, Wide /*unused*/, Wide /*unused*/) { return a < 0 ? -a : a; }
Wide negative(Wide a, Wide /*unused*/, Wide /*unused*/) { return -a; }
Wide distance_plus(Wide a, Wide b, Wide c) { return c + (a < b ? b - a : a - b); }

template <bool kLargest>
void decode_extreme(Decoder& decoder) {
  const bool relu = decoder.take("relu");
  const auto of_halves = [relu](int a, int b) {
    return std::max(relu ? 0 : INT32_MIN, kLargest ? std::max(a, b) : std::min(a, b));
  };
  if (decode_halves(decoder, of_halves)) return;
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 2);
  decoder.emit(by_integer(decoder, type, [relu]<class T>(T) {
    const T floor = relu ? 0 : std::numeric_limits<T>::min();
    return lanewise<T, T, T>(
        [floor](T a, T b) { return std::max(floor, kLargest ? std::max(a, b) : std::min(a, b)); });
  }));
}

template <int kTerms>
void decode_dot(Decoder& decoder) {
  const int first_byte = kTerms == 2 ? 2 * decoder.take_one({"lo", "hi"}) : 0;
  const bool a_signed = decoder.take_type().is_signed();
  const bool b_signed = decoder.take_type().is_signed();
  add_operands(decoder, ptx::kB32, 3);
  decoder.emit(each_lane([=](const Sources& s) {
    constexpr int kWidth = 32 / kTerms;
    std::uint64_t sum = s[2];
    for (int i = 0; i < kTerms; ++i)
      sum += extend(s[0] >> i * kWidth, kWidth, a_signed) *
             extend(s[1] >> 8 * (first_byte + i), 8, b_signed);
    return sum;
  }));
}

// These are the only video instructions that the toolkit's intrinsics compile to.
template <int kParts>
void decode_vabsdiff(Decoder& decoder) {
  decoder.take_type();
  const bool a_signed = decoder.take_type().is_signed();
  const bool b_signed = decoder.take_type().is_signed();
  add_operands(decoder, ptx::kB32, 3);
  decoder.emit(each_lane([=, sums = decoder.take("add")](const Sources& s) {
    constexpr int kWidth = 32 / kParts;
    std::uint64_t result = sums ? s[2] : 0;
    for (int shift = 0; shift < 32; shift += kWidth) {
      const std::uint64_t distance = std::abs(static_cast<std::int64_t>(
          extend(s[0] >> shift, kWidth, a_signed) - extend(s[1] >> shift, kWidth, b_signed)));
      result += sums ? distance : extend(distance, kWidth, false) << shift;
    }
    return result;
  }));
}

}  // namespace

InstructionGroup integer_instructions() {
  return {
      {"add", decode_sum<false, false>},
      {"addc", decode_sum<false, true>},
      {"sub", decode_sum<true, false>},
      {"subc", decode_sum<true, true>},
      {"mul", decode_product<false>},
      {"mad", decode_product<true>},
      {"madc", decode_product<true, true>},
      {"mul24", decode_product24<false>},
      {"mad24", decode_product24<true>},
      {"div", decode_exact<2, quotient>},
      {"rem", decode_exact<2, remainder>},
      {"abs", decode_exact<1, magnitude>},
      {"neg", decode_exact<1, negative>},
      {"sad", decode_exact<3, distance_plus>},
      {"min", decode_extreme<false>},
      {"max", decode_extreme<true>},
      {"dp4a", decode_dot<4>},
      {"dp2a", decode_dot<2>},
      {"vabsdiff2", decode_vabsdiff<2>},
      {"vabsdiff4", decode_vabsdiff<4>},
  };
}

}  // namespace sim
