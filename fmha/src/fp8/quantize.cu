// The quantisers. A warp takes 32 tokens of one head at a time, and a thread 16 channels of one.

#include <algorithm>

#include "api/append.hpp"
#include "fp8/block_scales.hpp"
#include "fp8/validate.hpp"
#include "portable/append.cuh"
#include "problem/masks.hpp"
#include "softmax/arithmetic.cuh"

namespace fmha::detail::fp8 {
namespace {

using fmha::fp8::Quantize;
using std::int64_t;

constexpr int kThreads = 256;
constexpr int kTokens = 32;
constexpr int kChannels = 16;
constexpr float kLargestE4m3 = 448;
constexpr float kLargestE5m2 = 57344;
constexpr float kLargestE2m1 = 6;

using Piece = layout::Row<kChannels>;

// Rounding saturates, so an infinity would pass for a number.
TCGEN05_DEVICE float finite_or_nan(float value) { return fmaf(value, 0, value); }

struct Job : Quantize {
  MaskArray descale_array;
  int heads_per_descale;
  ScaleTiles scale_tiles;
  int runs_per_head;  // Of kTokens. With block scales they cover the padding too.
  int row_pieces;     // The same.

  [[nodiscard]] TCGEN05_HOST_DEVICE int64_t runs() const {
    return x.shape.batch * x.shape.heads * runs_per_head;
  }

  /// Calls `visit(first row)` for each of this warp's runs. Heads go fastest, as they mostly do in
  /// memory.
  TCGEN05_DEVICE void for_each_run(const auto& visit) const {
    constexpr int kWarps = kThreads / tcgen05::kWarpThreads;
    for (int64_t run = int64_t{blockIdx.x} * kWarps + tcgen05::warp_index(); run < runs();
         run += int64_t{gridDim.x} * kWarps) {
      const int64_t rest = run / x.shape.heads;
      visit(TensorRow{.batch = static_cast<int>(rest / runs_per_head),
                      .token = static_cast<int>(rest % runs_per_head) * kTokens,
                      .head = static_cast<int>(run % x.shape.heads)});
    }
  }

  /// Calls `visit(row, column)` as often in every lane.
  TCGEN05_DEVICE void for_each_piece(TensorRow row, const auto& visit) const {
    int column = tcgen05::lane_index() % row_pieces;
    row.token += tcgen05::lane_index() / row_pieces;
#pragma unroll 2
    for (int i = 0; i < row_pieces; ++i) {
      visit(row, column * kChannels);
      column += tcgen05::kWarpThreads;
      row.token += column / row_pieces;
      column %= row_pieces;
    }
  }

  [[nodiscard]] TCGEN05_DEVICE bool has(TensorRow row, int column) const {
    return row.token < x.shape.seq && column < x.shape.dim;
  }

  [[nodiscard]] TCGEN05_DEVICE float* descale_of(TensorRow row) const {
    row.head /= heads_per_descale;
    return const_cast<float*>(descale_array.row<float>(row));
  }

  /// Zeros outside the tensor.
  [[nodiscard]] TCGEN05_DEVICE Piece load(TensorRow row, int column) const {
    Piece piece{};
    if (!has(row, column)) return piece;
    const auto as = [&]<class T> {
      constexpr int kPerWord = layout::detail::values_per_cell<T>();
      const auto* vectors = reinterpret_cast<const uint4*>(static_cast<const T*>(x.data) +
                                                           offset_of(x.strides, row) + column);
#pragma unroll
      for (int i = 0; i < kChannels; i += 4 * kPerWord) {
        const uint4 vector = vectors[i / (4 * kPerWord)];
        const std::uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
        for (int j = 0; j < 4; ++j)
          layout::detail::from_cell<T>(words[j], piece.values + i + j * kPerWord);
      }
    };
    if (x.type == Type::fp32) {
      as.template operator()<float>();
    } else if (x.type == Type::fp16) {
      as.template operator()<__half>();
    } else {
      as.template operator()<__nv_bfloat16>();
    }
#pragma unroll
    for (int i = 0; i < kChannels; ++i) piece[i] = finite_or_nan(piece[i]);
    return piece;
  }
};

TCGEN05_DEVICE float largest_of(const Piece& piece, const auto& larger) {
  float largest = 0;
#pragma unroll
  for (int i = 0; i < kChannels; ++i) largest = larger(largest, fabsf(piece[i]));
  return largest;
}

TCGEN05_DEVICE float largest_finite(const Piece& piece) {
  return largest_of(piece, [](float a, float b) { return fmaxf(a, b); });
}

// The least descale keeps a tensor of zeros from becoming 0 / 0.
__global__ void __launch_bounds__(kThreads)
    clear_descales(const __grid_constant__ Output descales) {
  wait_for_previous_kernel();
  const auto heads = static_cast<int>(descales.shape.heads);
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < descales.shape.batch * heads;
       i += int64_t{gridDim.x} * kThreads) {
    const TensorRow row{
        .batch = static_cast<int>(i / heads), .token = 0, .head = static_cast<int>(i % heads)};
    static_cast<float*>(descales.data)[offset_of(descales.strides, row)] = FLT_MIN;
  }
}

__global__ void __launch_bounds__(kThreads) calibrate(const __grid_constant__ Job job) {
  wait_for_previous_kernel();
  const float largest_code = job.codes.type == Type::e5m2   ? kLargestE5m2
                             : job.codes.type == Type::e4m3 ? kLargestE4m3
                                                            : kLargestE4m3 * kLargestE2m1;
  job.for_each_run([&](TensorRow first) {
    float largest = 0;
    job.for_each_piece(first, [&](TensorRow row, int column) {
      largest = fmaxf(largest, largest_finite(job.load(row, column)));
    });
    largest = max_of_lanes<tcgen05::kWarpThreads>(largest);
    // Positive floats are in the order of their bits.
    if (tcgen05::lane_index() == 0)
      atomicMax(reinterpret_cast<int*>(job.descale_of(first)),
                __float_as_int(largest / largest_code));
  });
}

// To nearest even, saturating. Hopper has no instruction for it.
TCGEN05_DEVICE std::uint32_t to_e2m1(float value) {
  const float size = fminf(fabsf(value), kLargestE2m1);
  // The codes are 1/2 apart up to 2, 1 apart up to 4, and then 2 apart.
  const int code = size < 2   ? __float2int_rn(2 * size)
                   : size < 4 ? __float2int_rn(size) + 2
                              : __float2int_rn(size / 2) + 4;
  return code | __float_as_uint(value) >> 31 << 3;
}

struct BlockScale {
  std::uint8_t code;
  float value;
};

// The least power of two that brings two neighbouring lanes' values into e4m3's range.
TCGEN05_DEVICE BlockScale mxfp8_scale(const Piece& piece) {
  const float least = max_of_lanes<2>(largest_finite(piece)) / kLargestE4m3;
  const std::uint32_t exponent = max((__float_as_uint(least) + 0x7FFFFF) >> 23, 1U);
  return {.code = static_cast<std::uint8_t>(exponent), .value = __uint_as_float(exponent << 23)};
}

// e2m1 has no NaN, so the scale carries it.
TCGEN05_DEVICE BlockScale nvfp4_scale(const Piece& piece) {
  constexpr float kLeastE4m3 = 0x1p-9F;
  const float largest = largest_of(piece, [](float a, float b) { return tcgen05::max_nan(a, b); });
  const std::uint16_t code =
      tcgen05::cvt_x2<Type::e4m3>(tcgen05::max_nan(largest / kLargestE2m1, kLeastE4m3), 0);
  return {.code = static_cast<std::uint8_t>(code),
          .value = __half2float(__ushort_as_half(tcgen05::cvt_f16x2<Type::e4m3>(code)))};
}

TCGEN05_DEVICE void divide(Piece& piece, float divisor) {
#pragma unroll
  for (int i = 0; i < kChannels; ++i) piece[i] /= divisor;
}

TCGEN05_DEVICE void store_codes(const Output& codes, TensorRow row, int column,
                                const Piece& piece) {
  const int64_t at = offset_of(codes.strides, row) + column;
  auto* bytes = static_cast<std::byte*>(codes.data);
  if (codes.type == Type::e2m1) {
    std::uint32_t words[2] = {};
#pragma unroll
    for (int i = 0; i < kChannels; ++i) words[i / 8] |= to_e2m1(piece[i]) << i % 8 * 4;
    *reinterpret_cast<uint2*>(bytes + at / 2) = {words[0], words[1]};
    return;
  }
  const auto word = [&](int i) {
    return codes.type == Type::e4m3 ? layout::detail::to_cell<__nv_fp8_e4m3>(piece.values + 4 * i)
                                    : layout::detail::to_cell<__nv_fp8_e5m2>(piece.values + 4 * i);
  };
  *reinterpret_cast<uint4*>(bytes + at) = {word(0), word(1), word(2), word(3)};
}

__global__ void __launch_bounds__(kThreads) round_to_codes(const __grid_constant__ Job job) {
  wait_for_previous_kernel();
  const layout::ScaleLayout tile = scale_tile_of(job.blocks);
  job.for_each_run([&](TensorRow first) {
    const float descale = job.descale_array.is_given() ? *job.descale_of(first) : 1;
    job.for_each_piece(first, [&](TensorRow row, int column) {
      Piece piece = job.load(row, column);
      if (job.has(row, column)) divide(piece, descale);
      if (job.blocks != Blocks::none) {
        const BlockScale scale =
            job.blocks == Blocks::mxfp8 ? mxfp8_scale(piece) : nvfp4_scale(piece);
        divide(piece, scale.value);
        const int64_t start = job.scale_tiles.index(row.batch, row.head, row.token) * tile.bytes();
        if (column % tile.group() == 0)
          static_cast<std::uint8_t*>(
              job.block_scales)[start + tile(row.token % kScaledTile, column / tile.group())] =
              scale.code;
      }
      if (job.has(row, column)) store_codes(job.codes, row, column, piece);
    });
  });
}

Status launch_quantize(const Quantize& given, const DeviceInfo& device, CUstream_st* stream) {
  constexpr int kCtasPerSm = 8;
  const Shape& shape = given.x.shape;
  const bool has_descales = given.descales.data != nullptr && !is_empty(given.descales.shape);
  const bool has_blocks = given.blocks != Blocks::none;
  const ScaleTiles tiles = ScaleTiles::of(shape);
  const Job job{
      given,
      make_mask_array(given.descales),
      has_descales ? static_cast<int>(shape.heads / given.descales.shape.heads) : 1,
      tiles,
      cuda::ceil_div(has_blocks ? tiles.per_head * kScaledTile : static_cast<int>(shape.seq),
                     kTokens),
      (has_blocks ? kScaledTile : static_cast<int>(shape.dim)) / kChannels};
  const auto launch = [&](auto kernel, int64_t threads, const auto& parameter) {
    const auto ctas =
        std::clamp<int64_t>(cuda::ceil_div(threads, kThreads), 1, int64_t{device.sms} * kCtasPerSm);
    return tcgen05::launch(kernel,
                           {.grid = static_cast<unsigned>(ctas),
                            .block = kThreads,
                            .dependent = true,
                            .stream = stream},
                           parameter);
  };
  const int64_t threads = job.runs() * tcgen05::kWarpThreads;
  if (has_descales && given.calibrates) {
    const int64_t count = given.descales.shape.batch * given.descales.shape.heads;
    if (Status status = launch(clear_descales, count, given.descales); !status.ok()) return status;
    if (Status status = launch(calibrate, threads, job); !status.ok()) return status;
  }
  return launch(round_to_codes, threads, job);
}

/// For portable/append.cuh.
struct CacheCoder {
  MaskArray k;
  MaskArray v;
  Type type;

  template <class Element>
  [[nodiscard]] TCGEN05_DEVICE auto for_row(bool is_key, TensorRow row) const {
    const MaskArray& array = is_key ? k : v;
    return [descale = array.is_given() ? *array.row<float>(row) : 1, this](float value) {
      const float scaled = finite_or_nan(value) / descale;
      return static_cast<std::uint8_t>(type == Type::e4m3 ? tcgen05::cvt_x2<Type::e4m3>(scaled, 0)
                                                          : tcgen05::cvt_x2<Type::e5m2>(scaled, 0));
    };
  }
};

}  // namespace
}  // namespace fmha::detail::fp8

namespace fmha::fp8 {

using detail::DeviceInfo;

std::size_t block_scale_bytes(const Shape& shape, Blocks blocks) {
  if (blocks == Blocks::none) return 0;
  return shape.batch * shape.heads * cuda::ceil_div(shape.seq, detail::fp8::kScaledTile) *
         detail::fp8::scale_tile_of(blocks).bytes();
}

Status quantize(const Quantize& job, CUstream_st* stream) {
  if (Status status = detail::fp8::validate(job); !status.ok()) return status;
  const bool is_empty = detail::is_empty(job.x.shape);
  if (is_empty && job.descales.data == nullptr) return {};
  const detail::NamedPointer pointers[] = {{"x.data", is_empty ? nullptr : job.x.data},
                                           {"codes.data", is_empty ? nullptr : job.codes.data},
                                           {"descales.data", job.descales.data},
                                           {"block_scales", is_empty ? nullptr : job.block_scales}};
  DeviceInfo device;
  if (Status status = find_device(pointers, device); !status.ok()) return status;
  detail::ContextScope scope;
  if (Status status = scope.enter(device); !status.ok()) return status;
  return detail::fp8::launch_quantize(job, device, stream);
}

Status append(const Append& arguments, const Descales& descales, CUstream_st* stream) {
  if (Status status = detail::fp8::validate(arguments, descales); !status.ok()) return status;
  const detail::fp8::CacheCoder coder{.k = detail::make_mask_array(descales.k),
                                      .v = detail::make_mask_array(descales.v),
                                      .type = arguments.k_cache.type};
  return detail::on_device_of(arguments, descales, [&](const DeviceInfo& device) {
    return detail::appending::launch(arguments, coder, device, stream);
  });
}

}  // namespace fmha::fp8
