#pragma once

#include "epilogue/output.cuh"
#include "kernel/kernel.cuh"
#include "sm100/config.cuh"

namespace fmha::detail::sm100 {

template <class K, bool kInTmem = K::kWeightsInTmem>
struct SharedWeights {};

template <class K>
struct SharedWeights<K, false> {
  layout::SmemTile<typename K::Value, K::kSharedP> of_buffer[K::kWeightBuffers];
};

/// A CTA's shared memory.
template <class K>
struct Storage : CommonStorage<K> {
  SharedWeights<K> weights;
  OutputStages<K, tcgen05::kWarpgroupWarps> stages;

  // The softmax groups cannot share one barrier, since each would skip every other phase.
  tcgen05::Mbarrier scores_ready[2];
  tcgen05::Mbarrier scores_loaded;
  tcgen05::Ring<K::kWeightBuffers / K::kQueryTiles> weight_ring[K::kQueryTiles];

  // After each P V the output goes to the correction warpgroup, with a factor for each row from the
  // softmax: the rescale for the next key block, or after the last one the normalisation.
  tcgen05::Ring<1> output[K::kQueryTiles];
  tcgen05::Ring<1> factor_ring[K::kQueryTiles];
  float factors[K::kQueryTiles][K::kTileRows];
  // With the last factor of a segment that resumes a row, the one for the segments before it.
  float carry_factors[K::kQueryTiles][K::kTileRows];

  tcgen05::Address tmem;

  /// Called by one thread.
  TCGEN05_DEVICE void init_barriers() {
    constexpr int kCommit = 1;
    constexpr int kGroup = tcgen05::kWarpgroupThreads;
    constexpr int kIssuerCursors = K::kWeightsAreE4m3 ? K::kIssuerThreads : 2;
    this->init_common(kCommit, kCommit, (K::kQueryTiles + 1) * kGroup + kIssuerCursors);
    constexpr int kSignals = K::kIsPair ? 2 * tcgen05::kWarpgroupWarps : kGroup;
    for (tcgen05::Mbarrier& ready : scores_ready) ready.init(kCommit);
    scores_loaded.init(kSignals);
    for (int tile = 0; tile < K::kQueryTiles; ++tile) {
      weight_ring[tile].init(kSignals, kCommit);
      output[tile].init(kCommit, kSignals);
      factor_ring[tile].init(kGroup, kGroup);
    }
    tcgen05::fence_mbarrier_init();
  }
};

/// Hands what a warpgroup has done with TMEM to the MMA issuer. Called by whole warps.
template <class K>
TCGEN05_DEVICE void signal_issuer(tcgen05::Mbarrier& barrier) {
  tcgen05::fence_before_thread_sync();
  if constexpr (K::kIsPair) {
    __syncwarp();  // An arrival from another CTA is a message, so a warp sends only one.
    if (tcgen05::elect_one()) barrier.in_cta(0).arrive_relaxed();
    __syncwarp();
  } else {
    barrier.arrive();
  }
}

}  // namespace fmha::detail::sm100
