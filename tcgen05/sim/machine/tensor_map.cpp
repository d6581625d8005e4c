#include "sim/machine/tensor_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/finding.hpp"
#include "sim/machine/launch.hpp"

namespace sim {
namespace {

using Element = TensorMap::Element;

void require_modelled(const TensorMap& map) {
  if (map.interleave != 0) throw Unsupported("interleaved tensor maps are not modelled");
  if (map.element > Element::b4x16)
    throw Unsupported("tensor maps of padded 4-bit and 6-bit elements are not modelled");
  if (map.swizzle_atomicity == 2)
    throw Unsupported("the swizzle that flips 8-byte halves is not modelled");
  if (!map.swizzle().is_none() && map.box[0] * map.element_bits() / 8 != map.swizzle().row_bytes) {
    throw Unsupported("a box that is narrower than its swizzle is not modelled");
  }
  if (map.element == Element::tf32 || map.element == Element::tf32_ftz)
    throw Unsupported("tensor maps that round to tf32 are not modelled");
  if (map.fills_with_nan != 0) throw Unsupported("tensor maps that fill with NaN are not modelled");
}

}  // namespace

std::uint32_t TensorMap::element_bits() const {
  if (element < Element::b4x16) return element_type().bits;
  return element == Element::b4x16 ? 4 : 8;
}

ptx::Type TensorMap::element_type() const {
  constexpr std::string_view kNames[] = {"u8",  "u16", "u32",  "s32", "u64", "s64", "f16", "f32",
                                         "f32", "f64", "bf16", "f32", "f32", "u8",  "u8",  "u8"};
  return ptx::find_type(kNames[static_cast<int>(element)]).value_or(ptx::kB32);
}

Swizzle TensorMap::swizzle() const {
  constexpr std::uint32_t kAtoms[] = {16, 32, 32, 64};
  return {.row_bytes = 16U << swizzle_mode,
          .atom_bytes = swizzle_mode == 3 ? kAtoms[swizzle_atomicity] : 16};
}

std::optional<std::string> TensorMap::broken_rule() const {
  if (magic != kMagic) return "these 128 bytes did not come from cuTensorMapEncodeTiled";
  if (rank < 1 || rank > kMaxRank) return "its rank must be from 1 to 5";
  if (element > Element::b6x16_p32 || swizzle_mode > 3 || swizzle_atomicity > 3)
    return "its type or swizzle does not exist";
  if (address % 16 != 0) return "its address must be a multiple of 16";
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 0 || extents[axis] > std::uint64_t{1} << 32)
      return fmt::format("extent {} must be from 1 to 2^32", axis);
    if (box[axis] == 0 || box[axis] > 256)
      return fmt::format("box extent {} must be from 1 to 256", axis);
    if (steps[axis] == 0 || steps[axis] > 8)
      return fmt::format("element stride {} must be from 1 to 8", axis);
    if (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0)) {
      return fmt::format("stride {} must be a multiple of 16 bytes below 2^40", axis);
    }
  }
  const std::uint32_t row_bits = box[0] * element_bits();
  if (interleave == 0 && row_bits % 128 != 0)
    return "its box's rows must be a multiple of 16 bytes";
  if (interleave == 0 && swizzle_mode != 0 && row_bits / 8 > swizzle().row_bytes)
    return "its box's rows must not be wider than its swizzle";
  if (fills_with_nan != 0 && !element_type().is_float())
    return "only floating-point types can be filled with NaN";
  return std::nullopt;
}

TensorBox::TensorBox(const TensorMap& map,
                     const std::array<std::int32_t, TensorMap::kMaxRank>& origin, int rank,
                     const GlobalMemory& memory)
    : map_(map) {
  if (const auto rule = map.broken_rule())
    throw Fault("illegal-tensor-map", "the tensor map is invalid: " + *rule);
  if (rank != map.rank)
    throw Fault("illegal-tensor-map",
                fmt::format("a copy of {} axes uses a map of {}", rank, map.rank));
  require_modelled(map);
  const std::int64_t bits = map.element_bits();
  if (origin[0] * bits % 128 != 0)
    throw Fault("misaligned-address",
                fmt::format("a box must begin on 16 bytes, which element {} does not", origin[0]));

  const std::int64_t first = std::max(origin[0], 0);
  const std::int64_t end = std::min<std::int64_t>(std::int64_t{origin[0]} + map.box[0],
                                                  static_cast<std::int64_t>(map.extents[0]));
  row_bytes_ = static_cast<std::uint32_t>(map.box[0] * bits / 8);
  skipped_bytes_ = static_cast<std::uint32_t>((first - origin[0]) * bits / 8);
  inside_bytes_ = static_cast<std::uint32_t>(std::max<std::int64_t>(end - first, 0) * bits / 8);

  rows_ = {inside_bytes_ == 0 ? 0 : map.address + first * bits / 8};
  for (int axis = 1; axis < rank; ++axis) {
    const std::vector<std::uint64_t> inner = std::exchange(rows_, {});
    for (std::int64_t at = origin[axis]; at < std::int64_t{origin[axis]} + map.box[axis];
         at += map.steps[axis]) {
      const bool inside = at >= 0 && std::cmp_less(at, map.extents[axis]);
      for (const std::uint64_t row : inner)
        rows_.push_back(inside && row != 0 ? row + at * map.strides[axis - 1] : 0);
      if (bytes() > kMaxSharedBytes)
        throw Fault("illegal-tensor-map", "the box is larger than shared memory");
    }
  }

  GlobalMemory::Allocation known;
  for_each_run([&](std::uint64_t address, std::uint32_t, std::uint32_t size) {
    if (!known.holds(address, size)) known = memory.require(address, size);
  });
}

std::vector<std::byte> TensorBox::gather() const {
  std::vector<std::byte> box(bytes());
  for_each_run([&](std::uint64_t address, std::uint32_t offset, std::uint32_t size) {
    std::memcpy(&box[offset], GlobalMemory::storage(address), size);
  });
  return box;
}

}  // namespace sim
