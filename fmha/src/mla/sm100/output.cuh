#pragma once

#include "mla/sm100/storage.cuh"

// The output in TMEM. A thread has half the channels of one row. A whole warp makes each call.
namespace fmha::detail::mla::sm100 {

TCGEN05_DEVICE int own_row() { return static_cast<int>(threadIdx.x % kTileRows); }
TCGEN05_DEVICE int own_half() { return static_cast<int>(threadIdx.x / kTileRows); }

template <int kColumns>
TCGEN05_DEVICE void scale(layout::Row<kColumns>& row, float factor) {
#pragma unroll
  for (int i = 0; i < kColumns; i += 2) {
    const float2 pair = tcgen05::mul_f32x2({row.values[i], row.values[i + 1]}, both(factor));
    row.values[i] = pair.x;
    row.values[i + 1] = pair.y;
  }
}

template <class K>
TCGEN05_DEVICE void rescale_output(float factor) {
  constexpr int kColumns = 32;
#pragma unroll 1
  for (int at = 0; at < 2 * K::kOutputColumns; at += kColumns) {
    const auto tile = Tmem<K>::output(at / K::kOutputColumns);
    auto row = layout::load_row<kColumns>(tile, at % K::kOutputColumns);
    scale(row, factor);
    layout::store_row(tile, row, at % K::kOutputColumns);
  }
}

/// Writes a tile's result as `Written`, to the thread's `destination` unless that is null. 128
/// bytes of each row pass through `stage` at a time, so that eight lanes can store them together.
template <class K, class Written>
TCGEN05_DEVICE void write_output(const Params& params, Tile tile, RowFactors factors,
                                 Written* destination, uint4 (&stage)[8][tcgen05::kWarpThreads]) {
  constexpr int kPerChunk = kChunkBytes / sizeof(Written);
  constexpr int kColumns = 8 * kPerChunk;
  const int lane = static_cast<int>(opaque(threadIdx.x) % tcgen05::kWarpThreads);
  const bool resumes = tile.has(Tile::kResumes) && destination != nullptr;
  Written* rows[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) rows[i] = shuffle_pointer(destination, 4 * i + lane / 8);
#pragma unroll 1
  for (int at = 0; at < 2 * K::kOutputColumns; at += kColumns) {
    const int mma = at / K::kOutputColumns;
    const int channel = K::output_channel(mma, own_half()) + at % K::kOutputColumns;
    auto row = layout::load_row<kColumns>(Tmem<K>::output(mma), at % K::kOutputColumns);
    scale(row, factors.own);
    if (resumes) [[unlikely]] {
      const float* earlier = own_partial(params.schedule, tile).out[opaque(own_row())] + channel;
#pragma unroll
      for (int i = 0; i < kColumns; ++i)
        row.values[i] = fmaf(earlier[i], factors.earlier, row.values[i]);
    }
    __syncwarp();
#pragma unroll
    for (int chunk = 0; chunk < 8; ++chunk) {
      const auto word = [&](int i) {
        const float* values = row.values + chunk * kPerChunk + i * kPerChunk / 4;
        if constexpr (std::is_same_v<Written, float>) {
          return __float_as_uint(values[0]);
        } else {
          return round_result<Written>(values[0], values[1]);
        }
      };
      stage[chunk][lane ^ chunk] = {word(0), word(1), word(2), word(3)};
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const uint4 chunk = stage[lane % 8][(4 * i + lane / 8) ^ (lane % 8)];
      if (rows[i] != nullptr) reinterpret_cast<uint4*>(rows[i] + channel)[lane % 8] = chunk;
    }
  }
  __syncwarp();
}

}  // namespace fmha::detail::mla::sm100
