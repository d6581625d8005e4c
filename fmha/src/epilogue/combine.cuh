#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <layout/row.cuh>

#include <tcgen05/threads.cuh>
#include "schedule/batch.hpp"
#include "softmax/arithmetic.cuh"

// Joins the parts of a row by their totals. A warp takes a row.
namespace fmha::detail {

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
#pragma unroll
    for (int i = 0; i < kPerLane; ++i)
      sum_ += weights_[i] = totals[i].rest == -INFINITY ? 0 : exp2f(totals[i].rest - top_);
    sum_ = across_lanes<tcgen05::kWarpThreads>(sum_, [](float a, float b) { return a + b; });
  }

  /// Of all the parts together.
  [[nodiscard]] TCGEN05_DEVICE PartTotal total() const {
    return {.anchor = sum_ == 0 ? 0 : anchor_, .rest = top_ + log2f(sum_)};
  }

  /// Calls `store(column, values)` with the mean of `load(part, column)` by weight, times a factor.
  TCGEN05_DEVICE void mix(int dim, float factor, const auto& load, const auto& store) const {
    factor = sum_ == 0 ? 0 : factor / sum_;
    for (int first_column = 0; first_column < dim; first_column += 4 * tcgen05::kWarpThreads) {
      const int column = first_column + 4 * tcgen05::lane_index();
      float4 sum{};
      for (int first = 0; first < parts_; first += kLoadsInFlight) {
        float4 values[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i)
          values[i] = column < dim && first + i < parts_ ? load(first + i, column) : float4{};
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          if (const float weight = weight_of(first + i); weight != 0)
            sum = {fmaf(weight, values[i].x, sum.x), fmaf(weight, values[i].y, sum.y),
                   fmaf(weight, values[i].z, sum.z), fmaf(weight, values[i].w, sum.w)};
        }
      }
      if (column < dim)
        store(column, float4{sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor});
    }
  }

 private:
  static constexpr int kPerLane = kMaxSplits / tcgen05::kWarpThreads;
  static constexpr int kLoadsInFlight = 8;

  [[nodiscard]] TCGEN05_DEVICE float weight_of(int part) const {
    float own = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const float weight = weights_[i];  // Read under the condition, it would be in local memory.
      if (part >= i * tcgen05::kWarpThreads) own = weight;
    }
    return __shfl_sync(~0U, own, part % tcgen05::kWarpThreads);
  }

  int parts_;
  float weights_[kPerLane];
  float anchor_ = -INFINITY;
  float top_ = -INFINITY;
  float sum_ = 0;
};

}  // namespace fmha::detail
