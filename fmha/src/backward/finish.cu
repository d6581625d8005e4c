#include "backward/finish.hpp"

#include <cub/block/block_reduce.cuh>
#include <cuda/cmath>

#include "epilogue/output.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::backward {
namespace {

constexpr int kThreads = 256;
constexpr int kSinkThreads = 1024;

// A thread for every four elements. A split pass is small enough for an int to count them.
__global__ void __launch_bounds__(kThreads) add_parts(Target parts, int splits, Output gradient) {
  wait_for_previous_kernel();
  const auto first = static_cast<int>(4 * (blockIdx.x * kThreads + threadIdx.x));
  if (first >= parts.split_stride) return;
  const float* part = static_cast<const float*>(parts.tensor.data) + first;
  float4 sum{};
#pragma unroll 4
  for (int split = 0; split < splits; ++split, part += parts.split_stride) {
    const float4 own = *reinterpret_cast<const float4*>(part);
    sum = {sum.x + own.x, sum.y + own.y, sum.z + own.z, sum.w + own.w};
  }
  const auto dim = static_cast<int>(gradient.shape.dim);
  const auto heads = static_cast<int>(gradient.shape.heads);
  const auto tokens = static_cast<int>(gradient.shape.seq);
  const int row = first / dim;
  const std::int64_t offset =
      first % dim +
      offset_of(gradient.strides,
                {.batch = row / heads / tokens, .token = row / heads % tokens, .head = row % heads});
  const auto store = [&]<class Element>(Element* data) {
    *reinterpret_cast<uint2*>(data + offset) = {layout::pack<Element>(sum.x, sum.y),
                                                layout::pack<Element>(sum.z, sum.w)};
  };
  if (gradient.type == Type::fp32) {
    *reinterpret_cast<float4*>(static_cast<float*>(gradient.data) + offset) = sum;
  } else if (gradient.type == Type::bf16) {
    store(static_cast<__nv_bfloat16*>(gradient.data));
  } else {
    store(static_cast<__half*>(gradient.data));
  }
}

// A CTA for each head. A sink is a key whose dP is 0, so its dS is its weight times -delta.
__global__ void __launch_bounds__(kSinkThreads)
    add_sink_terms(const __grid_constant__ Problem problem, float* dsinks) {
  using Reduce = cub::BlockReduce<float, kSinkThreads>;
  __shared__ Reduce::TempStorage scratch;
  wait_for_previous_kernel();
  const int blocks = problem.queries.tile_count * kTileBlocks;
  const unsigned row = threadIdx.x % kBlockRows;
  float sum = 0;
#pragma unroll 4
  for (int block = static_cast<int>(threadIdx.x / kBlockRows); block < blocks;
       block += kSinkThreads / kBlockRows) {
    if (problem.queries.tiles[block / kTileBlocks].rows == 0) continue;
    const std::int64_t index = std::int64_t{blockIdx.x} * blocks + block;
    const float weight = problem.extras[index].sink_weight[row];
    if (weight != 0) sum -= weight * problem.terms[index].delta[row];
  }
  sum = Reduce(scratch).Sum(sum);
  if (threadIdx.x == 0) dsinks[blockIdx.x] = problem.control->is_faulty ? NAN : sum;
}

}  // namespace

Status add_splits(const Target& parts, int splits, const Output& gradient, CUstream_st* stream) {
  const auto grid = static_cast<unsigned>(cuda::ceil_div(parts.split_stride, 4 * kThreads));
  if (grid == 0) return {};
  return tcgen05::launch(add_parts,
                         {.grid = grid, .block = kThreads, .dependent = true, .stream = stream},
                         parts, splits, gradient);
}

Status write_sink_gradients(const Problem& problem, float* dsinks, CUstream_st* stream) {
  if (problem.queries.heads == 0) return {};
  return tcgen05::launch(add_sink_terms,
                         {.grid = static_cast<unsigned>(problem.queries.heads),
                          .block = kSinkThreads,
                          .dependent = true,
                          .stream = stream},
                         problem, dsinks);
}

}  // namespace fmha::detail::backward
