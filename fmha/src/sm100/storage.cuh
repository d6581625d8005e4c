#pragma once

#include "kernel/kernel.cuh"
#include "sm100/config.cuh"

namespace fmha::detail::sm100 {

template <class K, bool kInTmem = K::kWeightsInTmem>
struct SharedWeights {};

template <class K>
struct SharedWeights<K, false> {
  layout::SmemTile<typename K::Element, K::kSharedP> of_buffer[kScoreBuffers];
};

/// A CTA's shared memory.
template <class K>
struct Storage : CommonStorage<K> {
  SharedWeights<K> weights;

  // No barrier frees a score buffer: the MMA that refills it is issued after the P V that ends its
  // use.
  tcgen05::Mbarrier scores_ready[kScoreBuffers];
  tcgen05::Mbarrier weights_ready[kScoreBuffers][kWeightParts];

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
    constexpr int kIssuerCursors = 2;
    this->init_common(kCommit, kCommit, (K::kQueryTiles + 1) * kGroup + kIssuerCursors);
    for (int buffer = 0; buffer < kScoreBuffers; ++buffer) {
      scores_ready[buffer].init(kCommit);
      for (tcgen05::Mbarrier& part : weights_ready[buffer]) part.init(kGroup);
    }
    for (int tile = 0; tile < K::kQueryTiles; ++tile) {
      output[tile].init(kCommit, kGroup);
      factor_ring[tile].init(kGroup, kGroup);
    }
    tcgen05::fence_mbarrier_init();
  }
};

}  // namespace fmha::detail::sm100
