#pragma once

#include "fp8/sm90/block_weights.cuh"
#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// A consumer's softmax in e4m3, one key block at a time. A whole warp makes each call.
///
/// A plain block needs only its maxima and its exponentials. Any other has a mask, or moves a
/// reference, or has a dominant key.
template <class K, bool kSparesMufu>
class Fp8Softmax {
  using Tile = QueryTile<K, K::kKeyTile>;
  using WorkTile = typename K::WorkTile;
  using Scores = typename Tile::Scores;
  using Output = Fragment<K::kValueSlice>;
  static constexpr int kRows = Output::kRows;

 public:
  using Weights = fp8::BlockWeights<K::kKeyTile, kSparesMufu>;
  using Maxima = typename Weights::Maxima;
  using Dominant = fp8::DominantKeys<typename Weights::Fragment>;

  TCGEN05_DEVICE Fp8Softmax(Tile& tile, Dominant& dominant, int index)
      : tile_(tile), dominant_(dominant), index_(index) {}

  TCGEN05_DEVICE void reset(const WorkTile& work) {
    tile_.reset_softmax(work);
#pragma unroll
    for (float& bound : dominant_bounds_) bound = -INFINITY;
  }

  /// How many of the blocks after this one need no prepare(), if no reference moves.
  [[nodiscard]] TCGEN05_DEVICE int plain_blocks_after(const WorkTile& work, int block) const {
    // Each lane looks at one of them.
    const std::uint32_t to_prepare =
        __ballot_sync(~0U, tile_.needs_preparing(work, block - 1 - tcgen05::lane_index()));
    bool is_plain = true;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) is_plain &= row(slot).is_plain(tile_.scoring());
    return __all_sync(~0U, is_plain) != 0 ? __clz(static_cast<int>(__brev(to_prepare))) : 0;
  }

  /// Transforms and masks the scores. Returns how many of the block's keys the warp may see.
  ///
  /// The general code has a branch for each feature in each piece of a block, and nothing hides
  /// them here. So the usual edge, that of a causal mask or a sequence's end, is taken straight.
  TCGEN05_DEVICE int prepare(Scores& scores, const WorkTile& work, int block) const {
    if (__any_sync(~0U, tile_.needs_preparing(work, block)) == 0) return K::kKeyTile;
    const MaskBounds bounds = work.bounds();
    const int first_key = work.key_block(block) * K::kKeyTile;
    bool needs_more = tile_.scoring().transform != Scoring::Transform::none ||
                      bounds.is_early(work.last_token(index_), first_key);
    if constexpr (WorkTile::kTakesMaskArrays) needs_more |= work.needs_mask_arrays(index_, block);
    if (__any_sync(~0U, needs_more) != 0) [[unlikely]] {
      tile_.prepare(scores, work, block);
      return K::kKeyTile;
    }
    int ends[kRows];
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot)
      ends[slot] = bounds.last_key(tile_.row(work, slot).token) - first_key + 1;
    return Weights::mask_from(scores, ends);
  }

  /// Whether a reference must move, or a key may dominate.
  [[nodiscard]] TCGEN05_DEVICE bool is_unusual(const Maxima& maxima) const {
    bool any = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      const float own_bound = Dominant::bound_over(maxima.least_of_thread(slot), tile_.scoring());
      any |= maxima.of_row[slot] > fminf(row(slot).limit, fmaxf(dominant_bounds_[slot], own_bound));
    }
    return any;
  }

  /// BlockWeights::set() explains `near_end`.
  TCGEN05_DEVICE void take_plain(const Scores& scores, const Maxima& maxima, const auto& near_end) {
    take_in(maxima);
    p.set(scores, K::kKeyTile, maxima, tile_.softmax, tile_.scoring(), near_end);
  }

  /// The keys from `end` on must be masked.
  TCGEN05_DEVICE void take_any(Scores& scores, int end, Maxima& maxima, const auto& values,
                               const auto& near_end) {
    take_in(maxima);
    bool needs_more = false;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      // A row's first reference needs no rescale.
      if (row(slot).is_empty()) row(slot).follow_max(tile_.scoring());
      needs_more |= !row(slot).is_plain(tile_.scoring());
    }
    bool has_dominant = false;
    if (__any_sync(~0U, needs_more | is_unusual(maxima)) != 0) {
      has_dominant = dominant_.take(scores, maxima, tile_.scoring(), dominant_bounds_,
                                    [&](int slot) { return row(slot).max; });
      follow_maxima(scores);
    }
    Maxima from_base = maxima;
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      from_base.of_row[slot] -= row(slot).base(tile_.scoring());
      // Only one chain of the sum is in use. Once the compiler knows, the other takes no register.
      row(slot).sum.y = 0;
    }
    p.set(scores, end, from_base, tile_.softmax, tile_.scoring(), near_end);
    if (has_dominant) add_dominant_values(values);
  }

  /// Comes once for each block, after is_unusual() and take_any() have used the bounds so far.
  TCGEN05_DEVICE void update_bounds(const Maxima& maxima) {
    // A wider output leaves no registers for them, but its longer MMAs hide more.
    if constexpr (K::kValueSlice <= 128) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        dominant_bounds_[slot] = Dominant::next_bound(dominant_bounds_[slot], maxima.of_row[slot],
                                                      maxima.least(slot), tile_.scoring());
      }
    }
  }

  Weights p;

 private:
  [[nodiscard]] TCGEN05_DEVICE auto& row(int slot) const { return tile_.softmax.row(slot); }

  TCGEN05_DEVICE void take_in(const Maxima& maxima) const {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot)
      row(slot).max = fmaxf(row(slot).max, maxima.of_row[slot]);
  }

  TCGEN05_DEVICE void follow_maxima(Scores& scores) {
    float factors[kRows];
    if (!tile_.softmax.follow_maxima(scores, tile_.scoring(), factors)) return;
#pragma unroll
    for (int i = 0; i < Output::kValues; ++i) tile_.output[i] *= factors[Output::slot(i)];
  }

  TCGEN05_DEVICE void add_dominant_values(const auto& values) {
    dominant_.for_each([&](int key, const float (&scores)[kRows]) {
      float weights[kRows];
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        weights[slot] = row(slot).weight_of(scores[slot], tile_.scoring());
        row(slot).sum.x += weights[slot] / Output::kThreadsPerRow;
      }
      // The swizzle repeats every 8 channels, as a thread's columns do.
      const auto* codes = reinterpret_cast<const std::uint8_t*>(
          &values(Output::first_column(), Weights::place_of(key)));
      const auto* next_codes = reinterpret_cast<const std::uint8_t*>(
          &values(Output::first_column() + 1, Weights::place_of(key)));
#pragma unroll
      for (int i = 0; i < Output::kValues; i += 2 * kRows) {
        const int step = layout::offset<K::kV.in_bytes().plain()>(Output::key(i), 0);
        float pair[2];
        layout::detail::from_cell<__half>(
            tcgen05::cvt_f16x2<tcgen05::Type::e4m3>(codes[step] | next_codes[step] << 8), pair);
#pragma unroll
        for (int j = i; j < i + 2 * kRows; ++j)
          tile_.output[j] = fmaf(weights[Output::slot(j)], pair[j % 2], tile_.output[j]);
      }
    });
  }

  Tile& tile_;
  Dominant& dominant_;
  int index_;
  float dominant_bounds_[kRows];  // See DominantKeys::next_bound().
};

}  // namespace fmha::detail::sm90
