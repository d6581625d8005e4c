#pragma once

#include <cuda_fp8.h>

#include <layout/row.cuh>

#include "problem/config.cuh"

namespace fmha::detail::fp8 {

/// The four codes of a word as two pairs of `Half`, exactly. The first is in the low bits.
template <Type kType, class Half = __half>
TCGEN05_DEVICE uint2 widen(std::uint32_t codes) {
  // Taken apart as a __half2, the upper pair needs no shift.
  const __half2 pairs = __builtin_bit_cast(__half2_raw, codes);
  // e5m2 is the upper byte of an fp16.
  const uint2 halves = kType == Type::e5m2
                           ? uint2{__byte_perm(codes, 0, 0x1404), __byte_perm(codes, 0, 0x3424)}
                           : uint2{tcgen05::cvt_f16x2<kType>(__half_as_ushort(__low2half(pairs))),
                                   tcgen05::cvt_f16x2<kType>(__half_as_ushort(__high2half(pairs)))};
  if constexpr (std::is_same_v<Half, __half>) return halves;
  float values[4];
  layout::detail::from_cell<__half>(halves.x, values);
  layout::detail::from_cell<__half>(halves.y, values + 2);
  return {layout::pack<Half>(values[0], values[1]), layout::pack<Half>(values[2], values[3])};
}

/// Rounds a pair to e4m3.
TCGEN05_DEVICE std::uint16_t narrow(const __half2& pair) {
  return __nv_cvt_halfraw2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
}

/// Two pairs of codes as a word. Joined by a shift, they would cost an instruction on Blackwell.
TCGEN05_DEVICE std::uint32_t join(std::uint16_t low, std::uint16_t high) {
  return __builtin_bit_cast(
      std::uint32_t, __half2_raw(__halves2half2(__ushort_as_half(low), __ushort_as_half(high))));
}

}  // namespace fmha::detail::fp8
