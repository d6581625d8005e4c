#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "sim/decode/decoder.hpp"

// Builders for instructions that compute each lane's result from that lane's operands.
namespace sim {
namespace detail {

template <class Result, class... Sources, std::size_t... kIndices>
auto all_lanes(const auto& compute, std::index_sequence<kIndices...> /*indices*/) {
  return [compute](Warp& warp, const Op& op) {
    const auto run = [&](const Cell<Sources>*... sources) {
      std::array<Cell<Result>, kWarpLanes> results;  // NOLINT(*-member-init): filled at once
      for (int lane = 0; lane < kWarpLanes; ++lane) {
        results[lane] =
            to_cell<Result>(static_cast<Result>(compute(from_cell<Sources>(sources[lane])...)));
      }
      warp.set(op.args[0], results);
    };
    run(warp.cells<Sources>(op.args[1 + kIndices])...);
  };
}

}  // namespace detail

/// An operand of up to 128 bits.
inline __uint128_t read_wide(Warp& warp, const Arg& arg, int lane) {
  const __uint128_t high = arg.slots == 4 ? warp.bits(arg, lane + kWarpLanes) : 0;
  return high << 64 | warp.bits(arg, lane);
}

inline void write_wide(Warp& warp, const Arg& arg, int lane, __uint128_t value) {
  warp.set_bits(arg, lane, static_cast<std::uint64_t>(value));
  if (arg.slots == 4)
    warp.set_bits(arg, lane + kWarpLanes, static_cast<std::uint64_t>(value >> 64));
}

/// args[0] = compute(args[1], ...). Inactive lanes compute too, so that the loop vectorises:
/// `compute` must accept any bits.
template <class Result, class... Sources>
Action lanewise(const auto& compute) {
  return detail::all_lanes<Result, Sources...>(compute, std::index_sequence_for<Sources...>{});
}

/// The same, for the instructions that inner loops are made of.
template <class Result, class... Sources>
Action fast_lanewise(const auto& compute) {
  return Action::vectorized(
      detail::all_lanes<Result, Sources...>(compute, std::index_sequence_for<Sources...>{}));
}

/// The same on raw bits, for active lanes only. Operands that are absent read as 0.
Action each_lane(const auto& compute) {
  return [compute](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      std::array<std::uint64_t, 4> sources{};
      for (std::size_t i = 1; i < op.args.size(); ++i) sources[i - 1] = warp.bits(op.args[i], lane);
      warp.set_bits(op.args[0], lane, compute(sources));
    }
  };
}

using Sources = std::array<std::uint64_t, 4>;

/// Adds a result and `count` sources, all of one type.
inline void add_operands(Decoder& decoder, const ptx::Type& type, int count) {
  decoder.write(type);
  for (int i = 0; i < count; ++i) decoder.read(type);
}

/// Calls `build` with a value of the unsigned type that fills a register of `type`.
Action by_width(Decoder& decoder, const ptx::Type& type, const auto& build) {
  decoder.require(type.bits <= 64, "its type is too wide");
  return type.bits == 64 ? build(std::uint64_t{}) : build(std::uint32_t{});
}

/// Calls `build` with a value of the C++ type for an integer `type`.
Action by_integer(Decoder& decoder, const ptx::Type& type, const auto& build) {
  decoder.require(!type.is_float() && type.elements == 1 && type.bits >= 16 && type.bits <= 64,
                  "its type must be an integer of 16, 32 or 64 bits");
  if (type.bits == 16) return type.is_signed() ? build(std::int16_t{}) : build(std::uint16_t{});
  if (type.bits == 32) return type.is_signed() ? build(std::int32_t{}) : build(std::uint32_t{});
  return type.is_signed() ? build(std::int64_t{}) : build(std::uint64_t{});
}

/// The low `bits` of a value, sign-extended if `is_signed`.
constexpr std::uint64_t extend(std::uint64_t value, int bits, bool is_signed) {
  const int unused = 64 - bits;
  return is_signed
             ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value << unused) >> unused)
             : value << unused >> unused;
}

}  // namespace sim
