#include <cstring>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/reduction.hpp"

namespace sim {
namespace {

// Its args are the results (atom only), the address, the operands, and the replacement (cas only).
struct Atomic {
  Reduction reduction;
  AddressOperand address;
  int elements;
  MemoryOrder order;
  bool is_flag;  // It may synchronise; a relaxed sum of floats never does.
  bool is_wide;  // It has 128 bits, more than `reduction` handles.

  static constexpr int kMaxBytes = 16;

  void update(Warp& warp, const Op& op, int lane, const Target& target) const {
    const std::size_t size = reduction.bits / 8;
    Reduction here = reduction;
    here.is_global = target.space == Space::global;
    std::uint64_t old[8] = {};
    for (int i = 0; i < elements; ++i) {
      std::byte* element = target.data + i * size;
      std::memcpy(&old[i], element, size);
      const std::uint64_t updated = here(old[i], warp.bits(op.args[address.arg + 1 + i], lane),
                                         warp.bits(op.args.back(), lane));
      if (std::memcmp(element, &updated, size) != 0) warp.cluster().note_progress();
      std::memcpy(element, &updated, size);
    }
    for (int i = 0; i < address.arg; ++i) warp.set_bits(op.args[i], lane, old[i]);
  }

  void exchange_wide(Warp& warp, const Op& op, int lane, const Target& target) const {
    __uint128_t old = 0;
    std::memcpy(&old, target.data, sizeof old);
    const __uint128_t replacement = read_wide(warp, op.args.back(), lane);
    const bool replaces = reduction.operation == Reduction::Operation::exch ||
                          old == read_wide(warp, op.args[address.arg + 1], lane);
    if (replaces && replacement != old) {
      std::memcpy(target.data, &replacement, sizeof replacement);
      warp.cluster().note_progress();
    }
    write_wide(warp, op.args[0], lane, old);
  }

  Flow operator()(Warp& warp, const Op& op) const {
    if (must_run_between_rounds(warp, op, address)) return Flow::defer;
    const std::size_t bytes = is_wide ? sizeof(__uint128_t) : elements * reduction.bits / 8;
    AccessLog log(warp.site(op), Access::Kind::update);
    std::byte found[kWarpLanes][kMaxBytes];
    for (const int lane : warp.lanes()) {
      const Target target = resolve(warp, op, lane, address, bytes, bytes);
      std::memcpy(found[lane], target.data, bytes);
      log.add(target.range(bytes), lane, false, found[lane]);
      is_wide ? exchange_wide(warp, op, lane, target) : update(warp, op, lane, target);
    }
    // A red observes nothing, and ptxas makes one of a relaxed atom whose result is unused.
    const bool observes = address.arg > 0 && (order.acquires || op.args[0].written);
    if (is_flag && observes) log.announce(Sync::Kind::flag_read, order);
    log.as({.is_strong = true, .scope = order.scope, .caching = Caching::l2}).publish();
    if (is_flag) log.announce(Sync::Kind::flag_update, order);
    return Flow::next;
  }
};

template <bool kReturnsOld>
void decode_atomic(Decoder& decoder) {
  const MemoryOrder order = decoder.take_ordering(MemoryOrder::relaxed(Scope::gpu));
  decoder.take("noftz");
  const bool has_policy = decoder.take_cache_hints();
  const int elements = decoder.take_vector();
  const auto operation = Reduction::take_operation(decoder);
  const ptx::Type type = decoder.take_type();
  const bool is_wide = type == ptx::kB128;
  const bool exchanges =
      operation == Reduction::Operation::exch || operation == Reduction::Operation::cas;
  decoder.require(!is_wide || (kReturnsOld && exchanges && elements == 1),
                  "only atom.exch and atom.cas take 128 bits");
  decoder.require(elements * type.bytes() <= Atomic::kMaxBytes, "it updates more than 16 bytes");
  const auto next_vector = [&] {
    const auto parts = decoder.next_parts();
    decoder.require(std::ssize(parts) == elements, "its vector has the wrong length");
    return parts;
  };

  if (kReturnsOld) {
    for (const ptx::Operand& result : next_vector()) decoder.write(result, type);
  }
  const AddressOperand address = decoder.address(decoder.take_space());
  for (const ptx::Operand& operand : next_vector()) decoder.read(operand, type);
  if (operation == Reduction::Operation::cas) decoder.read(type);
  if (has_policy) decoder.next();
  decoder.emit(Atomic{.reduction = {operation, is_wide ? ptx::kB64 : type},
                      .address = address,
                      .elements = elements,
                      .order = order,
                      .is_flag = !type.is_float() || order.acquires || order.releases,
                      .is_wide = is_wide});
}

}  // namespace

InstructionGroup atomic_instructions() {
  return {{"atom", decode_atomic<true>}, {"red", decode_atomic<false>}};
}

}  // namespace sim
