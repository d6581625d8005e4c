#pragma once

#include "sm90/consumer.cuh"

namespace fmha::detail::sm90 {

template <class Config>
__global__ void __launch_bounds__(Config::kThreads, 1)
    attention(const __grid_constant__ Parameters<Config> parameters) {
  using tcgen05::kWarpgroupWarps;
  auto& shared = shared_memory<Shared<Config>>();
  const int warp = tcgen05::warp_index();

  if (threadIdx.x == 0) {
    shared.rings.init(kWarpgroupWarps, kWarpgroupWarps * Config::kQueryTiles);
    tcgen05::fence_mbarrier_init();
  }
  __syncthreads();

  if (warp < kWarpgroupWarps) {
    tcgen05::setmaxnreg_dec<Config::kLoaderRegisters>();
    load_operands(warp, parameters, shared.tiles, shared.rings);
  } else {
    tcgen05::setmaxnreg_inc<Config::kConsumerRegisters>();
    Consumer<Config>(parameters, shared, warp / kWarpgroupWarps - 1).run();
  }
}

template <class Config>
Status launch(const Call& call) {
  return detail::launch<Config>(attention<Config>, Config::kThreads, sizeof(Shared<Config>), call);
}

}  // namespace fmha::detail::sm90
