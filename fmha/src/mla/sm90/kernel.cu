#include "mla/kernels.hpp"
#include "mla/producer.cuh"
#include "mla/sm90/output_group.cuh"
#include "mla/sm90/score_group.cuh"
#include "problem/launch.cuh"

// Latent attention on Hopper. docs/mla-kernels.md walks through it.
//
//   producer                    score group                          output group
//   copies Q and the keys,      S = Q K^T, with Q in registers
//   and widens FP8 or FP4       P = softmax(S) --- weights_full -->  O[0:384] += P V
//          |                    O[384:512] += P V                          |
//          '--- queue.loaded ------^      '------- queue.slot_empty -------'--> producer
namespace fmha::detail::mla {
namespace sm90 {
namespace {

template <class K>
__global__ void __launch_bounds__(K::kThreads, 1)
    latent_attention(const __grid_constant__ Params params, const __grid_constant__ KeyMap keys) {
  auto& storage = tcgen05::shared_memory<Storage<K>>();
  const int warp = tcgen05::warp_index();
  if (warp == K::kProducerWarps && tcgen05::elect_one()) {
    storage.init_barriers();
    if (K::kUsesTma && keys.exists) tcgen05::prefetch_tensormap(keys.map);
  }
  __syncwarp();
  if constexpr (K::kSharesSlots) tcgen05::barrier_cluster_arrive_relaxed();
  const auto report = storage.planner.plan(params);
  __syncthreads();
  if constexpr (K::kSharesSlots) tcgen05::barrier_cluster_wait();  // Both have their barriers.
  wait_for_previous_kernel();
  report.write(params.schedule);
  if (storage.planner.share.is_empty()) return;

  if (warp < K::kProducerWarps) {
    tcgen05::setmaxnreg_dec<K::kProducerRegisters>();
    Producer<K, Storage<K>>(params, &keys, storage, warp).run();
  } else if (warp < K::kProducerWarps + tcgen05::kWarpgroupWarps) {
    tcgen05::setmaxnreg_inc<K::kOutputRegisters>();
    OutputGroup<K>(params, storage).run();
  } else {
    tcgen05::setmaxnreg_inc<K::kScoreRegisters>();
    ScoreGroup<K>(params, storage).run();
  }
}

template <class K>
Status launch(const Params& params, const KeyMap& keys, CUstream_st* stream) {
  return tcgen05::launch(latent_attention<K>,
                         {.grid = static_cast<unsigned>(params.schedule.ctas()),
                          .block = K::kThreads,
                          .shared_bytes = sizeof(Storage<K>),
                          .cluster = K::kCtas,
                          .dependent = true,
                          .stream = stream},
                         params, keys);
}

}  // namespace
}  // namespace sm90

Status launch_on_hopper(const Params& params, Type type, CUstream_st* stream) {
  using sm90::Config, sm90::launch;
  KeyMap keys{};
  constexpr int kBoxKeys = Gather<Config<Bf16, 1, false>::kProducerWarps>::kWarpRows;
  if (Status status = make_key_map(params.problem, kBoxKeys, keys); !status.ok()) return status;
  if (type == Type::fp16) return launch<Config<Fp16, 1, false>>(params, keys, stream);
  if (params.problem.is_quantised()) return launch<Config<Bf16, 1, true>>(params, keys, stream);
  // Only TMA can load for both CTAs at once.
  const bool pairs = keys.exists && params.schedule.row_tiles.value() % 2 == 0;
  return pairs ? launch<Config<Bf16, 2, false>>(params, keys, stream)
               : launch<Config<Bf16, 1, false>>(params, keys, stream);
}

}  // namespace fmha::detail::mla
