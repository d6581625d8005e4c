#pragma once

#include "sm90/epilogue.cuh"

namespace fmha::detail::sm90 {

/// The warpgroup that computes one query tile.
///
/// In each step it issues the scores of one key block and P V of the block before, then does the
/// softmax while P V runs. Consumers take turns to issue, so that one's softmax also hides behind
/// the others' MMAs. The chain runs on from one unit of work into the next, so the tensor cores do
/// not drain in between.
template <class Config, class Form>
class Consumer {
 public:
  using Parameters = typename Form::Parameters;

  TCGEN05_DEVICE Consumer(const Parameters& parameters, Shared<Config, Form>& shared, int tile)
      : parameters_(parameters), tiles_(shared.tiles), rings_(shared.rings), tile_(tile) {}

  TCGEN05_DEVICE void run(typename Form::Cursor cursor) {
    if (!cursor.valid()) return;
    Work work = *cursor;
    if (tile_ == kLastTile) pass_turn();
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
  using Element = typename Config::Element;
  using Work = typename Form::Work;
  using Scores = Share<Config::kKeyTile>;
  using Values = Share<Config::kValueSlice>;
  using Softmax = OnlineSoftmax<Scores, Config::kPolynomialPairs>;

  static constexpr int kLastTile = Config::kQueryTiles - 1;
  static constexpr int kFirstTurnBarrier = 1;
  static constexpr int kTurnThreads = 2 * tcgen05::kWarpgroupThreads;

  using Weights = std::uint32_t[Scores::kValues / 2];

  TCGEN05_DEVICE void first_step(const Work& work) {
    rings_.q[tile_].wait_full(q_at_);
    issue_scores();
    pass_turn();
    await_scores<0>(work, work.last_block);
    begin_softmax(work);
    pack(s_, p_);
  }

  TCGEN05_DEVICE void inner_step(const Work& work, int block) {
    issue_scores();
    issue_output();
    pass_turn();
    const bool may_bet = Config::kBetsOnOffsets && softmax_.may_keep_offsets(parameters_.problem);
    await_scores<1>(work, block);
    if constexpr (Config::kBetsOnOffsets) {
      weigh_on_a_bet(may_bet);
    } else {
      move_offsets();
      softmax_.exponentiate(s_, parameters_.problem.scoring);
      await_output();
      pack(s_, p_);
    }
    has_output_ = true;
  }

  // The scores are kept, in case the bet on the old offsets is lost, and P V still reads the old
  // weights. So the new weights go to registers of their own.
  TCGEN05_DEVICE void weigh_on_a_bet(bool may_bet) {
    const Scoring& scoring = parameters_.problem.scoring;
    Weights next;
    bool is_done = false;
    if (may_bet) {
      float weights[Scores::kValues];
      is_done = softmax_.try_exponentiate(s_, scoring, weights);
      pack(weights, next);
    }
    if (!is_done) {
      move_offsets();
      softmax_.exponentiate(s_, scoring);
      pack(s_, next);
    }
    await_output();
    // ptxas would turn a plain copy into writes to registers in use, and then serialise the MMAs.
    const std::uint32_t hidden_zero = tile_ / Config::kQueryTiles;
#pragma unroll
    for (int i = 0; i < Scores::kValues / 2; ++i) p_[i] = next[i] + hidden_zero;
  }

  TCGEN05_DEVICE void crossing_step(const Work& ending, const Work& starting) {
    rings_.q[tile_].wait_full(++q_at_);
    issue_scores();
    issue_output();
    pass_turn();
    const RowResult results[] = {finish_row(0, ending), finish_row(1, ending)};
    await_scores<1>(starting, starting.last_block);
    begin_softmax(starting);
    await_output();
    pack(s_, p_);
    has_output_ = false;
    write_output(ending, results);
  }

  TCGEN05_DEVICE void last_step(const Work& work) {
    take_turn();
    issue_output();
    if (tile_ != kLastTile) pass_turn();
    const RowResult results[] = {finish_row(0, work), finish_row(1, work)};
    await_output();
    write_output(work, results);
  }

  TCGEN05_DEVICE void take_turn() const {
    if constexpr (Config::kHasRivals) tcgen05::bar_sync(kFirstTurnBarrier + tile_, kTurnThreads);
  }
  TCGEN05_DEVICE void pass_turn() const {
    if constexpr (Config::kHasRivals)
      tcgen05::bar_arrive(kFirstTurnBarrier + (tile_ == kLastTile ? 0 : tile_ + 1), kTurnThreads);
  }

  // Each warp's wait covers only its own reads, so each warp arrives.
  TCGEN05_DEVICE static void release(auto& ring, auto& at) {
    ring.empty(at).arrive_if(tcgen05::lane_index() == 0);
    ++at;
  }

  TCGEN05_DEVICE void issue_scores() {
    rings_.k.wait_full(k_at_);
    take_turn();
    wgmma::mma(s_, tiles_.q[tile_][q_at_.stage()], tiles_.k[k_at_.stage()], false);
  }

  TCGEN05_DEVICE void issue_output() {
    rings_.v.wait_full(v_at_);
    wgmma::mma(o_, p_, tiles_.v[v_at_.stage()], has_output_);
  }

  TCGEN05_DEVICE void await_output() {
    wgmma::wait_group<0>(o_, p_);
    release(rings_.v, v_at_);
  }

  /// `kLaterGroups` were issued after the scores, and may go on running.
  template <int kLaterGroups>
  TCGEN05_DEVICE void await_scores(const Work& work, int block) {
    const ScoreTile span = work.score_tile(parameters_, tile_, block);
    wgmma::wait_group<kLaterGroups>(s_);
    release(rings_.k, k_at_);
    rings_.q[tile_].empty(q_at_).arrive_if(block == work.first_block && tcgen05::lane_index() == 0);

    prepare_scores<Scores>(s_, parameters_.problem.scoring, span, Scores::thread_column(),
                           [&](int slot) { return query(work, slot).token; });
  }

  TCGEN05_DEVICE void begin_softmax(const Work& work) {
    const Scoring& scoring = parameters_.problem.scoring;
    softmax_ = {};
#pragma unroll
    for (int slot = 0; slot < Scores::kRows; ++slot) {
      if (Work::kHasStrayRows && !query(work, slot).exists) softmax_.retire(slot, scoring);
    }
    typename Softmax::Factors unused;
    softmax_.observe(s_, scoring, unused);
    softmax_.exponentiate(s_, scoring);
  }

  TCGEN05_DEVICE void move_offsets() {
    typename Softmax::Factors factors;
    if (!softmax_.observe(s_, parameters_.problem.scoring, factors)) return;
    wgmma::wait_group<0>(o_);
#pragma unroll
    for (int i = 0; i < Values::kValues; ++i) o_[i] *= factors[Values::slot(i)];
  }

  TCGEN05_DEVICE static void pack(const float (&values)[Scores::kValues], Weights& weights) {
#pragma unroll
    for (int i = 0; i < Scores::kValues / 2; ++i)
      weights[i] = layout::pack<Element>(values[2 * i], values[2 * i + 1]);
  }

  [[nodiscard]] TCGEN05_DEVICE RowResult finish_row(int slot, const Work& work) const {
    return softmax_.finish(slot, parameters_.problem, query(work, slot).head, work.is_split());
  }

  TCGEN05_DEVICE void write_output(const Work& work,
                                   const RowResult (&results)[Values::kRows]) const {
#pragma unroll
    for (int slot = 0; slot < Values::kRows; ++slot)
      write_row<Element>(o_, slot, results[slot], parameters_, work, query(work, slot));
  }

  [[nodiscard]] TCGEN05_DEVICE Query query(const Work& work, int slot) const {
    return work.query(parameters_, tile_, Scores::thread_row() + Scores::row(slot));
  }

  const Parameters& parameters_;
  OperandTiles<Config>& tiles_;
  OperandRings<Config>& rings_;
  int tile_;
  tcgen05::RingCursor<Config::kQStages> q_at_;
  tcgen05::RingCursor<Config::kKvStages> k_at_;
  tcgen05::RingCursor<Config::kKvStages> v_at_;
  bool has_output_ = false;

  Softmax softmax_;
  // An initialiser would become a loop, which forces these out of registers. MMAs overwrite them.
  float s_[Scores::kValues];
  Weights p_;
  float o_[Values::kValues];
};

}  // namespace fmha::detail::sm90
