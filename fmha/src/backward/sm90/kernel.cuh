#pragma once

#include "backward/loader.cuh"
#include "backward/scheduler.cuh"
#include "backward/sm90/consumer.cuh"

// A pass on Hopper. backward/pass.hpp names the operands.
//
//   warpgroup 0                                       warpgroups 1 and 2, with 64 stationary rows
//   each warp 0  work tiles        -- work_ring ------->   S, dP    wgmma, into registers
//           stationary tiles  -- stationary_ring ->   P, dS    in registers
//   warp 1  steps, terms, first -- first_ring ---->   sums += dS first
//           second            -- second_ring ----->   sums += P second
//   warps 2 and 3, if fused   <-- share_ring -----    dS K, as dq_shares.cuh has it
namespace fmha::detail::backward::hopper {

template <class Element, Pass kPass, int kWidth>
__global__ void __launch_bounds__(Config<Element, kPass, kWidth>::kThreads, 1)
    pass(const __grid_constant__ PassParams params) {
  using K = Config<Element, kPass, kWidth>;
  constexpr int kProducerRegisters = K::kIsFused || (K::kByKeys && kWidth == 128) ? 24 : 40;
  constexpr int kConsumerRegisters =
      (tcgen05::register_pool(K::kThreads) - kProducerRegisters) / K::kParts / 8 * 8;
  auto& storage = tcgen05::shared_memory<Storage<K>>();
  const int warp = tcgen05::warp_index();

  if (threadIdx.x == 0) {
    if constexpr (K::kIsFused) {
      storage.ds_ring.init(K::kConsumerWarps, tcgen05::kWarpgroupWarps);
      storage.share_ring.init(tcgen05::kWarpgroupWarps, 1);
    }
    storage.init_common(K::kConsumerWarps, K::kConsumerWarps, K::kConsumerWarps);
  }
  storage.ones.fill();
  __syncthreads();

  if (warp < tcgen05::kWarpgroupWarps) {
    tcgen05::setmaxnreg_dec<kProducerRegisters>();
    if (warp == 0) Scheduler<K>(params, storage).run();
    if (warp == 1) Loader<K>(params, storage).run();
    if constexpr (K::kIsFused) {
      if (warp >= 2 && tcgen05::elect_one()) DqWriter<K>(params.problem, storage, warp - 2).run();
    }
    return;
  }
  tcgen05::setmaxnreg_inc<kConsumerRegisters>();
  const int part = warp / tcgen05::kWarpgroupWarps - 1;
  DqShares<K> shares(storage, part);
  const sm90::PingPong<K> turns{part};
  turns.begin();
  for (Cursors<K> at;; ++at.work) {
    storage.work_ring.wait_full(at.work);
    const WorkTile& work = storage.work[at.work.stage()];
    if (__any_sync(~0U, work.rows == 0) != 0) break;
    Consumer<K>(params, storage, at, shares, work, part).run();
    __syncwarp();
    storage.work_ring.empty(at.work).arrive_if(tcgen05::lane_index() == 0);
  }
  if (part == 0) turns.wait();  // For the turn that the other has passed last.
}

template <class Element, Pass kPass, int kWidth>
struct Compiled {
  static PassKernel kernel() {
    using K = Config<Element, kPass, kWidth>;
    return {pass<Element, kPass, kWidth>, K::kThreads, sizeof(Storage<K>), wgmma::kRows,
            K::kStepRows};
  }
};

}  // namespace fmha::detail::backward::hopper
