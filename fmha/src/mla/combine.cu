#include <cuda/cmath>

#include "mla/kernels.hpp"
#include "mla/rows.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::mla {
namespace {

// A warp joins the pieces of one row, or of a part of its columns.
constexpr int kWarps = 8;
constexpr int kPassColumns = 4 * tcgen05::kWarpThreads;

// The pieces are added in the order of their keys, so equal calls give equal bits. Their loads
// depend on no weight, so those of several pieces are in flight together.
template <int kPasses>
TCGEN05_DEVICE void combine_row(const Params& params, Type type, Split split, int row,
                                int first_column) {
  constexpr int kAtOnce = kPasses == 1 ? 12 : 2;
  const auto& [problem, schedule] = params;
  const int column = first_column + 4 * tcgen05::lane_index();
  float4 sums[kPasses] = {};
  float max = -INFINITY;
  float total = 0;
#pragma unroll 1
  for (int first = 0; first < split.pieces; first += kAtOnce) {
    RowState states[kAtOnce];
    float4 values[kAtOnce][kPasses];
    const RowState earlier{.max = max, .rest = total == 0 ? -INFINITY : 0};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int index = std::min(first + i, split.pieces - 1);
      const int cta = (split.first_share + index) * schedule.row_tiles.value() + row / kTileRows;
      const Partial& piece = partial_of(schedule, cta, index > 0);
      states[i] = piece.rows[row % kTileRows];
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        values[i][pass] = *reinterpret_cast<const float4*>(piece.out[row % kTileRows] + column +
                                                           pass * kPassColumns);
      }
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) max = fmaxf(max, states[i].max);
    const float shrink = weight_of(earlier, max, problem.scoring);
    total *= shrink;
#pragma unroll
    for (float4& sum : sums) sum = scaled(sum, shrink);
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float weight =
          first + i < split.pieces ? weight_of(states[i], max, problem.scoring) : 0;
      total += weight;
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass)
        sums[pass] = add_scaled(sums[pass], values[i][pass], weight);
    }
  }
  const RowState state{.max = max, .rest = tcgen05::lg2_approx(total)};
  const float factor =
      inverse_or_zero(total) * finish_row(problem, split.item, row, state, column == 0);
  std::byte* out = output_row(problem, split.item, row);
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const float4 result = scaled(sums[pass], factor);
    const int at = column + pass * kPassColumns;
    if (type == Type::bf16) {
      store_four<__nv_bfloat16>(out, at, result, problem.out_is_fp32);
    } else {
      store_four<__half>(out, at, result, problem.out_is_fp32);
    }
  }
}

template <int kPasses>
__global__ void __launch_bounds__(kWarps* tcgen05::kWarpThreads)
    combine(const __grid_constant__ Params params, Type type) {
  constexpr int kParts = kValueDim / (kPasses * kPassColumns);
  wait_for_previous_kernel();
  const Split split = params.schedule.splits[blockIdx.y];
  const int warp = static_cast<int>(blockIdx.x) * kWarps + tcgen05::warp_index();
  if (split.pieces < 2 || warp / kParts >= params.problem.item_rows) return;
  combine_row<kPasses>(params, type, split, warp / kParts, warp % kParts * kPasses * kPassColumns);
}

}  // namespace

Status launch_combine(const Params& params, Type type, CUstream_st* stream) {
  const auto& [problem, schedule] = params;
  // A few items have many pieces each, and then more warps keep more of their loads in flight.
  const bool has_long_splits = 4 * std::int64_t{problem.items} <= schedule.shares.value();
  const int warps = problem.item_rows * (has_long_splits ? 4 : 1);
  const int splits = schedule.lists_items ? problem.items : schedule.shares.value();
  return tcgen05::launch(has_long_splits ? combine<1> : combine<4>,
                         {.grid = dim3(cuda::ceil_div(warps, kWarps), splits),
                          .block = kWarps * tcgen05::kWarpThreads,
                          .dependent = true,
                          .stream = stream},
                         params, type);
}

}  // namespace fmha::detail::mla
