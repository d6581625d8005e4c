#pragma once

#include "kernel/producer.cuh"
#include "sm90/interleaved_consumer.cuh"
#include "sm90/kernels.hpp"
#include "sm90/mainloop.cuh"
#include "sm90/ping_pong_consumer.cuh"
#include "sm90/split_dim_consumer.cuh"

// Attention on Hopper. docs/attention-hopper.md walks through it.
//
//   warpgroup 0, the producers            warpgroups 1 and 2, a consumer for each query tile
//   warp 0  work tiles, Q  -- rings.q -->   S = Q K^T      wgmma, into registers
//   warp 1  K              -- rings.k -->   P = softmax    in registers
//   warp 2  V              -- rings.v -->   O += P V       wgmma, with P from registers
//                                           out <- O       through `stages` and TMA
namespace fmha::detail::sm90 {

template <class K>
class Fp8Consumer;  // In fp8/sm90.

template <class K>
using ConsumerOf =
    std::conditional_t<K::kConsumerKind == ConsumerKind::ping_pong, PingPongConsumer<K>,
                       std::conditional_t<K::kConsumerKind == ConsumerKind::interleaved,
                                          InterleavedConsumer<K>, SplitDimConsumer<K>>>;

template <class K>
__global__ void __launch_bounds__(K::kThreads, K::kTiling.ctas_per_sm)
    attention(const __grid_constant__ Params<K> params) {
  using tcgen05::kWarpgroupWarps;
  // A split-dim consumer would spill in its inner loop with fewer than 240 registers. It is better
  // that the varlen scheduler spills, once for each work tile.
  constexpr int kProducerRegisters = K::kCtas > 1 ? 24 : K::kProducerRegisters;
  constexpr int kConverterRegisters = 24;
  constexpr int kConsumerRegisters =
      (tcgen05::register_pool(K::kThreads, K::kTiling.ctas_per_sm) - kProducerRegisters -
       K::kConverterGroups * kConverterRegisters) /
      K::kQueryTiles / 8 * 8;
  auto& storage = tcgen05::shared_memory<Storage<K>>();
  const int warp = tcgen05::warp_index();

  if (threadIdx.x == 0) storage.init_barriers();
  if constexpr (K::kCtas > 1) {
    tcgen05::barrier_cluster();
  } else {
    __syncthreads();
  }
  params.scheduler.set_up(params.problem, storage.scheduler);

  if (warp < kWarpgroupWarps) {
    if constexpr (K::kMovesRegisters) tcgen05::setmaxnreg_dec<kProducerRegisters>();
    if constexpr (requires { params.scheduler.run_spare_warp(storage.scheduler); }) {
      if (warp == kProducerWarps) return params.scheduler.run_spare_warp(storage.scheduler);
    }
    produce(warp, params, storage);
  } else if (K::kConverterGroups > 0 && warp >= kWarpgroupWarps + K::kConsumerWarps) {
    if constexpr (K::kConverterGroups > 0) {
      tcgen05::setmaxnreg_dec<kConverterRegisters>();
      K::Converter::run(params, storage);
    }
  } else {
    if constexpr (K::kMovesRegisters) tcgen05::setmaxnreg_inc<kConsumerRegisters>();
    if constexpr (K::kConsumerKind == ConsumerKind::fp8) {
      Fp8Consumer<K>::run(params, storage, warp / kWarpgroupWarps - 1);
    } else {
      mainloop<ConsumerOf<K>>(params, storage, warp / kWarpgroupWarps - 1);
    }
    params.epilogue.finish(params.problem, params.scheduler, storage.epilogue, consumer_warp(),
                           K::kConsumerWarps);
  }
}

template <class K>
Status run(const Call& call) {
  return launch(attention<K>, sizeof(Storage<K>), call);
}

template <template <class> class K>
constexpr CompiledKernel compile() {
  return {K<Bf16>::kTiling, plan<K<Bf16>>, run<K<Bf16>>, run<K<Fp16>>};
}

}  // namespace fmha::detail::sm90
