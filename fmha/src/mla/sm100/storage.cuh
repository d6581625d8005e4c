#pragma once

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "mla/rows.cuh"
#include "mla/widener.cuh"
#include "problem/types.hpp"

// With 64 rows to a CTA, TMEM's lanes 0-63 multiply the first half of B's rows, and lanes 64-127
// the second. Both halves here are a block's 64 keys, but each with half of the channels, and the
// two halves of TMEM hold the matching channels of Q. So Q takes half the columns, and a score is
// the sum of two lanes. In a pair, each CTA supplies one half of B, and so loads and widens only
// half of each key.
namespace fmha::detail::mla::sm100 {

template <class NumberTypes, int kClusterCtas, bool kIsQuantised>
struct Config {
  using Types = NumberTypes;
  using Element = typename Types::Element;

  static constexpr int kCtas = kClusterCtas;
  static constexpr bool kIsPair = kCtas == 2;
  static constexpr auto kGroup = static_cast<tcgen05::CtaGroup>(kCtas);
  /// Of the waits that a pair's other CTA may end.
  static constexpr auto kScope = kIsPair ? tcgen05::Scope::cluster : tcgen05::Scope::cta;

  static constexpr bool kWidens = kIsQuantised;
  static constexpr bool kUsesTma = false;
  static constexpr bool kSharesSlots = false;  // A pair's MMAs read both CTAs' slots instead.
  /// Each warp repeats the lookups, and takes issue slots from the softmax.
  static constexpr int kProducerWarps = kWidens ? 8 : 4;
  /// The softmax's warpgroup comes first, then the producers, and last the MMA issuer's warp.
  static constexpr int kIssuerWarp = tcgen05::kWarpgroupWarps + kProducerWarps;
  static constexpr int kThreads = (kIssuerWarp + 1) * tcgen05::kWarpThreads;

  static constexpr int kSlotPanels = 4;
  /// A pair's slot holds a whole block, and five are enough. Otherwise the sixth's room may go to a
  /// block of codes.
  static constexpr int kSlots = kIsPair || kWidens ? 5 : 6;
  static constexpr int kBlockEntries = 1;
  /// The channels from 512 on have a ring of their own, with the stages that fit.
  static constexpr bool kRopeJoinsEntry = false;
  static constexpr int kRopeStages = kIsPair ? (kWidens ? 3 : 5) : 1;
  static constexpr int kQueryPanels = kValueDim / kPanelChannels;
  static constexpr int kBlockPanels = kQueryPanels / kCtas;

  TCGEN05_DEVICE static int rank() { return static_cast<int>(blockIdx.x % kCtas); }
  TCGEN05_DEVICE static int first_channel() { return rank() * kValueDim / kCtas; }
  /// Of each two panels of Q, the first goes to TMEM's lower half and the second to its upper half.
  TCGEN05_DEVICE static constexpr int query_channel(int panel) {
    return (kIsPair ? panel / 2 + panel % 2 * kBlockPanels : panel) * kPanelChannels;
  }
  /// P V takes two MMAs, and each gives either half of TMEM 128 of the output's channels.
  TCGEN05_DEVICE static int output_channel(int mma, int half) {
    return kOutputColumns * (kIsPair ? 2 * half + mma : 2 * mma + half);
  }

  // TMEM holds the output, then Q, and then the scores.
  static constexpr int kOutputColumns = kValueDim / 4;
  static constexpr int kQueryColumn = 2 * kOutputColumns;
  static constexpr int kScoreColumn = kQueryColumn + (kValueDim + kRopeDim) / 4;

  static constexpr layout::Fragment accumulator(int n, int column) {
    return layout::c_fragment({.m = kCtas * kTileRows,
                               .n = n,
                               .column = column,
                               .cta_group = kGroup,
                               .weight_stationary = !kIsPair});
  }
  static constexpr layout::Fragment queries(int rows, int channels) {
    return layout::a_fragment({.m = kCtas * rows,
                               .n = channels,
                               .type = tcgen05::kTypeOf<Element>,
                               .column = kQueryColumn,
                               .cta_group = kGroup,
                               .weight_stationary = !kIsPair && rows == kTileRows});
  }
  static constexpr auto kO = accumulator(2 * kOutputColumns, 0);
  static constexpr auto kS = accumulator(2 * kBlockKeys, kScoreColumn);
  template <int kRows, int kChannels>
  static constexpr auto kQ = queries(kRows, kChannels);
};

/// The tiles in a CTA's tensor memory. The CTA allocates all the columns, so they begin at 0.
template <class K>
struct Tmem {
  TCGEN05_DEVICE static auto scores() { return layout::TmemTile<float, K::kS>{column(0)}; }
  TCGEN05_DEVICE static auto output(int mma) {
    return layout::TmemTile<float, K::kO>{column(mma * K::kOutputColumns)};
  }
  /// `kChannels` in either half, after `part` panels. A copy fills both halves as 128 rows, and an
  /// MMA reads them as 64.
  template <int kRows, int kChannels>
  TCGEN05_DEVICE static auto queries(int part) {
    return layout::TmemTile<typename K::Element, K::template kQ<kRows, kChannels>>{
        column(part * kPanelChannels / 2)};
  }

 private:
  TCGEN05_DEVICE static tcgen05::Address column(int index) {
    return tcgen05::Address{}.offset(0, index);
  }
};

template <class Element, int kRows, int kChannels>
using Rows =
    layout::SmemTile<Element, layout::smem_tile<Element>(kRows, kChannels, layout::Major::k)>;

/// A CTA's shared memory.
template <class K>
struct Storage : CodeStages<K> {
  using Element = typename K::Element;
  using TailCursors = tcgen05::RingCursor<K::kRopeStages>;
  static constexpr int kRopeHalf = kRopeDim / 2;
  static constexpr int kLanes = tcgen05::kTmemLanes;

  Panels<Element, K::kSlotPanels> slots[K::kSlots];
  /// The channels from 512 on: of a tile's queries, and then of each of its blocks.
  Rows<Element, kLanes, kRopeHalf> ropes[K::kRopeStages];
  Panels<Element, 1> weights;
  /// For each warp of the softmax: the scores that it passes on, and later its stage of the output.
  uint4 exchange[tcgen05::kWarpgroupWarps][8][tcgen05::kWarpThreads];
  float maxima[kLanes];
  float sums[kLanes];

  Queue<K> queue;
  tcgen05::Ring<K::kRopeStages> rope_ring;
  tcgen05::Ring<1> score_ring;
  tcgen05::Ring<1> weight_ring;
  // In a pair's first CTA: the second has seen its own `queue.loaded` or `rope_ring`.
  tcgen05::Mbarrier peer_loaded[Queue<K>::kEntries];
  tcgen05::Mbarrier peer_rope_loaded[K::kRopeStages];
  tcgen05::Address tmem;
  Planner<K::kThreads> planner;

  /// Called by one thread.
  TCGEN05_DEVICE void init_barriers() {
    constexpr int kSoftmaxWarps = K::kCtas * tcgen05::kWarpgroupWarps;
    queue.init(1);
    init_each(peer_loaded, 1);
    init_each(peer_rope_loaded, 1);
    rope_ring.init(K::kProducerWarps * tcgen05::kWarpThreads, 1);
    score_ring.init(1, kSoftmaxWarps);
    weight_ring.init(kSoftmaxWarps, 1);
    tcgen05::fence_mbarrier_init();
  }

  /// Only V4 needs this stage, and with its dim of 512 the buffer is free.
  TCGEN05_DEVICE CodeStage& last_code_stage() { return reinterpret_cast<CodeStage&>(ropes[0]); }

  TCGEN05_DEVICE void load_query_tail(const auto& rows, const Problem& problem, TailCursors& at) {
    if (problem.has_rope) fill_rope(rows, 2 * kValueDim, false, at);
  }

  TCGEN05_DEVICE void load_rope(const auto& rows, int offset, TailCursors& at) {
    fill_rope(rows, offset, K::kIsPair, at);
  }

 private:
  TCGEN05_DEVICE void fill_rope(const auto& rows, int offset, bool only_own_half, TailCursors& at) {
    const int half = rows.channel() / kRopeHalf;
    rope_ring.wait_empty(at);
    if (!only_own_half || half == K::rank()) {
      rows.copy(offset, [&](int row, int channel) {
        return &ropes[at.stage()](row + (only_own_half ? 0 : half * kTileRows),
                                  channel % kRopeHalf);
      });
    }
    tcgen05::cp_async_arrive(rope_ring.full(at));
    ++at;
  }
};

}  // namespace fmha::detail::mla::sm100
