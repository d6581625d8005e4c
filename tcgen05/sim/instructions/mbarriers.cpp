#include "sim/instructions/instruction_set.hpp"
#include "sim/units/mbarrier.hpp"

namespace sim {
namespace {

using std::uint32_t;

Space take_qualifiers(Decoder& decoder) {
  decoder.take_ordering();
  decoder.take_one({"b64"});
  return decoder.take_space();
}

// Emits `[address]{, count}`, which each lane performs by `act(barrier, site, count)`.
void emit_counted(Decoder& decoder, const auto& act) {
  const AddressOperand address = decoder.address(take_qualifiers(decoder));
  decoder.has_operand() ? decoder.read(ptx::kB32) : decoder.literal(1);
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      act(Mbarrier(warp, op, lane, address),
          Site{.warp = &warp, .op = &op, .lanes = lane_bit(lane)}, warp.get(op.args.back(), lane));
    }
  });
}

void decode_init(Decoder& decoder) {
  emit_counted(decoder, [](const Mbarrier& barrier, const Site& site, uint32_t count) {
    barrier.init(site, count);
  });
}

void decode_inval(Decoder& decoder) {
  emit_counted(decoder, [](const Mbarrier& barrier, const Site& site, uint32_t) {
    barrier.invalidate(site);
  });
}

void decode_expect_tx(Decoder& decoder) {
  emit_counted(decoder, [](const Mbarrier& barrier, const Site&, uint32_t bytes) {
    barrier.expect_bytes(bytes);
  });
}

void decode_complete_tx(Decoder& decoder) {
  emit_counted(decoder, [](const Mbarrier& barrier, const Site& site, uint32_t bytes) {
    barrier.complete_bytes(site, bytes, 0, MemoryOrder::relaxed(Scope::cta));
  });
}

// The opaque state that an arrival returns is the parity of its phase, and above that the arrivals
// that the phase lacked.
template <bool kDrops>
void decode_arrive(Decoder& decoder) {
  decoder.take("noComplete");
  const MemoryOrder order = decoder.take_ordering(MemoryOrder::release(Scope::cta));
  decoder.write(ptx::kB64);
  emit_counted(decoder, [order, expects = decoder.take("expect_tx")](
                            const Mbarrier& barrier, const Site& site, uint32_t operand) {
    const uint32_t count = expects ? 1 : operand;
    site.warp->set_bits(site.op->args[0], first_lane(site.lanes),
                        barrier.pending() << 1 | barrier.parity());
    if (expects) barrier.expect_bytes(operand);
    if (kDrops) barrier.drop(count);
    barrier.arrive(site, count, 0, order);
  });
}

void decode_pending_count(Decoder& decoder) {
  decoder.take_one({"b64"});
  decoder.write(ptx::kB32);
  decoder.read(ptx::kB64);
  decoder.emit([](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes())
      warp.set_bits(op.args[0], lane, warp.bits(op.args[1], lane) >> 1);
  });
}

// A try_wait sleeps until its phase ends, and gives up only when nothing else can happen.
template <bool kSleeps>
void decode_wait(Decoder& decoder) {
  const MemoryOrder order = decoder.take_ordering(MemoryOrder::acquire(Scope::cta));
  decoder.write(ptx::kPred);
  const AddressOperand address = decoder.address(take_qualifiers(decoder));
  const int phase = decoder.read(decoder.take("parity") ? ptx::kB32 : ptx::kB64);
  if (kSleeps && decoder.has_operand()) decoder.next();  // A time limit.

  Op& wait = decoder.emit([=](Warp& warp, const Op& op) {
    LaneMask ended = 0;
    for (LaneMask rest = warp.active(); rest != 0;) {
      const int lane = first_lane(rest);
      const LaneMask alike = warp.lanes_like(lane, op.args[address.arg]) &
                             warp.lanes_like(lane, op.args[phase]) & rest;
      const Mbarrier barrier(warp, op, lane, address);
      if (barrier.parity() != warp.bits(op.args[phase], lane) % 2) {
        ended |= alike;
        barrier.note_wait({.warp = &warp, .op = &op, .lanes = alike}, order);
      }
      rest &= ~alike;
    }
    const bool gives_up = !kSleeps || warp.cluster().waits_time_out();
    for (const int lane : SetBits(gives_up ? warp.active() : ended))
      warp.set_bits(op.args[0], lane, ended >> lane & 1);
    return gives_up && ended != warp.active() ? Flow::yield : warp.proceed(op, ended);
  });
  wait.explain_wait = [=](Warp& warp, const Op& op, int lane) {
    return Mbarrier(warp, op, lane, address).describe();
  };
}

}  // namespace

InstructionGroup mbarrier_instructions() {
  return {{"mbarrier.init", decode_init},
          {"mbarrier.inval", decode_inval},
          {"mbarrier.expect_tx", decode_expect_tx},
          {"mbarrier.complete_tx", decode_complete_tx},
          {"mbarrier.arrive", decode_arrive<false>},
          {"mbarrier.arrive_drop", decode_arrive<true>},
          {"mbarrier.pending_count", decode_pending_count},
          {"mbarrier.test_wait", decode_wait<false>},
          {"mbarrier.try_wait", decode_wait<true>}};
}

}  // namespace sim
