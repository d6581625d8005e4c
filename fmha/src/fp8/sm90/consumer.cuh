#pragma once

#include "fp8/sm90/block_weights.cuh"
#include "sm90/ping_pong.cuh"
#include "sm90/query_tile.cuh"

#ifndef X_TURNS
#define X_TURNS 1
#endif
#ifndef X_PART
#define X_PART 128
#endif
#ifndef X_SERIAL
#define X_SERIAL 0
#endif

namespace fmha::detail::sm90 {

/// The consumer for e4m3.
///
/// An FP8 wgmma keeps only 13 fraction bits of its sums, and cuts the rest off, so a long row would
/// lose most of its terms. Here no accumulator takes more than one block: P V starts from zero in
/// registers of its own, and the FMA units add it to the output.
///
/// Up to a V of 128 those registers are spare, and P V runs beside the next block's maxima. A wider
/// V borrows those of the scores, so P V goes first, in parts, and the other consumer fills the gaps.
template <class K>
class Fp8Consumer {
  using Tile = QueryTile<K, K::kKeyTile>;

 public:
  /// Runs a warpgroup through all of its CTA's work.
  TCGEN05_DEVICE static void run(const Params<K>& params, Storage<K>& storage, int index) {
    InLocalMemory<typename Tile::Carry> carry;
    Tile tile(params, storage, carry, index);
    Fp8Consumer consumer(tile, storage, index);
    if (X_TURNS) consumer.turns_.begin();
    for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor)
      consumer.attend(*cursor);
    // Takes the turn that the other consumer has passed last.
    if (X_TURNS && index == 0) consumer.turns_.wait();
    if constexpr (K::kStagedColumns > 0) tcgen05::bulk_wait_group();
  }

 private:
  using WorkTile = typename K::WorkTile;
  using Weights = fp8::BlockWeights<K::kKeyTile>;
  using Scores = typename Tile::Scores;
  using Output = Fragment<K::kValueSlice>;
  static constexpr bool kOverlaps = K::kValueSlice <= 128 && !X_SERIAL;
  static constexpr int kPartColumns = kOverlaps ? K::kValueSlice : X_PART;
  using Part = float[kPartColumns / 2];

  TCGEN05_DEVICE Fp8Consumer(Tile& tile, Storage<K>& storage, int index)
      : tile_(tile), operands_(storage, index), turns_{index} {}

  TCGEN05_DEVICE void attend(const WorkTile& work) {
    Scores scores;
    int block = work.blocks().last;
    operands_.q.wait();
    issue_scores(scores, false);
    tile_.read_descales(work);
    tile_.reset_softmax(work);
#pragma unroll
    for (int i = 0; i < Output::kValues; ++i) tile_.output[i] = 0;
    await_scores<0>(scores, work, block);
    do {
      tile_.prepare(scores, work, block);
      p_.set(scores, take_maxima(scores), tile_.softmax, tile_.scoring());
    } while (take_plain_steps(scores, work, block));

    if (X_TURNS) turns_.wait();
    multiply_in_parts(scores);
    if (X_TURNS) turns_.pass();
    operands_.q.advance();
    tile_.write_output(work, tile_.finish_softmax(work));
  }

  // Goes on from `block`, whose weights are ready. Returns false after the work tile's last
  // weights, and true with the scores of a block that needs a mask. That takes registers, so all of
  // P V has been added by then.
  TCGEN05_DEVICE bool take_plain_steps(Scores& scores, const WorkTile& work, int& block) {
    while (--block >= work.blocks().first) {
      Part product;
      if (X_TURNS) turns_.wait();
      if constexpr (!kOverlaps) multiply_in_parts(scores);
      issue_scores(scores, !kOverlaps);
      const bool is_plain = __any_sync(~0U, tile_.needs_preparing(work, block)) == 0;
      if constexpr (kOverlaps) {
        operands_.v.wait();
        issue_part(product, 0, false);
      }
      if (X_TURNS) turns_.pass();
      await_scores<kOverlaps ? 1 : 0>(scores, work, block);
      if (!is_plain) {
        if constexpr (kOverlaps) add_last_part(product, 0);
        return true;
      }
      const auto offsets = take_maxima(scores);
      if constexpr (kOverlaps) add_last_part(product, 0);
      p_.set(scores, offsets, tile_.softmax, tile_.scoring());
    }
    return false;
  }

  // For an MMA into the registers of a part. If ptxas knew that it overwrites them, it would give it
  // others, put the part's additions off, and spill.
  [[nodiscard]] TCGEN05_DEVICE bool hidden_false() const { return turns_.tile >= K::kQueryTiles; }

  TCGEN05_DEVICE void issue_scores(Scores& scores, bool follows_part) {
    operands_.k.wait();
    wgmma::mma(scores, operands_.q.tile(), operands_.k.tile(), follows_part && kPartColumns == K::kKeyTile && hidden_false());
  }

  template <int kLaterGroups>
  TCGEN05_DEVICE void await_scores(Scores& scores, const WorkTile& work, int block) {
    wgmma::wait_group<kLaterGroups>(scores);
    operands_.k.release();
    operands_.q.release_if(block == work.blocks().first);
  }

  TCGEN05_DEVICE typename Weights::Offsets take_maxima(Scores& scores) {
    return Weights::offsets_of(scores, tile_.softmax, tile_.scoring(), [&](const auto& moves) {
#pragma unroll
      for (int i = 0; i < Output::kValues; ++i) tile_.output[i] *= moves[Output::slot(i)];
#pragma unroll
      for (int slot = 0; slot < Output::kRows; ++slot) p_.factors[slot] *= moves[slot];
    });
  }

  TCGEN05_DEVICE void issue_part(Part& part, int column, bool follows_part) {
    wgmma::mma_rows(part, p_.words, operands_.v.tile(), column, follows_part && hidden_false());
  }

  TCGEN05_DEVICE void add_part(const Part& part, int column) {
#pragma unroll
    for (int i = 0; i < kPartColumns / 2; ++i) {
      float& sum = tile_.output[column / 2 + i];
      sum = fmaf(part[i], p_.factors[Output::slot(i)], sum);
    }
  }

  TCGEN05_DEVICE void add_last_part(Part& part, int column) {
    wgmma::wait_group<0>(part, p_.words);
    operands_.v.release();
    add_part(part, column);
  }

  // Each part is added while the next one runs.
  TCGEN05_DEVICE void multiply_in_parts(Scores& room) {
    constexpr int kParts = K::kValueSlice / kPartColumns;
    constexpr int kAtOnce = K::kKeyTile / kPartColumns;
    Part own[2];
    const auto part = [&](int i) -> Part& { if constexpr (kAtOnce == 1) return room; else return own[i % 2]; };
    operands_.v.wait();
#pragma unroll
    for (int i = 0; i < kParts + kAtOnce - 1; ++i) {
      if (i < kParts) issue_part(part(i), i * kPartColumns, i >= kAtOnce);
      const int done = i - (kAtOnce - 1);
      if (done == kParts - 1) {
        add_last_part(part(done), done * kPartColumns);
      } else if (done >= 0) {
        wgmma::wait_group<kAtOnce - 1>(part(done));
        add_part(part(done), done * kPartColumns);
      }
    }
  }

  Tile& tile_;
  Operands<K> operands_;
  PingPong<K> turns_;
  Weights p_;
};

}  // namespace fmha::detail::sm90
