// Step 1: one tile to each CTA, with the bare wrappers. Threads copy a slice of K into shared
// memory, one of them issues the MMAs, and all wait.

#include <cuda_bf16.h>

#include <tcgen05/tcgen05.cuh>

#include "gemm.hpp"

namespace gemm {
namespace {

using namespace tcgen05;
using Bf16 = __nv_bfloat16;

constexpr int kM = 128, kN = 256, kK = 32;

// K-major without a swizzle: the first 16 bytes of every row, then the next 16, and so on.
template <int kRows>
struct Slice {
  uint4 pieces[kK / 8][kRows];

  __device__ void fill(const void* matrix, std::size_t first_row, int k, int row_length) {
    for (auto row = threadIdx.x; row < kRows; row += blockDim.x) {
      const Bf16* source = static_cast<const Bf16*>(matrix) + (first_row + row) * row_length + k;
      for (int i = 0; i < kK / 8; ++i) pieces[i][row] = reinterpret_cast<const uint4*>(source)[i];
    }
  }

  // LBO is the step to the next 16 bytes of K, and SBO that to the next eight rows.
  [[nodiscard]] __device__ SmemDescriptor from(int k) const {
    return SmemDescriptor::encode({.start = smem_offset(pieces[k / 8]),
                                   .leading_offset = 16 * kRows,
                                   .stride_offset = 16 * 8});
  }
};

__global__ void __launch_bounds__(kM) one_tile(const Problem in) {
  __shared__ Slice<kM> a;
  __shared__ Slice<kN> b;
  __shared__ Mbarrier multiplied;
  __shared__ Address tmem;
  const std::size_t row = blockIdx.y * kM, column = blockIdx.x * kN;
  if (warp_index() == 0) alloc<kN>(tmem), relinquish_alloc_permit();
  if (threadIdx.x == 0) init_barriers(1, multiplied);

  for (int k = 0; k < in.size.k; k += kK) {
    a.fill(in.a, row, k, in.size.k);
    b.fill(in.b, column, k, in.size.k);
    fence_proxy_async();  // Without it an MMA may not see what threads stored.
    sync_cta();
    if (warp_index() == 0 && elect_one()) {
      constexpr auto kInstruction = instruction_descriptor<MmaSpec{.m = kM, .n = kN}>();
      for (int i = 0; i < kK; i += mma_k(Type::bf16))
        mma(tmem, a.from(i), b.from(i), kInstruction, Accumulate{k + i > 0});
      commit(multiplied);
    }
    multiplied.wait(k / kK % 2);  // Until then, the MMAs still read the slices.
    __syncwarp();
  }

  fence_after_thread_sync();
  Bf16* out = static_cast<Bf16*>(in.d) + (row + threadIdx.x) * in.size.n + column;
  for (int first = 0; first < kN; first += 32) {
    float sums[32];  // Thread i has row i, which is TMEM lane i.
    ld(sums, tmem.offset(warp_index() * kWarpThreads, first));
    wait_ld(sums);
    for (int i = 0; i < 32; ++i) out[first + i] = sums[i];
  }
  sync_cta();
  if (warp_index() == 0) dealloc<kN>(tmem);
}

void launch(const Problem& problem) {
  one_tile<<<dim3(problem.size.n / kN, problem.size.m / kM), kM>>>(problem);
}

const bool kAdded = add_step({"tile", {kM, kN, kK}, {256, 512, 96}, launch});

}  // namespace
}  // namespace gemm
