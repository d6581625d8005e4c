#include <algorithm>
#include <cuda/cmath>

#include "mla/kernels.hpp"
#include "mla/rows.cuh"
#include "problem/launch.cuh"

// The second kernel, which joins the pieces of the items that were split.
//
// Its CTAs start as soon as any SM is free. The chunks that one has in flight fill half of an SM's
// registers, so the CTAs cannot crowd onto the few SMs that finish the first kernel early.
namespace fmha::detail::mla {
namespace {

constexpr int kWarps = 16;
constexpr int kChunksInFlight = 16;  // For each thread.

/// How the threads share the rows. Each has one chunk of a row, or as many in each of its parts.
template <int kThreadChunks, bool kHasNarrowParts>
struct Config {
  static constexpr int kChunks = kThreadChunks;
  static constexpr bool kIsNarrow = kHasNarrowParts;
  static constexpr int kChunkColumns = kChunkBytes / (kIsNarrow ? 2 : 4);
  static constexpr int kRowThreads = kValueDim / kChunkColumns / kChunks;
  static constexpr int kParts = std::min(kChunks, kRowParts);  // That a thread has chunks of.
  static constexpr int kPartLanes = kRowThreads * kParts / kRowParts;
  /// The pieces that are loaded together. The weight of each of their parts is found by a lane of
  /// its own.
  static constexpr int kBatch = kChunksInFlight / kChunks;
  static constexpr int kWeights = kBatch * kParts;
  static_assert(kWeights <= kPartLanes && (!kIsNarrow || kChunks == kParts));
};

/// One thread's columns of a split row. A whole warp makes each call, for rows of one item.
template <class K>
class SplitRow {
 public:
  /// `thread` counts within the item. Those past its last row read that one, and write nothing.
  TCGEN05_DEVICE SplitRow(const Params& params, Split split, unsigned thread)
      : problem_(params.problem),
        split_(split),
        exists_(static_cast<int>(thread / K::kRowThreads) < problem_.item_rows),
        row_(exists_ ? thread / K::kRowThreads : problem_.item_rows - 1),
        first_part_(thread % K::kRowThreads / K::kPartLanes),
        lane_(thread % K::kPartLanes),
        row_tiles_(params.schedule.row_tiles.value()),
        partials_(&partial_of(params.schedule,
                              static_cast<int>(split.first_share * row_tiles_ + row_ / kTileRows),
                              true)) {}

  /// The pieces are added in the order of their keys, so equal calls give equal bits.
  TCGEN05_DEVICE void combine(Type type) {
    load_batch(0);  // It arrives while the row's statistics are worked out.
    float max = state_.max;
#pragma unroll 1
    for (int first = K::kBatch; first < split_.pieces; first += K::kBatch)
      max = fmaxf(max, own_state(first).max);
    max = max_of_lanes<K::kBatch>(max);
    float total = weight_of(state_, max, problem_.scoring);
#pragma unroll 1
    for (int first = K::kBatch; first < split_.pieces; first += K::kBatch)
      total += weight_of(own_state(first), max, problem_.scoring);
    total = sum_of_lanes<K::kBatch>(total);

    const RowState whole{.max = max, .rest = tcgen05::lg2_approx(total)};
    const bool writes = exists_ && first_part_ == 0 && lane_ == 0;
    const float factor =
        inverse_or_zero(total) * finish_row(problem_, split_.item, row_, whole, writes);
    std::byte* out = output_row(problem_, split_.item, row_);
    Sums sums = {};
#pragma unroll 1
    for (int first = 0;; load_batch(first)) {
      add_batch(sums, split_.pieces - first,
                weight_of(state_, max, problem_.scoring) * factor * scale_);
      first += K::kBatch;
      if (first >= split_.pieces) break;
    }
    if (exists_) write(sums, out, type);
  }

 private:
  using Sums = float[K::kChunks][K::kChunkColumns];

  // Only the first piece is of an item that did not begin earlier.
  [[nodiscard]] TCGEN05_DEVICE const Partial& piece(unsigned index) const {
    return partials_[index == 0 ? 1 : 2 * row_tiles_ * index];
  }
  [[nodiscard]] TCGEN05_DEVICE const float* part_of(unsigned index) const {
    return piece(index).out[row_ % kTileRows] + first_part_ * kPartColumns;
  }

  // The lane's piece, in the batch that begins at `first`.
  [[nodiscard]] TCGEN05_DEVICE int own_piece(int first) const {
    return first + static_cast<int>(lane_ % K::kBatch);
  }
  [[nodiscard]] TCGEN05_DEVICE RowState own_state(int first) const {
    return own_piece(first) < split_.pieces ? piece(own_piece(first)).rows[row_ % kTileRows]
                                            : RowState{-INFINITY, -INFINITY};
  }

  TCGEN05_DEVICE void load_batch(int first) {
    state_ = own_state(first);
    scale_ = 1;
    if (K::kIsNarrow && own_piece(first) < split_.pieces)
      scale_ = piece(own_piece(first)).scales[row_ % kTileRows][first_part_ + lane_ / K::kBatch];
    const std::size_t step = 2 * row_tiles_ * (sizeof(Partial) / kChunkBytes);
    const uint4* from = reinterpret_cast<const uint4*>(part_of(first)) + lane_;
    const uint4* next = reinterpret_cast<const uint4*>(part_of(first + 1)) + lane_;
#pragma unroll
    for (int i = 0; i < K::kBatch; ++i, from = next, next += step) {
      if (i >= split_.pieces - first) break;
#pragma unroll
      for (int chunk = 0; chunk < K::kChunks; ++chunk)
        chunks_[i][chunk] = from[chunk * K::kPartLanes * (K::kIsNarrow ? 2 : 1)];
    }
  }

  TCGEN05_DEVICE void add_batch(Sums& sums, int pieces, float own_weight) const {
#pragma unroll
    for (int i = 0; i < K::kBatch; ++i) {
      if (i >= pieces) break;
#pragma unroll
      for (int chunk = 0; chunk < K::kChunks; ++chunk) {
        const int part = chunk * K::kParts / K::kChunks;
        const float weight = __shfl_sync(~0U, own_weight, part * K::kBatch + i, K::kWeights);
#pragma unroll
        for (int column = 0; column < K::kChunkColumns; ++column)
          sums[chunk][column] = fmaf(value(chunks_[i][chunk], column), weight, sums[chunk][column]);
      }
    }
  }

  TCGEN05_DEVICE static float value(uint4 chunk, int column) {
    const std::uint32_t words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
    if constexpr (K::kIsNarrow) {
      const __half2 pair = __builtin_bit_cast(__half2_raw, words[column / 2]);
      return column % 2 == 0 ? __low2float(pair) : __high2float(pair);
    } else {
      return __uint_as_float(words[column]);
    }
  }

  TCGEN05_DEVICE void write(const Sums& sums, std::byte* out, Type type) const {
    __builtin_assume(__isGlobal(out));
    const unsigned first = first_part_ * K::kPartLanes + lane_;
#pragma unroll
    for (int chunk = 0; chunk < K::kChunks; ++chunk) {
      const unsigned at = first + chunk * K::kPartLanes;
      const float* own = sums[chunk];
      const auto pair = [&](int i) {
        return K::kIsNarrow || type == Type::bf16 ? round_result<__nv_bfloat16>(own[i], own[i + 1])
                                                  : round_result<__half>(own[i], own[i + 1]);
      };
      if constexpr (K::kIsNarrow) {
        reinterpret_cast<uint4*>(out)[at] = {pair(0), pair(2), pair(4), pair(6)};
      } else if (problem_.out_is_fp32) {
        reinterpret_cast<float4*>(out)[at] = {own[0], own[1], own[2], own[3]};
      } else {
        reinterpret_cast<uint2*>(out)[at] = {pair(0), pair(2)};
      }
    }
  }

  const Problem& problem_;
  Split split_;
  bool exists_;
  unsigned row_;
  unsigned first_part_;
  unsigned lane_;  // Among those that share the part.
  unsigned row_tiles_;
  const Partial* partials_;
  // The batch that was loaded last. The state and the scale are those of the lane's own piece.
  uint4 chunks_[K::kBatch][K::kChunks];
  RowState state_{};
  float scale_ = 1;
};

/// Each entry of Schedule::splits is work for `split_warps` warps, which makes `warps` in all.
template <class K>
__global__ void __launch_bounds__(kWarps* tcgen05::kWarpThreads, 1)
    combine(const __grid_constant__ Params params, Type type, Divisor split_warps, int warps) {
  const int ctas = static_cast<int>(gridDim.x);
  const int first = tcgen05::warp_index() * ctas + static_cast<int>(blockIdx.x);
  wait_for_previous_kernel();
#pragma unroll 1
  for (int warp = first; warp < warps; warp += kWarps * ctas) {
    const auto [index, in_split] = split_warps.divide(warp);
    const Split split = params.schedule.splits[index];
    if (split.pieces < 2) continue;
    SplitRow<K>(params, split, in_split * tcgen05::kWarpThreads + tcgen05::lane_index())
        .combine(type);
  }
}

template <class K>
Status launch(const Params& params, Type type, CUstream_st* stream) {
  const auto& [problem, schedule] = params;
  const int split_warps = cuda::ceil_div(problem.item_rows * K::kRowThreads, tcgen05::kWarpThreads);
  const int warps = split_warps * (schedule.lists_items ? problem.items : schedule.shares.value());
  return tcgen05::launch(combine<K>,
                         {.grid = static_cast<unsigned>(std::min(warps, schedule.ctas())),
                          .block = kWarps * tcgen05::kWarpThreads,
                          .dependent = true,
                          .stream = stream},
                         params, type, Divisor(split_warps), warps);
}

}  // namespace

Status launch_combine(const Params& params, Type type, CUstream_st* stream) {
  const auto& [problem, schedule] = params;
  // The more items, the fewer pieces each has. A thread then takes more columns, which keeps its
  // loads in flight, and shares among them the work of finding a row's place and weights.
  const bool has_many_pieces = 4 * std::int64_t{problem.items} <= schedule.shares.value();
  const auto launcher = [&] {
    if (schedule.narrows_pieces)
      return has_many_pieces ? &launch<Config<1, true>> : &launch<Config<4, true>>;
    if (has_many_pieces) return &launch<Config<1, false>>;
    return schedule.lists_items ? &launch<Config<4, false>> : &launch<Config<8, false>>;
  };
  return launcher()(params, type, stream);
}

}  // namespace fmha::detail::mla
