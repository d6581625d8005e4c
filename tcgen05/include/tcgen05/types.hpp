/// @file
/// The types that descriptors, layouts and wrappers share. Plain C++20.
#pragma once

#include <cstdint>
#include <string_view>

#include <tcgen05/detail/config.hpp>

/// @cond
// Declared here, since the toolkit's headers are slow to compile.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp4_e2m1;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
/// @endcond

/// Wrappers for Blackwell's tensor-core instructions, their descriptors and their companions.
namespace tcgen05 {

/// An element type. Those narrower than a byte are packed densely, unless a use says otherwise.
enum class Type : std::uint8_t {
  fp32,
  tf32,
  fp16,
  bf16,
  e4m3,
  e5m2,
  e2m3,
  e3m2,
  e2m1,
  s32,
  s8,
  u8,
  s1z4m11,  ///< A sign, four zeros and 11 bits of magnitude, which only sm_107 multiplies.
};

/// Every Type.
inline constexpr Type kTypes[] = {Type::fp32, Type::tf32, Type::fp16,   Type::bf16, Type::e4m3,
                                  Type::e5m2, Type::e2m3, Type::e3m2,   Type::e2m1, Type::s32,
                                  Type::s8,   Type::u8,   Type::s1z4m11};

/// The index that is contiguous in an operand: K, or M (for A) and N (for B).
enum class Major : std::uint8_t { k, mn };

/// A shared-memory swizzle, named by the width of the row whose 16-byte atoms it permutes.
enum class Swizzle : std::uint8_t {
  none,
  bytes32,
  bytes64,
  bytes128,
  bytes128_atom32,  ///< With 32-byte atoms: for MN-major 32-bit operands, and on Blackwell only.
};

/// Whether an instruction involves one CTA or a pair. A kernel uses one value throughout.
enum class CtaGroup : std::uint8_t { one = 1, two = 2 };

/// The CTAs of a cluster that a multicast reaches.
struct CtaMask {
  std::uint16_t bits;  ///< Bit `r` stands for rank `r`.
};

/// Whether an MMA adds to its destination or overwrites it.
enum class Accumulate : bool { no, yes };

/// Lanes by bits that one repeat of `tcgen05.ld` or `st` moves. With `k32x32b`, thread `t` has lane
/// `t`, and a register for each column.
enum class Shape : std::uint8_t { k32x32b, k16x64b, k16x128b, k16x256b, k16x32bx2 };

/// The storage width of an element.
TCGEN05_HOST_DEVICE constexpr int bits_of(Type type) {
  switch (type) {
    case Type::fp32:
    case Type::s32:
    case Type::tf32: return 32;
    case Type::fp16:
    case Type::s1z4m11:
    case Type::bf16: return 16;
    case Type::e4m3:
    case Type::s8:
    case Type::u8:
    case Type::e5m2: return 8;
    case Type::e2m3:
    case Type::e3m2: return 6;
    case Type::e2m1: return 4;
  }
  return 0;
}

/// The width in bytes of a swizzled row; 16 without a swizzle.
TCGEN05_HOST_DEVICE constexpr int row_bytes(Swizzle swizzle) {
  return swizzle == Swizzle::bytes128_atom32 ? 128 : 16 << static_cast<int>(swizzle);
}

/// The bytes that a swizzle keeps together.
TCGEN05_HOST_DEVICE constexpr int atom_bytes(Swizzle swizzle) {
  return swizzle == Swizzle::bytes128_atom32 ? 32 : 16;
}

namespace detail {
TCGEN05_HOST_DEVICE constexpr Type type_tag(const float* /*tag*/) { return Type::fp32; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const std::int32_t* /*tag*/) { return Type::s32; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const std::int8_t* /*tag*/) { return Type::s8; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const std::uint8_t* /*tag*/) { return Type::u8; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const __half* /*tag*/) { return Type::fp16; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const __nv_bfloat16* /*tag*/) { return Type::bf16; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const __nv_fp8_e4m3* /*tag*/) { return Type::e4m3; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const __nv_fp8_e5m2* /*tag*/) { return Type::e5m2; }
TCGEN05_HOST_DEVICE constexpr Type type_tag(const __nv_fp4_e2m1* /*tag*/) { return Type::e2m1; }

template <class T>
concept HasTypeTag = requires(const T* tag) { detail::type_tag(tag); };

template <class T>
TCGEN05_HOST_DEVICE constexpr Type type_of() {
  static_assert(HasTypeTag<T>,
                "the element type must be float, __half, __nv_bfloat16, __nv_fp8_e4m3, "
                "__nv_fp8_e5m2, __nv_fp4_e2m1, std::int32_t, std::int8_t or std::uint8_t");
  return type_tag(static_cast<const T*>(nullptr));
}
}  // namespace detail

/// The element type that a C++ type stands for.
template <class T>
inline constexpr Type kTypeOf = detail::type_of<T>();

/// The type's spelling, such as "bf16".
constexpr std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"fp32", "tf32", "fp16", "bf16", "e4m3", "e5m2",   "e2m3",
                                         "e3m2", "e2m1", "s32",  "s8",   "u8",   "s1z4m11"};
  return kNames[static_cast<int>(type)];
}

/// The lanes of tensor memory (TMEM) that a CTA sees.
inline constexpr int kTmemLanes = 128;
/// The 32-bit cells in each lane.
inline constexpr int kTmemColumns = 512;

/// An address in tensor memory. Trivial, so that it can be a `__shared__` variable.
struct Address {
  std::uint32_t bits;  ///< `lane << 16 | column`

  /// The lane, 0 to 127.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int lane() const {
    return static_cast<int>(bits >> 16);
  }
  /// The column, 0 to 511.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int column() const {
    return static_cast<int>(bits & 0xFFFF);
  }
  /// The address that many lanes and columns further on.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Address offset(int lanes, int columns) const {
    return {bits + static_cast<std::uint32_t>((lanes << 16) + columns)};
  }
};

}  // namespace tcgen05
