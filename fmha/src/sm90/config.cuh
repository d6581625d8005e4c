#pragma once

#include "load/operands.cuh"
#include "problem/config.cuh"
#include "sm90/score_exchange.cuh"
#include "sm90/wgmma.cuh"

namespace fmha::detail::sm90 {

/// How a consumer hides its softmax: behind the others' MMAs, or among its own.
enum class Overlap : std::uint8_t { turns, woven };

/// Warpgroup 0 loads. Each further one computes a query tile, from scores to output.
template <class Element, KernelShape kShape, Overlap kHow = Overlap::turns>
struct Config : CommonConfig<Element, kShape, wgmma::kRows> {
  static constexpr Overlap kOverlap = kHow;
  static constexpr int kConsumerWarps = kShape.query_tiles * tcgen05::kWarpgroupWarps;
  static constexpr int kThreads = (1 + kShape.query_tiles) * tcgen05::kWarpgroupThreads;
  static constexpr int kRegisters = register_pool(kThreads);

  // Skipping the maxima needs registers for a second P, and pays only where softmax is the limit.
  static constexpr bool kBetsOnOffsets = kShape.value_slice <= 128;
  // A lone consumer starts with all the registers that it can have, and takes no turns.
  static constexpr bool kHasRivals = kShape.query_tiles > 1;

  /// What one warp stages of the output.
  static constexpr layout::SmemLayout stage_layout() {
    return layout::smem_tile<Element>(wgmma::kWarpRows, kShape.staged_columns, layout::Major::k);
  }
};

template <class Config, bool = (Config::kStagedColumns > 0)>
struct OutputStages {};

template <class Config>
struct OutputStages<Config, true> {
  layout::SmemTile<typename Config::Element, Config::stage_layout()> stages[Config::kConsumerWarps];
};

template <class Config, bool = (Config::kCtas > 1)>
struct ScoreExchanges {};

template <class Config>
struct ScoreExchanges<Config, true> {
  ScoreExchange<Config::kKeyTile / 2> exchanges[Config::kConsumerWarps];
};

TCGEN05_DEVICE int consumer_warp() { return tcgen05::warp_index() - tcgen05::kWarpgroupWarps; }

/// The first of this warp's rows in its query tile.
TCGEN05_DEVICE int warp_row() {
  return tcgen05::warp_index() % tcgen05::kWarpgroupWarps * wgmma::kWarpRows;
}

template <class Config, class Form>
struct Shared : OutputStages<Config>, ScoreExchanges<Config> {
  OperandTiles<Config> tiles;
  OperandRings<Config> rings;
  typename Form::Board board;
};

/// A thread's share of a 64 x `kColumns` accumulator, as softmax/online_softmax.cuh wants it
/// described.
template <int kColumns>
struct Share {
  static constexpr layout::RegisterFragment kFragment = layout::wgmma_fragment(kColumns);
  static constexpr int kValues = kColumns / 2;
  static constexpr int kRows = 2;
  static constexpr int kThreadsPerRow = 4;
  static constexpr int kRowStep = static_cast<int>(kFragment.row(0, 2));

  TCGEN05_DEVICE static constexpr int slot(int i) {
    return static_cast<int>(layout::offset<kFragment.row>(0, i)) / kRowStep;
  }
  TCGEN05_DEVICE static constexpr int row(int slot) { return slot * kRowStep; }
  TCGEN05_DEVICE static constexpr int key(int i) {
    return static_cast<int>(layout::offset<kFragment.column>(0, i));
  }

  TCGEN05_DEVICE static int thread_row() {
    return static_cast<int>(layout::offset<kFragment.row>(thread(), 0));
  }
  TCGEN05_DEVICE static int thread_column() {
    return static_cast<int>(layout::offset<kFragment.column>(thread(), 0));
  }

 private:
  TCGEN05_DEVICE static unsigned thread() { return threadIdx.x % tcgen05::kWarpgroupThreads; }
};

}  // namespace fmha::detail::sm90
