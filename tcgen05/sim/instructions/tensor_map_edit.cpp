#include "sim/instructions/instruction_set.hpp"
#include "sim/memory/tensor_map.hpp"

// Editing a tensor map on the device, and publishing it to the TMA unit.
namespace sim {
namespace {

constexpr std::uint64_t kBytes = TensorMap::kBytes;

enum class Field : std::uint8_t {
  box_dim,
  global_dim,
  global_stride,
  element_stride,  // These four take an axis.
  global_address,
  rank,
  elemtype,
  interleave_layout,
  swizzle_mode,
  swizzle_atomicity,
  fill_mode,
};

// A value that is too large saturates and does not wrap, so that the map's next use is refused.
template <class T>
void set(T& field, std::uint64_t value) {
  field =
      static_cast<T>(std::min<std::uint64_t>(value, (std::uint64_t{2} << (8 * sizeof(T) - 1)) - 1));
}

void replace(TensorMap& map, Field field, int axis, std::uint64_t value) {
  switch (field) {
    case Field::box_dim: return set(map.box[axis], value);
    case Field::global_dim: return set(map.extents[axis], value);
    case Field::global_stride: return set(map.strides[axis], value);
    case Field::element_stride: return set(map.steps[axis], value);
    case Field::global_address: return set(map.address, value);
    case Field::rank: return set(map.rank, value + 1);
    case Field::elemtype: return set(map.element, value);
    case Field::interleave_layout: return set(map.interleave, value);
    case Field::swizzle_mode: return set(map.swizzle_mode, value);
    case Field::swizzle_atomicity: return set(map.swizzle_atomicity, value);
    case Field::fill_mode: return set(map.fills_with_nan, value);
  }
}

void log_write(const Site& site, const Target& map) {
  Range bytes = map.range(kBytes);
  if (std::has_single_bit(site.lanes)) bytes.threads = site.lanes;
  AccessLog(site, Access::Kind::write).as({.role = Role::tensor_map}).add(bytes).publish();
}

void decode_replace(Decoder& decoder) {
  decoder.take_one({"tile"});
  decoder.take_one({"b1024"});
  const auto field = static_cast<Field>(decoder.take_one(
      {"box_dim", "global_dim", "global_stride", "element_stride", "global_address", "rank",
       "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"}));
  const AddressOperand address = decoder.address(decoder.take_space());
  const std::int64_t axis = field <= Field::element_stride ? decoder.next_immediate() : 0;
  decoder.require(axis >= 0 && axis < TensorMap::kMaxRank - (field == Field::global_stride ? 1 : 0),
                  "a tensor map has no such axis");
  decoder.read(decoder.take_type());
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const Target target = resolve(warp, op, lane, address, kBytes, 64);
      if (target.space == Space::param)
        throw Fault("illegal-operand", "a kernel's parameters cannot be written");
      TensorMap::Bytes bytes;
      target.read(warp.cluster(), &bytes, kBytes);
      TensorMap map = TensorMap::decode(bytes);
      replace(map, field, static_cast<int>(axis), warp.bits(op.args.back(), lane));
      target.write(warp.cluster(), map.encode().data(), kBytes);
      log_write(warp.site(op, lane), target);
    }
  });
}

void decode_publish(Decoder& decoder) {
  for (const char* modifier : {"tensormap::generic", "sync", "aligned"})
    decoder.take_one({modifier});
  const MemoryOrder order = decoder.take_ordering();
  const AddressOperand to = decoder.address(decoder.take_space());
  const AddressOperand from = decoder.address(decoder.take_space());
  decoder.require(decoder.next_immediate() == kBytes, "its size must be 128");
  decoder.emit(
      [=](Warp& warp, const Op& op) {
        const int lane = first_lane(warp.active());
        const Target source = resolve(warp, op, lane, from, kBytes, 64);
        const Target destination = resolve(warp, op, lane, to, kBytes, 64);
        TensorMap::Bytes map;
        source.read(warp.cluster(), &map, kBytes);
        destination.write(warp.cluster(), &map, kBytes);
        AccessLog(warp.site(op), Access::Kind::read).add(source.range(kBytes)).publish();
        log_write(warp.site(op), destination);
        warp.announce(op, Sync::Kind::tensor_map_release, 0, order);
      },
      Convergence::warp);
}

}  // namespace

InstructionGroup tensor_map_instructions() {
  return {{"tensormap.replace", decode_replace}, {"tensormap.cp_fenceproxy", decode_publish}};
}

}  // namespace sim
