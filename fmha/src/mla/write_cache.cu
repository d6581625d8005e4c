#include <cuda_bf16.h>

#include <cuda/cmath>

#include "mla/codes.cuh"
#include "mla/kernels.hpp"
#include "problem/launch.cuh"

namespace fmha::detail::mla {
namespace {

constexpr int kWarps = 4;  // Each writes one token, with a run of channels in each lane.
constexpr float kLargestE4m3 = 448;
constexpr float kLargestE2m1 = 6;

struct WriteParams {
  const std::uint16_t* tokens;
  Strides strides;
  int count;
  Divisor seq;
  fmha::mla::PerQuery slots;
  std::byte* cache;
  CacheLayout layout;
  std::uint32_t* faults;
};

/// The largest magnitude in the calling lane's group, or NaN. Called by a whole warp.
TCGEN05_DEVICE float group_amax(const float (&values)[kRunChannels], int group_lanes) {
  float amax = 0;
#pragma unroll
  for (int i = 0; i < kRunChannels; ++i) amax = tcgen05::max_nan(amax, fabsf(values[i]));
  for (int distance = 1; distance < group_lanes; distance *= 2)
    amax = tcgen05::max_nan(amax, __shfl_xor_sync(~0U, amax, distance));
  return amax < INFINITY ? amax : NAN;
}

/// The nearest e2m1 code, or the even one of two.
TCGEN05_DEVICE std::uint32_t to_e2m1(float value) {
  const float x = fabsf(value);
  const bool passes[] = {x > 0.25F, x >= 0.75F, x > 1.25F, x >= 1.75F, x > 2.5F, x >= 3.5F, x > 5};
  std::uint32_t code = __float_as_uint(value) >> 31 << 3;
#pragma unroll
  for (int i = 0; i < 7; ++i) code += passes[i] ? 1 : 0;
  return code;
}

TCGEN05_DEVICE void write_e2m1(const float (&values)[kRunChannels], float amax, std::byte* codes,
                               std::byte* scale) {
  const float wanted = tcgen05::max_nan(amax / kLargestE2m1, 0x1p-9F);
  const std::uint16_t scale_code = tcgen05::cvt_x2<Type::e4m3>(wanted, 0);
  const float rounded = from_e4m3(scale_code).x;
  std::uint64_t packed = 0;
#pragma unroll
  for (int i = 0; i < kRunChannels; ++i)
    packed |= std::uint64_t{to_e2m1(values[i] / rounded)} << 4 * i;
  *reinterpret_cast<std::uint64_t*>(codes) = packed;
  *scale = static_cast<std::byte>(scale_code);
}

/// Returns the scale: the least power of two that brings the group within e4m3's range.
TCGEN05_DEVICE float write_e4m3(const float (&values)[kRunChannels], float amax, std::byte* codes) {
  const std::uint32_t least = __float_as_uint(fmaxf(amax / kLargestE4m3, 1e-4F));
  const float scale = isnan(amax) ? NAN : __uint_as_float((least + 0x7FFFFF) & 0x7F800000);
  const float inverse = 1 / scale;
  const auto word = [&](int first) {
    const auto pair = [&](int i) -> std::uint32_t {
      return tcgen05::cvt_x2<Type::e4m3>(values[i] * inverse, values[i + 1] * inverse);
    };
    return pair(first) | pair(first + 2) << 16;
  };
  *reinterpret_cast<uint4*>(codes) = {word(0), word(4), word(8), word(12)};
  return scale;
}

TCGEN05_DEVICE void write_codes(const Format& format, const std::uint16_t* token, std::byte* data,
                                std::byte* scales) {
  const int channel = tcgen05::lane_index() * kRunChannels;
  alignas(16) std::uint16_t bits[kRunChannels];
#pragma unroll
  for (int i = 0; i < kRunChannels; i += 8)
    reinterpret_cast<uint4&>(bits[i]) = reinterpret_cast<const uint4&>(token[channel + i]);
  float values[kRunChannels];
#pragma unroll
  for (int i = 0; i < kRunChannels; ++i) values[i] = __uint_as_float(std::uint32_t{bits[i]} << 16);
  const float amax = group_amax(values, format.group_channels / kRunChannels);

  std::byte* const codes = data + channel * format.code_bits() / 8;
  std::byte* const scale = scales + channel / format.group_channels * format.scale_bytes();
  if (format.codec == Codec::e2m1_by_e4m3) return write_e2m1(values, amax, codes, scale);
  // The byte that pads V4's seven scales becomes 0.
  const float power = channel < format.coded_channels ? write_e4m3(values, amax, codes) : 0;
  if (channel % format.group_channels != 0) return;
  if (format.codec == Codec::e4m3_by_fp32) {
    *reinterpret_cast<float*>(scale) = power;
  } else {
    *scale = static_cast<std::byte>(__float_as_uint(power) >> 23);
  }
}

__global__ void __launch_bounds__(kWarps* tcgen05::kWarpThreads)
    write_cache(const __grid_constant__ WriteParams params) {
  const CacheLayout& layout = params.layout;
  const Format& format = layout.format;
  wait_for_previous_kernel();
  const int index = static_cast<int>(blockIdx.x) * kWarps + tcgen05::warp_index();
  if (index >= params.count) return;
  const auto [batch, position] = params.seq.divide(index);
  const int slot =
      params.slots.data[batch * params.slots.batch_stride + position * params.slots.seq_stride];
  if (slot < 0 || slot >= layout.pages * layout.page_tokens.value()) {
    if (slot != -1 && params.faults != nullptr) atomicOr(params.faults, kBadIndex);
    return;
  }

  const std::uint16_t* token =
      params.tokens + batch * params.strides.batch + position * params.strides.seq;
  const auto [page, in_page] = layout.page_tokens.divide(slot);
  std::byte* data = params.cache + std::size_t{layout.chunk_of(page, in_page)} * kChunkBytes;
  if (format.codec != Codec::none)
    write_codes(format, token, data, data + layout.scales_of(in_page));
  const auto* uncoded = reinterpret_cast<const uint4*>(token + format.coded_channels);
  for (int chunk = tcgen05::lane_index(); chunk < (format.dim - format.coded_channels) / 8;
       chunk += tcgen05::kWarpThreads)
    reinterpret_cast<uint4*>(data + format.uncoded_at)[chunk] = uncoded[chunk];
}

}  // namespace

Status launch_write_cache(const fmha::mla::CacheWrite& write, CUstream_st* stream) {
  const Shape& shape = write.tokens.shape;
  const WriteParams params{.tokens = static_cast<const std::uint16_t*>(write.tokens.data),
                           .strides = write.tokens.strides,
                           .count = static_cast<int>(shape.batch * shape.seq),
                           .seq = Divisor(static_cast<int>(shape.seq)),
                           .slots = write.slots,
                           .cache = static_cast<std::byte*>(write.cache.data),
                           .layout = layout_of(write.cache, shape.dim),
                           .faults = write.faults};
  return tcgen05::launch(write_cache,
                         {.grid = static_cast<unsigned>(cuda::ceil_div(params.count, kWarps)),
                          .block = kWarps * tcgen05::kWarpThreads,
                          .dependent = true,
                          .stream = stream},
                         params);
}

}  // namespace fmha::detail::mla
