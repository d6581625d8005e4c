#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <layout/row.cuh>

#include <tcgen05/threads.cuh>
#include "common/arithmetic.cuh"
#include "common/batch.hpp"
#include "common/launch.cuh"

// Joins the parts of a row by their totals. A warp takes a row.
namespace fmha::detail {

inline constexpr int kJoinWarps = 4;

inline Grid join_grid(std::int64_t rows, int sms) {
  constexpr int kCtasPerSm = 16;
  return {.ctas = static_cast<int>(least<std::int64_t>((rows + kJoinWarps - 1) / kJoinWarps,
                                                       std::int64_t{sms} * kCtasPerSm)),
          .threads = kJoinWarps * tcgen05::kWarpThreads};
}

TCGEN05_DEVICE int first_row_of_warp() {
  return static_cast<int>(blockIdx.x) * kJoinWarps + tcgen05::warp_index();
}
TCGEN05_DEVICE int rows_per_round() { return static_cast<int>(gridDim.x) * kJoinWarps; }

/// Four elements of a tensor.
TCGEN05_DEVICE float4 load4(const void* data, Type type, std::int64_t offset) {
  if (type == Type::fp32)
    return *reinterpret_cast<const float4*>(static_cast<const float*>(data) + offset);
  const uint2 words =
      *reinterpret_cast<const uint2*>(static_cast<const std::uint16_t*>(data) + offset);
  const auto widen = [&](unsigned bits) {
    return type == Type::bf16 ? __uint_as_float(bits << 16)
                              : __half2float(__ushort_as_half(static_cast<std::uint16_t>(bits)));
  };
  return {widen(words.x), widen(words.x >> 16), widen(words.y), widen(words.y >> 16)};
}

TCGEN05_DEVICE void store4(void* data, Type type, std::int64_t offset, float4 values) {
  if (type == Type::fp32) {
    *reinterpret_cast<float4*>(static_cast<float*>(data) + offset) = values;
    return;
  }
  const auto pack = [&](float low, float high) {
    return type == Type::bf16 ? layout::pack<__nv_bfloat16>(low, high)
                              : layout::pack<__half>(low, high);
  };
  *reinterpret_cast<uint2*>(static_cast<std::uint16_t*>(data) + offset) = {
      pack(values.x, values.y), pack(values.z, values.w)};
}

/// One row's parts. Each method is called by a whole warp.
class Join {
 public:
  /// `total_of(part)` is a PartTotal, whose rest is minus infinity if the part saw no key.
  TCGEN05_DEVICE Join(int parts, float scale, const auto& total_of) : parts_(parts) {
    __shared__ float weights[kJoinWarps][kMaxSplits];
    weights_ = weights[tcgen05::warp_index()];
    constexpr int kPerLane = kMaxSplits / tcgen05::kWarpThreads;
    const auto part_at = [](int i) { return i * tcgen05::kWarpThreads + tcgen05::lane_index(); };
    const auto larger = [](float a, float b) { return fmaxf(a, b); };
    PartTotal totals[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      totals[i] =
          part_at(i) < parts ? total_of(part_at(i)) : PartTotal{.anchor = 0, .rest = -INFINITY};
      if (totals[i].rest != -INFINITY) anchor_ = fmaxf(anchor_, totals[i].anchor);
    }
    anchor_ = across_lanes<tcgen05::kWarpThreads>(anchor_, larger);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (totals[i].rest != -INFINITY) totals[i].rest += (totals[i].anchor - anchor_) * scale;
      top_ = fmaxf(top_, totals[i].rest);
    }
    top_ = across_lanes<tcgen05::kWarpThreads>(top_, larger);
    __syncwarp();  // The previous row's weights have been read.
#pragma unroll
    for (int i = 0; i < kPerLane; ++i)
      sum_ += weights_[part_at(i)] = totals[i].rest == -INFINITY ? 0 : exp2f(totals[i].rest - top_);
    sum_ = across_lanes<tcgen05::kWarpThreads>(sum_, [](float a, float b) { return a + b; });
    __syncwarp();
  }

  /// Of all the parts together.
  [[nodiscard]] TCGEN05_DEVICE PartTotal total() const {
    return {.anchor = sum_ == 0 ? 0 : anchor_, .rest = top_ + log2f(sum_)};
  }

  /// Calls `store(column, values)` with the mean of `load(part, column)` by weight, times a factor.
  TCGEN05_DEVICE void mix(int dim, float factor, const auto& load, const auto& store) const {
    factor = sum_ == 0 ? 0 : factor / sum_;
    for (int column = 4 * tcgen05::lane_index(); column < dim;
         column += 4 * tcgen05::kWarpThreads) {
      float4 sum{};
#pragma unroll 8
      for (int part = 0; part < parts_; ++part) {
        const float weight = weights_[part];
        const float4 values = load(part, column);
        if (weight != 0)
          sum = {fmaf(weight, values.x, sum.x), fmaf(weight, values.y, sum.y),
                 fmaf(weight, values.z, sum.z), fmaf(weight, values.w, sum.w)};
      }
      store(column, float4{sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor});
    }
  }

 private:
  int parts_;
  float* weights_;
  float anchor_ = -INFINITY;
  float top_ = -INFINITY;
  float sum_ = 0;
};

}  // namespace fmha::detail
