#pragma once

#include "backward/loader.cuh"
#include "backward/scheduler.cuh"
#include "backward/sm100/mma_issuer.cuh"
#include "backward/sm100/weight_group.cuh"

// A pass on Blackwell. backward/pass.hpp names the operands.
//
//   producers             MMA issuer                          warpgroups
//   stationary, first ->  S                 --- s_ready -->   P, over S
//   second            ->  sums += P second  <-- s_used ----
//                         dP                --- dp_ready ->   dS, over dP
//                         sums += dS first  <-- ds_ready --
//                                           <--- sums ---->   write the sums
namespace fmha::detail::backward::blackwell {

template <class Element, Pass kPass, int kWidth>
__global__ void __launch_bounds__(Config<Element, kPass, kWidth>::kThreads, 1)
    pass(const __grid_constant__ PassParams params) {
  using K = Config<Element, kPass, kWidth>;
  constexpr int kWeightWarps = K::kWeightThreads / tcgen05::kWarpThreads;
  constexpr int kIssuerRegisters = 72;
  constexpr int kWeightRegisters =
      (tcgen05::register_pool(K::kThreads) - kIssuerRegisters) / K::kSlices / 8 * 8;
  auto& storage = tcgen05::shared_memory<Storage<K>>();
  const int warp = tcgen05::warp_index();

  if (threadIdx.x == 0) storage.init_barriers();
  storage.ones.fill();
  __syncwarp();
  if (warp == 0) {
    tcgen05::alloc<tcgen05::kTmemColumns>(storage.tmem);
    tcgen05::relinquish_alloc_permit();
  }
  tcgen05::sync_cta();

  if (warp < kWeightWarps) {
    tcgen05::setmaxnreg_inc<kWeightRegisters>();
    WeightGroup<K>(params, storage).run();
  } else {
    tcgen05::setmaxnreg_dec<kIssuerRegisters>();
    if (warp == kWeightWarps) {
      Scheduler<K>(params, storage).run();
    } else if (warp == kWeightWarps + 1) {
      Loader<K>(params, storage).run();
    } else if (warp == kWeightWarps + 2) {
      MmaIssuer<K>(storage).run();
    }
    __syncwarp();
  }

  tcgen05::sync_cta();
  if (warp == 0) tcgen05::dealloc<tcgen05::kTmemColumns>(storage.tmem);
}

template <class Element, Pass kPass, int kWidth>
struct Compiled {
  static PassKernel kernel() {
    using K = Config<Element, kPass, kWidth>;
    return {pass<Element, kPass, kWidth>, K::kThreads, sizeof(Storage<K>), kTileRows, K::kStepRows};
  }
};

}  // namespace fmha::detail::backward::blackwell
