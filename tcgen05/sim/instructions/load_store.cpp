#include <algorithm>
#include <cstring>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

using std::uint64_t;

// A plain ld or st. Its registers are args[first] on.
struct Transfer {
  AddressOperand address;
  int first;
  int elements;
  int element_bytes;
  bool is_signed;
  MemoryOrder order;
  Caching caching;

  static constexpr int kMaxBytes = 32;

  [[nodiscard]] uint64_t bytes() const { return static_cast<uint64_t>(elements) * element_bytes; }
  [[nodiscard]] View view() const {
    return {.is_strong = order.is_strong,
            .scope = order.scope,
            .caching = order.is_strong ? Caching::l2 : caching};
  }

  Flow load(Warp& warp, const Op& op) const {
    if (order.is_strong && must_run_between_rounds(warp, op, address)) return Flow::defer;
    AccessLog log(warp.site(op), Access::Kind::read);
    for (const int lane : warp.lanes()) {
      const Target source = resolve(warp, op, lane, address, bytes(), bytes());
      log.add(source.range(bytes()), lane);
      std::byte buffered[kMaxBytes];
      const std::byte* data = source.data;
      if (warp.cluster().stores().may_hold(source.address, bytes())) {
        source.read(warp.cluster(), buffered, bytes());
        data = buffered;
      }
      for (int i = 0; i < elements; ++i) {
        uint64_t halves[2] = {};
        std::memcpy(halves, data + static_cast<std::ptrdiff_t>(i) * element_bytes, element_bytes);
        warp.set_bits(op.args[first + i], lane,
                      is_signed ? extend(halves[0], 8 * element_bytes, true) : halves[0]);
        if (element_bytes == 16) warp.set_bits(op.args[first + i], lane + kWarpLanes, halves[1]);
      }
    }
    if (order.is_strong) log.announce(Sync::Kind::flag_read, order);
    log.as(view()).publish();
    return order.is_strong ? Flow::yield : Flow::next;  // A strong load is likely to be a poll.
  }

  Flow store(Warp& warp, const Op& op) const {
    if (order.is_strong && must_run_between_rounds(warp, op, address)) return Flow::defer;
    AccessLog log(warp.site(op), Access::Kind::write);
    std::byte values[kWarpLanes][kMaxBytes];
    for (const int lane : warp.lanes()) {
      const Target destination = resolve(warp, op, lane, address, bytes(), bytes());
      if (destination.space == Space::param)
        throw Fault("illegal-operand", "a kernel's parameters cannot be written");
      if (destination.space != Space::local) warp.cluster().note_progress();
      for (int i = 0; i < elements; ++i) {
        const Arg& value = op.args[first + i];
        const uint64_t halves[2] = {warp.bits(value, lane),
                                    element_bytes == 16 ? warp.bits(value, lane + kWarpLanes) : 0};
        std::memcpy(&values[lane][static_cast<std::ptrdiff_t>(i) * element_bytes], halves,
                    element_bytes);
      }
      const bool unchanged = destination.space == Space::shared && log.wants(Space::shared) &&
                             std::memcmp(destination.data, values[lane], bytes()) == 0;
      destination.write(warp.cluster(), values[lane], bytes());
      log.add(destination.range(bytes()), lane, unchanged, values[lane]);
    }
    log.as(view()).publish();
    if (order.is_strong) log.announce(Sync::Kind::flag_write, order);
    return Flow::next;
  }
};

template <bool kLoads>
void decode_transfer(Decoder& decoder) {
  const Space space = decoder.take_space();
  const ptx::Type type = decoder.take_type();
  const Caching caching = decoder.take_caching();
  const bool has_policy = decoder.take_cache_hints();
  Transfer transfer{.address = {},
                    .first = kLoads ? 0 : 1,
                    .elements = decoder.take_vector(),
                    .element_bytes = type.bytes(),
                    .is_signed = type.is_signed(),
                    .order = decoder.take_ordering(),
                    .caching = caching};
  decoder.require(transfer.bytes() <= Transfer::kMaxBytes, "it moves more than 32 bytes");
  if (!kLoads) transfer.address = decoder.address(space);
  const auto registers = decoder.next_parts();
  decoder.require(std::ssize(registers) == transfer.elements, "its vector has the wrong length");
  for (const ptx::Operand& operand : registers) {
    kLoads ? decoder.write(operand, type, Decoder::Width::at_least)
           : decoder.read(operand, type, Decoder::Width::at_least);
  }
  if (kLoads) transfer.address = decoder.address(space);
  if (has_policy) decoder.next();
  decoder.emit([transfer](Warp& warp, const Op& op) {
    return kLoads ? transfer.load(warp, op) : transfer.store(warp, op);
  });
}

void decode_clear(Decoder& decoder) {
  decoder.take("weak");
  const AddressOperand address = decoder.address(decoder.take_space());
  decoder.read(decoder.next(), ptx::kB32, Decoder::Width::at_least);
  decoder.require(decoder.next_immediate() == 0, "it can only store zeroes");
  decoder.emit([=](Warp& warp, const Op& op) {
    AccessLog log(warp.site(op), Access::Kind::write);
    for (const int lane : warp.lanes()) {
      const uint64_t bytes = warp.bits(op.args.back(), lane);
      const Target target =
          resolve(warp, op, lane, address, std::min<uint64_t>(bytes, UINT32_MAX), 8);
      if (target.space != Space::shared || bytes % 8 != 0)
        throw Fault("illegal-operand", "st.bulk clears a multiple of 8 bytes of shared memory");
      std::fill_n(target.data, bytes, std::byte{0});
      log.add(target.range(bytes), lane);
    }
    log.publish();
  });
}

// The ISA leaves the bytes indeterminate, so they become poison.
void decode_discard(Decoder& decoder) {
  constexpr std::int64_t kLineBytes = 128;
  decoder.take_one({"L2"});
  const AddressOperand address = decoder.address(decoder.take_space());
  decoder.require(decoder.next_immediate() == kLineBytes, "its size must be 128");
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const Target target = resolve(warp, op, lane, address, kLineBytes, kLineBytes);
      if (target.space != Space::global)
        throw Fault("illegal-operand", "discard takes an address of global memory");
      target.write(warp.cluster(), std::vector(kLineBytes, kPoison).data(), kLineBytes);
    }
  });
}

void decode_prefetch(Decoder& decoder) {
  decoder.take_space();
  decoder.take_any({"L1", "L2", "tensormap"});
  decoder.take_cache_hints();
  ignore_operands(decoder);
}

}  // namespace

InstructionGroup load_store_instructions() {
  return {{"ld", decode_transfer<true>},  {"ldu", decode_transfer<true>},
          {"st", decode_transfer<false>}, {"prefetch", decode_prefetch},
          {"prefetchu", decode_prefetch}, {"applypriority", decode_prefetch},
          {"discard", decode_discard},    {"st.bulk", decode_clear}};
}

}  // namespace sim
