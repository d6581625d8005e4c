#pragma once

#include "sm100/config.cuh"

namespace fmha::detail::sm100 {

/// The one thread that drives the tensor core. It keeps the scores two steps ahead of P V, also
/// from one unit of work into the next.
template <class Config, class Form>
class MmaIssuer {
 public:
  using Parameters = typename Form::Parameters;

  TCGEN05_DEVICE MmaIssuer(const Parameters& parameters, Shared<Config, Form>& shared,
                           Tmem<Config> tmem)
      : shared_(shared),
        tmem_(tmem),
        scores_(parameters, shared.board),
        output_(parameters, shared.board) {}

  TCGEN05_DEVICE void run() {
    for (int i = 0; i < kScoreBuffers && scores_.valid(); ++i) issue_scores();
    while (output_.valid()) {
      issue_output();
      // This overwrites the P that the MMAs above read. One thread's MMAs run in order, so it need
      // not wait.
      if (scores_.valid()) issue_scores();
    }
  }

 private:
  using Work = typename Form::Work;
  /// A place in this CTA's sequence of steps.
  struct Position {
    typename Form::Cursor work;
    int blocks_left = 0;
    bool is_first_block = true;
    int tile = 0;
    StepCursor step;
    tcgen05::RingCursor<Config::kQStages> q;
    tcgen05::RingCursor<Config::kKvStages> kv;
    TurnCursor turn;

    TCGEN05_DEVICE Position(const Parameters& parameters, typename Form::Board& board)
        : work(parameters, board) {
      count_blocks();
    }

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return blocks_left > 0; }
    [[nodiscard]] TCGEN05_DEVICE bool is_last_tile() const {
      return tile == Config::kQueryTiles - 1;
    }

    TCGEN05_DEVICE void advance() {
      ++step;
      tile = is_last_tile() ? 0 : tile + 1;
      if (tile != 0) return;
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
      const Work unit = *work;
      blocks_left = unit.last_block - unit.first_block + 1;
    }
  };

  TCGEN05_DEVICE void issue_scores() {
    Position& at = scores_;
    auto& q_ring = shared_.rings.q[at.tile];
    if (at.is_first_block) q_ring.wait_full(at.q);
    if (at.tile == 0) shared_.rings.k.wait_full(at.kv);
    tcgen05::fence_after_thread_sync();

    mma(tmem_.scores(at.step.stage()), shared_.tiles.q[at.tile][at.q.stage()],
        shared_.tiles.k[at.kv.stage()], layout::Accumulate::no);
    tcgen05::commit(shared_.scores_ready[at.step.stage()]);
    if (at.is_last_tile()) tcgen05::commit(shared_.rings.k.empty(at.kv));
    if (at.blocks_left == 1) tcgen05::commit(q_ring.empty(at.q));
    at.advance();
  }

  TCGEN05_DEVICE void issue_output() {
    Position& at = output_;
    const int buffer = at.step.stage();
    if (at.tile == 0) shared_.rings.v.wait_full(at.kv);
    shared_.output[at.tile].wait_empty(at.turn);

#pragma unroll
    for (int part = 0; part < kWeightParts; ++part) {
      shared_.weights_ready[buffer][part].wait(at.step.phase());
      tcgen05::fence_after_thread_sync();
      const auto accumulate =
          part == 0 && at.is_first_block ? layout::Accumulate::no : layout::Accumulate::yes;
      const layout::KRange keys{.begin = part * Config::kPartKeys,
                                .end = (part + 1) * Config::kPartKeys};
      const auto& v = shared_.tiles.v[at.kv.stage()];
      if constexpr (Config::kWeightsInTmem) {
        mma(tmem_.output(at.tile), tmem_.weights(buffer), v, accumulate, keys);
      } else {
        mma(tmem_.output(at.tile), shared_.weights[buffer], v, accumulate, keys);
      }
    }
    tcgen05::commit(shared_.output[at.tile].full(at.turn));
    if (at.is_last_tile()) tcgen05::commit(shared_.rings.v.empty(at.kv));
    at.advance();
  }

  Shared<Config, Form>& shared_;
  Tmem<Config> tmem_;
  Position scores_;
  Position output_;
};

}  // namespace fmha::detail::sm100
