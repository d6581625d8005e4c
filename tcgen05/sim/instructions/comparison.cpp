#include <cmath>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/fast_f32.hpp"
#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;

// A comparison is the set of outcomes for which it holds.
constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

template <class T>
uint32_t outcome(T a, T b) {
  const uint32_t ordered = (a < b ? kLess : 0) | (a == b ? kEqual : 0) | (a > b ? kGreater : 0);
  return ordered == 0 ? kUnordered : ordered;
}

uint32_t take_comparison(Decoder& decoder) {
  // The names are in such an order that a name's index plus one is its bit mask of outcomes.
  if (const auto found = decoder.take_any({"lo", "eq", "ls", "hi", "ne", "hs"})) return *found + 1;
  return decoder.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                           "gtu", "neu", "geu"}) +
         1;
}

// The slow path, which handles every form of setp and set one lane at a time.
struct Comparison {
  enum class Combine : std::uint8_t { conjunction, disjunction, difference };

  uint32_t accepted;
  int bits;
  bool is_signed;
  bool is_float;
  FloatFormat format;
  bool ftz;
  Combine combine;

  [[nodiscard]] bool holds(uint64_t a, uint64_t b, int element) const {
    a = extend(a >> element * bits, bits, is_signed);
    b = extend(b >> element * bits, bits, is_signed);
    const auto number = [&](uint64_t code) {
      return format.decode(ftz ? format.flushed(code) : code);
    };
    if (is_float) return (outcome(number(a), number(b)) & accepted) != 0;
    return ((is_signed
                 ? outcome<std::int64_t>(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b))
                 : outcome(a, b)) &
            accepted) != 0;
  }

  [[nodiscard]] bool combined(bool result, uint64_t predicate) const {
    const bool other = (predicate & 1) != 0;
    if (combine == Combine::difference) return result != other;
    return combine == Combine::conjunction ? result && other : result || other;
  }
};

// Adds the two sources and the predicate that the result is combined with.
Comparison take_general(Decoder& decoder, uint32_t accepted, const ptx::Type& type, bool ftz) {
  decoder.require(type.bits >= 16 && type.bits <= 64, "its type must have 16, 32 or 64 bits");
  const auto combine = decoder.take_any({"and", "or", "xor"});
  decoder.read(type);
  decoder.read(type);
  combine ? decoder.read(ptx::kPred) : decoder.literal(1);
  return {.accepted = accepted,
          .bits = type.bits / type.elements,
          .is_signed = type.is_signed(),
          .is_float = type.is_float(),
          .format = type.is_float() ? float_format(type.element_name()) : kF32Format,
          .ftz = ftz,
          .combine = static_cast<Comparison::Combine>(combine.value_or(0))};
}

void decode_setp(Decoder& decoder) {
  const uint32_t accepted = take_comparison(decoder);
  const ptx::Type type = decoder.take_type();
  const bool ftz = decoder.take("ftz");
  const bool is_plain =
      decoder.operands_left() == 3 && decoder.peek().kind != ptx::Operand::Kind::pair && !ftz;
  if (is_plain && (!type.is_float() || type == ptx::kF32)) {
    decoder.write(ptx::kPred);
    decoder.read(type);
    decoder.read(type);
    const auto build = [accepted]<class T>(T) {
      return fast_lanewise<bool, T, T>(
          [accepted](T a, T b) { return (outcome(a, b) & accepted) != 0; });
    };
    decoder.emit(type.is_float() ? build(float{}) : by_integer(decoder, type, build));
    return;
  }

  decoder.write_pair(ptx::kPred, ptx::kPred);
  decoder.emit([comparison = take_general(decoder, accepted, type, ftz),
                packed = type.elements == 2](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const uint64_t a = warp.bits(op.args[2], lane);
      const uint64_t b = warp.bits(op.args[3], lane);
      const uint64_t other = warp.bits(op.args[4], lane);
      const bool first = comparison.holds(a, b, 0);
      warp.set_bits(op.args[0], lane, comparison.combined(first, other) ? 1 : 0);
      warp.set_bits(
          op.args[1], lane,
          comparison.combined(packed ? comparison.holds(a, b, 1) : !first, other) ? 1 : 0);
    }
  });
}

void decode_set(Decoder& decoder) {
  const uint32_t accepted = take_comparison(decoder);
  const ptx::Type result = decoder.take_type();
  const ptx::Type type = decoder.take_type();
  const int width = result.bits / type.elements;
  decoder.require(width == 16 || width == 32, "its result must have 16 or 32 bits");
  const uint64_t truth = result.is_float() ? float_format(result.element_name()).encode(1.0)
                                           : extend(~uint64_t{0}, width, false);
  decoder.write(result);
  const Comparison comparison = take_general(decoder, accepted, type, decoder.take("ftz"));
  decoder.emit(each_lane([=, elements = type.elements](const Sources& s) {
    uint64_t packed = 0;
    for (int i = 0; i < elements; ++i) {
      if (comparison.combined(comparison.holds(s[0], s[1], i), s[2])) packed |= truth << i * width;
    }
    return packed;
  }));
}

void decode_selp(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 2);
  decoder.read(ptx::kPred);
  decoder.emit(by_width(decoder, type, []<class T>(T) {
    return fast_lanewise<T, T, T, uint32_t>(
        [](T a, T b, uint32_t first) { return (first & 1) != 0 ? a : b; });
  }));
}

void decode_slct(Decoder& decoder) {
  add_operands(decoder, decoder.take_type(), 2);
  const ptx::Type selector = decoder.take_type();
  decoder.read(selector);
  decoder.emit(each_lane([is_float = selector.is_float(),
                          mask = f32::subnormal_mask(decoder.take("ftz"))](const Sources& s) {
    const auto word = static_cast<uint32_t>(s[2]);
    return (is_float ? f32::input(word, mask) >= 0 : static_cast<std::int32_t>(word) >= 0) ? s[0]
                                                                                           : s[1];
  }));
}

}  // namespace

InstructionGroup comparison_instructions() {
  return {{"setp", decode_setp}, {"set", decode_set}, {"selp", decode_selp}, {"slct", decode_slct}};
}

}  // namespace sim
