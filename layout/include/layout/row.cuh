/// @file
/// A thread's part of a matrix row, and its rounding to 16 or 8 bits. Works from sm_90 on.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include <tcgen05/cvt.cuh>
#include <tcgen05/require.hpp>

namespace layout {
namespace detail {

// Whether `count` values from `first` on lie among `size`. A negative `first` wraps, and fails.
TCGEN05_HOST_DEVICE constexpr bool fits(int first, int count, int size) {
  return static_cast<unsigned>(first) <= static_cast<unsigned>(size - count);
}

template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

}  // namespace detail

/// Consecutive values of one row, in one thread's registers.
template <int kCount>
struct Row {
  float values[kCount];  ///< Index them with constants only, or they move to local memory.

  /// A value.
  TCGEN05_DEVICE float& operator[](int i) { return values[i]; }
  /// A value.
  TCGEN05_DEVICE float operator[](int i) const { return values[i]; }
  /// The first value.
  TCGEN05_DEVICE float* begin() { return values; }
  /// The end of the values.
  TCGEN05_DEVICE float* end() { return values + kCount; }

  /// `kPart` of the values, from `first` on.
  template <int kPart>
  [[nodiscard]] TCGEN05_DEVICE Row<kPart> part(int first) const {
    static_assert(kPart <= kCount, "a part must not be wider than its row");
    tcgen05::require(detail::fits(first, kPart, kCount), "a part must lie within its row");
    Row<kPart> result;
#pragma unroll
    for (int i = 0; i < kPart; ++i) result[i] = values[first + i];
    return result;
  }
};

/// Rounds two values to the 16-bit type `T` and packs them as an A operand wants: `even` low.
template <class T>
TCGEN05_DEVICE std::uint32_t pack(float even, float odd) {
  static_assert(detail::kIs16BitFloat<T>, "the element type must be __nv_bfloat16 or __half");
  std::uint32_t cell = 0;
  if constexpr (std::is_same_v<T, __half>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(cell) : "f"(even), "f"(odd));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(cell) : "f"(even), "f"(odd));
  }
  return cell;
}

/// pack() with `.satfinite`: a value beyond the type's range, even an infinite one, becomes the
/// largest finite value of its sign. A NaN stays a NaN.
template <class T>
TCGEN05_DEVICE std::uint32_t pack_saturating(float even, float odd) {
  static_assert(detail::kIs16BitFloat<T>, "the element type must be __nv_bfloat16 or __half");
  std::uint32_t cell = 0;
  if constexpr (std::is_same_v<T, __half>) {
    asm("cvt.rn.satfinite.f16x2.f32 %0, %2, %1;" : "=r"(cell) : "f"(even), "f"(odd));
  } else {
    asm("cvt.rn.satfinite.bf16x2.f32 %0, %2, %1;" : "=r"(cell) : "f"(even), "f"(odd));
  }
  return cell;
}

namespace detail {

// Rows move in cells of 32 bits. This is how many values of `T` each holds.
template <class T>
TCGEN05_HOST_DEVICE constexpr int values_per_cell() {
  constexpr tcgen05::Type kType = tcgen05::kTypeOf<T>;
  static_assert(kType <= tcgen05::Type::e5m2, "a row's tile must hold floats of 32, 16 or 8 bits");
  return 32 / bits_of(kType);
}

// Eight-bit floats saturate, since the instruction has no other form.
template <class T>
TCGEN05_DEVICE std::uint32_t to_cell(const float* values) {
  if constexpr (values_per_cell<T>() == 1) {
    return __float_as_uint(values[0]);
  } else if constexpr (values_per_cell<T>() == 2) {
    return pack<T>(values[0], values[1]);
  } else {
    constexpr tcgen05::Type kType = tcgen05::kTypeOf<T>;
    return tcgen05::cvt_x2<kType>(values[0], values[1]) |
           std::uint32_t{tcgen05::cvt_x2<kType>(values[2], values[3])} << 16;
  }
}

template <class T>
TCGEN05_DEVICE void from_cell(std::uint32_t cell, float* values) {
  if constexpr (values_per_cell<T>() == 1) {
    values[0] = __uint_as_float(cell);
  } else if constexpr (std::is_same_v<T, __half>) {
    values[0] = __half2float(__ushort_as_half(cell & 0xFFFF));
    values[1] = __half2float(__ushort_as_half(cell >> 16));
  } else if constexpr (values_per_cell<T>() == 2) {
    values[0] = __uint_as_float(cell << 16);
    values[1] = __uint_as_float(cell & 0xFFFF0000);
  } else {
    constexpr tcgen05::Type kType = tcgen05::kTypeOf<T>;
    from_cell<__half>(tcgen05::cvt_f16x2<kType>(cell & 0xFFFF), values);
    from_cell<__half>(tcgen05::cvt_f16x2<kType>(cell >> 16), values + 2);
  }
}

template <int kCount>
TCGEN05_DEVICE uint4 pack8_with(const Row<kCount>& row, int first, const auto& pack_pair) {
  static_assert(kCount >= 8, "the row must have at least 8 values");
  tcgen05::require(fits(first, 8, kCount), "the 8 values must lie within the row");
  const auto word = [&](int i) { return pack_pair(row[first + 2 * i], row[first + 2 * i + 1]); };
  return {word(0), word(1), word(2), word(3)};
}

}  // namespace detail

/// Eight values from `first` on, rounded and packed for one 16-byte store.
template <class T, int kCount>
TCGEN05_DEVICE uint4 pack8(const Row<kCount>& row, int first) {
  return detail::pack8_with(row, first, [](float even, float odd) { return pack<T>(even, odd); });
}

/// pack8() that rounds as pack_saturating() does.
template <class T, int kCount>
TCGEN05_DEVICE uint4 pack8_saturating(const Row<kCount>& row, int first) {
  return detail::pack8_with(row, first,
                            [](float even, float odd) { return pack_saturating<T>(even, odd); });
}

}  // namespace layout
