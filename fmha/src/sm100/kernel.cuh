#pragma once

#include "kernel/producer.cuh"
#include "sm100/correction_group.cuh"
#include "sm100/kernels.hpp"
#include "sm100/mma_issuer.cuh"
#include "sm100/softmax_group.cuh"

// Attention on Blackwell. docs/attention-blackwell.md walks through it.
//
//   producers          MMA issuer                       softmax groups
//   Q, K -- rings -->  S = Q K^T  --- scores_ready -->  load S
//                                 <-- scores_loaded --
//   V    -- rings -->  O += P V   <-- weight_ring --->  P = softmax(S)
//                         ^ |                                | factor_ring
//                         | | output                         v
//                         | '------------------------> correction group: rescales O, writes it
//                         '----------------------------
namespace fmha::detail::sm100 {

/// Called by every thread that the kernel's MMAs serve.
template <class K>
TCGEN05_DEVICE void sync_all() {
  if constexpr (K::kIsPair) {
    __syncwarp();
    tcgen05::sync_cluster();
  } else {
    tcgen05::sync_cta();
  }
}

template <class K>
__global__ void __launch_bounds__(K::kThreads, 1)
    attention(const __grid_constant__ Params<K> params) {
  constexpr int kOutputWritten = kFirstFreeBarrier;
  constexpr int kWriters = (K::kQueryTiles + 1) * tcgen05::kWarpgroupThreads;
  auto& storage = tcgen05::shared_memory<Storage<K>>();
  const int group = tcgen05::warp_index() / tcgen05::kWarpgroupWarps;
  const int warp = tcgen05::warp_index() % tcgen05::kWarpgroupWarps;
  const bool owns_tmem = group == K::kCorrectionGroup && warp == 0;

  if (threadIdx.x == 0) storage.init_barriers();
  if constexpr (K::kIsPair) sync_all<K>();  // The peer must have started before the pair allocates.
  if (owns_tmem) {
    tcgen05::alloc<tcgen05::kTmemColumns, K::kGroup>(storage.tmem);
    tcgen05::relinquish_alloc_permit<K::kGroup>();
  }
  sync_all<K>();
  params.scheduler.set_up(params.problem, storage.scheduler);

  if (group < K::kCorrectionGroup) {
    tcgen05::setmaxnreg_inc<K::kSoftmaxRegisters>();
    SoftmaxGroup<K>(params, storage, group).run();
    // These warps combine the splits, since they have the registers for it.
    if constexpr (K::Epilogue::kCombines) tcgen05::bar_sync(kOutputWritten, kWriters);
    params.epilogue.finish(params.problem, params.scheduler, storage.epilogue,
                           tcgen05::warp_index(), K::kQueryTiles * tcgen05::kWarpgroupWarps);
  } else if (group == K::kCorrectionGroup) {
    tcgen05::setmaxnreg_dec<K::kCorrectionRegisters>();
    CorrectionGroup<K>(params, storage).run();
    if constexpr (K::Epilogue::kCombines) tcgen05::bar_arrive(kOutputWritten, kWriters);
  } else if (K::kConverts && group > K::kCorrectionGroup + 1) {
    if constexpr (K::kConverts) {
      tcgen05::setmaxnreg_dec<K::kConverterRegisters>();
      K::Converter::run(params, storage);
    }
  } else {
    tcgen05::setmaxnreg_dec<K::kIssuerRegisters>();
    if (warp < kProducerWarps) {
      produce(warp, params, storage);
    } else if (K::pair_rank() == 0 && (K::kIssuerThreads > 1 || tcgen05::elect_one())) {
      MmaIssuer<K>(params, storage).run();
    }
    __syncwarp();
  }

  sync_all<K>();
  if (owns_tmem) tcgen05::dealloc<tcgen05::kTmemColumns, K::kGroup>(storage.tmem);
}

template <class K>
Status run(const Call& call) {
  return launch(attention<K>, sizeof(Storage<K>), call);
}

template <template <class> class K>
constexpr CompiledKernel compile() {
  return {K<Bf16>::kTiling, plan<K<Bf16>>, run<K<Bf16>>, run<K<Fp16>>};
}

}  // namespace fmha::detail::sm100
