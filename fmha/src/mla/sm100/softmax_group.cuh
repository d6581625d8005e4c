#pragma once

#include "mla/block_softmax.cuh"
#include "mla/sm100/output.cuh"

namespace fmha::detail::mla::sm100 {

/// The warpgroup that turns scores into weights, and writes the output. Threads `t` and `t + 64`
/// are *partners*: they share a row, and each takes half of a block's keys.
///
/// It waits only for MMAs, and never for the other CTA's stores, so its waits need no cluster
/// scope.
template <class K>
class SoftmaxGroup {
 public:
  TCGEN05_DEVICE SoftmaxGroup(const Params& params, Storage<K>& storage, int warp)
      : params_(params), storage_(storage), warp_(warp) {
    __builtin_assume(warp_ < tcgen05::kWarpgroupWarps);
  }

  TCGEN05_DEVICE void run() {
    while (run_tile()) {
    }
  }

 private:
  static constexpr int kKeys = kBlockKeys / 2;

  /// As softmax/mask.cuh wants a thread's scores described.
  struct Fragment {
    static constexpr int kValues = kKeys;
    static constexpr int kRows = 1;
    static constexpr int kThreadsPerRow = 1;

    TCGEN05_DEVICE static constexpr int slot(int /*i*/) { return 0; }
    TCGEN05_DEVICE static constexpr int key(int i) { return i; }
  };
  using Softmax = BlockSoftmax<typename K::Types, Fragment>;
  using Scores = layout::Row<kKeys>;

  [[nodiscard]] TCGEN05_DEVICE const Problem& problem() const { return params_.problem; }
  [[nodiscard]] TCGEN05_DEVICE int half() const { return static_cast<int>(warp_ / 2); }

  TCGEN05_DEVICE void sync_partners() const {
    tcgen05::bar_sync(static_cast<int>(1 + warp_ % 2), 2 * tcgen05::kWarpThreads);
  }

  TCGEN05_DEVICE float partners(float (&values)[tcgen05::kTmemLanes], float own) const {
    values[threadIdx.x] = own;
    sync_partners();
    return values[threadIdx.x ^ kTileRows];
  }

  TCGEN05_DEVICE static void signal_issuer(tcgen05::Mbarrier& barrier, bool has_written) {
    tcgen05::fence_before_thread_sync();
    __syncwarp();
    if constexpr (K::kIsPair) {
      if (has_written) tcgen05::fence_release_shared();
      if (tcgen05::elect_one()) barrier.in_cta(0).arrive_relaxed();
      __syncwarp();
    } else {
      barrier.arrive_if(tcgen05::lane_index() == 0);
    }
  }

  // Returns whether there is another.
  TCGEN05_DEVICE bool run_tile() {
    ++entry_;  // The queries are not ours.
    Softmax softmax;
    for (bool is_first = true;; is_first = false) {
      storage_.queue.wait_loaded(entry_);
      const BlockHeader header = storage_.queue.headers[entry_.stage()];
      ++entry_;
      const bool ends_tile = __any_sync(~0U, header.place.ends_tile()) != 0;
      take_block(softmax, header, is_first);
      if (!ends_tile) continue;
      const Tile tile = uniform(header.place.tile);
      finish_tile(softmax, tile);
      return !tile.has(Tile::kEndsShare);
    }
  }

  // The sums of both partners' lanes, for this thread's keys.
  TCGEN05_DEVICE Scores load_scores() {
    storage_.score_ring.wait_full(block_);
    tcgen05::fence_after_thread_sync();
    const Scores passed = layout::load_row<kKeys>(Tmem<K>::scores(), (1 - half()) * kKeys);
    Scores scores = layout::load_row<kKeys>(Tmem<K>::scores(), half() * kKeys);
#pragma unroll
    for (int i = 0; i < kKeys; i += 4) {
      const float* four = passed.values + i;
      reinterpret_cast<float4&>(storage_.exchange[warp_][i / 4][tcgen05::lane_index()]) = {
          four[0], four[1], four[2], four[3]};
    }
    signal_issuer(storage_.score_ring.empty(block_), false);
    sync_partners();
#pragma unroll
    for (int i = 0; i < kKeys; i += 4) {
      const float4 other =
          reinterpret_cast<float4&>(storage_.exchange[warp_ ^ 2][i / 4][tcgen05::lane_index()]);
      float* four = scores.values + i;
      const float2 low = tcgen05::add_f32x2({four[0], four[1]}, {other.x, other.y});
      const float2 high = tcgen05::add_f32x2({four[2], four[3]}, {other.z, other.w});
      four[0] = low.x;
      four[1] = low.y;
      four[2] = high.x;
      four[3] = high.y;
    }
    return scores;
  }

  TCGEN05_DEVICE void take_block(Softmax& softmax, const BlockHeader& header, bool is_first) {
    const bool is_whole = header.is_whole(problem());
    Scores scores = load_scores();
    softmax.mask(scores.values, problem(), header, is_whole, half() * kKeys,
                 [&](int /*slot*/) { return opaque(first_row(params_.schedule)) + own_row(); });
    // With the same maximum, the partners move their references together.
    softmax.take_maxima(scores.values);
    float& max = softmax.row(0).max;
    max = fmaxf(max, partners(storage_.maxima, max));
    float factor[1];
    const bool has_moved = softmax.follow_maxima(scores.values, problem().scoring, factor);
    softmax.exponentiate(scores.values, problem().scoring);

    wait_for_output();
    if (has_moved && !is_first) [[unlikely]]
      rescale_output<K>(factor[0]);
    layout::store_row(storage_.weights, scores,
                      {.row = opaque(own_row()), .column = half() * kKeys});
    signal_issuer(storage_.weight_ring.full(block_), true);
    ++block_;
  }

  // Until the P V of the latest weights is done.
  TCGEN05_DEVICE void wait_for_output() const {
    storage_.weight_ring.wait_empty(block_);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void finish_tile(Softmax& softmax, Tile tile) {
    const int row = opaque(own_row());
    const RowState earlier = earlier_state(params_.schedule, tile, row);
    RowSums sums = softmax.sums(0, problem().scoring);
    sums.sum += partners(storage_.sums, sums.sum);
    const RowFactors factors = finish_tile_row(params_, tile, row, sums, earlier, half() == 0);
    std::byte* destination = destination_of(params_, tile, row);
    wait_for_output();
    auto& stage = storage_.exchange[warp_];
    if (is_fp32(problem(), tile)) {
      write_output<K>(params_, tile, factors, reinterpret_cast<float*>(destination), stage);
    } else {
      write_output<K>(params_, tile, factors, reinterpret_cast<typename K::Element*>(destination),
                      stage);
    }
  }

  const Params& params_;
  Storage<K>& storage_;
  unsigned warp_;
  typename Queue<K>::EntryCursor entry_;
  tcgen05::RingCursor<1> block_;
};

}  // namespace fmha::detail::mla::sm100
