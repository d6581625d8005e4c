#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include <tcgen05/detail/config.hpp>

namespace fmha::detail::fp8 {

/// 2^x in fp16 for x = score * scale - offset, without MUFU, in seven instructions for two scores.
///
/// Write x + 15 as n + f in fixed point, with 5 bits before the point and 10 after. Read as an
/// fp16, those bits are 2^(n - 15) * (1 + f). Taking 0.34 f (1 - f) from the fraction brings that
/// within 0.35% of 2^x, where rounding to e4m3 errs by up to 6%. A power of two is exact.
///
/// x must be below 16. The result is 0 from -15 down, and -0 for NaN.
class HalfExp2 {
 public:
  TCGEN05_DEVICE HalfExp2(float scale, float offset)
      : scale_(scale * -kUnit), offset_(fmaf(offset, kUnit, 1 - 15 * kUnit + kUnit / 2048)) {}

  /// Keeps ptxas from starting later calls before `earlier`, which is finite, is known.
  TCGEN05_DEVICE void wait_for(float earlier) { offset_ = fmaf(earlier, 0, offset_); }

  TCGEN05_DEVICE __half2 operator()(float2 scores) const {
    // A float from 1/2 to 1 is in fixed point, and an FMA clamps at 1 for free. So x counts down
    // from there, and the two middle bytes are 32 - (x + 15).
    const auto fixed = [&](float score) {
      return __float_as_uint(__saturatef(fmaf(score, scale_, offset_)));
    };
    const std::uint32_t negated = __byte_perm(fixed(scores.x), fixed(scores.y), 0x6521);
    // As a subnormal, 1 - f stays in fixed point when it is multiplied.
    const __half2 rest = __builtin_bit_cast(__half2_raw, negated & 0x03FF03FFU);
    const __half2 excess =
        __hmul2(rest, __hfma2(rest, __float2half2_rn(-kBend * 0x1p14F), __float2half2_rn(kBend)));
    return __builtin_bit_cast(
        __half2_raw,
        0x80008000U - negated - __builtin_bit_cast(std::uint32_t, __half2_raw(excess)));
  }

 private:
  static constexpr float kUnit = 1.F / 64;
  static constexpr float kBend = 0.33984375F;

  float scale_;
  float offset_;
};

/// As a tree, so that each term is rounded only a few times.
template <int kCount>
TCGEN05_DEVICE __half2 sum_of(const __half2* terms) {
  if constexpr (kCount == 1) {
    return terms[0];
  } else {
    return __hadd2(sum_of<kCount / 2>(terms), sum_of<kCount - kCount / 2>(terms + kCount / 2));
  }
}

}  // namespace fmha::detail::fp8
