/// @file
/// Conversions of pairs to and from the 8-, 6- and 4-bit floats and their scale factors. e4m3 and
/// e5m2 work from sm_90 on; the others need an `a` or `f` target of sm_100 or later.
///
/// The first of a pair is in the low bits, as in memory. PTX lists the two in the other order.
#pragma once

#include <cstdint>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/types.hpp>

namespace tcgen05 {

/// @cond
#define TCGEN05_NARROW_RULE                                 \
  static_assert(kType >= Type::e4m3 && kType <= Type::e2m1, \
                "the type must be e4m3, e5m2, e2m3, e3m2 or e2m1")
#define TCGEN05_CVT(...)                            \
  detail::require_target<Feature::narrow_floats>(); \
  if (kTargetHas<Feature::narrow_floats>) asm(__VA_ARGS__)
/// @endcond

/// `cvt.rn.satfinite`: rounds two floats, and clamps them to the type's range. Each gets a byte,
/// except in e2m1, where both share the low one. nvfp4's ue4m3 scales are positive e4m3 values.
template <Type kType>
TCGEN05_DEVICE std::uint16_t cvt_x2(float first, float second) {
  TCGEN05_NARROW_RULE;
  std::uint16_t pair = 0;
  if constexpr (kType == Type::e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
  } else if constexpr (kType == Type::e5m2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
  } else if constexpr (kType == Type::e2m3) {
    TCGEN05_CVT("cvt.rn.satfinite.e2m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
  } else if constexpr (kType == Type::e3m2) {
    TCGEN05_CVT("cvt.rn.satfinite.e3m2x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
  } else {
    TCGEN05_CVT(
        "{ .reg .b8 byte; cvt.rn.satfinite.e2m1x2.f32 byte, %2, %1; cvt.u16.u8 %0, byte; }" : "=h"(
            pair) : "f"(first),
        "f"(second));
  }
  return pair;
}

/// `cvt.rn.f16x2`: widens what cvt_x2() gives to the bits of a `__half2`, exactly.
template <Type kType>
TCGEN05_DEVICE std::uint32_t cvt_f16x2(std::uint16_t pair) {
  TCGEN05_NARROW_RULE;
  std::uint32_t halves = 0;
  if constexpr (kType == Type::e4m3) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else if constexpr (kType == Type::e5m2) {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else if constexpr (kType == Type::e2m3) {
    TCGEN05_CVT("cvt.rn.f16x2.e2m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else if constexpr (kType == Type::e3m2) {
    TCGEN05_CVT("cvt.rn.f16x2.e3m2x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else {
    TCGEN05_CVT("{ .reg .b8 byte; cvt.u8.u16 byte, %1; cvt.rn.f16x2.e2m1x2 %0, byte; }" : "=r"(
        halves) : "h"(pair));
  }
  return halves;
}

/// `cvt.rp.satfinite.ue8m0x2`: rounds two positive scales up to powers of two, a byte each, for the
/// MX formats. Rounding up keeps the values that are divided by a scale within their type's range.
TCGEN05_DEVICE std::uint16_t cvt_ue8m0x2(float first, float second) {
  std::uint16_t pair = 0;
  TCGEN05_CVT("cvt.rp.satfinite.ue8m0x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
  return pair;
}

/// `cvt.rn.bf16x2.ue8m0x2`: widens two such scales to the bits of a `__nv_bfloat162`, exactly.
TCGEN05_DEVICE std::uint32_t cvt_bf16x2_from_ue8m0(std::uint16_t pair) {
  std::uint32_t halves = 0;
  TCGEN05_CVT("cvt.rn.bf16x2.ue8m0x2 %0, %1;" : "=r"(halves) : "h"(pair));
  return halves;
}

#undef TCGEN05_CVT
#undef TCGEN05_NARROW_RULE

}  // namespace tcgen05
