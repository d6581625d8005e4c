#pragma once

#include "sm90/consumer.cuh"

namespace fmha::detail::sm90 {

template <class Config, class Form>
__global__ void __launch_bounds__(Config::kThreads, 1)
    attention(const __grid_constant__ typename Form::Parameters parameters) {
  using tcgen05::kWarpgroupWarps;
  auto& shared = shared_memory<Shared<Config, Form>>();
  const int warp = tcgen05::warp_index();

  if (threadIdx.x == 0) {
    shared.rings.init(kWarpgroupWarps, kWarpgroupWarps * Config::kQueryTiles);
    shared.board.init(tcgen05::kWarpgroupThreads * Config::kQueryTiles);
    tcgen05::fence_mbarrier_init();
  }
  __syncthreads();

  if (warp < kWarpgroupWarps) {
    if constexpr (Config::kHasRivals) tcgen05::setmaxnreg_dec<Config::kLoaderRegisters>();
    Form::load_operands(warp, parameters, shared.board, shared.tiles, shared.rings);
  } else {
    if constexpr (Config::kHasRivals) tcgen05::setmaxnreg_inc<Config::kConsumerRegisters>();
    Consumer<Config, Form>(parameters, shared, warp / kWarpgroupWarps - 1)
        .run({parameters, shared.board});
  }
}

template <class Config, class Form>
struct Entry {
  static constexpr auto kKernel = attention<Config, Form>;
  static constexpr int kSharedBytes = sizeof(Shared<Config, Form>);
};

}  // namespace fmha::detail::sm90
