#pragma once

#include "kernel/kernel.cuh"
#include "load/query_loader.cuh"

// The producer warps, which are the same on both architectures. Q, K and V each have their own, so
// that one full ring never holds up the other two.
namespace fmha::detail {

inline constexpr int kProducerWarps = 3;

template <class K>
TCGEN05_DEVICE void produce_queries(const Params<K>& params, CommonStorage<K>& storage) {
  QueryLoader<K> loader(params.q, params.scheduler.query_box(), storage.tiles, storage.rings);
  tcgen05::prefetch_tensormap(params.q);
  params.scheduler.run(params.problem, storage.scheduler,
                       [&](const typename K::WorkTile& work) { loader.load(work); });
}

template <Operand kOperand, class K, int kStages>
TCGEN05_DEVICE void produce_blocks(const Params<K>& params, CommonStorage<K>& storage, auto* tiles,
                                   tcgen05::Ring<kStages>& ring) {
  tcgen05::prefetch_tensormap(params.kv.template map<kOperand>());
  wait_for_previous_kernel();
  tcgen05::RingCursor<kStages> at;
  for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor) {
    const auto work = *cursor;
    const KeyBlocks blocks = work.blocks();
#pragma unroll 1
    for (int block = blocks.last; block >= blocks.first; --block, ++at) {
      if constexpr (kOperand == Operand::k) cursor.report_loading(blocks, block);
      params.kv.template load<kOperand>(work, block, tiles[at.stage()], ring.full(at),
                                        [&] { ring.template wait_empty<K::kScope>(at); });
    }
  }
}

/// Called by whole warps. Those from kProducerWarps on have nothing to do.
template <class K>
TCGEN05_DEVICE void produce(int warp, const Params<K>& params, CommonStorage<K>& storage) {
  if (K::kProducerThreads == 1 && !tcgen05::elect_one()) return;
  if (warp == 0) {
    produce_queries(params, storage);
  } else if (warp == 1) {
    if constexpr (K::Converter::kKeyWarps > 0) {
      produce_blocks<Operand::k>(params, storage, storage.converter.k, storage.converter.k_ring);
    } else {
      produce_blocks<Operand::k>(params, storage, storage.tiles.k, storage.rings.k);
    }
  } else if (warp == 2) {
    if constexpr (K::Converter::kValueWarps > 0) {
      produce_blocks<Operand::v>(params, storage, storage.converter.v, storage.converter.v_ring);
    } else {
      produce_blocks<Operand::v>(params, storage, storage.tiles.v, storage.rings.v);
    }
  }
}

}  // namespace fmha::detail
