#pragma once

#include "sm90/ping_pong.cuh"
#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// The usual consumer. In each step it issues both MMAs, and then does the softmax while P V runs.
/// Two consumers take turns to issue, so each one's softmax also hides behind the other's MMAs.
/// mainloop.cuh explains the methods.
template <class K>
class PingPongConsumer {
  using WorkTile = typename K::WorkTile;

 public:
  using Tile = QueryTile<K, K::kKeyTile>;

  TCGEN05_DEVICE PingPongConsumer(Tile& tile, Storage<K>& storage,
                                  const typename K::Cursor& /*cursor*/, int index)
      : tile_(tile), operands_(storage, index), turns_{index} {}

  TCGEN05_DEVICE void first(const WorkTile& work) {
    turns_.begin();
    operands_.q.wait();
    issue_scores();
    turns_.pass();
    tile_.read_descales(work);
    await_scores<0>(work, work.blocks().last);
    tile_.prepare(s_, work, work.blocks().last);
    tile_.begin_softmax(s_, work);
    Tile::pack(s_, p_);
  }

  TCGEN05_DEVICE void begin_tile(const WorkTile& /*work*/) {}

  // Steps that can speculate stay in the loop, which is short and has no other branch to take. Any
  // other step leaves it after its MMAs.
  TCGEN05_DEVICE int inner(const WorkTile& work, int block) {
    bool is_plain = false;
    while (true) {
      issue_scores();
      // Issuing P V waits for the scores' MMAs, so until then a warp has time to spare.
      is_plain = __any_sync(~0U, tile_.needs_preparing(work, block)) == 0;
      issue_output();
      tile_.has_output = true;
      turns_.pass();
      const bool may_speculate =
          K::kSpeculates &&
          __all_sync(~0U, is_plain && tile_.softmax.may_speculate(tile_.problem())) != 0;
      await_scores<1>(work, block);
      if (!may_speculate || !speculative_softmax()) break;
      if (--block < work.blocks().first) return block;
    }
    if (!is_plain) tile_.prepare(s_, work, block);
    if (K::kSpeculates && is_plain) tile_.softmax.abandon(tile_.problem());
    tile_.continue_softmax(s_);
    await_output();
    Tile::pack(s_, p_);
    return block - 1;
  }

  TCGEN05_DEVICE void crossing(const WorkTile& ending, const WorkTile& starting) {
    operands_.q.advance();
    operands_.q.wait();
    issue_scores();
    issue_output();
    turns_.pass();
    const auto results = tile_.finish_softmax(ending);
    tile_.read_descales(starting);
    await_scores<1>(starting, starting.blocks().last);
    tile_.prepare(s_, starting, starting.blocks().last);
    tile_.begin_softmax(s_, starting);
    await_output();
    Tile::pack(s_, p_);
    tile_.write_output(ending, results);
  }

  TCGEN05_DEVICE void last(const WorkTile& work) {
    turns_.wait();
    issue_output();
    turns_.end();
    const auto results = tile_.finish_softmax(work);
    await_output();
    tile_.write_output(work, results);
  }

 private:
  // Returns false if it overflows. The scores must outlast that, and P V still reads the old
  // weights. So the new weights go to registers of their own.
  TCGEN05_DEVICE bool speculative_softmax() {
    typename Tile::Scores weights;
    typename Tile::Weights next;
    const auto speculation = tile_.softmax.speculate(s_, tile_.scoring(), weights);
    Tile::pack(weights, next);
    if (__any_sync(~0U, speculation.has_overflowed()) != 0) return false;
    tile_.softmax.commit(speculation);
    await_output();
    // ptxas would drop a plain copy and write to registers in use, and then serialise the MMAs.
    const std::uint32_t hidden_zero = turns_.tile / K::kQueryTiles;
#pragma unroll
    for (int i = 0; i < K::kKeyTile / 4; ++i) p_[i] = next[i] + hidden_zero;
    return true;
  }

  TCGEN05_DEVICE void issue_scores() {
    operands_.k.wait();
    turns_.wait();
    wgmma::mma(s_, operands_.q.tile(), operands_.k.tile(), false);
  }

  TCGEN05_DEVICE void issue_output() {
    operands_.v.wait();
    if constexpr (K::kValueSlice > 128 && K::kConverterGroups > 0) {
      wgmma::mma_in_halves(tile_.output, p_, operands_.v.tile(), tile_.has_output);
    } else {
      wgmma::mma(tile_.output, p_, operands_.v.tile(), tile_.has_output);
    }
  }

  // `kLaterGroups` were issued after the scores, and may go on running.
  template <int kLaterGroups>
  TCGEN05_DEVICE void await_scores(const WorkTile& work, int block) {
    wgmma::wait_group<kLaterGroups>(s_);
    operands_.k.release();
    operands_.q.release_if(block == work.blocks().first);
  }

  TCGEN05_DEVICE void await_output() {
    wgmma::wait_group<0>(tile_.output, p_);
    operands_.v.release();
  }

  Tile& tile_;
  Operands<K> operands_;
  PingPong<K> turns_;
  typename Tile::Scores s_;
  typename Tile::Weights p_;
};

}  // namespace fmha::detail::sm90
