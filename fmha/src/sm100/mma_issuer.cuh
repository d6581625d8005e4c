#pragma once

#include "sm100/storage.cuh"

namespace fmha::detail::sm100 {

/// The one thread that drives the tensor core. It keeps the scores two steps ahead of P V, also
/// from one work tile into the next.
template <class K>
class MmaIssuer {
 public:
  TCGEN05_DEVICE MmaIssuer(const Params<K>& params, Storage<K>& storage)
      : storage_(storage), scores_(params, storage), output_(params, storage) {}

  TCGEN05_DEVICE void run() {
#pragma unroll
    for (int i = 0; i < kScoreBuffers / K::kQueryTiles && scores_.valid(); ++i) {
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile) issue_scores(tile);
      scores_.advance();
    }
    while (output_.valid()) {
#pragma unroll
      for (int tile = 0; tile < K::kQueryTiles; ++tile) {
        issue_output(tile);
        // This overwrites the P that the MMAs above read. One thread's MMAs run in order, so it
        // need not wait.
        if (scores_.valid()) issue_scores(tile);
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
    ScoreCursor<K> scores;
    tcgen05::RingCursor<K::kQStages> q;
    tcgen05::RingCursor<K::kKvStages> kv;
    tcgen05::RingCursor<1> output;

    TCGEN05_DEVICE Position(const Params<K>& params, Storage<K>& storage)
        : work(cursor_of(params, storage)) {
      count_blocks();
    }

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return blocks_left > 0; }

    TCGEN05_DEVICE void advance() {
      ++scores;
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

  TCGEN05_DEVICE void issue_scores(int tile) {
    const Position& at = scores_;
    const int buffer = at.scores.buffer(tile);
    auto& q_ring = storage_.rings.q[tile];
    if (at.is_first_block) q_ring.wait_full(at.q);
    if (tile == 0) storage_.rings.k.wait_full(at.kv);
    tcgen05::fence_after_thread_sync();

    mma(Tmem<K>::scores(buffer), storage_.tiles.q[tile][at.q.stage()],
        storage_.tiles.k[at.kv.stage()], layout::Accumulate::no);
    tcgen05::commit(storage_.scores_ready[buffer]);
    if (tile == kLastTile) tcgen05::commit(storage_.rings.k.empty(at.kv));
    if (at.blocks_left == 1) tcgen05::commit(q_ring.empty(at.q));
  }

  TCGEN05_DEVICE void issue_output(int tile) {
    const Position& at = output_;
    const int buffer = at.scores.buffer(tile);
    if (tile == 0) storage_.rings.v.wait_full(at.kv);
    storage_.output[tile].wait_empty(at.output);

#pragma unroll
    for (int part = 0; part < kWeightParts; ++part) {
      storage_.weights_ready[buffer][part].wait(at.scores.phase());
      tcgen05::fence_after_thread_sync();
      const auto accumulate =
          part == 0 && at.is_first_block ? layout::Accumulate::no : layout::Accumulate::yes;
      const layout::KRange keys{.begin = part * K::kPartKeys, .end = (part + 1) * K::kPartKeys};
      const auto& v = storage_.tiles.v[at.kv.stage()];
      if constexpr (K::kWeightsInTmem) {
        mma(Tmem<K>::output(tile), Tmem<K>::weights(buffer), v, accumulate, keys);
      } else {
        mma(Tmem<K>::output(tile), storage_.weights.of_buffer[buffer], v, accumulate, keys);
      }
    }
    tcgen05::commit(storage_.output[tile].full(at.output));
    if (tile == kLastTile) tcgen05::commit(storage_.rings.v.empty(at.kv));
  }

  Storage<K>& storage_;
  Position scores_;
  Position output_;
};

}  // namespace fmha::detail::sm100
