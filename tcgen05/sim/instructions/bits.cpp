#include <algorithm>
#include <bit>
#include <functional>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;

uint64_t low_mask(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

ptx::Type take_word_type(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  decoder.require(type.bits >= 16 && type.bits <= 64, "its type must have 16, 32 or 64 bits");
  return type;
}

template <class Operation>
void decode_logic(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 2);
  decoder.emit(
      by_width(decoder, type, []<class T>(T) { return fast_lanewise<T, T, T>(Operation{}); }));
}

void decode_not(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 1);
  decoder.emit(by_width(decoder, type, []<class T>(T) { return lanewise<T, T>(std::bit_not{}); }));
}

void decode_cnot(Decoder& decoder) {
  const ptx::Type type = take_word_type(decoder);
  add_operands(decoder, type, 1);
  decoder.emit(
      each_lane([mask = low_mask(type.bits)](const Sources& s) { return (s[0] & mask) == 0; }));
}

uint64_t look_up(std::int64_t table, uint64_t a, uint64_t b, uint64_t c) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((table >> row & 1) != 0)
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

void decode_lop3(Decoder& decoder) {
  decoder.take_one({"b32"});
  const auto combine = decoder.take_any({"or", "and"});
  combine ? decoder.write_pair(ptx::kB32, ptx::kPred) : static_cast<void>(decoder.write(ptx::kB32));
  for (int i = 0; i < 3; ++i) decoder.read(ptx::kB32);
  const std::int64_t table = decoder.next_immediate();
  if (!combine) {
    decoder.emit(each_lane([table](const Sources& s) { return look_up(table, s[0], s[1], s[2]); }));
    return;
  }
  decoder.read(ptx::kPred);
  decoder.emit([table, needs_both = *combine == 1](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const auto source = [&](int i) { return warp.get(op.args[2 + i], lane); };
      const auto result = static_cast<uint32_t>(look_up(table, source(0), source(1), source(2)));
      const bool other = (source(3) & 1) != 0;
      warp.set_bits(op.args[0], lane, result);
      warp.set_bits(op.args[1], lane,
                    (needs_both ? result != 0 && other : result != 0 || other) ? 1 : 0);
    }
  });
}

void decode_shl(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 1);
  decoder.read(ptx::kB32);
  decoder.emit(by_width(decoder, type, []<class T>(T) {
    return fast_lanewise<T, T, uint32_t>(
        [](T value, uint32_t count) { return count < 8 * sizeof(T) ? value << count : 0; });
  }));
}

void decode_shr(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 1);
  decoder.read(ptx::kB32);
  decoder.emit(by_integer(decoder, type, []<class T>(T) {
    return fast_lanewise<T, T, uint32_t>([](T value, uint32_t count) {
      constexpr uint32_t kLast = 8 * sizeof(T) - 1;
      return count > kLast ? value >> kLast >> 1 : value >> count;
    });
  }));
}

void decode_shf(Decoder& decoder) {
  const bool left = decoder.take_one({"r", "l"}) == 1;
  const bool clamps = decoder.take_one({"wrap", "clamp"}) == 1;
  add_operands(decoder, decoder.take_type(), 3);
  decoder.emit(each_lane([=](const Sources& s) {
    const uint64_t count = clamps ? std::min<uint64_t>(s[2], 32) : s[2] % 32;
    const uint64_t both = s[1] << 32 | s[0];
    return left ? both << count >> 32 : both >> count;
  }));
}

// An instruction such as popc or clz, whose result has 32 bits whatever its source's width.
template <uint64_t (*kCompute)(uint64_t, int)>
void decode_count(Decoder& decoder) {
  const ptx::Type type = take_word_type(decoder);
  decoder.write(ptx::kB32);
  decoder.read(type);
  decoder.emit(each_lane([bits = type.bits](const Sources& s) { return kCompute(s[0], bits); }));
}

uint64_t count_ones(uint64_t value, int /*bits*/) { return std::popcount(value); }
uint64_t count_leading_zeros(uint64_t value, int bits) { return bits - std::bit_width(value); }

void decode_bfind(Decoder& decoder) {
  const bool as_shift = decoder.take("shiftamt");
  const ptx::Type type = take_word_type(decoder);
  decoder.write(ptx::kB32);
  decoder.read(type);
  decoder.emit(
      each_lane([as_shift, bits = type.bits, is_signed = type.is_signed()](const Sources& s) {
        const uint64_t value = extend(s[0], bits, is_signed);
        const auto width =
            static_cast<int>(std::bit_width(is_signed && value >> 63 != 0 ? ~value : value));
        return as_shift && width > 0 ? bits - width : width - 1;
      }));
}

void decode_fns(Decoder& decoder) {
  add_operands(decoder, decoder.take_type(), 3);
  decoder.emit(each_lane([](const Sources& s) -> uint64_t {
    const std::int64_t offset = static_cast<std::int32_t>(s[2]);
    std::int64_t wanted = std::abs(offset);
    for (uint64_t at = s[1]; at < 32; offset > 0 ? ++at : --at) {
      if ((s[0] >> at & 1) != 0 && --wanted <= 0) return at;
      if (offset == 0) break;
    }
    return UINT32_MAX;
  }));
}

void decode_brev(Decoder& decoder) {
  const ptx::Type type = take_word_type(decoder);
  add_operands(decoder, type, 1);
  decoder.emit(each_lane([bits = type.bits](const Sources& s) {
    uint64_t reversed = 0;
    for (int i = 0; i < bits; ++i) reversed = reversed << 1 | (s[0] >> i & 1);
    return reversed;
  }));
}

void decode_bfe(Decoder& decoder) {
  const ptx::Type type = take_word_type(decoder);
  add_operands(decoder, type, 1);
  decoder.read(ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.emit(
      each_lane([bits = type.bits, is_signed = type.is_signed()](const Sources& s) -> uint64_t {
        const auto start = static_cast<int>(s[1] & 0xFF);
        const auto length = static_cast<int>(s[2] & 0xFF);
        if (length == 0 || (start >= bits && !is_signed)) return 0;
        const int first = std::min(start, bits - 1);
        return extend(s[0] >> first, std::min(length, bits - first), is_signed);
      }));
}

void decode_bfi(Decoder& decoder) {
  add_operands(decoder, take_word_type(decoder), 2);
  decoder.read(ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.emit(each_lane([](const Sources& s) {
    const uint64_t start = s[2] & 0xFF;
    if (start >= 64) return s[1];
    const uint64_t field = low_mask(s[3] & 0xFF) << start;
    return (s[1] & ~field) | (s[0] << start & field);
  }));
}

void decode_bmsk(Decoder& decoder) {
  const bool clamps = decoder.take_one({"wrap", "clamp"}) == 1;
  add_operands(decoder, decoder.take_type(), 2);
  decoder.emit(each_lane([clamps](const Sources& s) {
    const auto limited = [&](uint64_t value) {
      return clamps ? std::min<uint64_t>(value, 32) : value % 32;
    };
    return low_mask(limited(s[1])) << limited(s[0]);
  }));
}

void decode_szext(Decoder& decoder) {
  const bool clamps = decoder.take_one({"wrap", "clamp"}) == 1;
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 2);
  decoder.emit(each_lane([clamps, is_signed = type.is_signed()](const Sources& s) {
    const auto bits = static_cast<int>(clamps ? std::min<uint64_t>(s[1], 32) : s[1] % 32);
    return bits == 0 ? 0 : extend(s[0], bits, is_signed);
  }));
}

void decode_prmt(Decoder& decoder) {
  // Each prmt mode has four sets of selectors.
  static constexpr uint64_t kModes[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const auto mode = decoder.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  add_operands(decoder, decoder.take_type(), 3);
  decoder.emit(each_lane([mode](const Sources& s) {
    const uint64_t selectors = mode ? kModes[*mode][s[2] % 4] : s[2];
    const uint64_t bytes = s[1] << 32 | s[0];
    uint64_t result = 0;
    for (int i = 0; i < 4; ++i) {
      const uint64_t selector = selectors >> 4 * i;
      const uint64_t byte = bytes >> 8 * (selector & 7) & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  }));
}

}  // namespace

InstructionGroup bit_instructions() {
  return {
      {"and", decode_logic<std::bit_and<>>},
      {"or", decode_logic<std::bit_or<>>},
      {"xor", decode_logic<std::bit_xor<>>},
      {"not", decode_not},
      {"cnot", decode_cnot},
      {"lop3", decode_lop3},
      {"shl", decode_shl},
      {"shr", decode_shr},
      {"shf", decode_shf},
      {"popc", decode_count<count_ones>},
      {"clz", decode_count<count_leading_zeros>},
      {"bfind", decode_bfind},
      {"fns", decode_fns},
      {"brev", decode_brev},
      {"bfe", decode_bfe},
      {"bfi", decode_bfi},
      {"bmsk", decode_bmsk},
      {"szext", decode_szext},
      {"prmt", decode_prmt},
  };
}

}  // namespace sim
