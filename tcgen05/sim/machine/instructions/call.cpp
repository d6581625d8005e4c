#include <fmt/core.h>

#include <cstring>

#include "sim/machine/device_printf.hpp"
#include "sim/machine/instructions/instruction_set.hpp"

// A call's arguments and results are `.param` variables, which live in local memory here.
// Its ops take their offsets as operands.
namespace sim {
namespace {

using std::uint64_t;
using Kind = ptx::Operand::Kind;
using Operands = std::span<const ptx::Operand>;

std::byte* variable(Warp& warp, const Arg& offset, int lane, uint64_t bytes) {
  return resolve(warp, lane, Space::local, warp.get(offset, lane), bytes, 1).data;
}

template <class T>
T argument(Warp& warp, const Arg& offset, int lane) {
  T value;
  std::memcpy(&value, variable(warp, offset, lane, sizeof value), sizeof value);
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
    warp.cluster().launch().print(format_printf(warp, lane,
                                                argument<uint64_t>(warp, op.args[0], lane),
                                                argument<uint64_t>(warp, op.args[1], lane)));
    if (op.args.size() > 2)
      std::memset(variable(warp, op.args[2], lane, sizeof(int)), 0, sizeof(int));
  }
  return Flow::next;
}

void run_assertfail(Warp& warp, const Op& op) {
  const int lane = first_lane(warp.active());
  const auto text = [&](int index) {
    return read_string(warp, lane, argument<uint64_t>(warp, op.args[index], lane));
  };
  throw Fault("assertion", fmt::format("{}:{}: assertion `{}` failed", text(1),
                                       argument<unsigned>(warp, op.args[2], lane), text(0)));
}

const Frame& callee(Warp& warp, const Op& op, int lane, std::vector<Storage> Frame::* variables) {
  const auto& frames = warp.cluster().program().frames;
  const auto found = frames.find(warp.bits(op.args[0], lane));
  if (found == frames.end() || (found->second.*variables).size() != op.args.size() - 1) {
    throw Fault("illegal-operand", "the call's target is no function of this signature");
  }
  return found->second;
}

Flow enter(Warp& warp, const Op& op) {
  for (const int lane : warp.lanes()) {
    const Frame& frame = callee(warp, op, lane, &Frame::parameters);
    if (warp.get(frame.return_address, lane) != Frame::kNotCalled)
      throw Unsupported("recursion is not modelled");
    for (std::size_t i = 0; i < frame.parameters.size(); ++i) {
      const auto [offset, bytes] = frame.parameters[i];
      std::memmove(warp.local_memory(lane) + offset, variable(warp, op.args[1 + i], lane, bytes),
                   bytes);
    }
    warp.set_bits(frame.return_address, lane, warp.pc(op) + 1);
    warp.send(lane_bit(lane), frame.start);
  }
  return Flow::moved;
}

void collect_results(Warp& warp, const Op& op) {
  for (const int lane : warp.lanes()) {
    const Frame& frame = callee(warp, op, lane, &Frame::results);
    for (std::size_t i = 0; i < frame.results.size(); ++i) {
      const auto [offset, bytes] = frame.results[i];
      std::memmove(variable(warp, op.args[1 + i], lane, bytes), warp.local_memory(lane) + offset,
                   bytes);
    }
  }
}

void decode_call(Decoder& decoder) {
  decoder.take("uni");
  const auto optional_list = [&] {
    return decoder.has_operand() && decoder.peek().kind == Kind::list ? decoder.next_parts()
                                                                      : Operands{};
  };
  const Operands results = optional_list();
  const ptx::Operand& target = decoder.next();
  const Operands arguments = optional_list();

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
  if (decoder.has_operand()) {  // The prototype of an indirect call.
    decoder.next();
    ProgramBuilder& builder = decoder.context().builder;
    for (const ptx::Function* function : builder.module().pointed_to()) {
      if (!function->body.empty()) builder.include(*function);
    }
  }
  decoder.read(target, ptx::kB64);
  add_variables(decoder, arguments);
  decoder.emit([](Warp& warp, const Op& op) { return enter(warp, op); });
  decoder.read(target, ptx::kB64);
  add_variables(decoder, results);
  decoder.emit([](Warp& warp, const Op& op) { collect_results(warp, op); });
}

}  // namespace

InstructionGroup call_instructions() { return {{"call", decode_call}}; }

}  // namespace sim
