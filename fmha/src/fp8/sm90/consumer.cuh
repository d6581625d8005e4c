#pragma once

#include "fp8/sm90/softmax.cuh"
#include "sm90/ping_pong.cuh"

namespace fmha::detail::sm90 {

/// The consumer for e4m3.
///
/// An FP8 wgmma keeps only 13 fraction bits of its sums, and cuts the rest off, so a long row would
/// lose most of its terms. Here no accumulator takes more than one block: P V starts from zero in
/// registers of its own, and the FMA units add it to the output.
///
/// Those registers are the scores', so P V goes before the next Q K^T, 128 columns at a time. A
/// consumer then has little to do during its own MMAs, and the other one fills that time. In a
/// block of 256 keys, each half of Q K^T starts as soon as its registers are free:
///
///   keys        its registers held   so it starts          and meanwhile the consumer
///   0 to 127    P                    when P V has ended    adds P V to the output
///   128 to 255  P V                  when that is added    finds the first half's maxima
template <class K>
class Fp8Consumer {
  using Tile = QueryTile<K, K::kKeyTile>;

 public:
  /// Runs a warpgroup through all of its CTA's work.
  TCGEN05_DEVICE static void run(const Params<K>& params, Storage<K>& storage, int index) {
    InLocalMemory<typename Tile::Carry> carry;
    Tile tile(params, storage, carry, index);
    Dominant dominant;
    Fp8Consumer consumer(tile, dominant, storage, index);
    consumer.turns_.begin();
    for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor)
      consumer.attend(*cursor);
    // Takes the turn that the other consumer has passed last.
    if (index == 0) consumer.turns_.wait();
    if constexpr (K::kStagedColumns > 0) tcgen05::bulk_wait_group();
  }

 private:
  using WorkTile = typename K::WorkTile;
  // The consumers take turns at the busier unit. Otherwise they fall into step, and both want it at
  // the same time.
  static constexpr bool kIsBoundByExponentials = K::kHeadDim <= 128;
  using Softmax = Fp8Softmax<K, kIsBoundByExponentials>;
  using Maxima = typename Softmax::Maxima;
  using Dominant = typename Softmax::Dominant;
  using Scores = typename Tile::Scores;
  using Output = Fragment<K::kValueSlice>;
  static constexpr int kPartColumns = 128;
  static constexpr int kLastPart = K::kKeyTile - kPartColumns;  // Its first key.
  static constexpr bool kHasHalves = kLastPart > 0;
  static_assert(!kHasHalves || (kIsBoundByExponentials && K::kValueSlice == kPartColumns));

  TCGEN05_DEVICE Fp8Consumer(Tile& tile, Dominant& dominant, Storage<K>& storage, int index)
      : tile_(tile), softmax_(tile, dominant, index), operands_(storage, index), turns_{index} {}

  TCGEN05_DEVICE void attend(const WorkTile& work) {
    Scores scores;
    int block = work.blocks().last;
    operands_.q.wait();
    operands_.k.wait();
    if constexpr (kHasHalves) issue_scores<0>(scores);
    issue_scores<kLastPart>(scores);
    tile_.read_descales(work);
    softmax_.reset(work);
#pragma unroll
    for (int i = 0; i < Output::kValues; ++i) tile_.output[i] = 0;
    await_scores(scores);
    operands_.v.wait();

    Maxima maxima;
    for (bool has_maxima = false;; has_maxima = take_plain_steps(scores, maxima, work, block)) {
      operands_.q.release_if(block == work.blocks().first);
      int end = K::kKeyTile;
      if (!has_maxima) {
        end = softmax_.prepare(scores, work, block);
        maxima.find(scores);
        await_exponentials();
      }
      softmax_.take_any(scores, end, maxima, operands_.v.tile(), exponentials_passer());
      if (block == work.blocks().first) break;
      softmax_.update_bounds(maxima);
    }

    typename Tile::Results results;
    const auto finish_softmax = [&] { results = tile_.finish_softmax(work); };
    if constexpr (kIsBoundByExponentials) {
      multiply_in_parts(scores, finish_softmax);
    } else {
      turns_.wait();
      multiply_in_parts(scores, [] {});
      turns_.pass();
      finish_softmax();
    }
    operands_.q.advance();
    tile_.write_output(work, results);
  }

  // Goes on from `block`, whose weights are ready, to the scores of the next block that is not
  // plain. Returns whether it has their maxima, and the turn.
  //
  // The code for such blocks stays out of this loop, since even a branch around it costs 2%. The
  // work tile's last block leaves too. With another way out, ptxas would keep P beside the scores,
  // and spill.
  TCGEN05_DEVICE bool take_plain_steps(Scores& scores, Maxima& maxima, const WorkTile& work,
                                       int& block) {
    const int last_plain = block - softmax_.plain_blocks_after(work, block);
    while (true) {
      --block;
      multiply_values_and_keys(scores);
      if constexpr (kHasHalves) {
        wgmma::wait_group<1>(part_of<0>(scores));
        maxima.template extend_chains<0, kLastPart>(scores);
        // Otherwise the compiler may put these maxima off until the second half has ended.
        for (auto& chains : maxima.of_chain) wgmma::pin(chains);
      }
      // This mostly passes at once, but its branch keeps ptxas from waiting for all scores first.
      operands_.v.wait();
      await_scores(scores);
      if (block < last_plain) return false;
      maxima.template extend_chains<kLastPart, K::kKeyTile>(scores);
      maxima.join_chains();
      const bool leaves = (block == work.blocks().first) | softmax_.is_unusual(maxima);
      await_exponentials();
      if (__any_sync(~0U, leaves) != 0) return true;
      softmax_.update_bounds(maxima);
      softmax_.take_plain(scores, maxima, exponentials_passer());
    }
  }

  // Unless a branch follows, ptxas starts the exponentials before this wait.
  TCGEN05_DEVICE void await_exponentials() const {
    if constexpr (kIsBoundByExponentials) turns_.wait();
  }

  // The turn passes just before the last exponentials, which covers the other's waking.
  [[nodiscard]] TCGEN05_DEVICE auto exponentials_passer() const {
    return [this](int zero) {
      if constexpr (kIsBoundByExponentials) turns_.pass(zero);
    };
  }

  // Adds one block's P V to the output, and issues the next one's Q K^T.
  TCGEN05_DEVICE void multiply_values_and_keys(Scores& scores) {
    if constexpr (!kIsBoundByExponentials) turns_.wait();
    if constexpr (kHasHalves) {
      auto& part = part_of<kLastPart>(scores);
      wgmma::mma_rows(part, softmax_.p.words, operands_.v.tile(), 0, false);
      operands_.k.wait();
      wgmma::wait_group<0>(part, softmax_.p.words);
      issue_scores<0>(scores);
      operands_.v.release();
      wgmma::pin(part);
      add_to_output(part, 0);
      wgmma::pin(tile_.output);
    } else {
      multiply_in_parts(scores, [&] { operands_.k.wait(); });
    }
    issue_scores<kLastPart>(scores, hidden_false());
    if constexpr (!kIsBoundByExponentials) turns_.pass();
  }

  // For an MMA into the registers of a part. If ptxas knew that it overwrites them, it would give
  // it others, put the part's additions off, and spill.
  [[nodiscard]] TCGEN05_DEVICE bool hidden_false() const { return turns_.tile >= K::kQueryTiles; }

  template <int kFirstColumn>
  TCGEN05_DEVICE static auto& part_of(Scores& scores) {
    return reinterpret_cast<float (&)[kPartColumns / 2]>(scores[kFirstColumn / 2]);
  }

  template <int kFirstKey>
  TCGEN05_DEVICE void issue_scores(Scores& scores, bool accumulate = false) {
    auto& part = part_of<kFirstKey>(scores);
    wgmma::pin(part);
    wgmma::fence();
    wgmma::steps(part, operands_.q.tile(), operands_.k.tile(), kFirstKey, accumulate);
    wgmma::commit_group();
  }

  TCGEN05_DEVICE void await_scores(Scores& scores) {
    wgmma::wait_group<0>(scores);
    operands_.k.release();
  }

  // It calls `meanwhile` while the first part runs.
  TCGEN05_DEVICE void multiply_in_parts(Scores& room, const auto& meanwhile) {
    auto& part = part_of<kLastPart>(room);
#pragma unroll
    for (int column = 0; column < K::kValueSlice; column += kPartColumns) {
      wgmma::mma_rows(part, softmax_.p.words, operands_.v.tile(), column,
                      column > 0 && hidden_false());
      if (column == 0) meanwhile();
      wgmma::wait_group<0>(part, softmax_.p.words);
      if (column + kPartColumns == K::kValueSlice) operands_.v.release();
      add_to_output(part, column);
    }
  }

  TCGEN05_DEVICE void add_to_output(const float (&part)[kPartColumns / 2], int column) {
#pragma unroll
    for (int i = 0; i < kPartColumns / 2; ++i) {
      float& sum = tile_.output[column / 2 + i];
      sum = fmaf(part[i], softmax_.p.factors[Output::slot(i)], sum);
    }
  }

  Tile& tile_;
  Softmax softmax_;
  Operands<K> operands_;
  PingPong<K> turns_;
};

}  // namespace fmha::detail::sm90
