#pragma once

#include "mla/rows.cuh"
#include "mla/widener.cuh"
#include "problem/types.hpp"
#include "sm90/config.cuh"

namespace fmha::detail::mla::sm90 {

namespace wgmma = detail::wgmma;
using detail::sm90::Fragment;

template <class NumberTypes, int kClusterCtas, bool kIsQuantised>
struct Config {
  using Types = NumberTypes;
  using Element = typename Types::Element;

  /// Two row tiles of an item may form a cluster, in which each loads half of every block for both.
  static constexpr int kCtas = kClusterCtas;
  static constexpr bool kSharesSlots = kCtas == 2;
  static constexpr bool kWidens = kIsQuantised;
  static constexpr bool kUsesTma = !kWidens;
  static_assert(kUsesTma || !kSharesSlots);
  /// One warp issues at most every other cycle, which is too slow to widen a block in time.
  static constexpr int kProducerWarps = (kWidens ? 2 : 1) * tcgen05::kWarpgroupWarps;
  static constexpr int kThreads =
      (kProducerWarps / tcgen05::kWarpgroupWarps + 2) * tcgen05::kWarpgroupThreads;

  static constexpr int kSlotPanels = 2;
  static constexpr int kSlotChannels = kSlotPanels * kPanelChannels;
  static constexpr bool kRopeJoinsEntry = true;
  /// A block's last slot is free only just before Q K^T begins. Its copies are an entry of their
  /// own, so that the MMAs on the other slots need not wait for them.
  static constexpr int kBlockEntries = kWidens ? 1 : 2;
  static constexpr int kBlockPanels = kValueDim / kPanelChannels;
  /// These pass through the slots into registers. The others, the *tail*, stay in shared memory.
  static constexpr int kQueryPanels = kWidens ? 4 : 6;
  static constexpr int kTailSlots = (kBlockPanels - kQueryPanels) / kSlotPanels;
  /// All that fit beside the queries' tail and a block of codes: two blocks, or nearly three.
  static constexpr int kSlots = kWidens ? 8 : 11;

  /// Whether the output group gets a block's weights at once. Otherwise it gets them after the next
  /// Q K^T, so that its MMAs run beside that block's softmax. That needs a third block's slots.
  static constexpr bool kPublishesEarly = kSlots < 10;

  // The operands of a wgmma begin at register 24, so 192 of them need 224 in all.
  static constexpr int kProducerRegisters = kWidens ? 48 : 56;
  static constexpr int kOutputRegisters = 224;
  static constexpr int kScoreRegisters = 128 + 16 * kQueryPanels;
  static_assert(kProducerWarps / tcgen05::kWarpgroupWarps * kProducerRegisters + kOutputRegisters +
                    kScoreRegisters ==
                tcgen05::register_pool(kThreads));

  TCGEN05_DEVICE static int rank() { return static_cast<int>(blockIdx.x % kCtas); }
  TCGEN05_DEVICE static constexpr int first_channel() { return 0; }
  TCGEN05_DEVICE static constexpr int query_channel(int panel) { return panel * kPanelChannels; }
};

// Named barriers. 0 is that of __syncthreads().
inline constexpr int kScoreGroup = 1;
inline constexpr int kOutputGroup = 2;

/// What becomes of a row of the accumulators.
struct alignas(16) RowEnd {
  RowFactors factors;
  std::byte* destination;
};

/// A CTA's shared memory.
template <class K>
struct Storage : CodeStages<K> {
  using Element = typename K::Element;
  using Slot = Panels<Element, K::kSlotPanels>;
  static constexpr int kWeightBuffers = 3;
  using WeightCursor = StageCursor<kWeightBuffers>;

  struct TailCursors {
    tcgen05::RingCursor<1> queries;
    WeightCursor rope;
  };

  Slot slots[K::kSlots];
  Slot query_tail[K::kTailSlots];
  Panels<Element, 1> query_rope;
  /// Each holds a block's channels from 512 on until its scores are done, and then its weights.
  Panels<Element, 1> weights[kWeightBuffers];
  float rescales[kWeightBuffers][kTileRows];  // For the output so far, before the weights' product.
  RowEnd row_ends[kTileRows];                 // For the output after it, if the block ends a tile.

  Queue<K> queue;
  tcgen05::Ring<1> query_tail_ring;
  tcgen05::Mbarrier weights_full[kWeightBuffers];
  tcgen05::Mbarrier weights_empty[kWeightBuffers];
  tcgen05::Ring<1> row_end_ring;
  Planner<K::kThreads> planner;

  /// Called by one thread.
  TCGEN05_DEVICE void init_barriers() {
    // A warp's wait covers only its own part of a wgmma, so each warp gives a buffer back.
    constexpr int kWarps = tcgen05::kWarpgroupWarps;
    queue.init(kWarps);
    init_each(weights_full, kWarps);
    init_each(weights_empty, 2 * kWarps);
    query_tail_ring.init(K::kProducerWarps * tcgen05::kWarpThreads, kWarps);
    row_end_ring.init(kWarps, kWarps);
    tcgen05::fence_mbarrier_init();
  }

  /// Only V4 needs this stage, and with its dim of 512 the buffer is free.
  TCGEN05_DEVICE CodeStage& last_code_stage() { return reinterpret_cast<CodeStage&>(query_rope); }

  TCGEN05_DEVICE void load_query_tail(const auto& rows, const Problem& problem, TailCursors& at) {
    query_tail_ring.wait_empty(at.queries);
#pragma unroll
    for (int panel = 0; panel < K::kTailSlots * K::kSlotPanels; ++panel) {
      rows.copy(2 * K::query_channel(K::kQueryPanels + panel), query_tail[panel / K::kSlotPanels],
                panel % K::kSlotPanels);
    }
    if (problem.has_rope) rows.copy(2 * kValueDim, query_rope, 0);
    tcgen05::cp_async_arrive(query_tail_ring.full(at.queries));
    ++at.queries;
  }

  TCGEN05_DEVICE void load_rope(const auto& rows, int offset, TailCursors& at) {
    weights_empty[at.rope.stage()].wait(at.rope.phase() ^ 1);
    rows.copy(offset, weights[at.rope.stage()], 0);
    ++at.rope;
  }
};

/// The first of the calling warp's rows in the tile.
TCGEN05_DEVICE int warp_row() {
  return static_cast<int>(threadIdx.x / tcgen05::kWarpThreads % tcgen05::kWarpgroupWarps) *
         wgmma::kWarpRows;
}

/// Stores a warp's rows of an accumulator in a tile, from `row` on. `pack` rounds two neighbours.
template <class Element, layout::SmemLayout kLayout, int kValues>
TCGEN05_DEVICE void store_packed(layout::SmemTile<Element, kLayout>& tile, int row,
                                 const float (&values)[kValues], const auto& pack) {
#pragma unroll
  for (int column = 0; column < 2 * kValues; column += wgmma::kDepth) {
    std::uint32_t words[wgmma::kOperandWords];
#pragma unroll
    for (int i = 0; i < wgmma::kOperandWords; ++i)
      words[i] = pack(values[column / 2 + 2 * i], values[column / 2 + 2 * i + 1]);
    layout::store_fragment(panel_of(tile, column / kPanelChannels), words, row,
                           column % kPanelChannels);
  }
}

}  // namespace fmha::detail::mla::sm90
