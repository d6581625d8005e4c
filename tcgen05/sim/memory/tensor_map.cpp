#include "sim/memory/tensor_map.hpp"

#include <fmt/core.h>

namespace sim {

std::uint32_t TensorMap::element_bits() const {
  if (element < Element::b4x16) return element_type().bits;
  return element == Element::b4x16 ? 4 : 8;
}

std::uint32_t TensorMap::packed_bits() const {
  if (element <= Element::b4x16) return element_bits();
  return element == Element::b4x16_p64 ? 4 : 6;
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
  std::uint64_t box_bits = element_bits();
  for (int axis = 0; axis < rank; ++axis) box_bits *= (box[axis] + steps[axis] - 1) / steps[axis];
  // NVIDIA's manual omits this rule, which the driver of an H200 has.
  if (box_bits / 8 > std::uint64_t{228} * 1024) return "its box must not exceed 228 KiB";
  if (element > Element::b4x16 && (box[0] != 128 || extents[0] % 128 != 0 || address % 32 != 0))
    return "padded elements need a box 128 wide, an extent of a multiple of that, and an address "
           "of a multiple of 32";
  if (fills_with_nan != 0 && !element_type().is_float())
    return "only floating-point types can be filled with NaN";
  return std::nullopt;
}

}  // namespace sim
