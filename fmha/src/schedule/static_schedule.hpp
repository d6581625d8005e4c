#pragma once

#include <cstdint>

#include "problem/divisor.hpp"
#include "problem/problem.hpp"

namespace fmha::detail {

/// Some rows of one head. Its key blocks run from the last down to the first, and there is always
/// one, so every role goes through the same handshakes even if no key is visible.
struct Placement {
  int batch;
  int head;
  int kv_head;
  int first_row;
  int first_block;
  int last_block;
};

/// Deals work out to a persistent grid. Every warp computes its CTA's share for itself, so there is
/// no counter to reset and nothing to hand over.
///
/// A *stream* is one head's tiles. If all tiles are equally long, the streams go
/// one after another. Otherwise they go in groups, longest tile first, and the CTAs take these left
/// to right and then right to left, so that each pairs a long tile with a short one. A group just
/// fills an even number of such rounds, and is small enough for its K and V to stay in L2.
class Schedule {
 public:
  /// Where a CTA is in its share.
  struct Place {
    int seat;  // Its position in a round.
    int group = 0;
    int round = 0;
  };

  void plan(const Problem& problem, const Tiling& tiling, int sms);

  [[nodiscard]] int ctas() const { return ctas_; }
  [[nodiscard]] TCGEN05_HOST_DEVICE bool has(const Place& place) const {
    return place.group <= last_group_;
  }

  TCGEN05_HOST_DEVICE void advance(Place& place) const {
    ++place.round;
    if (index_in_group(place) < size_of(place.group).value() * tiles_.value()) return;
    // The seats move on, so that the CTAs take turns at the gap that ends each group.
    const int seat = place.seat + gap_;
    place = {.seat = seat < ctas_ ? seat : seat - ctas_, .group = place.group + 1};
  }

  template <Tiling kTiling>
  [[nodiscard]] TCGEN05_HOST_DEVICE Placement placement(const Place& place,
                                                        const Problem& problem) const {
    const auto [slow, fast] =
        (by_length_ ? size_of(place.group) : tiles_).divide(index_in_group(place));
    const auto [batch, head] =
        heads_.divide(place.group * group_size_.value() + (by_length_ ? fast : slow));

    const int first_row = (tiles_.value() - 1 - (by_length_ ? slow : fast)) * kTiling.rows();
    const int end_row =
        first_row + kTiling.rows() < problem.queries ? first_row + kTiling.rows() : problem.queries;
    const int first_key = problem.band.first_key(first_row);
    const int last_key = problem.band.last_key(end_row - 1);
    return {.batch = batch,
            .head = head,
            .kv_head = heads_per_kv_head_.divide(head).quotient,
            .first_row = first_row,

            .first_block = first_key / kTiling.keys,
            .last_block = (last_key > first_key ? last_key : first_key) / kTiling.keys};
  }

 private:
  [[nodiscard]] TCGEN05_HOST_DEVICE int index_in_group(const Place& place) const {
    return place.round * ctas_ + (place.round % 2 == 0 ? place.seat : ctas_ - 1 - place.seat);
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE Divisor size_of(int group) const {
    return group == last_group_ ? last_group_size_ : group_size_;
  }

  int ctas_ = 0;
  int gap_ = 0;
  int last_group_ = 0;
  bool by_length_ = false;
  Divisor tiles_;
  Divisor group_size_;  // In streams.
  Divisor last_group_size_;

  Divisor heads_;
  Divisor heads_per_kv_head_;
};

}  // namespace fmha::detail
