#pragma once

#include "fp8/sm90/block_weights.cuh"
#include "sm90/ping_pong.cuh"
#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// The consumer for e4m3.
///
/// An FP8 wgmma keeps only 13 fraction bits of its sums, and cuts the rest off, so a long row would
/// lose most of its terms. Here no accumulator takes more than one block: P V starts from zero in
/// registers of its own, and the FMA units add it to the output.
///
/// Those registers are the scores', so P V goes before the next Q K^T, 128 columns at a time. A
/// consumer then has nothing to do during its own MMAs, and the other one fills that time.
template <class K>
class Fp8Consumer {
  using Tile = QueryTile<K, K::kKeyTile>;

 public:
  /// Runs a warpgroup through all of its CTA's work.
  TCGEN05_DEVICE static void run(const Params<K>& params, Storage<K>& storage, int index) {
    InLocalMemory<typename Tile::Carry> carry;
    Tile tile(params, storage, carry, index);
    Fp8Consumer consumer(tile, storage, index);
    consumer.turns_.begin();
    for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor)
      consumer.attend(*cursor);
    // Takes the turn that the other consumer has passed last.
    if (index == 0) consumer.turns_.wait();
    if constexpr (K::kStagedColumns > 0) tcgen05::bulk_wait_group();
  }

 private:
  using WorkTile = typename K::WorkTile;
  using Weights = fp8::BlockWeights<K::kKeyTile>;
  using Scores = typename Tile::Scores;
  using Output = Fragment<K::kValueSlice>;
  static constexpr int kPartColumns = 128;
  static constexpr int kScoreParts = K::kKeyTile / kPartColumns;
  // The consumers take turns at the busier unit. Otherwise they fall into step, and both want it at
  // the same time.
  static constexpr bool kIsBoundByExponentials = K::kHeadDim <= 128;
  using Part = float[kPartColumns / 2];

  TCGEN05_DEVICE Fp8Consumer(Tile& tile, Storage<K>& storage, int index)
      : tile_(tile), operands_(storage, index), turns_{index} {}

  TCGEN05_DEVICE void attend(const WorkTile& work) {
    Scores scores;
    int block = work.blocks().last;
    operands_.q.wait();
    operands_.k.wait();
    issue_scores(scores, false);
    tile_.read_descales(work);
    tile_.reset_softmax(work);
#pragma unroll
    for (int i = 0; i < Output::kValues; ++i) tile_.output[i] = 0;
    await_scores(scores, work, block);
    do {
      tile_.prepare(scores, work, block);
      take_softmax(scores);
    } while (take_plain_steps(scores, work, block));

    if constexpr (!kIsBoundByExponentials) turns_.wait();
    multiply_in_parts(scores, [] {});
    if constexpr (!kIsBoundByExponentials) turns_.pass();
    operands_.q.advance();
    tile_.write_output(work, tile_.finish_softmax(work));
  }

  // Goes on from `block`, whose weights are ready. Returns false after the work tile's last
  // weights, and true with the scores of a block that needs a mask, whose code so stays out of
  // this loop.
  TCGEN05_DEVICE bool take_plain_steps(Scores& scores, const WorkTile& work, int& block) {
    while (--block >= work.blocks().first) {
      if constexpr (!kIsBoundByExponentials) turns_.wait();
      multiply_in_parts(scores, [&] { operands_.k.wait(); });
      issue_scores(scores, true);
      if constexpr (!kIsBoundByExponentials) turns_.pass();
      const bool is_plain = __any_sync(~0U, tile_.needs_preparing(work, block)) == 0;
      await_scores(scores, work, block);
      if (!is_plain) return true;
      take_softmax(scores);
    }
    return false;
  }

  TCGEN05_DEVICE void take_softmax(Scores& scores) {
    const auto maxima = Weights::maxima_of(scores, tile_.softmax);
    operands_.v.wait();  // Here its latency hides behind that of the maxima.
    if constexpr (kIsBoundByExponentials) turns_.wait();
    const auto rescale = [&](const auto& factors) {
#pragma unroll
      for (int i = 0; i < Output::kValues; ++i) tile_.output[i] *= factors[Output::slot(i)];
    };
    const auto offsets =
        Weights::offsets_for(maxima, scores, tile_.softmax, tile_.scoring(), rescale);
    p_.set(scores, offsets, tile_.softmax, tile_.scoring());
    if constexpr (kIsBoundByExponentials) {
      // The turn passes just before the last exponentials, which covers the other's waking. A
      // weight's sign is 0, and keeps ptxas from passing it any sooner.
      const auto hidden_zero = static_cast<int>(p_.words[K::kKeyTile / 8 - 3] >> 31);
      PingPong<K>{turns_.tile + hidden_zero}.pass();
    }
  }

  // For an MMA into the registers of a part. If ptxas knew that it overwrites them, it would give
  // it others, put the part's additions off, and spill.
  [[nodiscard]] TCGEN05_DEVICE bool hidden_false() const { return turns_.tile >= K::kQueryTiles; }

  TCGEN05_DEVICE void issue_scores(Scores& scores, bool follows_part) {
    wgmma::pin(scores);
    wgmma::fence();
#pragma unroll
    for (int i = kScoreParts - 1; i >= 0; --i) {
      wgmma::steps(part_of(scores, i), operands_.q.tile(), operands_.k.tile(), i * kPartColumns,
                   i == kScoreParts - 1 && follows_part && hidden_false());
    }
    wgmma::commit_group();
  }

  TCGEN05_DEVICE void await_scores(Scores& scores, const WorkTile& work, int block) {
    wgmma::wait_group<0>(scores);
    operands_.k.release();
    operands_.q.release_if(block == work.blocks().first);
  }

  TCGEN05_DEVICE static Part& part_of(Scores& scores, int index) {
    return reinterpret_cast<Part*>(scores)[index];
  }

  // It calls `meanwhile` while the first part runs.
  TCGEN05_DEVICE void multiply_in_parts(Scores& room, const auto& meanwhile) {
    Part& part = part_of(room, kScoreParts - 1);
#pragma unroll
    for (int column = 0; column < K::kValueSlice; column += kPartColumns) {
      wgmma::mma_rows(part, p_.words, operands_.v.tile(), column, column > 0 && hidden_false());
      if (column == 0) meanwhile();
      wgmma::wait_group<0>(part, p_.words);
      if (column + kPartColumns == K::kValueSlice) operands_.v.release();
#pragma unroll
      for (int i = 0; i < kPartColumns / 2; ++i) {
        float& sum = tile_.output[column / 2 + i];
        sum = fmaf(part[i], p_.factors[Output::slot(i)], sum);
      }
    }
  }

  Tile& tile_;
  Operands<K> operands_;
  PingPong<K> turns_;
  Weights p_;
};

}  // namespace fmha::detail::sm90
