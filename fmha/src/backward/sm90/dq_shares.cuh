#pragma once

#include <cuda/atomic>

#include "backward/correction.cuh"
#include "backward/sm90/config.cuh"
#include "backward/sm90/wgmma.cuh"

// The fused pass's dQ. Each step gives a block of queries the share of one tile of keys.
//
//   consumers  -- ds_ring -->  one of them   -- share_ring -->  its writer  -->  Problem::dq_sums
//   dS, from registers         dS K, and the rows' sums         adds it in its turn
//
// The consumers take turns at the product, each a step late, so neither waits for the other. A
// block takes its shares in the order of the tiles' tickets, which fixes the bits. The CTA of
// an earlier ticket is sure to be running.
namespace fmha::detail::backward::hopper {

/// A consumer's part. A whole warpgroup makes each call.
template <class K>
class DqShares {
  using Element = typename K::Element;
  using Words = std::uint32_t[K::kStepRows / 4];

 public:
  TCGEN05_DEVICE DqShares(Storage<K>& storage, int part) : storage_(storage), part_(part) {
    if constexpr (K::kIsFused) {
      // Worked out in every step, this would be a tenth of the step's instructions.
      const int lane = tcgen05::lane_index();
      auto& ds = storage.ds[0][part];
      const Element* own = &ds(lane / 16 * 8 + lane % 8, sm90::warp_row() + lane / 8 % 2 * 8);
      ds_offset_ = static_cast<int>(own - static_cast<Element*>(storage.ds[0][0].panel(0)));
      wgmma::pin(ds_offset_);
    }
  }

  /// Stores a step's dS, of which a consumer holds its own keys' part, transposed.
  TCGEN05_DEVICE void store(const Words& ds, float2 magnitudes) {
    storage_.ds_ring.wait_empty(stored_);
    Element* row = static_cast<Element*>(storage_.ds[stored_.stage()][0].panel(0)) + ds_offset_;
#pragma unroll
    for (int query = 0; query < K::kStepRows; query += wgmma::kDepth) {
      const std::uint32_t* own = &ds[query / 4];
      tcgen05::stmatrix<tcgen05::Transpose::yes>(row + query * wgmma::kRows,
                                                 {own[0], own[1], own[2], own[3]});
    }
    storage_.magnitudes[stored_.stage()][part_][thread()] = magnitudes.x + magnitudes.y;
    tcgen05::fence_proxy_async();
    __syncwarp();
    storage_.ds_ring.full(stored_).arrive_if(tcgen05::lane_index() == 0);
    ++stored_;
  }

  struct Product {
    float values[K::kWidth / 2];
    float row_sums[4];
  };

  /// These four concern the oldest step whose share is still to be multiplied.
  [[nodiscard]] TCGEN05_DEVICE bool is_own() const { return share_at_.stage() == part_; }

  TCGEN05_DEVICE void advance() {
    ++multiplied_;
    ++share_at_;
  }

  /// Issues one group, with the keys of a stationary stage.
  TCGEN05_DEVICE void issue(Product& product, int stage) const {
    const auto& ds = storage_.ds[multiplied_.stage()];
    const auto& keys = storage_.stationary[stage][0];
    const auto a_at = [&](int key) {
      return wgmma::for_hopper(ds[key / wgmma::kRows].descriptor(0, key % wgmma::kRows));
    };
    storage_.ds_ring.wait_full(multiplied_);
    wgmma::pin(product.values);
    wgmma::pin(product.row_sums);
    wgmma::fence();
#pragma unroll
    for (int key = 0; key < kTileRows; key += wgmma::kDepth) {
      const auto& b = transposed(keys[key / wgmma::kRows]);
      if constexpr (K::kWidth == 64) {
        mma_with_row_sums<Element>(product.values, product.row_sums, a_at(key),
                                   b.descriptor(0, key % wgmma::kRows), storage_.ones, key > 0);
      } else {
        wgmma::step(product.values, a_at(key), b, 0, key % wgmma::kRows, key > 0);
      }
    }
#pragma unroll
    for (int key = 0; K::kWidth > 64 && key < kTileRows; key += wgmma::kDepth)
      wgmma::step(product.row_sums, a_at(key), storage_.ones, 0, 0, key > 0);
    wgmma::commit_group();
  }

  /// Waits for all MMAs, and hands the product to the writer.
  TCGEN05_DEVICE void finish(Product& product) const {
    auto& [dq, row_sums] = product;
    const auto& magnitudes = storage_.magnitudes[multiplied_.stage()];
    const float magnitude = magnitudes[0][thread()] + magnitudes[1][thread()];
    // With room for one share, it is the other consumer's that must have left.
    auto previous = share_at_;
    if (K::kShareStages == 1) ++previous;
    storage_.share_ring.wait_empty(previous);
    wgmma::wait_group<0>(dq, row_sums);
    __syncwarp();
    storage_.ds_ring.empty(multiplied_).arrive_if(tcgen05::lane_index() == 0);

    auto& share = storage_.shares[part_ % K::kShareStages];
#pragma unroll
    for (int i = 0; i < K::kWidth / 2; i += 4)
      share.values[i / 4][thread()] = {dq[i], dq[i + 1], dq[i + 2], dq[i + 3]};
    share.checks[thread()] = {thread() % 2 == 0 ? row_sums[0] : row_sums[2], magnitude};
    tcgen05::fence_proxy_async();
    __syncwarp();
    storage_.share_ring.full(share_at_).arrive_if(tcgen05::lane_index() == 0);
  }

 private:
  TCGEN05_DEVICE static unsigned thread() { return threadIdx.x % tcgen05::kWarpgroupThreads; }

  Storage<K>& storage_;
  int part_;
  int ds_offset_ = 0;  // Of the row that this lane gives to stmatrix, within a stage.
  tcgen05::RingCursor<K::kDsStages> stored_;
  tcgen05::RingCursor<K::kDsStages> multiplied_;
  tcgen05::RingCursor<K::kParts> share_at_;
};

/// The thread that adds one consumer's shares to global memory.
template <class K>
class DqWriter {
 public:
  TCGEN05_DEVICE DqWriter(const Problem& problem, Storage<K>& storage, int part)
      : problem_(problem), storage_(storage), part_(part) {}

  TCGEN05_DEVICE void run() {
    for (tcgen05::RingCursor<kListStages> at;; ++at) {
      storage_.list_ring.wait_full(at);
      const StepList& list = storage_.lists[at.stage()];
      if (list.count == 0) return;
#pragma unroll 1
      for (int i = 0; i < list.count; ++i, ++share_at_) {
        if (share_at_.stage() != part_) continue;
        const Step step = list.steps[i];
        write(problem_.queries.block(list.span, step.head, step.first / kBlockRows), list);
      }
      storage_.list_ring.empty(at).arrive();
    }
  }

 private:
  TCGEN05_DEVICE void write(std::int64_t block, const StepList& list) {
    using Share = DqSums<K::kWidth>;
    const KeyRange keys = problem_.summaries[block].any;
    const int turn = list.is_reversed ? (keys.end - 1) / kTileRows - list.tile
                                      : list.tile - keys.begin / kTileRows;
    const cuda::atomic_ref<int, cuda::thread_scope_device> added(problem_.dq_turns[block]);
    while (added.load(cuda::memory_order_acquire) != turn) {
    }
    storage_.share_ring.wait_full(share_at_);
    Share* sums = static_cast<Share*>(problem_.dq_sums) + block;
    const Share& share = storage_.shares[part_ % K::kShareStages];
    if (turn == 0) {
      tcgen05::bulk_store(sums, &share, sizeof share);
    } else {
      tcgen05::bulk_add_f32(sums, &share, sizeof share);
    }
    tcgen05::bulk_commit_group();
    tcgen05::bulk_wait_group_read();
    storage_.share_ring.empty(share_at_).arrive();
    tcgen05::bulk_wait_group();
    added.store(turn + 1, cuda::memory_order_release);
  }

  const Problem& problem_;
  Storage<K>& storage_;
  int part_;
  tcgen05::RingCursor<K::kParts> share_at_;
};

}  // namespace fmha::detail::backward::hopper
