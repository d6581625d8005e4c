#pragma once

#include "sm100/config.cuh"

namespace fmha::detail::sm100 {

/// The one thread that drives the tensor core. It keeps the scores two steps ahead of P V, also
/// from one unit of work into the next.
template <class Config, class Form>
class MmaIssuer {
 public:
  using Parameters = typename Form::Parameters;

  TCGEN05_DEVICE MmaIssuer(const Parameters& parameters, Shared<Config, Form>& shared)
      : shared_(shared), scores_(parameters, shared.board), output_(parameters, shared.board) {}

  TCGEN05_DEVICE void run() {
#pragma unroll
    for (int i = 0; i < kScoreBuffers / Config::kQueryTiles && scores_.valid(); ++i) {
#pragma unroll
      for (int tile = 0; tile < Config::kQueryTiles; ++tile) issue_scores(tile);
      scores_.advance();
    }
    while (output_.valid()) {
#pragma unroll
      for (int tile = 0; tile < Config::kQueryTiles; ++tile) {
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
  static constexpr int kLastTile = Config::kQueryTiles - 1;

  /// A place in this CTA's sequence of key blocks.
  struct Position {
    typename Form::Cursor work;
    int blocks_left = 0;
    bool is_first_block = true;
    BlockCursor<Config> block;
    tcgen05::RingCursor<Config::kQStages> q;
    tcgen05::RingCursor<Config::kKvStages> kv;
    TurnCursor turn;

    TCGEN05_DEVICE Position(const Parameters& parameters, typename Form::Board& board)
        : work(parameters, board) {
      count_blocks();
    }

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return blocks_left > 0; }

    TCGEN05_DEVICE void advance() {
      ++block;
      ++kv;
      ++turn;
      is_first_block = --blocks_left == 0;
      if (!is_first_block) return;
      ++q;
      ++work;
      count_blocks();
    }

    TCGEN05_DEVICE void count_blocks() {
      if (!work.valid()) return;
      const auto unit = *work;
      blocks_left = unit.last_block - unit.first_block + 1;
    }
  };

  TCGEN05_DEVICE void issue_scores(int tile) {
    const Position& at = scores_;
    const int buffer = at.block.buffer(tile);
    auto& q_ring = shared_.rings.q[tile];
    if (at.is_first_block) q_ring.wait_full(at.q);
    if (tile == 0) shared_.rings.k.wait_full(at.kv);
    tcgen05::fence_after_thread_sync();

    mma(Tmem<Config>::scores(buffer), shared_.tiles.q[tile][at.q.stage()],
        shared_.tiles.k[at.kv.stage()], layout::Accumulate::no);
    tcgen05::commit(shared_.scores_ready[buffer]);
    if (tile == kLastTile) tcgen05::commit(shared_.rings.k.empty(at.kv));
    if (at.blocks_left == 1) tcgen05::commit(q_ring.empty(at.q));
  }

  TCGEN05_DEVICE void issue_output(int tile) {
    const Position& at = output_;
    const int buffer = at.block.buffer(tile);
    if (tile == 0) shared_.rings.v.wait_full(at.kv);
    shared_.output[tile].wait_empty(at.turn);

#pragma unroll
    for (int part = 0; part < kWeightParts; ++part) {
      shared_.weights_ready[buffer][part].wait(at.block.phase());
      tcgen05::fence_after_thread_sync();
      const auto accumulate =
          part == 0 && at.is_first_block ? layout::Accumulate::no : layout::Accumulate::yes;
      const layout::KRange keys{.begin = part * Config::kPartKeys,
                                .end = (part + 1) * Config::kPartKeys};
      const auto& v = shared_.tiles.v[at.kv.stage()];
      if constexpr (Config::kWeightsInTmem) {
        mma(Tmem<Config>::output(tile), Tmem<Config>::weights(buffer), v, accumulate, keys);
      } else {
        mma(Tmem<Config>::output(tile), shared_.weights[buffer], v, accumulate, keys);
      }
    }
    tcgen05::commit(shared_.output[tile].full(at.turn));
    if (tile == kLastTile) tcgen05::commit(shared_.rings.v.empty(at.kv));
  }

  Shared<Config, Form>& shared_;
  Position scores_;
  Position output_;
};

}  // namespace fmha::detail::sm100
