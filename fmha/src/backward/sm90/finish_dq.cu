// Follows the fused pass: corrects and rounds its dQ, and lists what must be computed again.

#include <cub/block/block_reduce.cuh>

#include "backward/finish.hpp"
#include "backward/sm90/epilogue.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::backward {
namespace {

constexpr int kThreads = tcgen05::kWarpgroupThreads;

// A wrong delta has spoilt dK too, in each tile of keys that the block sees.
TCGEN05_DEVICE void ask_for_repeats(const Problem& problem, const WorkTile& work, KeyRange keys) {
  if (threadIdx.x == 0) add_to_list(problem, Launch::queries, work.id);
  const int first = work.head / problem.group() * problem.keys.tile_count + work.keys.first_tile;
  for (int tile = keys.begin / kTileRows + static_cast<int>(threadIdx.x); tile * kTileRows < keys.end;
       tile += kThreads)
    add_to_list(problem, Launch::keys, first + tile);
}

// A CTA for each block of queries. The last ones come first, since L2 may still hold their sums.
template <class Element, int kWidth>
__global__ void __launch_bounds__(kThreads)
    finish_dq(const __grid_constant__ Problem problem, const __grid_constant__ Target target) {
  using Fragment = sm90::Fragment<kWidth>;
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage scratch;
  wait_for_previous_kernel();
  const auto block = static_cast<int>(gridDim.x - 1 - blockIdx.x);
  const auto* all_sums = static_cast<const DqSums<kWidth>*>(problem.dq_sums);
  // A CTA has loads in flight for only a part of its life, so it also fetches for a later one.
  constexpr int kAhead = (12 << 20) / sizeof *all_sums;
  if (threadIdx.x == 0 && block >= kAhead) tcgen05::bulk_prefetch(all_sums + block - kAhead, sizeof *all_sums);
  const WorkTile work = work_tile(problem.queries, block / kTileBlocks);
  const int first_row = block % kTileBlocks * kBlockRows;
  if (first_row >= work.rows) return;
  const BlockSummary summary = problem.summaries[block];
  const bool has_keys = summary.any.begin < summary.any.end;
  if (summary.has_huge_rows) return ask_for_repeats(problem, work, summary.any);

  const DqSums<kWidth>& sums = all_sums[block];
  float dq[Fragment::kValues];
#pragma unroll
  for (int i = 0; i < Fragment::kValues; i += 4) {
    const float4 four = has_keys ? sums.values[i / 4][threadIdx.x] : float4{};
    dq[i] = four.x, dq[i + 1] = four.y, dq[i + 2] = four.z, dq[i + 3] = four.w;
  }
  if (has_keys) {
    const RowTerms& terms = problem.terms[block];
    const auto correction = [&](int slot) {
      const int row = Fragment::row(slot);
      return RowCorrection(problem, work, first_row + row,
                           {.gradient = sums.checks[threadIdx.x / 2 * 2 + slot].x}, terms.delta[row],
                           {terms.begin[row], terms.end[row]});
    };
    const RowCorrection rows[] = {correction(0), correction(1)};
    __syncwarp();
    take_out_excess<Element, Fragment>(dq, rows, problem, work);
    const float error = (rows[0].error() + rows[1].error()) / Fragment::kThreadsPerRow;
    const float balance = Reduce(scratch).Sum(error - kTolerance<Element> * sums.checks[threadIdx.x].y);
    if (__syncthreads_or(threadIdx.x == 0 && balance > 0 ? 1 : 0) != 0)
      ask_for_repeats(problem, work, summary.any);
  }
  write_rows<Element, false>(dq, target, work, first_row,
                             problem.control->is_faulty ? NAN : problem.scale);
}

template <class Element>
auto kernel_for(int width) {
  return width == 64 ? finish_dq<Element, 64> : finish_dq<Element, 128>;
}

}  // namespace

Status finish_fused_dq(const Problem& problem, Type type, const Output& dq, CUstream_st* stream) {
  const int blocks = problem.queries.heads * problem.queries.tile_count * kTileBlocks;
  return tcgen05::launch(
      type == Type::bf16 ? kernel_for<__nv_bfloat16>(problem.width) : kernel_for<__half>(problem.width),
      {.grid = static_cast<unsigned>(blocks), .block = kThreads, .dependent = true, .stream = stream},
      problem, Target{.tensor = dq, .split_stride = 0});
}

}  // namespace fmha::detail::backward
