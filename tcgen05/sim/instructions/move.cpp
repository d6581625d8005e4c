#include <algorithm>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;
using Kind = ptx::Operand::Kind;

ptx::Type part_type(const Decoder& decoder, const ptx::Type& whole, std::size_t parts) {
  decoder.require(
      (parts == 1 || parts == 2 || parts == 4) && whole.bits >= 8 * static_cast<int>(parts),
      "a vector has 2 or 4 parts");
  return {.name = "part", .bits = whole.bits / static_cast<int>(parts)};
}

void decode_unpack(Decoder& decoder, const ptx::Type& type) {
  const auto parts = decoder.next_parts();
  const ptx::Type part = part_type(decoder, type, parts.size());
  for (const ptx::Operand& operand : parts) decoder.write(operand, part);
  decoder.read(type);
  if (type.bits == 64 && parts.size() == 2) {
    decoder.emit(Action::vectorized([](Warp& warp, const Op& op) {
      std::array<uint32_t, kWarpLanes> low{};
      std::array<uint32_t, kWarpLanes> high{};
      const uint32_t* halves = warp.cells<uint32_t>(op.args[2]);
      for (std::size_t lane = 0; lane < kWarpLanes; ++lane) {
        low[lane] = halves[2 * lane];
        high[lane] = halves[2 * lane + 1];
      }
      warp.set(op.args[0], low);
      warp.set(op.args[1], high);
    }));
    return;
  }
  decoder.emit([bits = part.bits](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const __uint128_t whole = read_wide(warp, op.args.back(), lane);
      for (std::size_t i = 0; i + 1 < op.args.size(); ++i)
        write_wide(warp, op.args[i], lane, whole >> i * bits);
    }
  });
}

void decode_pack(Decoder& decoder, const ptx::Type& type) {
  const auto parts = decoder.next_parts();
  const ptx::Type part = part_type(decoder, type, parts.size());
  for (const ptx::Operand& operand : parts) decoder.read(operand, part);
  if (type.bits == 64 && parts.size() == 2) {
    decoder.emit(fast_lanewise<uint64_t, uint32_t, uint32_t>(
        [](uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }));
    return;
  }
  decoder.emit([bits = part.bits](Warp& warp, const Op& op) {
    const __uint128_t mask = ~__uint128_t{0} >> (128 - bits);
    for (const int lane : warp.lanes()) {
      __uint128_t whole = 0;
      for (std::size_t i = 1; i < op.args.size(); ++i)
        whole |= (read_wide(warp, op.args[i], lane) & mask) << (i - 1) * bits;
      write_wide(warp, op.args[0], lane, whole);
    }
  });
}

// Returns whether the source is a timer, and emits the op if so.
bool decode_timer(Decoder& decoder) {
  constexpr std::string_view kTimers[] = {"%clock",          "%clock64",  "%globaltimer",
                                          "%globaltimer_lo", "%clock_hi", "%globaltimer_hi"};
  if (std::ranges::count(kTimers, decoder.peek().name) == 0) return false;
  decoder.emit([shift = decoder.next().name.ends_with("_hi") ? 32 : 0](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes())
      warp.set_bits(op.args[0], lane, warp.cluster().clock() >> shift);
    return Flow::yield;  // The clock moves only between turns.
  });
  return true;
}

// Compilers declare one family of registers for each type: %f1 and %f2, but %r1.
std::string_view family_of(std::string_view name) {
  return name.substr(0, name.find_first_of("0123456789"));
}

void decode_mov(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  if (decoder.peek().kind == Kind::list) {
    decode_unpack(decoder, type);
    return;
  }
  const std::string_view destination = decoder.peek().name;
  decoder.write(type);
  const std::string_view source = decoder.peek().name;
  if (decoder.peek().kind == Kind::list || type == ptx::kB128) {
    decode_pack(decoder, type);
  } else if (!decode_timer(decoder)) {
    decoder.read(type);
    Op& op = decoder.emit(by_width(decoder, type, []<class T>(T) {
      return fast_lanewise<T, T>([](T value) { return value; });
    }));
    op.is_copy = !op.guard && !op.args[1].fixed;
    op.keeps_type = family_of(destination) == family_of(source);
  }
}

void decode_cvta(Decoder& decoder) {
  const bool from_generic = decoder.take("to");
  const uint64_t window = window_of(decoder.take_space());
  decoder.require(decoder.take_type().bits == 64, "only 64-bit addresses are modelled");
  add_operands(decoder, ptx::kB64, 1);
  decoder.emit(lanewise<uint64_t, uint64_t>([change = from_generic ? 0 - window : window](
                                                uint64_t address) { return address + change; }));
}

void decode_isspacep(Decoder& decoder) {
  const Space space = decoder.take_space();
  decoder.require(space != Space::constant, "constant memory is not told from global memory");
  decoder.write(ptx::kPred);
  decoder.read(ptx::kB64);
  decoder.emit([space](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const uint64_t address = warp.bits(op.args[1], lane);
      const bool is_own =
          std::cmp_equal(static_cast<uint32_t>(address) >> kRankShift, warp.cta().rank());
      warp.set_bits(
          op.args[0], lane,
          window_of(space_of(address)) == window_of(space) && (space != Space::shared || is_own)
              ? 1
              : 0);
    }
  });
}

void decode_mapa(Decoder& decoder) {
  decoder.take_space();
  add_operands(decoder, decoder.take_type(), 1);
  decoder.read(ptx::kB32);
  decoder.emit(each_lane([](const Sources& s) {
    return (s[0] & ~(uint64_t{0xFF} << kRankShift)) | (s[1] & 0xFF) << kRankShift;
  }));
}

void decode_getctarank(Decoder& decoder) {
  decoder.take_space();
  decoder.write(ptx::kB32);
  decoder.read(decoder.take_type());
  decoder.emit(each_lane([](const Sources& s) { return s[0] >> kRankShift & 0xFF; }));
}

// A cache policy is opaque, and no instruction here looks into one.
void decode_createpolicy(Decoder& decoder) {
  decoder.take_any({"fractional", "range", "cvt"});
  decoder.take("L2");
  decoder.take_space();
  decoder.take_cache_hints();
  decoder.write(decoder.take_type());
  ignore_operands(decoder);
  decoder.emit(each_lane([](const Sources&) { return 0; }));
}

}  // namespace

InstructionGroup move_instructions() {
  return {{"mov", decode_mov},
          {"cvta", decode_cvta},
          {"isspacep", decode_isspacep},
          {"mapa", decode_mapa},
          {"getctarank", decode_getctarank},
          {"createpolicy", decode_createpolicy}};
}

}  // namespace sim
