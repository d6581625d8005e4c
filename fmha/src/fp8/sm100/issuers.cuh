#pragma once

#include "fp8/sm100/weight_buffers.cuh"
#include "sm100/correction_group.cuh"
#include "sm100/mma_issuer.cuh"

// In e4m3, two warps issue the MMAs. One thread that issued both would be the limit, since it
// shares a scheduler with two softmax warps that leave it few slots. Each runs as a whole warp, so
// that ptxas keeps its state in the uniform registers that the MMAs read.
namespace fmha::detail::sm100 {

/// If `issue` has no branch, ptxas needs none for the election either, and prepares the operands
/// before the preceding wait has ended.
TCGEN05_DEVICE void by_one_thread(const auto& issue) {
  if (tcgen05::elect_one()) issue();
  __syncwarp();
}

/// This one issues Q K^T, whenever the scores' buffer is free.
template <class K>
  requires(K::kWeightsAreE4m3)
class MmaIssuer<K> {
 public:
  TCGEN05_DEVICE MmaIssuer(const Params<K>& params, Storage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    for (auto cursor = cursor_of(params_, storage_); cursor.valid(); ++cursor, ++q_) {
      const KeyBlocks blocks = (*cursor).blocks();
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile) storage_.rings.q[tile].wait_full(q_);
#pragma unroll 1
      for (int left = blocks.last - blocks.first; left >= 0; --left, ++k_) {
        storage_.rings.k.wait_full(k_);
#pragma unroll
        for (int tile = 0; tile < K::kQueryTiles; ++tile) issue(tile);
      }
      by_one_thread([&] {
#pragma unroll
        for (int tile = 0; tile < K::kQueryTiles; ++tile)
          tcgen05::commit(storage_.rings.q[tile].empty(q_));
      });
    }
    // Commits arrive in order, so after this wait none can come after the CTA's exit.
    for (int stage = 0; stage < K::kQStages; ++stage, ++q_)
      storage_.rings.q[K::kQueryTiles - 1].wait_empty(q_);
  }

 private:
  TCGEN05_DEVICE void issue(int tile) {
    const auto& q = storage_.tiles.q[tile][q_.stage()];
    const auto& k = storage_.tiles.k[k_.stage()];
    storage_.scores_loaded.wait(step_.phase() ^ 1);
    tcgen05::fence_after_thread_sync();
    by_one_thread([&] {
      if constexpr (layout::SmemMatrix<decltype(k)>) {
        mma(Tmem<K>::scores(), q, k, layout::Accumulate::no);
      } else {
        k.multiply_scaled(Tmem<K>::scores(), q, tile);
      }
      if (tile == K::kQueryTiles - 1) tcgen05::commit(storage_.rings.k.empty(k_));
      tcgen05::commit(storage_.scores_ready[tile]);
    });
    ++step_;
  }

  const Params<K>& params_;
  Storage<K>& storage_;
  tcgen05::RingCursor<K::kQStages> q_;
  tcgen05::RingCursor<K::kKvStages> k_;
  tcgen05::RingCursor<1> step_;
};

/// P V comes from the first warp of the correction group, which has nothing else to do until a work
/// tile ends.
template <class K>
class E4m3CorrectionGroup : CorrectionGroup<K> {
 public:
  TCGEN05_DEVICE E4m3CorrectionGroup(const Params<K>& params, E4m3Storage<K>& storage)
      : CorrectionGroup<K>(params, storage), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    const bool issues = tcgen05::warp_index() % tcgen05::kWarpgroupWarps == 0;
    this->for_each_work_tile([&](const auto& work, tcgen05::RingCursor<1> outputs) {
      if (issues) multiply(work.blocks(), outputs);
    });
  }

 private:
  using Scales = TmemWeightScales<K>;

  TCGEN05_DEVICE void multiply(KeyBlocks blocks, tcgen05::RingCursor<1> outputs) {
#pragma unroll
    for (int tile = 0; tile < K::kQueryTiles; ++tile) storage_.output[tile].wait_empty(outputs);
#pragma unroll 1
    for (int left = blocks.last - blocks.first; left >= 0; --left, ++v_) {
      storage_.rings.v.wait_full(v_);
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile, step_ = step_.advanced(1)) {
        const int buffer = step_.buffer;
        storage_.weights_full[buffer].wait(step_.phase);
        // For the scales. Here, and not after their stores, it keeps no softmax waiting.
        tcgen05::fence_proxy_async();
        tcgen05::fence_after_thread_sync();
        by_one_thread([&] {
          copy(Scales::of_weights(buffer), storage_.weight_scales[buffer]);
          mma(Tmem<K>::output(tile), scaled(Tmem<K>::weights(buffer), Scales::of_weights(buffer)),
              scaled(storage_.tiles.v[v_.stage()], Scales::of_values()), layout::Accumulate::yes);
          tcgen05::commit(storage_.weights_empty[buffer]);
          if (tile == K::kQueryTiles - 1) tcgen05::commit(storage_.rings.v.empty(v_));
        });
      }
    }
    by_one_thread([&] {
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile)
        tcgen05::commit(storage_.output[tile].full(outputs));
    });
  }

  E4m3Storage<K>& storage_;
  tcgen05::RingCursor<K::kKvStages> v_;
  StepCursor<K> step_;
};

}  // namespace fmha::detail::sm100
