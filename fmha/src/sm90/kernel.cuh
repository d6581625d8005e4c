#pragma once

#include "sm90/interleaved_consumer.cuh"
#include "sm90/ping_pong_consumer.cuh"
#include "sm90/split_dim_consumer.cuh"

namespace fmha::detail::sm90 {

template <class Config, class Form>
using ConsumerOf = std::conditional_t<
    Config::kOverlap == Overlap::woven, WovenConsumer<Config, Form>,
    std::conditional_t<(Config::kCtas > 1), PairedConsumer<Config, Form>, Consumer<Config, Form>>>;

template <class Config, class Form>
__global__ void __launch_bounds__(Config::kThreads, 1)
    attention(const __grid_constant__ typename Form::Parameters parameters) {
  using tcgen05::kWarpgroupWarps;
  constexpr int kConsumerRegisters =
      (Config::kRegisters - Form::kLoaderRegisters) / Config::kQueryTiles / 8 * 8;
  auto& shared = shared_memory<Shared<Config, Form>>();
  const int warp = tcgen05::warp_index();

  if (threadIdx.x == 0) {
    shared.rings.init(kWarpgroupWarps, kWarpgroupWarps * Config::kQueryTiles);
    shared.board.init(tcgen05::kWarpgroupThreads * Config::kQueryTiles);
    if constexpr (Config::kCtas > 1) {
      for (auto& exchange : shared.exchanges) exchange.init();
    }
    tcgen05::fence_mbarrier_init();
  }
  if constexpr (Config::kCtas > 1) {
    tcgen05::barrier_cluster();
  } else {
    __syncthreads();
  }
  Form::begin(parameters, shared.board);

  if (warp < kWarpgroupWarps) {
    if constexpr (Config::kHasRivals) tcgen05::setmaxnreg_dec<Form::kLoaderRegisters>();
    Form::load_operands(warp, parameters, shared.board, shared.tiles, shared.rings);
  } else {
    if constexpr (Config::kHasRivals) tcgen05::setmaxnreg_inc<kConsumerRegisters>();
    ConsumerOf<Config, Form>(parameters, shared, warp / kWarpgroupWarps - 1)
        .run({parameters, shared.board});
    Form::conclude(parameters, shared.board, consumer_warp(), Config::kConsumerWarps);
  }
}

template <class Config, class Form>
struct Entry {
  static constexpr auto kKernel = attention<Config, Form>;
  static constexpr int kSharedBytes = sizeof(Shared<Config, Form>);
};

}  // namespace fmha::detail::sm90
