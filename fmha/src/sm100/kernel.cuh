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

/// What the kernels in swapped/ replace.
template <class K>
struct Parts {
  using SharedMemory = Storage<K>;
  using Softmax = SoftmaxGroup<K>;
  using Correction = CorrectionGroup<K>;
};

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

/// The last meeting of the CTA's warps, which they reach from different places.
template <class K>
TCGEN05_DEVICE void sync_roles() {
  if constexpr (K::kIsPair) {
    sync_all<K>();
  } else {
    tcgen05::fence_before_thread_sync();
    tcgen05::bar_sync(kFirstFreeBarrier, K::kThreads);
    tcgen05::fence_after_thread_sync();
  }
}

template <class K>
__global__ void __launch_bounds__(K::kThreads, 1)
    attention(const __grid_constant__ Params<K> params) {
  auto& storage = tcgen05::shared_memory<typename Parts<K>::SharedMemory>();
  const int group = tcgen05::warp_index() / tcgen05::kWarpgroupWarps;
  const int warp = tcgen05::warp_index() % tcgen05::kWarpgroupWarps;
  const bool owns_tmem = group == K::kCorrectionGroup + 1 && warp == kProducerWarps;

  if (threadIdx.x == 0) storage.init_barriers();
  if constexpr (K::kIsPair) sync_all<K>();  // The peer must have started before the pair allocates.
  if (owns_tmem) {
    tcgen05::alloc<tcgen05::kTmemColumns, K::kGroup>(storage.tmem);
    tcgen05::relinquish_alloc_permit<K::kGroup>();
  }
  sync_all<K>();
  params.scheduler.set_up(params.problem, storage.scheduler);

  const auto run_softmax = [&] {
    tcgen05::setmaxnreg_inc<K::kSoftmaxRegisters>();
    typename Parts<K>::Softmax(params, storage, group).run();
    sync_roles<K>();
  };
  // A launch fetches only the start of its kernel's code ahead of time. A decode's roles therefore
  // come in the order in which DRAM would wait for them, and the softmax, whose code is mostly
  // masks, is the last. In a 16-bit prefill the softmax sets the pace, and comes first.
  constexpr bool kSoftmaxIsFirst = K::kQueryTiles == 2 && sizeof(typename K::Value) == 2;
  if (kSoftmaxIsFirst && group < K::kCorrectionGroup) return run_softmax();
  if (group == K::kCorrectionGroup + 1) {
    tcgen05::setmaxnreg_dec<K::kIssuerRegisters>();
    if (warp < kProducerWarps) {
      produce(warp, params, storage);
    } else if (K::pair_rank() == 0 && (K::kIssuerThreads > 1 || tcgen05::elect_one())) {
      MmaIssuer<K>(params, storage).run();
    }
    __syncwarp();
    sync_roles<K>();
    if (owns_tmem) tcgen05::dealloc<tcgen05::kTmemColumns, K::kGroup>(storage.tmem);
  } else if (K::kConverts ? group == K::kCorrectionGroup : group >= K::kCorrectionGroup) {
    tcgen05::setmaxnreg_dec<K::kCorrectionRegisters>();
    typename Parts<K>::Correction(params, storage).run();
    sync_roles<K>();
    params.epilogue.finish(params.problem, params.scheduler, storage.epilogue, warp,
                           tcgen05::kWarpgroupWarps);
  } else if (K::kConverts && group > K::kCorrectionGroup) {
    if constexpr (K::kConverts) {
      tcgen05::setmaxnreg_dec<K::kConverterRegisters>();
      K::Converter::run(params, storage);
      sync_roles<K>();
    }
  } else if constexpr (!kSoftmaxIsFirst) {
    run_softmax();
  }
}

template <class K>
Status run(const Call& call) {
  return launch(attention<K>, sizeof(typename Parts<K>::SharedMemory), call);
}

template <template <class> class K>
constexpr CompiledKernel compile() {
  return {K<Bf16>::kTiling, plan<K<Bf16>>, run<K<Bf16>>, run<K<Fp16>>};
}

}  // namespace fmha::detail::sm100
