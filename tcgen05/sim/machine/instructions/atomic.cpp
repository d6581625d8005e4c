#include <cstring>

#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/instructions/reduction.hpp"

namespace sim {
namespace {

// Its args are the results (atom only), the address, the operands, and the replacement (cas only).
struct Atomic {
  Reduction reduction;
  AddressOperand address;
  int elements;
  bool releases;

  Flow operator()(Warp& warp, const Op& op) const {
    if (must_run_between_rounds(warp, op, address)) return Flow::defer;
    const std::size_t size = reduction.bits / 8;
    AccessLog log(warp.site(op), Access::Kind::update);
    std::uint64_t flags = 0;
    for (const int lane : warp.lanes()) {
      const Target target = resolve(warp, op, lane, address, elements * size, elements * size);
      log.add(target.range(elements * size), lane);
      flags |= flag_bit(target);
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
    log.as({.is_strong = true}).publish();
    if (address.arg > 0) warp.announce(op, Sync::Kind::flag_read, flags);
    if (releases || warp.has_fenced) warp.announce(op, Sync::Kind::flag_write, flags);
    return Flow::next;
  }
};

template <bool kReturnsOld>
void decode_atomic(Decoder& decoder) {
  const bool releases = decoder.take_ordering().releases;
  decoder.take("noftz");
  const bool has_policy = decoder.take_cache_hints();
  const int elements = decoder.take_vector();
  const auto operation = Reduction::take_operation(decoder);
  const ptx::Type type = decoder.take_type();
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
  decoder.emit(Atomic{.reduction = {operation, type},
                      .address = address,
                      .elements = elements,
                      .releases = releases});
}

}  // namespace

InstructionGroup atomic_instructions() {
  return {{"atom", decode_atomic<true>}, {"red", decode_atomic<false>}};
}

}  // namespace sim
