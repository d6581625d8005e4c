#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/tensor_core.hpp"

// Allocating and freeing tensor memory.
namespace sim {
namespace {

using std::uint32_t;

// Each CTA of a pair allocates for itself; as both make the same calls, both get the same columns.
bool take_is_paired(Decoder& decoder) {
  take_tcgen05_sync(decoder);
  decoder.take("b32");
  return take_tcgen05_group(decoder) == 2;
}

// The ISA lets a `cta_group::2` request wait for the peer's or not. Odd seeds make it wait.
bool awaits_peer(Warp& warp) {
  Cta& own = warp.cta();
  const Cta& peer = *ctas_of_group(warp, 2)[1 - own.rank() % 2];
  if (own.paired_requests_begun == own.paired_requests_ended) {
    ++own.paired_requests_begun;
    warp.cluster().wake();
  }
  return warp.cluster().launch().options.seed % 2 == 1 &&
         peer.paired_requests_begun < own.paired_requests_begun;
}

uint32_t column_count(Warp& warp, const Op& op, bool is_exclusive) {
  const uint32_t count = warp.uniform(op.args.back());
  if (count < 32 || count > kTmemColumns ||
      (is_exclusive ? count % 32 != 0 : !std::has_single_bit(count))) {
    throw Fault("tmem-allocation", fmt::format("the column count is {} but must be {}", count,
                                               is_exclusive ? "a multiple of 32, up to 512"
                                                            : "32, 64, 128, 256 or 512"));
  }
  return count;
}

void announce(Warp& warp, const TmemRequest& request) {
  warp.cta().paired_requests_ended = warp.cta().paired_requests_begun;
  warp.cluster().notify(&Observer::on_tmem_request, request);
  warp.cluster().wake();
}

constexpr const char* kAwaitsPeer = "waits for the other CTA of its pair to make the same request";

void decode_alloc(Decoder& decoder) {
  const bool is_exclusive = decoder.take("exclusive");
  const bool is_paired = take_is_paired(decoder);
  const AddressOperand result = decoder.address(decoder.take_space());
  decoder.read(ptx::kB32);
  const auto allocate = [=](Warp& warp, const Op& op) {
    const uint32_t count = column_count(warp, op, is_exclusive);
    const Target target =
        resolve(warp, op, first_lane(warp.active()), result, sizeof count, sizeof count);
    if (is_paired && awaits_peer(warp)) return Flow::block;
    const auto column = warp.cta().tmem().allocate(count, is_exclusive);
    if (!column) return Flow::block;
    std::memcpy(target.data, &*column, sizeof count);
    AccessLog(warp.site(op), Access::Kind::write).add(target.range(sizeof count)).publish();
    announce(warp, {.site = warp.site(op),
                    .kind = TmemRequest::Kind::alloc,
                    .column = *column,
                    .count = count,
                    .is_paired = is_paired,
                    .is_exclusive = is_exclusive});
    return Flow::next;
  };
  decoder.emit(allocate, Convergence::warp).explain_wait = [=](Warp& warp, const Op& op,
                                                               int lane) -> std::string {
    if (is_paired && awaits_peer(warp)) return kAwaitsPeer;
    if (is_exclusive) return "waits until no other columns of tensor memory are allocated";
    return fmt::format("waits for {} free columns of tensor memory",
                       warp.get(op.args.back(), lane));
  };
}

void decode_dealloc(Decoder& decoder) {
  const bool is_exclusive = decoder.take("exclusive");
  const bool is_paired = take_is_paired(decoder);
  decoder.read(ptx::kB32);
  decoder.read(ptx::kB32);
  const auto release = [=](Warp& warp, const Op& op) {
    const uint32_t count = column_count(warp, op, is_exclusive);
    const TmemAddress address(warp.uniform(op.args[0]));
    TensorMemory::require(address.lane, kTmemLanes, address.column, static_cast<int>(count));
    if (is_paired && awaits_peer(warp)) return Flow::block;
    AccessLog(warp.site(op), Access::Kind::write, Proxy::tensor)
        .as({.role = Role::freed})
        .add(cell_range(warp.cta().rank(), 0, kTmemLanes, address.column, static_cast<int>(count)))
        .publish();
    announce(warp, {.site = warp.site(op),
                    .kind = TmemRequest::Kind::dealloc,
                    .column = static_cast<uint32_t>(address.column),
                    .count = count,
                    .is_paired = is_paired,
                    .is_exclusive = is_exclusive});
    warp.cta().tmem().release(address.column, count);
    return Flow::next;
  };
  decoder.emit(release, Convergence::warp).explain_wait = [](Warp&, const Op&, int) {
    return kAwaitsPeer;
  };
}

void decode_relinquish(Decoder& decoder) {
  take_is_paired(decoder);
  decoder.emit(
      [](Warp& warp, const Op& op) {
        warp.cluster().notify(
            &Observer::on_tmem_request,
            TmemRequest{.site = warp.site(op), .kind = TmemRequest::Kind::relinquish});
      },
      Convergence::warp);
}

}  // namespace

InstructionGroup tmem_allocation_instructions() {
  return {{"tcgen05.alloc", decode_alloc},
          {"tcgen05.dealloc", decode_dealloc},
          {"tcgen05.relinquish_alloc_permit", decode_relinquish}};
}

}  // namespace sim
