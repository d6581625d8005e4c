#pragma once

#include <cmath>
#include <numbers>

#include <tcgen05/detail/config.hpp>

// Softmax's elementary operations. Those on pairs are one instruction on Blackwell and two on
// Hopper.
namespace fmha::detail {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
inline constexpr float kLn2 = std::numbers::ln2_v<float>;

TCGEN05_DEVICE float2 both(float value) { return {value, value}; }

TCGEN05_DEVICE float2 add(float2 a, float2 b) {
#if __CUDA_ARCH__ >= 1000
  asm("add.rn.f32x2 %0, %0, %1;"
      : "+l"(reinterpret_cast<unsigned long long&>(a))
      : "l"(__builtin_bit_cast(unsigned long long, b)));
  return a;
#else
  return {a.x + b.x, a.y + b.y};
#endif
}

TCGEN05_DEVICE float2 multiply_add(float2 a, float2 b, float2 c) {
#if __CUDA_ARCH__ >= 1000
  asm("fma.rn.f32x2 %0, %0, %1, %2;"
      : "+l"(reinterpret_cast<unsigned long long&>(a))
      : "l"(__builtin_bit_cast(unsigned long long, b)),
        "l"(__builtin_bit_cast(unsigned long long, c)));
  return a;
#else
  return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y)};
#endif
}

TCGEN05_DEVICE float max3(float a, float b, float c) {
#if __CUDA_ARCH__ >= 1000
  asm("max.f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c));
  return a;
#else
  return fmaxf(a, fmaxf(b, c));
#endif
}

TCGEN05_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// 2^x on the FMA units, within 1.1e-4, for x up to 127. It is 0 from -127 down.
TCGEN05_DEVICE float2 polynomial_exp2(float2 x) {
  constexpr float kRounder =
      0x1.8p23F;  // A sum with it holds the nearest whole number in its low bits.
  x = {fmaxf(x.x, -127), fmaxf(x.y, -127)};
  const float2 rounded = add(x, both(kRounder));
  const float2 fraction = add(x, multiply_add(rounded, both(-1), both(kRounder)));
  // The cubic through (0, 1) with the least relative error on [-1/2, 1/2].
  float2 power = multiply_add(fraction, both(0.05500893F), both(0.24221096F));
  power = multiply_add(power, fraction, both(0.69328293F));
  power = multiply_add(power, fraction, both(1));
  const auto scaled = [](float value, float whole) {
    return __uint_as_float(__float_as_uint(value) + (__float_as_uint(whole) << 23));
  };
  return {scaled(power.x, rounded.x), scaled(power.y, rounded.y)};
}

/// Within 2e-7. `tanh.approx` errs by 5e-4, which a soft cap of 50 would make visible.
TCGEN05_DEVICE float accurate_tanh(float x) {
  return 1 - __fdividef(2, fast_exp2(2 * kLog2E * x) + 1);
}

/// Combines the values of `kLanes` neighbouring lanes, in all of them. Called by a whole warp.
template <int kLanes>
TCGEN05_DEVICE float across_lanes(float value, const auto& combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

}  // namespace fmha::detail
