#pragma once

#include "problem/divisor.hpp"
#include "problem/problem.hpp"
#include "problem/tiling.hpp"
#include "schedule/key_blocks.hpp"

namespace fmha::detail {

/// Consecutive tokens of one head, and the key blocks that they see.
struct DenseTile {
  int batch;
  int head;
  int kv_head;
  int first_token;
  KeyBlocks blocks;
};

/// Deals a dense batch's work tiles out to a persistent grid, in waves of one for each CTA. Every
/// warp computes its CTA's share for itself, so there is no counter to reset and nothing to hand
/// over. Where a cluster shares each work tile, read "cluster" for "CTA".
///
/// If all work tiles are equally long, the heads go one after another. Otherwise they go in groups,
/// longest tile first, and the waves run left to right and then right to left, so that each CTA
/// pairs a long tile with a short one. A group just fills an even number of waves, and is small
/// enough for its K and V to stay in L2.
class StaticSchedule {
 public:
  /// Where a CTA is in its share.
  struct Position {
    int rank;  // Its place in a wave.
    int group = 0;
    int wave = 0;
  };

  /// Fails if there are more work tiles than an int can count.
  Status plan(const Problem& problem, const Tiling& tiling, int sms);

  [[nodiscard]] int ctas() const { return ctas_; }
  [[nodiscard]] TCGEN05_HOST_DEVICE bool has(const Position& at) const {
    return at.group <= last_group_;
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE Position after(Position at) const {
    ++at.wave;
    if (index_in_group(at) < size_of(at.group) * tiles_) return at;
    // A group's last wave leaves `gap_` CTAs idle. Rotate the ranks so that different ones idle
    // each time.
    const int rank = at.rank + gap_;
    return {.rank = rank < ctas_ ? rank : rank - ctas_, .group = at.group + 1};
  }

  template <Tiling kTiling>
  [[nodiscard]] TCGEN05_HOST_DEVICE DenseTile tile(const Position& at,
                                                   const Problem& problem) const {
    const auto [slow, fast] =
        (at.group == last_group_ ? last_group_fast_ : fast_).divide(index_in_group(at));
    const auto [batch, head] = heads_.divide(at.group * group_size_ + (by_length_ ? fast : slow));

    const int first_token = (tiles_ - 1 - (by_length_ ? slow : fast)) * kTiling.rows();
    const int end_token = std::min(first_token + kTiling.rows(), problem.queries);
    const int first_key = problem.bounds.first_key(first_token);
    const int last_key = std::max(problem.bounds.last_key(end_token - 1), first_key);
    return {.batch = batch,
            .head = head,
            .kv_head = heads_per_kv_head_.divide(head).quotient,
            .first_token = first_token,
            .blocks = {.first = first_key / kTiling.keys, .last = last_key / kTiling.keys}};
  }

 private:
  [[nodiscard]] TCGEN05_HOST_DEVICE int index_in_group(const Position& at) const {
    return at.wave * ctas_ + (at.wave % 2 == 0 ? at.rank : ctas_ - 1 - at.rank);
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE int size_of(int group) const {
    return group == last_group_ ? last_group_size_ : group_size_;
  }

  int ctas_ = 0;
  int gap_ = 0;
  int last_group_ = 0;
  bool by_length_ = false;
  int tiles_ = 0;       // Of one head.
  int group_size_ = 0;  // In heads, counted through the whole batch.
  int last_group_size_ = 0;
  // How many values the faster of the tile and the head takes, in a group and in the last.
  Divisor fast_;
  Divisor last_group_fast_;
  Divisor heads_;
  Divisor heads_per_kv_head_;
};

}  // namespace fmha::detail
