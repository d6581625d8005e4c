#include <cstring>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/reduction.hpp"
#include "sim/units/mbarrier.hpp"

// st.async and red.async, which send a few bytes to a CTA of the cluster and count them on its
// mbarrier.
namespace sim {
namespace {

// Its args are the address, the values, and the barrier.
struct RemoteStore {
  AddressOperand address;
  AddressOperand barrier;
  int element_bytes;
  std::optional<Reduction> reduction;

  void operator()(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) {
      std::vector<std::byte> data(static_cast<std::size_t>(barrier.arg - 1) * element_bytes);
      for (int i = 1; i < barrier.arg; ++i) {
        const std::uint64_t value = warp.bits(op.args[i], lane);
        std::memcpy(&data[static_cast<std::size_t>(i - 1) * element_bytes], &value, element_bytes);
      }
      const Target to = resolve(warp, op, lane, address, data.size(), data.size());
      const Operation operation = warp.issue(
          warp.site(op, lane), Unit::bulk_load,
          [=, *this, done = Mbarrier(warp, op, lane, barrier)](const Operation& self) {
            reduction ? reduction->apply(to.data, data) : void(std::ranges::copy(data, to.data));
            done.complete_bytes(self.site, static_cast<std::uint32_t>(data.size()), self.id,
                                MemoryOrder::release(Scope::cluster));
          });
      AccessLog(operation, reduction ? Access::Kind::update : Access::Kind::write, Proxy::generic,
                {.is_strong = reduction.has_value()})
          .add(to.range(data.size()))
          .publish();
    }
  }
};

template <bool kReduces>
void decode_remote_store(Decoder& decoder) {
  // The form for global memory is a release that does not hold its thread up.
  if (!decoder.take("mbarrier::complete_tx::bytes"))
    return find_instruction(kReduces ? "red" : "st").second(decoder);
  decoder.take_ordering();
  const Space space = decoder.take_space();
  const int elements = decoder.take_vector();
  const ptx::Type type = decoder.take_type();
  decoder.require(type.bits == 32 || type.bits == 64, "its elements must have 32 or 64 bits");
  const AddressOperand address = decoder.address(space);
  const auto values = decoder.next_parts();
  decoder.require(std::ssize(values) == elements, "its vector has the wrong length");
  for (const ptx::Operand& value : values) decoder.read(value, type);
  decoder.emit(RemoteStore{
      .address = address,
      .barrier = decoder.address(space),
      .element_bytes = type.bytes(),
      .reduction = kReduces ? std::optional(Reduction(Reduction::take_operation(decoder), type))
                            : std::nullopt});
}

}  // namespace

InstructionGroup remote_store_instructions() {
  return {{"st.async", decode_remote_store<false>}, {"red.async", decode_remote_store<true>}};
}

}  // namespace sim
