#include <fmt/core.h>

#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

void emit_branch(Decoder& decoder, Action action) {
  decoder.take("uni");
  auto targets = decoder.context().find_targets(decoder.scope(), decoder.next().name);
  Op& op = decoder.emit(action);
  op.targets = std::move(targets);
  op.falls_through = false;
}

void decode_bra(Decoder& decoder) {
  emit_branch(decoder, [](Warp& warp, const Op& op) {
    warp.send(warp.active(), op.targets[0]);
    return Flow::moved;
  });
}

void decode_brx(Decoder& decoder) {
  decoder.read(ptx::kB32);
  emit_branch(decoder, [](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const std::uint32_t index = warp.get(op.args[0], lane);
      if (index >= op.targets.size())
        throw Fault("illegal-operand", fmt::format("index {} is beyond a table of {} labels", index,
                                                   op.targets.size()));
      warp.send(lane_bit(lane), op.targets[index]);
    }
    return Flow::moved;
  });
}

void decode_trap(Decoder& decoder) {
  decoder.emit([](Warp&, const Op&) { throw Fault("trap", "the kernel trapped"); }).falls_through =
      false;
}

void decode_nanosleep(Decoder& decoder) {
  decoder.read(decoder.take_type());
  decoder.emit([](Warp&, const Op&) { return Flow::yield; });
}

void decode_pmevent(Decoder& decoder) {
  decoder.take("mask");
  decoder.next_immediate();
}

}  // namespace

InstructionGroup control_instructions() {
  return {{"bra", decode_bra},    {"brx.idx", decode_brx},     {"trap", decode_trap},
          {"brkpt", decode_trap}, {"pmevent", decode_pmevent}, {"nanosleep", decode_nanosleep}};
}

}  // namespace sim
