// A tensor map's bytes, which NVIDIA does not document. They are those that an H200's driver
// writes, and for Blackwell those that the CuTe DSL does.

#include <algorithm>
#include <bit>

#include "sim/memory/tensor_map.hpp"

namespace sim {
namespace {

using Element = TensorMap::Element;
using Words = std::array<std::uint32_t, TensorMap::kBytes / 4>;

struct Field {
  int word;
  int shift;
  int bits;

  [[nodiscard]] std::uint64_t largest() const { return (std::uint64_t{1} << bits) - 1; }
  [[nodiscard]] std::uint64_t get(const Words& words) const {
    return words[word] >> shift & largest();
  }
  void set(Words& words, std::uint64_t value) const { words[word] |= (value & largest()) << shift; }
};

constexpr Field kAddressLow{0, 0, 32};
constexpr Field kAddressHigh{1, 0, 32};
constexpr Field kIsIm2col{2, 0, 1};
constexpr Field kIsForBlackwell{2, 1, 1};
constexpr Field kUnused{2, 2, 2};
constexpr Field kRank{2, 4, 3};
constexpr Field kType{2, 7, 4};
constexpr Field kInterleave{2, 11, 2};
constexpr Field kSwizzle{2, 13, 2};
constexpr Field kFill{2, 15, 1};
constexpr Field kRoundsToTf32{2, 16, 1};
constexpr Field kPromotion{2, 17, 2};
constexpr Field kAtomicity{2, 19, 2};
constexpr Field kIsLarge{2, 21, 1};                                 // Only Blackwell has it.
constexpr Field stride_low(int axis) { return {3 + axis, 0, 32}; }  // In units of 16 bytes.
constexpr Field stride_high(int axis) { return {7, 4 * axis, 4}; }
constexpr Field extent_of(int axis) { return {8 + axis, 0, 32}; }  // These three are less 1.
constexpr Field step_of(int axis) { return {13, 3 * axis, 3}; }
constexpr Field box_of(int axis) {
  return axis == 0 ? Field{13, 24, 8} : Field{14, 8 * axis - 8, 8};
}
// These two follow from the others, and no instruction reads them.
constexpr Field kBoxBytes{16, 0, 32};
constexpr Field kSwizzlePeriod{18, 0, 32};

// A kernel may set a field to a value that its bits cannot hold, and a GPU cuts that short. These
// bits of the simulator's own remember it, so that a use of the map is refused until it is mended.
constexpr Field bad_stride(int axis) { return {15, axis, 1}; }
constexpr Field bad_extent(int axis) { return {15, 5 + axis, 1}; }
constexpr Field bad_step(int axis) { return {15, 10 + axis, 1}; }
constexpr Field bad_box(int axis) { return {15, 15 + axis, 1}; }

// For im2col, these take the place of the box's other axes and of those bits.
constexpr Field kPixels{15, 0, 10};  // Less 1.
constexpr Field corner_of(bool is_upper, int axis, int bits) {
  return {14, (is_upper ? 16 : 0) + axis * bits, bits};
}

constexpr std::uint64_t kLargeBytes = std::uint64_t{128} * 1024;
constexpr int kTf32Types = 2;  // They have a flag, and no codes of their own.

// Takes the fields of im2col out of the words, and leaves those of a tiled map.
void take_im2col(Words& words, TensorMap& map) {
  const int bits = map.corner_bits();
  const auto corner = [&](bool is_upper, int axis) {
    const int sign = 1 << (bits - 1);
    return static_cast<int>(corner_of(is_upper, axis, bits).get(words) ^ sign) - sign;
  };
  for (int axis = 0; axis < std::min<int>(map.rank, TensorMap::kMaxRank) - 2; ++axis) {
    map.lower_corner[axis] = corner(false, axis);
    map.upper_corner[axis] = corner(true, axis);
  }
  map.pixels = kPixels.get(words) + 1;
  words[14] = words[15] = 0;
}

void put_im2col(Words& words, const TensorMap& map) {
  words[14] = words[15] = 0;
  kPixels.set(words, map.pixels - 1);
  for (int axis = 0; axis < std::min<int>(map.rank, TensorMap::kMaxRank) - 2; ++axis) {
    corner_of(false, axis, map.corner_bits()).set(words, map.lower_corner[axis]);
    corner_of(true, axis, map.corner_bits()).set(words, map.upper_corner[axis]);
  }
}

Element element_of(std::uint64_t code, bool rounds_to_tf32) {
  const auto element = static_cast<Element>(code);
  if (rounds_to_tf32) return element == Element::f32_ftz ? Element::tf32_ftz : Element::tf32;
  return element <= Element::bf16 ? element : static_cast<Element>(code + kTf32Types);
}

int code_of(Element element) {
  if (element == Element::tf32) return static_cast<int>(Element::f32);
  if (element == Element::tf32_ftz) return static_cast<int>(Element::f32_ftz);
  return static_cast<int>(element) - (element > Element::bf16 ? kTf32Types : 0);
}

std::uint64_t box_bytes(const TensorMap& map) {
  if (map.element > Element::b6x16_p32) return 0;
  std::uint64_t bits = map.element_bits();
  if (map.kind == TensorMap::Kind::im2col) return bits * map.box[0] * map.pixels / 8;
  for (int axis = 0; axis < std::min<int>(map.rank, TensorMap::kMaxRank); ++axis)
    bits *= map.box[axis] / std::max<int>(map.steps[axis], 1);
  return bits / 8;
}

bool is_large(const TensorMap& map) {
  if (map.element > Element::b6x16_p32) return false;
  __uint128_t bytes = __uint128_t{map.extents[0]} * map.packed_bits() / 8;
  for (int axis = 1; axis < std::min<int>(map.rank, TensorMap::kMaxRank); ++axis)
    bytes = std::max(bytes, __uint128_t{map.extents[axis]} * map.strides[axis - 1]);
  return bytes >= kLargeBytes;
}

}  // namespace

TensorMap TensorMap::decode(const Bytes& bytes) {
  auto words = std::bit_cast<Words>(bytes);
  const auto small = [&](Field field) { return static_cast<std::uint8_t>(field.get(words)); };
  TensorMap map{.address = kAddressHigh.get(words) << 32 | kAddressLow.get(words),
                .rank = static_cast<std::uint8_t>(small(kRank) + 1),
                .element = element_of(small(kType), small(kRoundsToTf32) != 0),
                .interleave = small(kInterleave),
                .swizzle_mode = small(kSwizzle),
                .swizzle_atomicity = small(kAtomicity),
                .fills_with_nan = small(kFill),
                .promotion = small(kPromotion),
                .kind = small(kUnused) != 0 ? Kind::unknown : static_cast<Kind>(small(kIsIm2col)),
                .is_for_blackwell = small(kIsForBlackwell) != 0};
  if (map.kind == Kind::im2col) take_im2col(words, map);
  const auto count = [&](Field field, Field bad) {
    return small(bad) != 0 ? 0 : field.get(words) + 1;
  };
  for (int axis = 0; axis < kMaxRank; ++axis) {
    map.extents[axis] = count(extent_of(axis), bad_extent(axis));
    map.steps[axis] = count(step_of(axis), bad_step(axis));
    map.box[axis] = count(box_of(axis), bad_box(axis));
    if (axis + 1 == kMaxRank) break;
    map.strides[axis] = stride_high(axis).get(words) << 36 | stride_low(axis).get(words) << 4 |
                        small(bad_stride(axis));
  }
  return map;
}

TensorMap::Bytes TensorMap::encode() const {
  Words words{};
  const auto saturate = [&](Field field, std::uint64_t value) {
    field.set(words, std::min(value, field.largest()));
  };
  const auto count = [&](Field field, Field bad, std::uint64_t value) {
    field.set(words, value - 1);
    bad.set(words, value - 1 > field.largest() ? 1 : 0);
  };
  kAddressLow.set(words, address);
  kAddressHigh.set(words, address >> 32);
  saturate(kIsIm2col, kind == Kind::im2col ? 1 : 0);
  saturate(kIsForBlackwell, is_for_blackwell ? 1 : 0);
  saturate(kUnused, kind == Kind::unknown ? 1 : 0);
  saturate(kRank, rank - 1);
  saturate(kType, code_of(element));
  saturate(kRoundsToTf32, element == Element::tf32 || element == Element::tf32_ftz ? 1 : 0);
  saturate(kInterleave, interleave);
  saturate(kSwizzle, swizzle_mode);
  saturate(kAtomicity, swizzle_atomicity);
  saturate(kFill, fills_with_nan);
  saturate(kPromotion, promotion);
  saturate(kIsLarge, is_for_blackwell && is_large(*this) ? 1 : 0);
  saturate(kBoxBytes, box_bytes(*this));
  saturate(kSwizzlePeriod, swizzle_mode == 0 ? 16 : 128 << std::min<int>(swizzle_mode, 3));
  for (int axis = 0; axis < kMaxRank; ++axis) {
    count(extent_of(axis), bad_extent(axis), extents[axis]);
    count(step_of(axis), bad_step(axis), steps[axis]);
    count(box_of(axis), bad_box(axis), box[axis]);
    if (axis + 1 == kMaxRank) break;
    stride_low(axis).set(words, strides[axis] >> 4);
    stride_high(axis).set(words, strides[axis] >> 36);
    bad_stride(axis).set(words, strides[axis] % 16 != 0 || strides[axis] >> 40 != 0 ? 1 : 0);
  }
  if (kind == Kind::im2col) put_im2col(words, *this);
  return std::bit_cast<Bytes>(words);
}

}  // namespace sim
