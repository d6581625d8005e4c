#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/instructions/tensor_core.hpp"

// Allocating and freeing tensor memory.
namespace sim {
namespace {

using std::uint32_t;

// Each CTA of a pair allocates for itself; as both make the same calls, both get the same columns.
void take_allocation_qualifiers(Decoder& decoder) {
  take_tcgen05_sync(decoder);
  decoder.require(decoder.take_cta_group() != 0, "it needs a .cta_group");
  decoder.take("b32");
}

uint32_t column_count(Warp& warp, const Op& op) {
  const uint32_t count = warp.uniform(op.args.back());
  if (count < 32 || count > kTmemColumns || !std::has_single_bit(count)) {
    throw Fault("tmem-allocation",
                fmt::format("the column count is {} but must be 32, 64, 128, 256 or 512", count));
  }
  return count;
}

void announce(Warp& warp, const Op& op, TmemRequest::Kind kind, uint32_t column = 0,
              uint32_t count = 0) {
  warp.cluster().notify(
      &Observer::on_tmem_request,
      TmemRequest{.site = warp.site(op), .kind = kind, .column = column, .count = count});
  warp.cluster().wake();
}

void decode_alloc(Decoder& decoder) {
  take_allocation_qualifiers(decoder);
  const AddressOperand result = decoder.address(decoder.take_space());
  decoder.read(ptx::kB32);
  decoder
      .emit(
          [result](Warp& warp, const Op& op) {
            const uint32_t count = column_count(warp, op);
            const Target target =
                resolve(warp, op, first_lane(warp.active()), result, sizeof count, sizeof count);
            const auto column = warp.cta().tmem().allocate(count);
            if (!column) return Flow::block;
            std::memcpy(target.data, &*column, sizeof count);
            AccessLog(warp.site(op), Access::Kind::write).add(target.range(sizeof count)).publish();
            announce(warp, op, TmemRequest::Kind::alloc, *column, count);
            return Flow::next;
          },
          Gather::warp)
      .explain_wait = [](Warp& warp, const Op& op, int lane) {
    return fmt::format("waits for {} free columns of tensor memory",
                       warp.get(op.args.back(), lane));
  };
}

void decode_dealloc(Decoder& decoder) {
  take_allocation_qualifiers(decoder);
  decoder.read(ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.emit(
      [](Warp& warp, const Op& op) {
        const uint32_t count = column_count(warp, op);
        const TmemAddress address(warp.uniform(op.args[0]));
        TensorMemory::require(address.lane, kTmemLanes, address.column, static_cast<int>(count));
        announce(warp, op, TmemRequest::Kind::dealloc, address.column, count);
        warp.cta().tmem().release(address.column, count);
      },
      Gather::warp);
}

void decode_relinquish(Decoder& decoder) {
  take_allocation_qualifiers(decoder);
  decoder.emit([](Warp& warp, const Op& op) { announce(warp, op, TmemRequest::Kind::relinquish); },
               Gather::warp);
}

}  // namespace

InstructionGroup tmem_allocation_instructions() {
  return {{"tcgen05.alloc", decode_alloc},
          {"tcgen05.dealloc", decode_dealloc},
          {"tcgen05.relinquish_alloc_permit", decode_relinquish}};
}

}  // namespace sim
