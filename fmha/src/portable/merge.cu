#include "portable/merge.hpp"

#include <algorithm>
#include <cuda/cmath>

#include "epilogue/combine.cuh"
#include "epilogue/output.cuh"
#include "problem/launch.cuh"

namespace fmha::detail {
namespace {

constexpr int kWarps = 4;

// Without the shape, so that all fit among a kernel's parameters.
struct CompactPart {
  const void* data;
  const float* lse;
  Strides strides;
  Type type;
};

struct MergeParams {
  CompactPart parts[kMaxMergedParts];
  int count;
  Output out;
  float* lse;
  float tolerance;  // The relative error that the rounding of the parts' LSEs may cause.
};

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

// Each LSE was rounded to fp32, so its distance from the largest is only known to within one step.
// This is whether so much could shift more of the row's weight than the tolerance allows.
TCGEN05_DEVICE bool lses_are_too_coarse(const MergeParams& params, std::int64_t row,
                                        float largest) {
  const float step = nextafterf(fabsf(largest), INFINITY) - fabsf(largest);
  if (step <= params.tolerance) return false;
  float total = 0;
  float in_doubt = 0;
  bool has_met_largest = false;
  for (int part = 0; part < params.count; ++part) {
    const float lse = params.parts[part].lse[row];
    if (isinf(lse)) continue;
    const float gap = largest - lse;
    total += expf(-gap);
    if (gap > 0 || has_met_largest) in_doubt += expf(step - gap) - expf(-gap);
    has_met_largest |= gap == 0;
  }
  return in_doubt > params.tolerance * total;
}

// A warp reads all that it needs of a row before it writes there, so the result may replace a part.
__global__ void merge_parts(const __grid_constant__ MergeParams params) {
  const Shape& shape = params.out.shape;
  wait_for_previous_kernel();
  for (std::int64_t index = std::int64_t{blockIdx.x} * kWarps + tcgen05::warp_index();
       index < shape.batch * shape.heads * shape.seq; index += std::int64_t{gridDim.x} * kWarps) {
    const TensorRow row{.batch = static_cast<int>(index / shape.seq / shape.heads),
                        .token = static_cast<int>(index % shape.seq),
                        .head = static_cast<int>(index / shape.seq % shape.heads)};
    const Combiner combiner(params.count, 1, [&](int part) {
      // FlashAttention marks a row that saw no key with plus infinity.
      const float lse = params.parts[part].lse[index];
      return Lse{.anchor = lse, .rest = isinf(lse) ? -INFINITY : 0};
    });
    const Lse total = combiner.lse();
    const bool is_in_doubt = lses_are_too_coarse(params, index, total.anchor);
    __syncwarp();
    if (params.lse != nullptr && tcgen05::lane_index() == 0)
      params.lse[index] = is_in_doubt ? NAN : total.anchor + total.rest;
    combiner.mix(
        static_cast<int>(shape.dim), is_in_doubt ? NAN : 1,
        [&](int part, int column) {
          const CompactPart& source = params.parts[part];
          return load4(source.data, source.type, offset_of(source.strides, row) + column);
        },
        [&](int column, float4 values) {
          store4(params.out.data, params.out.type, offset_of(params.out.strides, row) + column,
                 values);
        });
  }
}

}  // namespace

Status launch_merge(std::span<const Part> parts, const Output& out, float* lse,
                    const DeviceInfo& device, CUstream_st* stream) {
  MergeParams params{.parts = {}, .count = 0, .out = out, .lse = lse, .tolerance = 0};
  bool has_bf16 = out.type == Type::bf16;
  for (const Part& part : parts) {
    params.parts[params.count++] = {
        .data = part.out.data, .lse = part.lse, .strides = part.out.strides, .type = part.out.type};
    has_bf16 |= part.out.type == Type::bf16;
  }
  params.tolerance = has_bf16 ? 5e-3F : 1e-3F;  // The accuracy that forward() promises.

  constexpr int kCtasPerSm = 16;
  const std::int64_t rows = out.shape.batch * out.shape.heads * out.shape.seq;
  const auto ctas = std::min<std::int64_t>(cuda::ceil_div(rows, kWarps), device.sms * kCtasPerSm);
  return tcgen05::launch(merge_parts,
                         {.grid = static_cast<unsigned>(ctas),
                          .block = kWarps * tcgen05::kWarpThreads,
                          .dependent = true,
                          .stream = stream},
                         params);
}

}  // namespace fmha::detail
