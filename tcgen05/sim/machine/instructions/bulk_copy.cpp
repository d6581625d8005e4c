#include <fmt/core.h>

#include <cstring>
#include <memory>

#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/mbarrier.hpp"
#include "sim/machine/tensor_map.hpp"

// The copies of the TMA unit: runs of bytes, and boxes of tensors.
namespace sim {
namespace {

using std::uint32_t;
using Bytes = std::vector<std::byte>;

constexpr uint32_t kChunk = 16;
constexpr uint32_t kBoxAlignment = 128;

// Bytes of shared memory in the order that a copy sees them.
struct SharedSpan {
  Target start;
  uint32_t bytes;
  Swizzle swizzle;

  [[nodiscard]] std::byte* chunk(uint32_t offset) const {
    return start.cta->shared(swizzle(static_cast<uint32_t>(start.address) + offset), kChunk);
  }

  void write(const Bytes& data) const {
    for (uint32_t offset = 0; offset < bytes; offset += kChunk)
      std::memcpy(chunk(offset), &data[offset], kChunk);
  }

  [[nodiscard]] Bytes read() const {
    Bytes data(bytes);
    for (uint32_t offset = 0; offset < bytes; offset += kChunk)
      std::memcpy(&data[offset], chunk(offset), kChunk);
    return data;
  }
};

SharedSpan shared_span(Warp& warp, const Op& op, int lane, const AddressOperand& address,
                       uint32_t bytes, uint32_t alignment, Swizzle swizzle = {}) {
  const Target start = resolve(warp, op, lane, address, bytes, alignment);
  if (start.space != Space::shared)
    throw Fault("illegal-operand", "the copy's address must be in shared memory");
  return {.start = start, .bytes = bytes, .swizzle = swizzle};
}

// `[map, {x, y, ...}]`
struct BoxOperand {
  AddressOperand map;
  int rank;

  [[nodiscard]] std::shared_ptr<const TensorBox> find(Warp& warp, const Op& op, int lane) const {
    TensorMap contents;
    std::memcpy(&contents, resolve(warp, op, lane, map, sizeof contents, 64).data, sizeof contents);
    std::array<std::int32_t, TensorMap::kMaxRank> origin{};
    for (int axis = 0; axis < rank; ++axis)
      origin[axis] = warp.get<std::int32_t>(op.args[map.arg + 1 + axis], lane);
    return std::make_shared<const TensorBox>(contents, origin, rank,
                                             *warp.cluster().launch().memory);
  }
};

BoxOperand take_box(Decoder& decoder) {
  decoder.take("tile");
  const int rank = 1 + decoder.take_one({"1d", "2d", "3d", "4d", "5d"});
  const ptx::Operand& operand = decoder.next();
  const AddressOperand map = decoder.address(operand, Space::generic);
  decoder.require(operand.parts.size() == 2 && std::ssize(operand.parts[1].parts) == rank,
                  "it needs a coordinate for each axis");
  for (const ptx::Operand& coordinate : operand.parts[1].parts) decoder.read(coordinate, ptx::kB32);
  return {.map = map, .rank = rank};
}

// The operands that say which CTAs receive a load, and where it signals.
struct Delivery {
  AddressOperand barrier;
  int mask_arg;  // -1 without multicast.
  bool may_signal_peer;

  // Returns the last of the operations, one for each receiver.
  Operation issue(const Site& site, const SharedSpan& span,
                  const std::function<Bytes()>& fetch) const {
    Warp& warp = *site.warp;
    const int lane = first_lane(site.lanes);
    const Mbarrier named(warp, *site.op, lane, barrier);
    const uint32_t receivers = mask_arg < 0
                                   ? 1U << span.start.cta->rank()
                                   : warp.get<std::uint16_t>(site.op->args[mask_arg], lane);
    Operation operation{.site = site};
    for (const int rank : SetBits(receivers)) {
      const SharedSpan destination{.start = span.start.in(warp.cluster().cta(rank), span.bytes),
                                   .bytes = span.bytes,
                                   .swizzle = span.swizzle};
      const int signalled = may_signal_peer ? (rank & ~1) | (named.owner().rank() & 1) : rank;
      const Mbarrier done = mask_arg < 0 ? named : named.in(warp.cluster().cta(signalled));
      // The old contents may vanish at any time from now on, so a late reader must not find them.
      destination.write(Bytes(span.bytes, kPoison));
      operation = warp.issue(site, Unit::bulk_load, [=](const Operation& self) {
        destination.write(fetch());
        done.complete_bytes(self.site, destination.bytes, self.id);
      });
      AccessLog(operation, Access::Kind::write, Proxy::async)
          .add(destination.start.range(span.bytes))
          .publish();
    }
    return operation;
  }
};

Delivery take_delivery(Decoder& decoder, Space space) {
  const bool may_signal_peer = decoder.take_cta_group() == 2;
  return {.barrier = decoder.address(may_signal_peer ? Space::shared_cluster : space),
          .mask_arg = decoder.take("multicast::cluster") ? decoder.read(ptx::kB16) : -1,
          .may_signal_peer = may_signal_peer};
}

void issue_store(const Site& site, const SharedSpan& source,
                 const std::function<void(const Bytes&)>& deliver) {
  const Operation operation =
      site.warp->issue(site, Unit::bulk_store, [=](const Operation&) { deliver(source.read()); });
  AccessLog(operation, Access::Kind::read, Proxy::async)
      .add(source.start.range(source.bytes))
      .publish();
}

// Each active thread makes a copy of its own, by `copy(site, lane)`.
void emit_per_thread(Decoder& decoder, const auto& copy) {
  if (decoder.take_cache_hints()) decoder.next();
  decoder.emit([copy](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes())
      copy(Site{.warp = &warp, .op = &op, .lanes = lane_bit(lane)}, lane);
  });
}

bool take_is_store(Decoder& decoder) {
  return decoder.take_one({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
}

void decode_bytes(Decoder& decoder) {
  const bool is_store = take_is_store(decoder);
  const AddressOperand to = decoder.address(decoder.take_space());
  const AddressOperand from = decoder.address(decoder.take_space());
  const int size_arg = decoder.read(ptx::kB32);
  const Delivery delivery = is_store ? Delivery{} : take_delivery(decoder, to.space);
  emit_per_thread(decoder, [=](const Site& site, int lane) {
    Warp& warp = *site.warp;
    const uint32_t bytes = warp.get(site.op->args[size_arg], lane);
    if (bytes % kChunk != 0)
      throw Fault("illegal-operand",
                  fmt::format("a bulk copy's size is {} but must be a multiple of 16", bytes));
    const Target other = resolve(warp, *site.op, lane, is_store ? to : from, bytes, kChunk);
    const SharedSpan span = shared_span(warp, *site.op, lane, is_store ? from : to, bytes, kChunk);
    if (is_store) {
      issue_store(site, span, [=](const Bytes& data) { std::ranges::copy(data, other.data); });
    } else {
      const Operation operation =
          delivery.issue(site, span, [=] { return Bytes(other.data, other.data + bytes); });
      AccessLog(operation, Access::Kind::read, Proxy::async).add(other.range(bytes)).publish();
    }
  });
}

void decode_box_store(Decoder& decoder) {
  decoder.take_one({"global"});
  const BoxOperand to = take_box(decoder);
  const AddressOperand from = decoder.address(decoder.take_space());
  emit_per_thread(decoder, [=](const Site& site, int lane) {
    const auto box = to.find(*site.warp, *site.op, lane);
    issue_store(site,
                shared_span(*site.warp, *site.op, lane, from, box->bytes(), kBoxAlignment,
                            box->map().swizzle()),
                [box](const Bytes& data) {
                  box->for_each_run([&](std::uint64_t address, uint32_t offset, uint32_t size) {
                    std::memcpy(GlobalMemory::storage(address), &data[offset], size);
                  });
                });
  });
}

void decode_box(Decoder& decoder) {
  if (take_is_store(decoder)) {
    decode_box_store(decoder);
    return;
  }
  decoder.take_one({"global"});
  const AddressOperand to = decoder.address(decoder.take_space());
  const BoxOperand from = take_box(decoder);
  emit_per_thread(
      decoder, [to, from, delivery = take_delivery(decoder, to.space)](const Site& site, int lane) {
        const auto box = from.find(*site.warp, *site.op, lane);
        delivery.issue(site,
                       shared_span(*site.warp, *site.op, lane, to, box->bytes(), kBoxAlignment,
                                   box->map().swizzle()),
                       [box] { return box->gather(); });
      });
}

void decode_prefetch(Decoder& decoder) {
  decoder.take_any({"1d", "2d", "3d", "4d", "5d"});
  for (const char* modifier : {"tensor", "L2", "global", "tile"}) decoder.take(modifier);
  decoder.take_cache_hints();
  ignore_operands(decoder);
}

}  // namespace

InstructionGroup bulk_copy_instructions() {
  return {{"cp.async.bulk", decode_bytes},
          {"cp.async.bulk.tensor", decode_box},
          {"cp.async.bulk.prefetch", decode_prefetch}};
}

}  // namespace sim
