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
    InLocalMemory<Dominant> dominant;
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
  using Weights = fp8::BlockWeights<K::kKeyTile, kIsBoundByExponentials>;
  using Maxima = typename Weights::Maxima;
  using Dominant = fp8::DominantKeys<typename Weights::Fragment>;
  using Scores = typename Tile::Scores;
  using Output = Fragment<K::kValueSlice>;
  static constexpr int kRows = Output::kRows;
  static constexpr int kPartColumns = 128;
  static constexpr int kScoreParts = K::kKeyTile / kPartColumns;
  using Part = float[kPartColumns / 2];

  TCGEN05_DEVICE Fp8Consumer(Tile& tile, InLocalMemory<Dominant>& dominant, Storage<K>& storage,
                             int index)
      : tile_(tile), dominant_(dominant), operands_(storage, index), turns_{index} {}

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
    operands_.v.wait();
    do {
      prepare(scores, work, block);
      take_softmax<false>(scores);
    } while (take_plain_steps(scores, work, block));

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

  // Goes on from `block`, whose weights are ready. Returns false after the work tile's last
  // weights, and true with the scores of a block that needs a mask, or of rows without a plain
  // reference. The code for those so stays out of this loop.
  TCGEN05_DEVICE bool take_plain_steps(Scores& scores, const WorkTile& work, int& block) {
    while (--block >= work.blocks().first) {
      if constexpr (!kIsBoundByExponentials) turns_.wait();
      multiply_in_parts(scores, [&] { operands_.k.wait(); });
      issue_scores(scores, true);
      if constexpr (!kIsBoundByExponentials) turns_.pass();
      // Whatever needs no scores is done while their MMAs run.
      bool needs_more = tile_.needs_preparing(work, block);
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) needs_more |= !row(slot).is_plain(tile_.scoring());
      const bool is_plain = __any_sync(~0U, needs_more) == 0;
      operands_.v.wait();
      await_scores(scores, work, block);
      if (!is_plain) return true;
      take_softmax<true>(scores);
    }
    return false;
  }

  // The MMAs wait for all of this, so a usual block meets only one vote before its exponentials.
  template <bool kIsPlain>
  TCGEN05_DEVICE void take_softmax(Scores& scores) {
    Maxima maxima;
    bool needs_more = Weights::guess_maxima(scores, maxima);
    if constexpr (!kIsPlain) {
      if (__any_sync(~0U, needs_more) != 0) Weights::correct_maxima(scores, maxima);
      take_in(maxima);
      needs_more = false;
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        // A row's first reference needs no rescale.
        if (row(slot).is_empty()) row(slot).follow_max(tile_.scoring());
        needs_more |= !row(slot).is_plain(tile_.scoring());
      }
    }
    if constexpr (kIsBoundByExponentials) turns_.wait();
    bool has_dominant = false;
    if (__any_sync(~0U, needs_more | is_unusual(maxima)) != 0) [[unlikely]] {
      if constexpr (kIsPlain) Weights::correct_maxima(scores, maxima);
      take_in(maxima);
      if (!kIsPlain || __any_sync(~0U, is_unusual(maxima)) != 0) {
        has_dominant = (*dominant_).take(scores, maxima, tile_.scoring(), [&](int slot) {
          return row(slot).max;
        });
        follow_maxima(scores, maxima);
      }
    } else if constexpr (kIsPlain) {
      take_in(maxima);
    }
    p_.set(scores, maxima, tile_.softmax, tile_.scoring());
    if constexpr (kIsBoundByExponentials) {
      // The turn passes just before the last exponentials, which covers the other's waking. A
      // weight's sign is 0, and keeps ptxas from passing it any sooner.
      constexpr int kWord = K::kKeyTile / 8 - 3;
      static_assert(!Weights::spares_mufu(kWord), "HalfExp2 makes -0 of NaN");
      const auto hidden_zero = static_cast<int>(p_.words[kWord] >> 31);
      PingPong<K>{turns_.tile + hidden_zero}.pass();
    }
    if (has_dominant) [[unlikely]]
      add_values(*dominant_);
  }

  [[nodiscard]] TCGEN05_DEVICE auto& row(int slot) const { return tile_.softmax.row(slot); }

  // Whether a reference must move, or a key may dominate.
  [[nodiscard]] TCGEN05_DEVICE bool is_unusual(const Maxima& maxima) const {
    bool any = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      any |= maxima.of_row[slot] >
             fminf(row(slot).limit, Dominant::bound_over(maxima.least(slot), tile_.scoring()));
    }
    return any;
  }

  TCGEN05_DEVICE void take_in(const Maxima& maxima) const {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot)
      row(slot).max = fmaxf(row(slot).max, maxima.of_row[slot]);
  }

  // The general code has a branch for each feature in each piece of a block, and nothing hides them
  // here. So the usual edge, that of a causal mask or a sequence's end, is taken straight.
  TCGEN05_DEVICE void prepare(Scores& scores, const WorkTile& work, int block) const {
    if (__any_sync(~0U, tile_.needs_preparing(work, block)) == 0) return;
    const MaskBounds bounds = work.bounds();
    const int first_key = work.key_block(block) * K::kKeyTile;
    bool needs_more = tile_.scoring().transform != Scoring::Transform::none ||
                      bounds.is_early(work.last_token(turns_.tile), first_key);
    if constexpr (WorkTile::kTakesMaskArrays)
      needs_more |= work.needs_mask_arrays(turns_.tile, block);
    if (__any_sync(~0U, needs_more) != 0) [[unlikely]]
      return tile_.prepare(scores, work, block);
    using Fragment = typename Weights::Fragment;
    int last_keys[Fragment::kRows];
#pragma unroll
    for (int slot = 0; slot < Fragment::kRows; ++slot) {
      last_keys[slot] =
          bounds.last_key(tile_.row(work, slot).token) - first_key - Fragment::first_column();
    }
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i) {
      if (Fragment::key(i) > last_keys[Fragment::slot(i)]) scores[i] = -INFINITY;
    }
  }

  TCGEN05_DEVICE void follow_maxima(Scores& scores, Maxima& maxima) {
    float factors[kRows];
    if (!tile_.softmax.follow_maxima(scores, tile_.scoring(), factors)) return;
#pragma unroll
    for (int i = 0; i < Output::kValues; ++i) tile_.output[i] *= factors[Output::slot(i)];
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) maxima.of_row[slot] -= row(slot).base(tile_.scoring());
  }

  TCGEN05_DEVICE void add_values(const Dominant& dominant) {
    dominant.for_each([&](int key_slot, int key, float score) {
      float weights[kRows];
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        weights[slot] = slot == key_slot ? row(slot).weight_of(score, tile_.scoring()) : 0;
        row(slot).sum.x += weights[slot] / Output::kThreadsPerRow;
      }
      // The swizzle repeats every 8 channels, as a thread's columns do.
      const auto* codes = reinterpret_cast<const std::uint8_t*>(
          &operands_.v.tile()(Output::first_column(), Weights::place_of(key)));
      const auto* next_codes = reinterpret_cast<const std::uint8_t*>(
          &operands_.v.tile()(Output::first_column() + 1, Weights::place_of(key)));
#pragma unroll
      for (int i = 0; i < Output::kValues; i += 2 * kRows) {
        const int step = layout::offset<K::kV.in_bytes().plain()>(Output::key(i), 0);
        float values[2];
        layout::detail::from_cell<__half>(
            tcgen05::cvt_f16x2<tcgen05::Type::e4m3>(codes[step] | next_codes[step] << 8), values);
#pragma unroll
        for (int j = i; j < i + 2 * kRows; ++j)
          tile_.output[j] = fmaf(weights[Output::slot(j)], values[j % 2], tile_.output[j]);
      }
    });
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
  InLocalMemory<Dominant>& dominant_;
  Operands<K> operands_;
  PingPong<K> turns_;
  Weights p_;
};

}  // namespace fmha::detail::sm90
