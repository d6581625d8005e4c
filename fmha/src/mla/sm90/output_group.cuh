#pragma once

#include "mla/sm90/accumulator.cuh"

namespace fmha::detail::mla::sm90 {

/// The warpgroup that computes the other three quarters of the output. It writes a tile's output
/// while the score group is at the next tile.
template <class K>
class OutputGroup {
 public:
  TCGEN05_DEVICE OutputGroup(const Params& params, Storage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    while (run_tile()) {
    }
  }

 private:
  static constexpr int kParts = K::kBlockPanels / K::kSlotPanels - 1;
  using Output = Accumulator<K, 0, kParts>;
  using Columns = typename Output::Columns;

  // Returns whether there is another.
  TCGEN05_DEVICE bool run_tile() {
    ++entry_;  // The queries are not ours.
#pragma unroll
    for (int panel = 0; panel < K::kQueryPanels; panel += K::kSlotPanels) ++slot_;
    const BlockPlace* place = nullptr;
    int slots[kParts];
#pragma unroll 1
    for (bool is_first = true, ends_tile = false; !ends_tile; is_first = false) {
      storage_.weights_full[weights_.stage()].wait(weights_.phase());
      place = &storage_.queue.headers[entry_.stage()].place;
#pragma unroll
      for (int i = 0; i < K::kBlockEntries; ++i) ++entry_;
      ends_tile = __any_sync(~0U, place->ends_tile()) != 0;
      if (!is_first) rescale();
      multiply(slots, !is_first, !ends_tile);
      arrive_once(storage_.weights_empty[weights_.stage()]);
      ++weights_;
    }
    const Tile tile = uniform(place->tile);
    storage_.row_end_ring.wait_full(tile_);
    output_.write(params_, storage_, tile, slots, kOutputGroup);
    arrive_once(storage_.row_end_ring.empty(tile_));
    ++tile_;
    return !tile.has(Tile::kEndsShare);
  }

  TCGEN05_DEVICE void rescale() {
    const float* rows = storage_.rescales[weights_.stage()];
    const float factors[2] = {rows[Columns::row(0)], rows[Columns::row(1)]};
    if (__all_sync(~0U, factors[0] == 1 && factors[1] == 1) == 0) [[unlikely]]
      output_.rescale(factors);
  }

  TCGEN05_DEVICE void multiply(int (&slots)[kParts], bool accumulate, bool gives_back) {
    const auto issue = [&](int part) {
      slots[part] = slot_.stage();
      ++slot_;
      output_.multiply(part, storage_.weights[weights_.stage()], storage_.slots[slots[part]],
                       accumulate);
    };
    static_assert(kParts == 3);
    issue(0);
    issue(1);
    wgmma::wait_group<1>(output_.sums[0]);
    storage_.queue.give_back(slots[0], gives_back);
    issue(2);
    ++slot_;  // A block's last slot is the score group's.
    wgmma::wait_group<1>(output_.sums[1]);
    storage_.queue.give_back(slots[1], gives_back);
    wgmma::wait_group<0>(output_.sums[2]);
    storage_.queue.give_back(slots[2], gives_back);
  }

  const Params& params_;
  Storage<K>& storage_;
  Output output_;
  typename Queue<K>::EntryCursor entry_;
  typename Queue<K>::SlotCursor slot_;
  typename Storage<K>::WeightCursor weights_;
  tcgen05::RingCursor<1> tile_;
};

}  // namespace fmha::detail::mla::sm90
