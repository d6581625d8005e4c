#pragma once

#include "sm100/storage.cuh"

namespace fmha::detail::sm100 {

/// The one thread that drives the tensor core. It issues a step's Q K^T before the P V of two steps
/// earlier, also from one work tile into the next. So a softmax finds its scores ready when it has
/// finished the last ones.
template <class K>
class MmaIssuer {
 public:
  TCGEN05_DEVICE MmaIssuer(const Params<K>& params, Storage<K>& storage)
      : storage_(storage), scores_(params, storage), output_(params, storage) {}

  TCGEN05_DEVICE void run() {
#pragma unroll
    for (int i = 0; i < K::kWeightBuffers / K::kQueryTiles && scores_.valid(); ++i) {
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile) issue_scores(tile);
      scores_.advance();
    }
    while (output_.valid()) {
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile) {
        if (scores_.valid()) issue_scores(tile);
        issue_output(tile);
      }
      output_.advance();
      if (scores_.valid()) scores_.advance();
    }
  }

 private:
  static constexpr int kLastTile = K::kQueryTiles - 1;

  /// A place in this CTA's sequence of key blocks.
  struct Position {
    typename K::Cursor work;
    int blocks_left = 0;
    bool is_first_block = true;
    BlockCursor<K> block;
    tcgen05::RingCursor<K::kQStages> q;
    tcgen05::RingCursor<K::kKvStages> kv;
    tcgen05::RingCursor<1> output;

    TCGEN05_DEVICE Position(const Params<K>& params, Storage<K>& storage)
        : work(cursor_of(params, storage)) {
      count_blocks();
    }

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return blocks_left > 0; }

    TCGEN05_DEVICE void advance() {
      ++block;
      ++kv;
      ++output;
      is_first_block = --blocks_left == 0;
      if (!is_first_block) return;
      ++q;
      ++work;
      count_blocks();
    }

    TCGEN05_DEVICE void count_blocks() {
      if (!work.valid()) return;
      const KeyBlocks blocks = (*work).blocks();
      blocks_left = blocks.last - blocks.first + 1;
    }
  };

  TCGEN05_DEVICE static void commit(tcgen05::Mbarrier& done) {
    if constexpr (K::kIsPair) {
      tcgen05::commit<K::kGroup>(done, tcgen05::CtaMask{0b11});
    } else {
      tcgen05::commit(done);
    }
  }

  TCGEN05_DEVICE void issue_scores(int tile) {
    const Position& at = scores_;
    const int buffer = at.block.buffer(tile);
    auto& q_ring = storage_.rings.q[tile];
    if (at.is_first_block) q_ring.template wait_full<K::kScope>(at.q);
    if (tile == 0) storage_.rings.k.template wait_full<K::kScope>(at.kv);
    // Each step ends one phase, so the previous step's has the parity of its buffer.
    storage_.scores_loaded.template wait<K::kScope>(buffer ^ 1);
    tcgen05::fence_after_thread_sync();

    const auto& q = storage_.tiles.q[tile][at.q.stage()];
    const auto& k = storage_.tiles.k[at.kv.stage()];
    mma(Tmem<K>::scores(), q, k, layout::Accumulate::no);
    commit(storage_.scores_ready[buffer]);
    if (tile == kLastTile) commit(storage_.rings.k.empty(at.kv));
    if (at.blocks_left == 1) commit(q_ring.empty(at.q));
  }

  TCGEN05_DEVICE void issue_output(int tile) {
    const Position& at = output_;
    const int buffer = at.block.buffer(tile);
    if (tile == 0) storage_.rings.v.template wait_full<K::kScope>(at.kv);
    storage_.output[tile].template wait_empty<K::kScope>(at.output);
    storage_.weight_ring[tile].template wait_full<K::kScope>(at.block);
    tcgen05::fence_after_thread_sync();

    const layout::Accumulate accumulate{!at.is_first_block};
    const auto& v = storage_.tiles.v[at.kv.stage()];
    if constexpr (K::kWeightsInTmem) {
      mma(Tmem<K>::output(tile), Tmem<K>::weights(buffer), v, accumulate);
    } else {
      mma(Tmem<K>::output(tile), storage_.weights.of_buffer[buffer], v, accumulate);
    }
    commit(storage_.weight_ring[tile].empty(at.block));
    if (tile == kLastTile) commit(storage_.rings.v.empty(at.kv));
    // Commits arrive in order. This one is awaited, so no other can come after the CTAs' exit.
    commit(storage_.output[tile].full(at.output));
  }

  Storage<K>& storage_;
  Position scores_;
  Position output_;
};

}  // namespace fmha::detail::sm100
