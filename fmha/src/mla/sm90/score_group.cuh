#pragma once

#include "mla/block_softmax.cuh"
#include "mla/sm90/accumulator.cuh"

namespace fmha::detail::mla::sm90 {

/// The warpgroup that computes the scores, the softmax and the last quarter of the output.
///
/// An MMA of 64 x 64 that reads both operands from shared memory takes all its bandwidth. So most
/// of Q stays in registers, which is why this group has room for so little of the output.
template <class K>
class ScoreGroup {
 public:
  TCGEN05_DEVICE ScoreGroup(const Params& params, Storage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    while (run_tile()) {
    }
  }

 private:
  using Element = typename K::Element;
  using ScoreFragment = Fragment<kBlockKeys>;
  using Scores = float[ScoreFragment::kValues];
  using Softmax = BlockSoftmax<typename K::Types, ScoreFragment>;

  static constexpr int kQuerySlots = K::kQueryPanels / K::kSlotPanels;
  using Output = Accumulator<K, K::kBlockPanels / K::kSlotPanels - 1, 1>;
  static constexpr int kSlotSteps = K::kSlotChannels / wgmma::kDepth;

  [[nodiscard]] TCGEN05_DEVICE const Problem& problem() const { return params_.problem; }

  // Returns whether there is another.
  TCGEN05_DEVICE bool run_tile() {
    read_queries();
    Softmax softmax;
#pragma unroll 1
    for (int block = 0;; ++block) {
      const BlockHeader& header = storage_.queue.headers[entry_.stage()];
      if (take_block(softmax, header, block)) {
        const Tile tile = uniform(header.place.tile);
        finish_tile(softmax, tile, block > 0);
        return !tile.has(Tile::kEndsShare);
      }
    }
  }

  // Lets the MMAs see the ordinary stores that the warp has made or awaited.
  TCGEN05_DEVICE static void fence_for_mmas() {
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

  TCGEN05_DEVICE void take_entry() {
    storage_.queue.wait_loaded(entry_);
    ++entry_;
    fence_for_mmas();
  }

  // The previous block's P V runs beside this one's softmax. A warp's MMAs read only the rows of P
  // that it wrote itself. Returns whether the block ends the tile.
  TCGEN05_DEVICE bool take_block(Softmax& softmax, const BlockHeader& header, int block) {
    take_entry();  // Its fence serves the previous weights too.
    Scores scores;
    bool is_whole = false;
    bool ends_tile = false;
    const int last_slot = issue_scores(scores, [&] {
      is_whole = header.is_whole(problem());
      ends_tile = __any_sync(~0U, header.place.ends_tile()) != 0;
      storage_.weights_empty[weights_.stage()].wait(weights_.phase() ^ 1);
    });
    // The first block has no earlier one. So that it can share the loop's code, it multiplies some
    // queries instead, and the next block overwrites the result.
    auto& queries = storage_.query_tail[0];
    output_.multiply(0, block > 0 ? storage_.weights[written_] : panel_of(queries, 0),
                     block > 0 ? storage_.slots[value_slot_] : queries, block > 1);
    if (!K::kPublishesEarly) arrive_once(storage_.weights_full[written_], block > 0);
    wgmma::wait_group<1>(scores);

    softmax.mask(scores, problem(), header, is_whole, ScoreFragment::first_column(), [&](int slot) {
      return opaque(first_row(params_.schedule)) + ScoreFragment::row(slot);
    });
    float factors[2];
    const bool has_moved = softmax.update_max(scores, problem().scoring, factors);
    wgmma::wait_group<0>(output_.sums[0]);
    storage_.queue.give_back(value_slot_, block > 0);
    arrive_once(storage_.weights_empty[written_], block > 0);
    arrive_once(storage_.query_tail_ring.empty(tile_), ends_tile);
    value_slot_ = last_slot;
    if (has_moved) [[unlikely]]
      output_.rescale(factors);
    // The weights replace the keys' last channels, which every warp has read.
    if (problem().has_rope) tcgen05::bar_sync(kScoreGroup, tcgen05::kWarpgroupThreads);
    softmax.exponentiate(scores, problem().scoring);
    write_weights(scores, factors);
    if (K::kPublishesEarly) {
      fence_for_mmas();
      arrive_once(storage_.weights_full[written_]);
    }
    return ends_tile;
  }

  TCGEN05_DEVICE void read_queries() {
    storage_.queue.wait_loaded(entry_);
    ++entry_;
    const int row = opaque(warp_row());
#pragma unroll
    for (int part = 0; part < kQuerySlots; ++part, ++slot_) {
#pragma unroll
      for (int step = 0; step < kSlotSteps; ++step) {
        const int channel = step * wgmma::kDepth;
        layout::load_fragment(queries_[part][step],
                              panel_of(storage_.slots[slot_.stage()], channel / kPanelChannels),
                              row, channel % kPanelChannels);
      }
      Queue<K>::end_accesses();
      storage_.queue.give_back(slot_.stage());
    }
    storage_.query_tail_ring.wait_full(tile_);
  }

  template <class Queries>
  TCGEN05_DEVICE static void add_product(Scores& scores, const Queries& queries,
                                         const Queries& keys) {
#pragma unroll
    for (int k = 0; k < Queries::kShape.columns; k += wgmma::kDepth)
      wgmma::step(scores, wgmma::for_hopper(queries.descriptor(0, k)), keys, 0, k, true);
  }

  // `meanwhile` costs nothing, since the tensor core has work queued. Returns the block's last
  // slot.
  TCGEN05_DEVICE int issue_scores(Scores& scores, const auto& meanwhile) {
    wgmma::pin(scores);
    wgmma::fence();
#pragma unroll
    for (int part = 0; part < kQuerySlots; ++part, ++slot_) {
#pragma unroll
      for (int step = 0; step < kSlotSteps; ++step) {
        wgmma::step(scores, +queries_[part][step], storage_.slots[slot_.stage()], 0,
                    step * wgmma::kDepth, part + step > 0);
      }
    }
    if (K::kBlockEntries > 1) {
      take_entry();
      wgmma::fence();
    }
    int last_slot = 0;
#pragma unroll
    for (int part = 0; part < K::kTailSlots; ++part, ++slot_) {
      last_slot = slot_.stage();
      add_product(scores, storage_.query_tail[part], storage_.slots[last_slot]);
    }
    meanwhile();
    if (problem().has_rope) {
      wgmma::fence();
      add_product(scores, storage_.query_rope, storage_.weights[weights_.stage()]);
    }
    wgmma::fence();  // After a branch, ptxas commits by an empty MMA, which needs one too.
    wgmma::commit_group();
    return last_slot;
  }

  TCGEN05_DEVICE void write_weights(const Scores& scores, const float (&factors)[2]) {
    written_ = weights_.stage();
    ++weights_;
    if (ScoreFragment::first_column() == 0) {
#pragma unroll
      for (int slot = 0; slot < 2; ++slot)
        storage_.rescales[written_][ScoreFragment::row(slot)] = factors[slot];
    }
    store_packed(storage_.weights[written_], warp_row(), scores,
                 [](float even, float odd) { return layout::pack<Element>(even, odd); });
  }

  TCGEN05_DEVICE void finish_tile(Softmax& softmax, Tile tile, bool has_output) {
    if (!K::kPublishesEarly) fence_for_mmas();
    output_.multiply(0, storage_.weights[written_], storage_.slots[value_slot_], has_output);
    if (!K::kPublishesEarly) arrive_once(storage_.weights_full[written_]);

    // Of the four lanes that share two rows, the first two each end one.
    const int lane = tcgen05::lane_index() % ScoreFragment::kThreadsPerRow;
    const RowSums sums[2] = {softmax.sums(0, problem().scoring),
                             softmax.sums(1, problem().scoring)};
    storage_.row_end_ring.wait_empty(tile_);
    if (lane < 2) {
      const int row = opaque(ScoreFragment::row(lane));
      storage_.row_ends[row] = {
          .factors = finish_tile_row(params_, tile, row, select(lane == 0, sums[0], sums[1]),
                                     earlier_state(params_.schedule, tile, row), true),
          .destination = destination_of(params_, tile, row)};
    }
    __syncwarp();
    arrive_once(storage_.row_end_ring.full(tile_));
    ++tile_;
    wgmma::wait_group<0>(output_.sums[0]);
    arrive_once(storage_.weights_empty[written_]);
    output_.write(params_, storage_, tile, {value_slot_}, kScoreGroup);
  }

  // An index that is known only at run time would put the array in local memory.
  TCGEN05_DEVICE static RowSums select(bool takes_first, RowSums first, RowSums second) {
    return takes_first ? first : second;
  }

  const Params& params_;
  Storage<K>& storage_;
  std::uint32_t queries_[kQuerySlots][kSlotSteps][wgmma::kOperandWords];
  Output output_;
  typename Queue<K>::EntryCursor entry_;
  typename Queue<K>::SlotCursor slot_;
  typename Storage<K>::WeightCursor weights_;
  tcgen05::RingCursor<1> tile_;
  // Where the latest block's weights are, and its last slot. Our P V reads them.
  int written_ = 0;
  int value_slot_ = 0;
};

}  // namespace fmha::detail::mla::sm90
