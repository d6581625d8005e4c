#pragma once

#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// The consumer for head dim 64, where the exponentials take as long as the MMAs. mainloop.cuh
/// explains the methods.
///
/// Each key block has a front and a back half. During the softmax of one, the other's MMAs run: its
/// next scores and its last P V. So the softmax never waits for an MMA. It always speculates, and
/// leaves its loop for all that is rare. Each half is then one basic block, in which ptxas
/// interleaves the MMAs and the bookkeeping with the exponentials.
///
/// Between two steps, a block's front has its weights, its back has its scores, and its K is
/// released.
template <class K>
class InterleavedConsumer {
  using WorkTile = typename K::WorkTile;
  static constexpr int kKeys = K::kKeyTile / 2;

 public:
  using Tile = QueryTile<K, kKeys>;

  TCGEN05_DEVICE InterleavedConsumer(Tile& tile, Storage<K>& storage,
                                     const typename K::Cursor& /*cursor*/, int index)
      : tile_(tile), operands_(storage, index) {}

  TCGEN05_DEVICE void first(const WorkTile& work) {
    load_queries();
    issue<kFront, Issue::scores>();
    await();
    issue<kBack, Issue::scores>();
    first_softmax(work);
  }

  TCGEN05_DEVICE void begin_tile(const WorkTile& work) {
    prepare_next_step(work, work.blocks().last, operands_.k, operands_.v);
  }

  TCGEN05_DEVICE int inner(const WorkTile& work, int block) {
    Attempt attempt;
    bool is_halfway = false;
    // Every reason to leave the loop goes into the limit, so one comparison ends each half.
    constexpr float kLeave = decltype(tile_.softmax)::kNoSum;
    const float limit = tile_.softmax.speculation_limit(tile_.problem());
    while (true) {
      const bool is_plain = !tile_.needs_preparing(work, block);
      issue<kFront>();
      attempt = speculate<kBack>();
      if (await_and_vote(attempt.speculation.exceeds(is_plain ? limit : kLeave))) [[unlikely]] {
        is_halfway = true;
        break;
      }
      tile_.softmax.commit(attempt.speculation);

      const bool has_keys = operands_.k.next().is_full();
      const bool has_values = operands_.v.next().is_full();
      issue<kBack>();
      attempt = speculate<kFront>();
      if (await_and_vote(attempt.speculation.exceeds(has_keys && has_values ? limit : kLeave)))
          [[unlikely]]
        break;
      tile_.softmax.commit(attempt.speculation);
      operands_.v.release();
      operands_.k.release();
      if (--block < work.blocks().first) return block;
    }

    if (is_halfway) {
      settle<kBack>(attempt);
      tile_.prepare(s_[kFront], work, block, kFront);
      issue<kBack>();
      attempt = speculate<kFront>();
      await();
    }
    settle<kFront>(attempt);
    prepare_next_step(work, block, operands_.k.next(), operands_.v.next());
    operands_.v.release();
    operands_.k.release();
    return block - 1;
  }

  TCGEN05_DEVICE void crossing(const WorkTile& ending, const WorkTile& starting) {
    load_queries();
    issue<kFront>();
    softmax<kBack>();
    issue<kBack>();
    const auto results = tile_.finish_softmax(ending);
    first_softmax(starting);
    operands_.v.release();
    tile_.write_output(ending, results);
  }

  TCGEN05_DEVICE void last(const WorkTile& work) {
    issue<kFront, Issue::output>();
    softmax<kBack>();
    issue<kBack, Issue::output>();
    const auto results = tile_.finish_softmax(work);
    await();
    tile_.write_output(work, results);
  }

 private:
  static constexpr int kFront = 0;
  static constexpr int kBack = 1;
  static constexpr int kMmas = kKeys / wgmma::kDepth;
  static_assert(K::kHeadDim == kKeys, "each MMA of the scores pairs with one of P V");

  // A speculation whose weights are in `p_`.
  struct Attempt {
    typename Tile::Speculation speculation;
    bool has_failed = false;
  };

  enum class Issue : std::uint8_t { scores, output, both };

  // From registers, Q needs no descriptors, and an MMA reads half as much shared memory.
  TCGEN05_DEVICE void load_queries() {
    operands_.q.wait();
#pragma unroll
    for (int i = 0; i < kMmas; ++i)
      layout::load_fragment(q_[i], operands_.q.tile(), warp_row(), i * wgmma::kDepth);
    tcgen05::fence_proxy_async();
    __syncwarp();
    operands_.q.release();
    operands_.k.wait();
  }

  TCGEN05_DEVICE void first_softmax(const WorkTile& work) {
    tile_.prepare(s_[kFront], work, work.blocks().last, kFront);
    tile_.begin_softmax(s_[kFront], work);
    Tile::pack(s_[kFront], p_[kFront]);
    await();
    operands_.k.release();
  }

  // The next step begins with the softmax of this block's back, and needs its V and the next K.
  TCGEN05_DEVICE void prepare_next_step(const WorkTile& work, int block, const auto& next_k,
                                        const auto& v) {
    tile_.prepare(s_[kBack], work, block, kBack);
    v.wait();
    if (block > work.blocks().first) next_k.wait();
  }

  // An MMA waits for the last one with the same accumulator, so the two products alternate.
  template <int kHalf, Issue kWhat = Issue::both>
  TCGEN05_DEVICE void issue() {
    if constexpr (kWhat != Issue::output) wgmma::pin(s_[kHalf]);
    if constexpr (kWhat != Issue::scores) {
      wgmma::pin(p_[kHalf]);
      wgmma::pin(tile_.output);
    }
    wgmma::fence();
#pragma unroll
    for (int i = 0; i < kMmas; ++i) {
      const int k = i * wgmma::kDepth;
      if constexpr (kWhat != Issue::output)
        wgmma::step(s_[kHalf], q_[i], operands_.k.tile(), kHalf * kKeys, k, i > 0);
      if constexpr (kWhat != Issue::scores) {
        wgmma::step(tile_.output, &p_[kHalf][i * wgmma::kOperandWords], operands_.v.tile(), 0,
                    kHalf * kKeys + k, tile_.has_output);
        tile_.has_output = true;
      }
    }
    wgmma::commit_group();
  }

  TCGEN05_DEVICE void await() {
    wgmma::wait_group<0>(s_[kFront], s_[kBack], p_[kFront], p_[kBack], tile_.output);
  }

  // Returns whether it is rare for any lane.
  TCGEN05_DEVICE bool await_and_vote(bool is_rare) {
    if (__any_sync(~0U, is_rare) != 0) [[unlikely]] {
      await();
      return true;
    }
    await();  // One wait after the branch would make ptxas serialise the MMAs.
    return false;
  }

  template <int kHalf>
  TCGEN05_DEVICE Attempt speculate() {
    typename Tile::Scores weights;
    const auto speculation = tile_.softmax.speculate(s_[kHalf], tile_.scoring(), weights);
    Tile::pack(weights, p_[kHalf]);
    return {.speculation = speculation,
            .has_failed =
                !tile_.softmax.may_speculate(tile_.problem()) || speculation.has_overflowed()};
  }

  // Commits the speculation, or does the softmax anew. No MMA may be running.
  template <int kHalf>
  TCGEN05_DEVICE void settle(const Attempt& attempt) {
    if (__any_sync(~0U, attempt.has_failed) == 0) return tile_.softmax.commit(attempt.speculation);
    tile_.softmax.abandon(tile_.problem());
    tile_.continue_softmax(s_[kHalf]);
    Tile::pack(s_[kHalf], p_[kHalf]);
  }

  // Ends with the other half's MMAs done.
  template <int kHalf>
  TCGEN05_DEVICE void softmax() {
    const Attempt attempt = speculate<kHalf>();
    if (await_and_vote(attempt.has_failed)) return settle<kHalf>(attempt);
    tile_.softmax.commit(attempt.speculation);
  }

  Tile& tile_;
  Operands<K> operands_;
  std::uint32_t q_[kMmas][wgmma::kOperandWords];
  typename Tile::Scores s_[2];
  typename Tile::Weights p_[2];
};

}  // namespace fmha::detail::sm90
