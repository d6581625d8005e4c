#include "sim/memory/tensor_map.hpp"

#include <fmt/core.h>

namespace sim {
namespace {

std::optional<std::string> broken_im2col_rule(const TensorMap& map) {
  if (map.rank < 3) return "im2col needs a rank of 3 or more";
  if (map.pixels == 0 || map.pixels > 1024) return "it must copy 1 to 1024 pixels";
  const int limit = 1 << (map.corner_bits() - 1);
  for (int i = 0; i < map.rank - 2; ++i) {
    const auto [least, most] = std::minmax(map.lower_corner[i], map.upper_corner[i]);
    if (least < -limit || most >= limit)
      return fmt::format("at this rank, its corners must be from {} to {}", -limit, limit - 1);
    if (static_cast<std::int64_t>(map.extents[i + 1]) + map.upper_corner[i] <= map.lower_corner[i])
      return "its corners leave no pixel between them";
  }
  return std::nullopt;
}

}  // namespace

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
  if (kind == Kind::unknown) return "these 128 bytes did not come from the driver";
  if (rank < 1 || rank > kMaxRank) return "its rank must be from 1 to 5";
  if (element > Element::b6x16_p32 || swizzle_mode > 3 || swizzle_atomicity > 3 || interleave > 2 ||
      fills_with_nan > 1)
    return "its type, swizzle, interleave or fill does not exist";
  if (interleave != 0 && rank < 3) return "an interleaved tensor needs a rank of 3 or more";
  const bool is_padded = element > Element::b4x16;
  const std::uint64_t alignment = is_padded || interleave == 2 ? 32 : 16;
  if (address % alignment != 0)
    return fmt::format("its address must be a multiple of {}", alignment);
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 0 || extents[axis] > std::uint64_t{1} << 32)
      return fmt::format("extent {} must be from 1 to 2^32", axis);
    if (box[axis] == 0 || box[axis] > 256)
      return fmt::format("box extent {} must be from 1 to 256", axis);
    if (steps[axis] == 0 || steps[axis] > 8)
      return fmt::format("element stride {} must be from 1 to 8", axis);
    if (axis > 0 && (strides[axis - 1] % alignment != 0 || strides[axis - 1] >> 40 != 0)) {
      return fmt::format("stride {} must be a multiple of {} bytes below 2^40", axis, alignment);
    }
  }
  if (kind == Kind::im2col) {
    if (const auto rule = broken_im2col_rule(*this)) return rule;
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
  if (element == Element::b4x16 && extents[0] % 2 != 0)
    return "4-bit elements need an even extent along the first axis";
  if (is_padded && (box[0] != 128 || extents[0] % 128 != 0))
    return "padded elements need a box 128 wide, and an extent of a multiple of that";
  if (element == Element::b6x16_p32 && interleave != 0)
    return "6-bit elements cannot be interleaved";
  const bool has_padded_swizzle =
      swizzle_atomicity < 2 || (swizzle_atomicity == 3 && element == Element::b6x16_p32);
  if (is_padded && swizzle_mode != 0 && (swizzle_mode != 3 || !has_padded_swizzle))
    return "padded elements take only the swizzles 128B and 128B_ATOM_32B, and 6-bit ones "
           "128B_ATOM_64B";
  if (fills_with_nan != 0 && !element_type().is_float())
    return "only floating-point types can be filled with NaN";
  return std::nullopt;
}

}  // namespace sim
