#include <fmt/core.h>

#include <cstring>

#include "sim/instructions/instruction_set.hpp"
#include "sim/units/device_printf.hpp"

// A call's arguments and results are `.param` variables, which live in the caller's frame here.
// Its ops take that frame's base as their first operand, and the variables' offsets as their last.
namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;
using Kind = ptx::Operand::Kind;
using Operands = std::span<const ptx::Operand>;

std::byte* local(Warp& warp, int lane, uint64_t address, uint64_t bytes) {
  return resolve(warp, lane, Space::local, address, bytes, 1).data;
}

std::byte* variable(Warp& warp, const Op& op, std::size_t index, int lane, uint64_t bytes) {
  return local(warp, lane, warp.bits(op.args[0], lane) + warp.get(op.args[index], lane), bytes);
}

template <class T>
T argument(Warp& warp, const Op& op, std::size_t index, int lane) {
  T value;
  std::memcpy(&value, variable(warp, op, 1 + index, lane, sizeof value), sizeof value);
  return value;
}

void add_variables(Decoder& decoder, Operands variables) {
  for (const ptx::Operand& operand : variables) {
    const auto symbol = decoder.context().find_variable(decoder.scope(), operand.name);
    if (!symbol || symbol->space != Space::local)
      decoder.refuse("arguments and results must be .param variables");
    decoder.literal(symbol->address);
  }
}

Flow run_vprintf(Warp& warp, const Op& op) {
  if (warp.cluster().between_rounds() == nullptr) return Flow::defer;
  for (const int lane : warp.lanes()) {
    warp.cluster().launch().print(format_printf(warp, lane, argument<uint64_t>(warp, op, 0, lane),
                                                argument<uint64_t>(warp, op, 1, lane)));
    if (op.args.size() > 3) std::memset(variable(warp, op, 3, lane, sizeof(int)), 0, sizeof(int));
  }
  return Flow::next;
}

void run_assertfail(Warp& warp, const Op& op) {
  const int lane = first_lane(warp.active());
  const auto text = [&](int index) {
    return read_string(warp, lane, argument<uint64_t>(warp, op, index, lane));
  };
  throw Fault("assertion", fmt::format("{}:{}: assertion `{}` failed", text(1),
                                       argument<unsigned>(warp, op, 2, lane), text(0)));
}

// Copies a lane's registers of a function to the bytes below a frame, or back.
void exchange_registers(Warp& warp, int lane, const Frame& frame, uint64_t base, bool saves) {
  std::byte* saved = local(warp, lane, base - frame.saved_bytes, frame.saved_bytes);
  for (const Arg& arg : frame.registers) {
    for (int half = 0; half < (arg.slots == 4 ? 2 : 1); ++half, saved += sizeof(uint64_t)) {
      uint64_t value = warp.bits(arg, lane + half * kWarpLanes);
      saves ? std::memcpy(saved, &value, sizeof value) : std::memcpy(&value, saved, sizeof value);
      warp.set_bits(arg, lane + half * kWarpLanes, value);
    }
  }
}

// The two ops of a call. Their second operand is the callee's address.
struct Call {
  static constexpr std::size_t kFirstVariable = 2;

  struct Callee {
    const Frame& frame;
    uint64_t base;
  };

  const Frame* caller;

  Callee find(Warp& warp, const Op& op, int lane, std::vector<Storage> Frame::* variables) const {
    const Program& program = warp.cluster().program();
    const auto found = program.frames.find(warp.bits(op.args[1], lane));
    if (found == program.frames.end() || found->first == address_of(*program.entry)) {
      throw Fault("illegal-operand",
                  fmt::format("the call goes to {:#x}, which is no function's address",
                              warp.bits(op.args[1], lane)));
    }
    const Frame& frame = found->second;
    if ((frame.*variables).size() != op.args.size() - kFirstVariable)
      throw Fault("illegal-operand", "the call goes to a function of another signature");
    const uint64_t base =
        round_up(warp.bits(op.args[0], lane) + caller->bytes + frame.saved_bytes, frame.alignment);
    if (base + frame.bytes > program.local_bytes) {
      throw Unsupported(
          fmt::format("the calls need more than {} bytes of stack; unless they recurse "
                      "without end, raise cudaLimitStackSize",
                      program.local_bytes));
    }
    return {.frame = frame, .base = base};
  }

  Flow enter(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) {
      const auto [frame, base] = find(warp, op, lane, &Frame::parameters);
      for (std::size_t i = 0; i < frame.parameters.size(); ++i) {
        const auto [offset, bytes] = frame.parameters[i];
        std::memmove(local(warp, lane, base + offset, bytes),
                     variable(warp, op, kFirstVariable + i, lane, bytes), bytes);
      }
      if (frame.saved_bytes > 0) exchange_registers(warp, lane, frame, base, true);
      warp.set_bits(frame.base, lane, base);
      warp.set_bits(frame.return_address, lane, warp.pc(op) + 1);
      warp.send(lane_bit(lane), frame.start);
    }
    return Flow::moved;
  }

  void collect_results(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) {
      const auto [frame, base] = find(warp, op, lane, &Frame::results);
      for (std::size_t i = 0; i < frame.results.size(); ++i) {
        const auto [offset, bytes] = frame.results[i];
        std::memmove(variable(warp, op, kFirstVariable + i, lane, bytes),
                     local(warp, lane, base + offset, bytes), bytes);
      }
    }
  }
};

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  const auto optional_list = [&] {
    return decoder.has_operand() && decoder.peek().kind == Kind::list ? decoder.next_parts()
                                                                      : Operands{};
  };
  const Operands results = optional_list();
  const ptx::Operand& target = decoder.next();
  const Operands arguments = optional_list();
  const Frame& caller = decoder.context().builder.frame();

  decoder.read(caller.base);
  if (target.name == "vprintf" && arguments.size() == 2) {
    add_variables(decoder, arguments);
    add_variables(decoder, results);
    decoder.emit([](Warp& warp, const Op& op) { return run_vprintf(warp, op); });
    return;
  }
  if (target.name == "__assertfail" && arguments.size() == 5) {
    add_variables(decoder, arguments);
    decoder.emit([](Warp& warp, const Op& op) { run_assertfail(warp, op); });
    return;
  }
  decoder.require(target.name != "malloc" && target.name != "free",
                  "the device's heap is not modelled");
  if (decoder.has_operand()) decoder.next();  // The prototype of an indirect call.
  if (decoder.context().find_register(decoder.scope(), target.name))
    decoder.context().builder.include_pointed_to();

  const Call call{.caller = &caller};
  decoder.read(target, ptx::kB64);
  add_variables(decoder, arguments);
  decoder.emit([call](Warp& warp, const Op& op) { return call.enter(warp, op); });
  decoder.read(caller.base);
  decoder.read(target, ptx::kB64);
  add_variables(decoder, results);
  decoder.emit([call](Warp& warp, const Op& op) { call.collect_results(warp, op); });
}

Flow leave(Warp& warp, const Frame& frame) {
  for (const int lane : warp.lanes()) {
    // Saved registers lie in the thread's stack, where a stray store can reach them.
    const uint32_t pc = warp.get(frame.return_address, lane);
    const std::vector<Op>& ops = warp.cluster().program().ops;
    if (pc >= ops.size() || !ops[pc].mnemonic.starts_with("call"))
      throw Fault("local-out-of-bounds", "a store has overwritten the return address");
    if (frame.saved_bytes > 0)
      exchange_registers(warp, lane, frame, warp.bits(frame.base, lane), false);
    warp.send(lane_bit(lane), pc);
  }
  return Flow::moved;
}

void decode_exit(Decoder& decoder) {
  decoder.emit([](Warp& warp, const Op& op) { return warp.exit(op); }).falls_through = false;
}

void decode_ret(Decoder& decoder) {
  decoder.take("uni");
  if (decoder.context().function.is_entry) {
    decode_exit(decoder);
    return;
  }
  const Frame* frame = &decoder.context().builder.frame();
  decoder.emit([frame](Warp& warp, const Op&) { return leave(warp, *frame); }).falls_through =
      false;
}

}  // namespace

InstructionGroup call_instructions() {
  return {{"call", decode_call}, {"ret", decode_ret}, {"exit", decode_exit}};
}

}  // namespace sim
