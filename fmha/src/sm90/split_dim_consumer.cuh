#pragma once

#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// The consumer for a pair of CTAs that each have half of the head dim.
///
/// Trading scores with the twin takes as long as a step's MMAs. So the scores run one block ahead,
/// also from one unit into the next, and cross during the softmax of the block before.
template <class Config, class Form>
class PairedConsumer : QueryTile<Config, Form, Config::kKeyTile> {
  using Base = QueryTile<Config, Form, Config::kKeyTile>;
  using Base::begin_softmax, Base::continue_softmax, Base::finish_softmax, Base::issue_output,
      Base::pack, Base::prepare, Base::release, Base::turns, Base::write_output;
  using Base::has_output_, Base::k_at_, Base::o_, Base::parameters_, Base::q_at_, Base::shared_,
      Base::tile_, Base::v_at_;
  using typename Base::Scores, typename Base::Weights, typename Base::Work;

 public:
  using Base::Base;

  TCGEN05_DEVICE void run(typename Form::Cursor cursor) {
    const auto take_unit = [&] {
      const Work taken = *cursor;
      ++cursor;
      has_next_unit_ = cursor.valid();
      return taken;
    };
    Work work = take_unit();
    turns().begin();
    first_step(work);
    while (true) {
      for (int block = work.last_block - 1; block >= work.first_block; --block)
        inner_step(work, block);
      if (!has_next_unit_) break;
      const Work next = take_unit();
      crossing_step(work, next);
      work = next;
    }
    last_step(work);
  }

 private:
  TCGEN05_DEVICE void first_step(const Work& work) {
    issue_scores();
    turns().pass();
    send_scores<0>();
    receive_scores();
    move_past(work, work.last_block);
    issue_scores();
    turns().pass();
    send_scores<0>();
    prepare(s_, work, work.score_tile(parameters_, tile_, work.last_block));
    begin_softmax(s_, work);
    pack(s_, p_);
  }

  TCGEN05_DEVICE void inner_step(const Work& work, int block) {
    start_step(work, block);
    continue_softmax(s_);
    end_step();
    has_output_ = true;
  }

  TCGEN05_DEVICE void crossing_step(const Work& ending, const Work& starting) {
    start_step(starting, starting.last_block);
    const auto results = finish_softmax(ending);
    begin_softmax(s_, starting);
    end_step();
    has_output_ = false;
    write_output(ending, results);
  }

  TCGEN05_DEVICE void last_step(const Work& work) {
    receive_scores();
    turns().take();
    issue_output(p_);
    turns().end();
    const auto results = finish_softmax(work);
    wgmma::wait_group<0>(o_, p_);
    this->write_last_output(work, results);
    exchange().drain(exchange_at_);
  }

  TCGEN05_DEVICE void start_step(const Work& work, int block) {
    move_past(work, block);
    receive_scores();
    issue_scores();
    issue_output(p_);
    turns().pass();
    send_scores<1>();
    prepare(s_, work, work.score_tile(parameters_, tile_, block));
  }

  TCGEN05_DEVICE void end_step() {
    wgmma::wait_group<0>(o_, p_);
    release(shared_.rings.v, v_at_);
    pack(s_, p_);
  }

  // The CTA's last block is scored twice, which spares the MMAs a branch.
  TCGEN05_DEVICE void move_past(const Work& work, int block) {
    if (block > work.first_block || has_next_unit_) release(shared_.rings.k, k_at_);
    if (block == work.first_block && has_next_unit_) release(shared_.rings.q[tile_], q_at_);
  }

  TCGEN05_DEVICE void issue_scores() {
    shared_.rings.q[tile_].wait_full(q_at_);
    shared_.rings.k.wait_full(k_at_);
    turns().take();
    wgmma::mma(own_, shared_.tiles.q[tile_][q_at_.stage()], shared_.tiles.k[k_at_.stage()], false);
  }

  /// `kLaterGroups` were issued after the scores, and may go on running.
  template <int kLaterGroups>
  TCGEN05_DEVICE void send_scores() {
    wgmma::wait_group<kLaterGroups>(own_);
    exchange().send(own_, exchange_at_);
  }

  TCGEN05_DEVICE void receive_scores() {
    exchange().receive(own_, s_, exchange_at_);
    ++exchange_at_;
  }

  [[nodiscard]] TCGEN05_DEVICE auto& exchange() const { return shared_.exchanges[consumer_warp()]; }

  tcgen05::RingCursor<1> exchange_at_;
  bool has_next_unit_ = false;
  Scores own_;
  Scores s_;
  Weights p_;
};

}  // namespace fmha::detail::sm90
