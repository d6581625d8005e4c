#pragma once

#include <cfloat>
#include <cmath>

#include <tcgen05/types.hpp>

// A kernel's number formats, and the range in which its softmax keeps the weights P.
//   Element            of Q and K, as the MMAs read them
//   Value              of V and P
//   Half               of a 16-bit output or bias, unless kTakesEitherHalf lets the call choose
//   kHasDescales       whether the operands are codes; see softmax/descaler.cuh
//
// A row's weights are relative to a reference score, which follows the row's maximum lazily.
//   kLog2Reference     log2 of the weight that the reference score gets
//   kThresholdWeight   a larger weight moves the reference, and rescales the row
//   kLargestWeight     the largest that the type of P can hold
//   kSegmentKeys       the most keys that go into one MMA accumulator; see key_blocks.hpp
namespace fmha::detail {

template <class Sixteen>
struct AllOfOneType {
  using Element = Sixteen;
  using Value = Sixteen;
  using Half = Sixteen;
  static constexpr bool kTakesEitherHalf = false;
  static constexpr bool kHasDescales = false;
};

/// V may be as large as fp32's largest number, so a segment's weights must add up to less than 1,
/// or P V would overflow: 2^14 keys of weight 2^-15 come to 1/2.
struct Bf16 : AllOfOneType<__nv_bfloat16> {
  static constexpr int kLog2Reference = -20;
  static constexpr float kThresholdWeight = 0x1p-15F;
  static constexpr float kLargestWeight = FLT_MAX;
  static constexpr int kSegmentKeys = 1 << 14;
};

/// Small weights round to multiples of 2^-24, so the weights sit at the top of fp16's range. A
/// whole segment's rounding errors then come to at most 2^(13 - 25 - 12) = 2^-24 of its largest
/// weight.
struct Fp16 : AllOfOneType<__half> {
  static constexpr int kLog2Reference = 12;
  static constexpr float kThresholdWeight = 48000;
  static constexpr float kLargestWeight = 65504;
  static constexpr int kSegmentKeys = 1 << 13;
};

/// log2 of how far a weight may exceed its row's reference.
template <class Types>
float log2_threshold_of() {
  return std::log2(Types::kThresholdWeight) - Types::kLog2Reference;
}

}  // namespace fmha::detail
