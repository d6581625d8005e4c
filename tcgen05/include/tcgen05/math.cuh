/// @file
/// The arithmetic of softmax and of epilogues. Works from sm_90 on: where Hopper lacks an
/// instruction, it gets the two that do the same.
///
/// The approximations run on the special function unit (MUFU), and take subnormals for zero.
#pragma once

#include <cstdint>

#include <tcgen05/detail/config.hpp>

namespace tcgen05 {

/// `ex2.approx.ftz`: 2 to the power `x`, within 2 units in the last place.
TCGEN05_DEVICE float ex2_approx(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// `lg2.approx.ftz`: the error is at most 2^-22, absolute from 0.5 to 2 and relative elsewhere.
TCGEN05_DEVICE float lg2_approx(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// `rcp.approx.ftz`: 1 / `x`, within 1 unit in the last place.
TCGEN05_DEVICE float rcp_approx(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// `tanh.approx`: the relative error is up to 2^-11. It keeps subnormals.
TCGEN05_DEVICE float tanh_approx(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

/// `max.NaN`: NaN if either is. `fmaxf` would return the other value, and so hide the NaN.
TCGEN05_DEVICE float max_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// `min.NaN`: NaN if either is.
TCGEN05_DEVICE float min_nan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// @cond
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
#define TCGEN05_THREE_WAY(opcode, two_way)                       \
  asm(opcode ".f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c)); \
  return a
#define TCGEN05_PACKED(instruction, by_halves, ...)   \
  auto packed = __builtin_bit_cast(std::uint64_t, a); \
  asm(instruction : "+l"(packed) : __VA_ARGS__);      \
  return __builtin_bit_cast(float2, packed)
#else
#define TCGEN05_THREE_WAY(opcode, two_way) return two_way(a, two_way(b, c))
#define TCGEN05_PACKED(instruction, by_halves, ...) return by_halves
#endif
#define TCGEN05_PAIR(pair) "l"(__builtin_bit_cast(std::uint64_t, pair))
/// @endcond

/// Three-way `max`, which passes over NaNs as `fmaxf` does.
TCGEN05_DEVICE float max3(float a, float b, float c) { TCGEN05_THREE_WAY("max", fmaxf); }

/// Three-way `min`, which passes over NaNs as `fminf` does.
TCGEN05_DEVICE float min3(float a, float b, float c) { TCGEN05_THREE_WAY("min", fminf); }

/// Three-way `max.NaN`: NaN if any is.
TCGEN05_DEVICE float max3_nan(float a, float b, float c) { TCGEN05_THREE_WAY("max.NaN", max_nan); }

/// Three-way `min.NaN`: NaN if any is.
TCGEN05_DEVICE float min3_nan(float a, float b, float c) { TCGEN05_THREE_WAY("min.NaN", min_nan); }

/// `add.rn.f32x2`: two sums for one issue slot.
TCGEN05_DEVICE float2 add_f32x2(float2 a, float2 b) {
  TCGEN05_PACKED("add.rn.f32x2 %0, %0, %1;", make_float2(a.x + b.x, a.y + b.y), TCGEN05_PAIR(b));
}

/// `mul.rn.f32x2`: two products.
TCGEN05_DEVICE float2 mul_f32x2(float2 a, float2 b) {
  TCGEN05_PACKED("mul.rn.f32x2 %0, %0, %1;", make_float2(a.x * b.x, a.y * b.y), TCGEN05_PAIR(b));
}

/// `fma.rn.f32x2`: `a * b + c` twice, each with one rounding.
TCGEN05_DEVICE float2 fma_f32x2(float2 a, float2 b, float2 c) {
  TCGEN05_PACKED("fma.rn.f32x2 %0, %0, %1, %2;",
                 make_float2(fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y)), TCGEN05_PAIR(b),
                 TCGEN05_PAIR(c));
}

#undef TCGEN05_PAIR
#undef TCGEN05_PACKED
#undef TCGEN05_THREE_WAY

}  // namespace tcgen05
