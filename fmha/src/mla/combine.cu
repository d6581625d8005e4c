#include <cuda/cmath>

#include "mla/kernels.hpp"
#include "mla/rows.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::mla {
namespace {

// A warp joins the pieces of one row, or of one of its parts. A lane has four columns of each.
constexpr int kWarps = 8;
static_assert(kPartColumns == 4 * tcgen05::kWarpThreads);

// A lane's columns of a part, as they lie in memory.
template <bool kIsNarrow>
using Columns = std::conditional_t<kIsNarrow, uint2, float4>;

TCGEN05_DEVICE float4 to_float(float4 values) { return values; }
TCGEN05_DEVICE float4 to_float(uint2 halves) {
  const float2 low = __half22float2(__builtin_bit_cast(__half2_raw, halves.x));
  const float2 high = __half22float2(__builtin_bit_cast(__half2_raw, halves.y));
  return {low.x, low.y, high.x, high.y};
}

// The pieces are added in the order of their keys, so equal calls give equal bits. Several are
// taken at once. Their loads depend on no weight, and each part's weight is found by a lane of its
// own.
template <int kParts, bool kIsNarrow>
TCGEN05_DEVICE void combine_row(const Params& params, Type type, Split split, int row,
                                int first_column) {
  constexpr int kAtOnce = kParts == 1 ? 16 : 2;
  constexpr int kLanes = kAtOnce * kParts;
  const auto& [problem, schedule] = params;
  const int lane = tcgen05::lane_index();
  const unsigned row_tiles = schedule.row_tiles.value();
  const Partial* partials = &partial_of(
      schedule, split.first_share * static_cast<int>(row_tiles) + row / kTileRows, true);
  // Only the first piece is of an item that did not begin earlier.
  const auto piece = [&](unsigned index) -> const Partial& {
    return partials[index == 0 ? 1 : 2 * row_tiles * index];
  };
  const auto row_of = [&](unsigned index) {
    return piece(index).out[row % kTileRows] + first_column;
  };
  const std::size_t piece_step = 2 * row_tiles * (sizeof(Partial) / sizeof(float));

  float4 sums[kParts] = {};
  float max = -INFINITY;
  float total = 0;  // Over the lane's own pieces.
#pragma unroll 1
  for (int first = 0; first < split.pieces; first += kAtOnce) {
    const int own = first + lane % kAtOnce;
    RowState state{.max = -INFINITY, .rest = -INFINITY};
    float scale = 1;
    if (own < split.pieces) {
      state = piece(own).rows[row % kTileRows];
      if constexpr (kIsNarrow)
        scale = reinterpret_cast<const NarrowPart*>(row_of(own) +
                                                    lane % kLanes / kAtOnce * kPartColumns)
                    ->scale;
    }
    Columns<kIsNarrow> values[kAtOnce][kParts] = {};
    const int count = split.pieces - first;
    const int own_floats = lane * static_cast<int>(sizeof(Columns<kIsNarrow>) / sizeof(float));
    const float* from = row_of(first) + own_floats;
    const float* next = row_of(first + 1) + own_floats;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i, from = next, next += piece_step) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        if (i < count)
          values[i][part] =
              *reinterpret_cast<const Columns<kIsNarrow>*>(from + part * kPartColumns);
      }
    }

    const RowState earlier{.max = max, .rest = max == -INFINITY ? -INFINITY : 0};
    max = fmaxf(max, max_of_lanes<kAtOnce>(state.max));
    const float shrink = weight_of(earlier, max, problem.scoring);
    const float weight = weight_of(state, max, problem.scoring);
    total = fmaf(total, shrink, weight);
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      sums[part] = scaled(sums[part], shrink);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        sums[part] = add_scaled(sums[part], to_float(values[i][part]),
                                __shfl_sync(~0U, weight * scale, part * kAtOnce + i));
      }
    }
  }
  total = sum_of_lanes<kAtOnce>(total);
  const int column = first_column + 4 * lane;
  const RowState state{.max = max, .rest = tcgen05::lg2_approx(total)};
  const float factor =
      inverse_or_zero(total) * finish_row(problem, split.item, row, state, column == 0);
  std::byte* out = output_row(problem, split.item, row);
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    const float4 result = scaled(sums[part], factor);
    const int at = column + part * kPartColumns;
    if (type == Type::bf16) {
      store_four<__nv_bfloat16>(out, at, result, problem.out_is_fp32);
    } else {
      store_four<__half>(out, at, result, problem.out_is_fp32);
    }
  }
}

template <int kParts, bool kIsNarrow>
__global__ void __launch_bounds__(kWarps* tcgen05::kWarpThreads)
    combine(const __grid_constant__ Params params, Type type) {
  constexpr int kRowWarps = kValueDim / (kParts * kPartColumns);
  wait_for_previous_kernel();
  const Split split = params.schedule.splits[blockIdx.y];
  const int warp = static_cast<int>(blockIdx.x) * kWarps + tcgen05::warp_index();
  if (split.pieces < 2 || warp / kRowWarps >= params.problem.item_rows) return;
  combine_row<kParts, kIsNarrow>(params, type, split, warp / kRowWarps,
                                 warp % kRowWarps * kParts * kPartColumns);
}

}  // namespace

Status launch_combine(const Params& params, Type type, CUstream_st* stream) {
  const auto& [problem, schedule] = params;
  // A few items have many pieces each, and then more warps keep more of their loads in flight.
  const bool has_long_splits = 4 * std::int64_t{problem.items} <= schedule.shares.value();
  const int warps = problem.item_rows * (has_long_splits ? 4 : 1);
  const int splits = schedule.lists_items ? problem.items : schedule.shares.value();
  const auto kernel = schedule.narrows_pieces
                          ? (has_long_splits ? combine<1, true> : combine<4, true>)
                          : (has_long_splits ? combine<1, false> : combine<4, false>);
  return tcgen05::launch(kernel,
                         {.grid = dim3(cuda::ceil_div(warps, kWarps), splits),
                          .block = kWarps * tcgen05::kWarpThreads,
                          .dependent = true,
                          .stream = stream},
                         params, type);
}

}  // namespace fmha::detail::mla
