#pragma once

#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// The warpgroup that computes one query tile.
///
/// In each step it issues the scores of one key block and P V of the block before, then does the
/// softmax while P V runs. Consumers take turns to issue, so that one's softmax also hides behind
/// the others' MMAs. The chain runs on from one unit of work into the next, so the tensor cores do
/// not drain in between.
template <class Config, class Form>
class Consumer : QueryTile<Config, Form, Config::kKeyTile> {
  using Base = QueryTile<Config, Form, Config::kKeyTile>;
  using Base::begin_softmax, Base::continue_softmax, Base::finish_softmax, Base::issue_output,
      Base::pack, Base::prepare, Base::release, Base::scoring, Base::turns, Base::write_output;
  using Base::has_output_, Base::k_at_, Base::o_, Base::parameters_, Base::q_at_, Base::shared_,
      Base::softmax_, Base::tile_, Base::v_at_;
  using typename Base::Scores, typename Base::Weights, typename Base::Work;

 public:
  using Base::Base;

  TCGEN05_DEVICE void run(typename Form::Cursor cursor) {
    if (!cursor.valid()) return;
    Work work = *cursor;
    turns().begin();
    first_step(work);
    while (true) {
      for (int block = work.last_block - 1; block >= work.first_block; --block)
        inner_step(work, block);
      ++cursor;
      if (!cursor.valid()) break;
      const Work next = *cursor;
      crossing_step(work, next);
      work = next;
    }
    last_step(work);
  }

 private:
  TCGEN05_DEVICE void first_step(const Work& work) {
    shared_.rings.q[tile_].wait_full(q_at_);
    issue_scores();
    turns().pass();
    await_scores<0>(work, work.last_block);
    prepare(s_, work, span(work, work.last_block));
    begin_softmax(s_, work);
    pack(s_, p_);
  }

  TCGEN05_DEVICE void inner_step(const Work& work, int block) {
    issue_scores();
    // Issuing P V waits for the scores, so until then a warp has time to spare.
    const bool is_plain = __any_sync(~0U, needs_preparing(scoring(), span(work, block))) == 0;
    issue_output(p_);
    turns().pass();
    const bool may_bet =
        Config::kBetsOnOffsets && __all_sync(~0U, softmax_.may_bet(parameters_.problem)) != 0;
    await_scores<1>(work, block);
    if (!is_plain) prepare(s_, work, span(work, block));
    if constexpr (Config::kBetsOnOffsets) {
      weigh_on_a_bet(may_bet);
    } else {
      continue_softmax(s_);
      await_output();
      pack(s_, p_);
    }
    has_output_ = true;
  }

  // The scores are kept, in case the bet on the old offsets is lost, and P V still reads the old
  // weights. So the new weights go to registers of their own.
  TCGEN05_DEVICE void weigh_on_a_bet(bool may_bet) {
    Weights next;
    bool is_done = false;
    if (may_bet) {
      Scores weights;
      const auto bet = softmax_.bet(s_, scoring(), weights);
      pack(weights, next);
      is_done = __any_sync(~0U, bet.is_lost()) == 0;
      if (is_done) softmax_.collect(bet);
    }
    if (!is_done) {
      continue_softmax(s_);
      pack(s_, next);
    }
    await_output();
    // ptxas would turn a plain copy into writes to registers in use, and then serialise the MMAs.
    const std::uint32_t hidden_zero = tile_ / Config::kQueryTiles;
#pragma unroll
    for (int i = 0; i < Config::kKeyTile / 4; ++i) p_[i] = next[i] + hidden_zero;
  }

  TCGEN05_DEVICE void crossing_step(const Work& ending, const Work& starting) {
    shared_.rings.q[tile_].wait_full(++q_at_);
    issue_scores();
    issue_output(p_);
    turns().pass();
    const auto results = finish_softmax(ending);
    await_scores<1>(starting, starting.last_block);
    prepare(s_, starting, span(starting, starting.last_block));
    begin_softmax(s_, starting);
    await_output();
    pack(s_, p_);
    has_output_ = false;
    write_output(ending, results);
  }

  TCGEN05_DEVICE void last_step(const Work& work) {
    turns().take();
    issue_output(p_);
    turns().end();
    const auto results = finish_softmax(work);
    await_output();
    this->write_last_output(work, results);
  }

  TCGEN05_DEVICE void issue_scores() {
    shared_.rings.k.wait_full(k_at_);
    turns().take();
    wgmma::mma(s_, shared_.tiles.q[tile_][q_at_.stage()], shared_.tiles.k[k_at_.stage()], false);
  }

  TCGEN05_DEVICE void await_output() {
    wgmma::wait_group<0>(o_, p_);
    release(shared_.rings.v, v_at_);
  }

  /// `kLaterGroups` were issued after the scores, and may go on running.
  template <int kLaterGroups>
  TCGEN05_DEVICE void await_scores(const Work& work, int block) {
    wgmma::wait_group<kLaterGroups>(s_);
    release(shared_.rings.k, k_at_);
    shared_.rings.q[tile_].empty(q_at_).arrive_if(block == work.first_block &&
                                                  tcgen05::lane_index() == 0);
  }

  [[nodiscard]] TCGEN05_DEVICE ScoreTile span(const Work& work, int block) const {
    return work.score_tile(parameters_, tile_, block);
  }

  Scores s_;
  Weights p_;
};

}  // namespace fmha::detail::sm90
