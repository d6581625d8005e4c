// Step 2: TMA and swizzle. One thread issues TMA loads of whole tiles, in the swizzled layout that
// an MMA reads without bank conflicts. Typed tiles derive the tensor maps and descriptors from it.

#include "parts.cuh"

namespace gemm {
namespace {

constexpr int kM = 128, kN = 256, kK = 64;  // 64 bf16 values fill a row of the 128-byte swizzle.
constexpr auto kA = layout::smem_tile<Bf16>(kM, kK, Major::k);
constexpr auto kB = layout::smem_tile<Bf16>(kN, kK, Major::k);
using Accumulator = TmemTile<float, layout::c_fragment({.m = kM, .n = kN})>;

struct Shared {
  SmemTile<Bf16, kA> a;
  SmemTile<Bf16, kB> b;
  Mbarrier loaded, multiplied;
  Address tmem;
};

__global__ void __launch_bounds__(kM) with_tma(const __grid_constant__ Arguments in) {
  auto& [a, b, loaded, multiplied, tmem] = shared_memory<Shared>();
  const Origin origin = TileScheduler<kM, kN>{in.size}[blockIdx.x];
  if (warp_index() == 0) alloc<kN>(tmem), relinquish_alloc_permit();
  if (threadIdx.x == 0) init_barriers(1, loaded, multiplied);
  sync_cta();
  const Accumulator sums{tmem};

  if (warp_index() == 0 && elect_one()) {
    for (int k = 0; k < in.size.k; k += kK) {
      const int parity = k / kK % 2;
      loaded.arrive_expect(sizeof a + sizeof b);
      load(a, in.a, loaded, Coordinates{k, origin.row});
      load(b, in.b, loaded, Coordinates{k, origin.column});
      loaded.wait(parity);
      fence_after_thread_sync();
      mma(sums, a, b, Accumulate{k > 0});
      commit(multiplied);
      multiplied.wait(parity);
      fence_after_thread_sync();
    }
  }
  __syncwarp();
  sync_cta();
  store_accumulator(sums, in, origin);
  sync_cta();
  if (warp_index() == 0) dealloc<kN>(sums.base);
}

void launch(const Problem& problem) {
  launch_with<Shared>(with_tma, TileScheduler<kM, kN>{problem.size}.count(), kM,
                      arguments_of(problem, kA, kB));
}

const bool kAdded = add_step({"tma", {kM, kN, kK}, {256, 512, 192}, launch});

}  // namespace
}  // namespace gemm
