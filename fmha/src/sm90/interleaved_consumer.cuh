#pragma once

#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// The consumer for a head dim at which the exponentials take as long as the MMAs.
///
/// Each key block has two halves. While it weighs one, it issues the next scores and the last P V
/// of the other, so the softmax never waits for an MMA. A step always bets on its offsets, and puts
/// all that is rare behind one branch. The rest is one basic block, in which ptxas weaves the MMAs
/// and the bookkeeping in between the exponentials.
template <class Config, class Form>
class WovenConsumer : QueryTile<Config, Form, Config::kKeyTile / 2> {
  static constexpr int kKeys = Config::kKeyTile / 2;
  using Base = QueryTile<Config, Form, kKeys>;
  using Base::begin_softmax, Base::continue_softmax, Base::finish_softmax, Base::pack,
      Base::prepare, Base::release, Base::scoring, Base::write_output;
  using Base::has_output_, Base::k_at_, Base::o_, Base::parameters_, Base::q_at_, Base::shared_,
      Base::softmax_, Base::tile_, Base::v_at_;
  using typename Base::Scores, typename Base::Weights, typename Base::Work;

 public:
  using Base::Base;

  TCGEN05_DEVICE void run(typename Form::Cursor cursor) {
    if (!cursor.valid()) return;
    Work work = *cursor;
    first_steps(work);
    while (true) {
      get_ready(work, work.last_block, k_at_, v_at_);
      for (int block = work.last_block - 1; block >= work.first_block; --block)
        inner_steps(work, block);
      ++cursor;
      if (!cursor.valid()) break;
      const Work next = *cursor;
      crossing_steps(work, next);
      work = next;
    }
    last_steps(work);
  }

 private:
  static constexpr int kFront = 0;
  static constexpr int kBack = 1;
  static constexpr int kMmas = kKeys / wgmma::kDepth;
  static_assert(Config::kHeadDim == kKeys && Config::kCtas == 1,
                "each MMA of the scores pairs with one of P V");

  using KvCursor = tcgen05::RingCursor<Config::kKvStages>;
  enum class Issue : std::uint8_t { scores, output, both };

  // Between these four, a block's front is weighed, its back has scores, and its keys are released.
  TCGEN05_DEVICE void first_steps(const Work& work) {
    take_queries();
    issue<kFront, Issue::scores>();
    await();
    issue<kBack, Issue::scores>();
    begin_unit(work);
  }

  TCGEN05_DEVICE void inner_steps(const Work& work, int block) {
    const bool is_plain = !needs_preparing(scoring(), work.score_tile(parameters_, tile_, block));
    issue<kFront>();
    weigh<kBack>(!is_plain, [&] { prepare(s_[kFront], work, span<kFront>(work, block)); });

    KvCursor next_k = k_at_;
    KvCursor next_v = v_at_;
    const bool has_keys = shared_.rings.k.full(++next_k).test_wait(next_k.phase());
    const bool has_values = shared_.rings.v.full(++next_v).test_wait(next_v.phase());
    issue<kBack>();
    weigh<kFront>(!has_keys || !has_values || !is_plain,
                  [&] { get_ready(work, block, next_k, next_v); });
    release(shared_.rings.v, v_at_);
    release(shared_.rings.k, k_at_);
  }

  TCGEN05_DEVICE void crossing_steps(const Work& ending, const Work& starting) {
    take_queries();
    issue<kFront>();
    weigh<kBack>(false, [] {});
    issue<kBack>();
    const auto results = finish_softmax(ending);
    begin_unit(starting);
    release(shared_.rings.v, v_at_);
    has_output_ = false;
    write_output(ending, results);
  }

  TCGEN05_DEVICE void last_steps(const Work& work) {
    issue<kFront, Issue::output>();
    weigh<kBack>(false, [] {});
    issue<kBack, Issue::output>();
    const auto results = finish_softmax(work);
    await();
    this->write_last_output(work, results);
  }

  // From registers, Q needs no descriptors, and half as much is read from shared memory.
  TCGEN05_DEVICE void take_queries() {
    shared_.rings.q[tile_].wait_full(q_at_);
#pragma unroll
    for (int i = 0; i < kMmas; ++i)
      load_fragment(q_[i], shared_.tiles.q[tile_][q_at_.stage()], warp_row(), i * wgmma::kDepth);
    tcgen05::fence_proxy_async();
    release(shared_.rings.q[tile_], q_at_);
    shared_.rings.k.wait_full(k_at_);
  }

  TCGEN05_DEVICE void begin_unit(const Work& work) {
    prepare(s_[kFront], work, span<kFront>(work, work.last_block));
    begin_softmax(s_[kFront], work);
    pack(s_[kFront], p_[kFront]);
    await();
    release(shared_.rings.k, k_at_);
  }

  /// For the step that weighs this block's back.
  TCGEN05_DEVICE void get_ready(const Work& work, int block, KvCursor next_keys, KvCursor values) {
    prepare(s_[kBack], work, span<kBack>(work, block));
    shared_.rings.v.wait_full(values);
    if (block > work.first_block) shared_.rings.k.wait_full(next_keys);
  }

  // An MMA waits for the last one with the same accumulator, so the two products alternate.
  template <int kHalf, Issue kWhat = Issue::both>
  TCGEN05_DEVICE void issue() {
    if constexpr (kWhat != Issue::output) wgmma::pin(s_[kHalf]);
    if constexpr (kWhat != Issue::scores) {
      wgmma::pin(p_[kHalf]);
      wgmma::pin(o_);
    }
    wgmma::fence();
#pragma unroll
    for (int i = 0; i < kMmas; ++i) {
      const int k = i * wgmma::kDepth;
      if constexpr (kWhat != Issue::output)
        wgmma::step(s_[kHalf], q_[i], shared_.tiles.k[k_at_.stage()], kHalf * kKeys, k, i > 0);
      if constexpr (kWhat != Issue::scores) {
        wgmma::step(o_, &p_[kHalf][i * kFragmentWords], shared_.tiles.v[v_at_.stage()], 0,
                    kHalf * kKeys + k, has_output_);
        has_output_ = true;
      }
    }
    wgmma::commit_group();
  }

  TCGEN05_DEVICE void await() {
    wgmma::wait_group<0>(s_[kFront], s_[kBack], p_[kFront], p_[kBack], o_);
  }

  /// Ends with the other half's MMAs done. `attend()` may be called whether or not it is needed.
  template <int kHalf>
  TCGEN05_DEVICE void weigh(bool needs_attending, const auto& attend) {
    Scores weights;
    auto bet = softmax_.bet(s_[kHalf], scoring(), weights);
    pack(weights, p_[kHalf]);
    const bool is_lost = !softmax_.may_bet(parameters_.problem) || bet.is_lost();
    if (__any_sync(~0U, is_lost || needs_attending) != 0) [[unlikely]] {
      await();
      if (__any_sync(~0U, is_lost) != 0) {
        bet = {};
        continue_softmax(s_[kHalf]);
        pack(s_[kHalf], p_[kHalf]);
      }
      attend();
    } else {
      await();  // After the join, it would make ptxas serialise the MMAs.
    }
    softmax_.collect(bet);
  }

  template <int kHalf>
  [[nodiscard]] TCGEN05_DEVICE ScoreTile span(const Work& work, int block) const {
    ScoreTile half = work.score_tile(parameters_, tile_, block);
    half.first_key += kHalf * kKeys;
    half.keys = kKeys;
    return half;
  }

  std::uint32_t q_[kMmas][kFragmentWords];
  Scores s_[2];
  Weights p_[2];
};

}  // namespace fmha::detail::sm90
