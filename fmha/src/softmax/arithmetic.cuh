#pragma once

#include <cmath>
#include <numbers>

#include <tcgen05/math.cuh>

// The softmax's elementary functions.
namespace fmha::detail {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
inline constexpr float kLn2 = std::numbers::ln2_v<float>;

TCGEN05_DEVICE float2 both(float value) { return {value, value}; }

/// On Blackwell, in half as many issue slots as values.
template <int kCount>
TCGEN05_DEVICE void multiply_pairs(float (&values)[kCount], float factor) {
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    const float2 product = tcgen05::mul_f32x2({values[i], values[i + 1]}, both(factor));
    values[i] = product.x;
    values[i + 1] = product.y;
  }
}

/// 2^x on the FMA units, within 1.1e-4, for x up to 127. It is 0 from -127 down, and also for NaN.
TCGEN05_DEVICE float2 polynomial_exp2(float2 x) {
  using tcgen05::add_f32x2, tcgen05::fma_f32x2;
  // A sum with this holds the nearest whole number in its low bits.
  constexpr float kRounder = 0x1.8p23F;
  x = {fmaxf(x.x, -127), fmaxf(x.y, -127)};
  const float2 rounded = add_f32x2(x, both(kRounder));
  const float2 fraction = add_f32x2(x, fma_f32x2(rounded, both(-1), both(kRounder)));
  // The cubic through (0, 1) with the least relative error on [-1/2, 1/2].
  float2 power = fma_f32x2(fraction, both(0.05500893F), both(0.24221096F));
  power = fma_f32x2(power, fraction, both(0.69328293F));
  power = fma_f32x2(power, fraction, both(1));
  const auto add_to_exponent = [](float value, float whole) {
    return __uint_as_float(__float_as_uint(value) + (__float_as_uint(whole) << 23));
  };
  return {add_to_exponent(power.x, rounded.x), add_to_exponent(power.y, rounded.y)};
}

/// cap * tanh(x / cap), within 1e-6 of the result whatever the cap. `tanh.approx` errs by 5e-4,
/// which a cap of 50 would show. The exponential form cancels near 0, so there it takes the Taylor
/// series. The two MUFU operations set the pace, and hide the cost of that.
TCGEN05_DEVICE float softcap(float x, float cap, float inverse_cap) {
  const float t = x * inverse_cap;
  const float square = t * t;
  const float series = fmaf(fmaf(fmaf(-17.F / 315, square, 2.F / 15), square, -1.F / 3), square, 1);
  const float tanh = fmaf(-2, tcgen05::rcp_approx(tcgen05::ex2_approx(2 * kLog2E * t) + 1), 1);
  const bool is_small = fabsf(t) < 0.25F;
  return (is_small ? x : cap) * (is_small ? series : tanh);
}

/// Combines the values of `kLanes` neighbouring lanes, in all of them. Called by a whole warp.
template <int kLanes>
TCGEN05_DEVICE float reduce_lanes(float value, const auto& combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

template <int kLanes>
TCGEN05_DEVICE float sum_of_lanes(float value) {
  return reduce_lanes<kLanes>(value, [](float a, float b) { return a + b; });
}

template <int kLanes>
TCGEN05_DEVICE float max_of_lanes(float value) {
  return reduce_lanes<kLanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

}  // namespace fmha::detail
