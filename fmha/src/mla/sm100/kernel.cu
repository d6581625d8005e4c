#include "mla/kernels.hpp"
#include "mla/producer.cuh"
#include "mla/sm100/mma_issuer.cuh"
#include "mla/sm100/softmax_group.cuh"
#include "problem/launch.cuh"

// Latent attention on Blackwell. docs/mla-kernels.md walks through it.
//
//   producers                     MMA issuer                       softmax group
//   gather Q and the keys, ---->  copies Q to TMEM
//   and widen FP8 or FP4          S = Q K^T  --- score_ring --->   adds the two halves of S
//          ^                      O += P V   <-- weight_ring ---   P = softmax(S)
//          '-- queue.slot_empty ---'                               rescales O, and writes it
namespace fmha::detail::mla {
namespace sm100 {
namespace {

template <class K>
TCGEN05_DEVICE void sync_all() {
  __syncwarp();
  if constexpr (K::kIsPair) {
    tcgen05::sync_cluster();
  } else {
    tcgen05::sync_cta();
  }
}

template <class K>
TCGEN05_DEVICE void take_role(const Params& params, Storage<K>& storage, int warp) {
  if (warp < tcgen05::kWarpgroupWarps) {
    SoftmaxGroup<K>(params, storage, warp).run();
  } else if (warp < K::kIssuerWarp) {
    Producer<K, Storage<K>>(params, nullptr, storage, warp - tcgen05::kWarpgroupWarps).run();
  } else if (tcgen05::elect_one()) {
    if (K::rank() == 0) {
      MmaIssuer<K>(params, storage).run();
    } else {
      Arrivals<K>(storage).relay(params.problem);
    }
  }
}

template <class K>
__global__ void __launch_bounds__(K::kThreads, 1)
    latent_attention(const __grid_constant__ Params params) {
  auto& storage = tcgen05::shared_memory<Storage<K>>();
  const int warp = tcgen05::warp_index();
  if (warp == K::kIssuerWarp && tcgen05::elect_one()) storage.init_barriers();
  __syncwarp();
  if constexpr (K::kIsPair) sync_all<K>();  // The peer must have started before the pair allocates.
  if (warp == 0) {
    tcgen05::alloc<tcgen05::kTmemColumns, K::kGroup>(storage.tmem);
    tcgen05::relinquish_alloc_permit<K::kGroup>();
  }
  const auto report = storage.planner.plan(params);
  sync_all<K>();
  wait_for_previous_kernel();
  report.write(params.schedule);
  if (!storage.planner.share.is_empty()) take_role(params, storage, warp);
  sync_all<K>();
  if (warp == 0) tcgen05::dealloc<tcgen05::kTmemColumns, K::kGroup>(storage.tmem);
}

template <class K>
Status launch(const Params& params, CUstream_st* stream) {
  return tcgen05::launch(latent_attention<K>,
                         {.grid = static_cast<unsigned>(params.schedule.ctas()),
                          .block = K::kThreads,
                          .shared_bytes = sizeof(Storage<K>),
                          .cluster = K::kCtas,
                          .dependent = true,
                          .stream = stream},
                         params);
}

}  // namespace
}  // namespace sm100

Status launch_on_blackwell(const Params& params, Type type, CUstream_st* stream) {
  using sm100::Config, sm100::launch;
  // DeepSeek's models are in bf16, so fp16 does without the build of a pair.
  if (type == Type::fp16) return launch<Config<Fp16, 1, false>>(params, stream);
  const bool pairs = params.schedule.row_tiles.value() % 2 == 0;
  if (params.problem.is_quantised()) {
    return pairs ? launch<Config<Bf16, 2, true>>(params, stream)
                 : launch<Config<Bf16, 1, true>>(params, stream);
  }
  return pairs ? launch<Config<Bf16, 2, false>>(params, stream)
               : launch<Config<Bf16, 1, false>>(params, stream);
}

}  // namespace fmha::detail::mla
