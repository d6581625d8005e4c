#pragma once

#include <cuda_fp8.h>

#include <algorithm>

#include <layout/smem_tile.cuh>

#include "problem/config.cuh"

// The FP8 kernels' number formats, with the members that problem/types.hpp explains.
namespace fmha::detail::fp8 {

struct AllInE4m3 {
  using Element = __nv_fp8_e4m3;
  using Value = __nv_fp8_e4m3;
  using Half = __nv_bfloat16;
  static constexpr bool kTakesEitherHalf = true;
  static constexpr bool kHasDescales = true;
};

/// Hopper rounds each block's weights to a scale of their own, and adds the blocks up in fp32; see
/// sm90/block_weights.cuh. So this range is that of fp32 sums, and a row needs no segments.
struct HopperE4m3 : AllInE4m3 {
  static constexpr int kLog2Reference = 0;
  static constexpr float kThresholdWeight = 0x1p20F;
  static constexpr float kLargestWeight = FLT_MAX;
  static constexpr int kSegmentKeys = 1 << 29;
};

/// Each block's weights have a scale of their own here too; see sm100/block_weights.cuh.
struct BlackwellE4m3 : AllInE4m3 {
  static constexpr int kLog2Reference = 0;
  static constexpr int kLog2Threshold = 12;
  static constexpr float kThresholdWeight = 1 << kLog2Threshold;
  static constexpr float kLargestWeight = FLT_MAX;
  static constexpr int kSegmentKeys = 1 << 14;
};

/// For a cache that is widened to 16 bits, which is exact. V and P are fp16 whatever q's type,
/// since a pair of codes becomes fp16 in one instruction, and bf16 in four.
template <class Sixteen>
struct Widened : Fp16 {
  using Element = typename Sixteen::Element;
  using Half = Element;
  static constexpr bool kHasDescales = true;
};

/// What a KvSource needs to know of a kernel whose blocks TMA loads as bytes.
template <class Config>
struct AsLoaded : Config {
  // PagedKv copies single rows, and TMA's destinations are multiples of 128 bytes.
  static constexpr int kNarrowest = 128;
  static constexpr auto kK = layout::smem_tile<std::uint8_t>(
      Config::kKeyTile, std::max(Config::kHeadDim, kNarrowest), layout::Major::k);
  static constexpr auto kV = layout::smem_tile<std::uint8_t>(
      std::max(Config::kValueSlice, kNarrowest), Config::kKeyTile, layout::Major::mn);

  using Keys = layout::SmemTile<std::uint8_t, kK>;
  using Values = layout::SmemTile<std::uint8_t, kV>;
};

}  // namespace fmha::detail::fp8
