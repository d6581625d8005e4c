#include <array>
#include <bit>
#include <cmath>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/reduction.hpp"

// Instructions that exchange values within a warp. The last operand of those here is a member mask.
namespace sim {
namespace {

using std::uint32_t;
using Words = std::array<uint32_t, kWarpLanes>;

struct Answer {
  uint32_t value = 0;
  bool flag = false;
};

// Emits an op whose results, a word and a predicate, come from `answer(warp, op, lane, members)`.
void emit_collective(Decoder& decoder, const auto& answer) {
  decoder.read(ptx::kB32);
  decoder.emit(
      [answer](Warp& warp, const Op& op) {
        Words values{};
        Words flags{};
        for (const int lane : warp.lanes()) {
          const Answer result =
              answer(warp, op, lane, warp.get(op.args.back(), lane) & warp.active());
          values[lane] = result.value;
          flags[lane] = result.flag ? 1 : 0;
        }
        warp.set(op.args[0], values);
        warp.set(op.args[1], flags);
      },
      Convergence::member_mask);
}

void decode_shfl(Decoder& decoder) {
  enum class Mode : std::uint8_t { up, down, bfly, idx };
  const auto mode = static_cast<Mode>(decoder.take_one({"up", "down", "bfly", "idx"}));
  decoder.take_one({"b32"});
  decoder.write_pair(ptx::kB32, ptx::kPred);
  for (int i = 0; i < 3; ++i) decoder.read(ptx::kB32);
  emit_collective(decoder, [mode](Warp& warp, const Op& op, int lane, LaneMask) {
    const int b = warp.get<int>(op.args[3], lane) & 31;
    const int control = warp.get<int>(op.args[4], lane);
    const int segment = control >> 8 & 31;
    const int limit = (lane & segment) | (control & 31 & ~segment);
    const int sources[] = {lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
    const int source = sources[static_cast<int>(mode)];
    const bool in_range = mode == Mode::up ? source >= limit : source <= limit;
    return Answer{.value = warp.get(op.args[2], in_range ? source : lane), .flag = in_range};
  });
}

void decode_vote(Decoder& decoder) {
  enum class Mode : std::uint8_t { all, any, uni, ballot };
  const auto mode = static_cast<Mode>(decoder.take_one({"all", "any", "uni", "ballot"}));
  decoder.write_pair(decoder.take_type(), ptx::kPred);
  decoder.read(ptx::kPred);
  emit_collective(decoder, [mode](Warp& warp, const Op& op, int, LaneMask members) {
    const LaneMask votes = warp.true_lanes(op.args[2]) & members;
    if (mode == Mode::ballot) return Answer{.value = votes};
    const bool holds =
        mode == Mode::any ? votes != 0 : votes == members || (mode == Mode::uni && votes == 0);
    return Answer{.value = holds ? 1U : 0U};
  });
}

void decode_match(Decoder& decoder) {
  const bool needs_all = decoder.take_one({"any", "all"}) == 1;
  decoder.take_one({"sync"});
  decoder.write_pair(ptx::kB32, ptx::kPred);
  decoder.read(decoder.take_type());
  emit_collective(decoder, [needs_all](Warp& warp, const Op& op, int lane, LaneMask members) {
    LaneMask same = 0;
    for (const int other : SetBits(members)) {
      if (warp.bits(op.args[2], other) == warp.bits(op.args[2], lane)) same |= lane_bit(other);
    }
    return Answer{.value = needs_all && same != members ? 0 : same, .flag = same == members};
  });
}

void decode_redux(Decoder& decoder) {
  const auto operation = Reduction::take_operation(decoder);
  const Reduction reduction(operation, decoder.take_type());
  const uint32_t kept = reduction.is_float && decoder.take("abs") ? INT32_MAX : UINT32_MAX;
  const bool keeps_nan = reduction.is_float && decoder.take("NaN");
  decoder.write_pair(ptx::kB32, ptx::kPred);
  decoder.read(ptx::kB32);
  emit_collective(decoder, [=](Warp& warp, const Op& op, int lane, LaneMask members) {
    std::uint64_t total = warp.get(op.args[2], lane) & kept;
    for (const int other : SetBits(members)) {
      const uint32_t value = warp.get(op.args[2], other) & kept;
      if (keeps_nan && std::isnan(std::bit_cast<float>(value)))
        return Answer{.value = static_cast<uint32_t>(kF32Format.nan())};
      if (other != lane) total = reduction(total, value);
    }
    return Answer{.value = static_cast<uint32_t>(total)};
  });
}

void decode_elect(Decoder& decoder) {
  decoder.write_pair(ptx::kB32, ptx::kPred);
  emit_collective(decoder, [](Warp&, const Op&, int lane, LaneMask members) {
    return Answer{.value = static_cast<uint32_t>(first_lane(members)),
                  .flag = lane == first_lane(members)};
  });
}

void decode_activemask(Decoder& decoder) {
  decoder.write(decoder.take_type());
  decoder.emit([](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) warp.set_bits(op.args[0], lane, warp.active());
  });
}

void decode_warp_sync(Decoder& decoder) {
  decoder.read(ptx::kB32);
  decoder.emit([](Warp& warp, const Op& op) { return warp.rendezvous(op, op.args[0]); })
      .explain_wait = [](Warp&, const Op&, int) { return "waits for other lanes of its warp"; };
}

}  // namespace

InstructionGroup warp_instructions() {
  return {{"shfl.sync", decode_shfl},
          {"vote.sync", decode_vote},
          {"match", decode_match},
          {"redux.sync", decode_redux},
          {"elect.sync", decode_elect},
          {"activemask", decode_activemask},
          {"bar.warp.sync", decode_warp_sync}};
}

}  // namespace sim
