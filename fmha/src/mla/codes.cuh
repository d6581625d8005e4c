#pragma once

#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>

#include <layout/row.cuh>
#include <tcgen05/cvt.cuh>

#include "mla/formats.hpp"
#include "softmax/arithmetic.cuh"

// From a cache's codes and scales to bf16.
namespace fmha::detail::mla {

/// The channels that a thread codes or widens at a time. They have one scale in every format.
inline constexpr int kRunChannels = 16;

/// The first of the two e4m3 codes is in the low byte.
TCGEN05_DEVICE float2 from_e4m3(std::uint32_t codes) {
  const std::uint32_t halves = tcgen05::cvt_f16x2<Type::e4m3>(static_cast<std::uint16_t>(codes));
  return __half22float2(__halves2half2(__ushort_as_half(halves), __ushort_as_half(halves >> 16)));
}

/// The first two of the four codes in a word, or the last two.
template <int kHalf>
TCGEN05_DEVICE float2 from_e4m3_pair(std::uint32_t codes) {
  // ptxas folds this choice of a half into the conversion, which it would not do for a shift.
  const __half2 pairs = __builtin_bit_cast(__half2_raw, codes);
  return from_e4m3(__half_as_ushort(kHalf == 0 ? __low2half(pairs) : __high2half(pairs)));
}

/// Two equal bf16 values.
struct ScalePair {
  std::uint32_t bits;
};

/// The scale that is a word, or its byte `byte`.
template <Codec kCodec>
TCGEN05_DEVICE auto scale_from(std::uint32_t word, unsigned byte) {
  if constexpr (kCodec == Codec::e4m3_by_fp32) {
    return __uint_as_float(word);
  } else if constexpr (kCodec == Codec::e4m3_by_e8m0) {
    // The code 0 stands for 2^-127, which is subnormal. The code for NaN becomes infinity, and that
    // makes a row NaN too.
    return ScalePair{max(__byte_perm(word, 0, 0x4440 + byte) * 0x00800080U, 0x00400040U)};
  } else {
    return ScalePair{__byte_perm(__float_as_uint(from_e4m3(word >> 8 * byte).x), 0, 0x3232)};
  }
}

/// Turns the four e2m1 codes in the low half of a word into e4m3. Hopper has no such conversion.
TCGEN05_DEVICE std::uint32_t e2m1_to_e4m3(std::uint32_t codes) {
  // Each code picks a byte: 0, 0.5, 1, 1.5, 2, 3, 4 or 6.
  const std::uint32_t magnitudes = __byte_perm(0x3C383000, 0x4C484440, codes & 0x7777);
  return magnitudes | __byte_perm(0x8000, 0, codes >> 3 & 0x1111);
}

/// Two e4m3 values times their scale, each rounded once.
TCGEN05_DEVICE std::uint32_t widen(float2 values, float scale) {
  const float2 products = tcgen05::mul_f32x2(values, both(scale));
  return layout::pack<__nv_bfloat16>(products.x, products.y);
}

/// The same with a scale that bf16 holds, as it holds the values. That saves an instruction.
TCGEN05_DEVICE std::uint32_t widen(float2 values, ScalePair scale) {
  using Raw = __nv_bfloat162_raw;
  const auto both = __byte_perm(__float_as_uint(values.x), __float_as_uint(values.y), 0x7632);
  const Raw product = __hmul2(__builtin_bit_cast(Raw, both), __builtin_bit_cast(Raw, scale));
  return __builtin_bit_cast(std::uint32_t, product);
}

/// Eight e4m3 codes.
TCGEN05_DEVICE uint4 widen(std::uint32_t first, std::uint32_t second, auto scale) {
  return {widen(from_e4m3_pair<0>(first), scale), widen(from_e4m3_pair<1>(first), scale),
          widen(from_e4m3_pair<0>(second), scale), widen(from_e4m3_pair<1>(second), scale)};
}

}  // namespace fmha::detail::mla
