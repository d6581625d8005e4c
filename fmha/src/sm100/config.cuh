#pragma once

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>
#include <type_traits>

#include "load/operands.cuh"
#include "problem/config.cuh"

// A *step* is one query tile against one key block. Steps use the two score buffers in turn: with
// two query tiles each has its own, and a single tile uses both. Either way the tensor core has one
// step's MMAs to run while another step is in its softmax.
namespace fmha::detail::sm100 {

inline constexpr int kScoreBuffers = 2;
/// P is handed over in parts, so that P V can start before the last exponential.
inline constexpr int kWeightParts = 2;

// The shapes that both forms use. They are chosen by what fits, since none has been timed.
inline constexpr KernelShape kDim64{
    .head_dim = 64, .query_tiles = 2, .key_tile = 128, .kv_stages = 3, .polynomial_pairs = 2};
inline constexpr KernelShape kDim128{
    .head_dim = 128, .query_tiles = 2, .key_tile = 128, .polynomial_pairs = 2};
// Two outputs would fill TMEM, and two stages of 128 keys would not fit in shared memory.
inline constexpr KernelShape kDim256{.head_dim = 256, .query_tiles = 1, .key_tile = 64};

template <class ElementType, KernelShape kShape, PStorage kStorage>
struct Config : CommonConfig<ElementType, kShape, tcgen05::kTmemLanes> {
  static constexpr bool kWeightsInTmem = kStorage == PStorage::tmem;
  static constexpr int kPartKeys = kShape.key_tile / kWeightParts;

  // Warpgroups: a softmax for each query tile, the correction, then the loaders and the MMA issuer.
  static constexpr int kCorrectionGroup = kShape.query_tiles;
  static constexpr int kThreads = (kShape.query_tiles + 2) * tcgen05::kWarpgroupThreads;
  static constexpr int kSoftmaxRegisters = 192;
  static constexpr int kCorrectionRegisters = kShape.query_tiles == 2 ? 64 : 128;
  static constexpr int kIssuerRegisters = kCorrectionRegisters;
  static_assert(kShape.query_tiles * kSoftmaxRegisters + kCorrectionRegisters + kIssuerRegisters <=
                    register_pool(kThreads),
                "setmaxnreg would wait for ever");

  // TMEM holds the score buffers, then the outputs. P overwrites the start of its scores.
  static constexpr auto kS = layout::c_fragment({.m = tcgen05::kTmemLanes, .n = kShape.key_tile});
  static constexpr auto kP = layout::p_fragment(
      {.m = tcgen05::kTmemLanes, .n = kShape.key_tile, .type = tcgen05::kTypeOf<ElementType>});
  static constexpr auto kO = layout::c_fragment({.m = tcgen05::kTmemLanes,
                                                 .n = kShape.value_slice,
                                                 .column = kScoreBuffers * kS.column_count});
  static constexpr int kScoreColumns = kS.column_count;
  static constexpr int kOutputColumns = kO.column_count;
  static_assert(kShape.query_tiles == 1 || kShape.query_tiles == kScoreBuffers);
  static_assert(kO.first_column + kShape.query_tiles * kOutputColumns <= tcgen05::kTmemColumns,
                "the scores and outputs do not fit in TMEM");

  static constexpr auto kSharedP =
      layout::smem_tile<ElementType>(tcgen05::kTmemLanes, kShape.key_tile, layout::Major::k);
};

/// The tiles in a CTA's tensor memory. It allocates all the columns, so they begin at address 0,
/// and every address is a constant.
template <class Config>
struct Tmem {
  TCGEN05_DEVICE static tcgen05::Address column(int index) {
    return tcgen05::Address{}.offset(0, index);
  }

  TCGEN05_DEVICE static layout::TmemTile<float, Config::kS> scores(int buffer) {
    return {column(buffer * Config::kScoreColumns)};
  }
  TCGEN05_DEVICE static layout::TmemTile<typename Config::Element, Config::kP> weights(int buffer) {
    return {scores(buffer).base};
  }
  TCGEN05_DEVICE static layout::TmemTile<float, Config::kO> output(int tile) {
    return {column(tile * Config::kOutputColumns)};
  }
};

template <class Config, bool kInTmem = Config::kWeightsInTmem>
struct SharedWeights {};

template <class Config>
struct SharedWeights<Config, false> {
  layout::SmemTile<typename Config::Element, Config::kSharedP> weights[kScoreBuffers];
};

/// Counts key blocks, and knows the score buffer of each of their steps.
template <class Config>
struct BlockCursor : tcgen05::RingCursor<kScoreBuffers / Config::kQueryTiles> {
  [[nodiscard]] TCGEN05_DEVICE int buffer(int tile) const {
    return this->stage() * Config::kQueryTiles + tile;
  }
};

using TurnCursor = tcgen05::RingCursor<1>;

template <class Config, class Form>
struct Shared : SharedWeights<Config> {
  OperandTiles<Config> tiles;
  OperandRings<Config> rings;
  typename Form::Board board;

  // No barrier frees a score buffer: the MMA that refills it is issued after the P V that ends its
  // use.
  tcgen05::Mbarrier scores_ready[kScoreBuffers];
  tcgen05::Mbarrier weights_ready[kScoreBuffers][kWeightParts];

  // After each P V the output goes to the correction warpgroup, with a factor for each row from the
  // softmax: the rescale for the next key block, or after the last one the normalisation.
  tcgen05::Ring<1> output[Config::kQueryTiles];
  tcgen05::Ring<1> factor_ring[Config::kQueryTiles];
  float factors[Config::kQueryTiles][Config::kTileRows];

  tcgen05::Address tmem;

  TCGEN05_DEVICE void init_barriers() {
    constexpr int kCommit = 1;
    constexpr int kGroup = tcgen05::kWarpgroupThreads;
    constexpr int kIssuerCursors = 2;
    rings.init(kCommit, kCommit);
    board.init((Config::kQueryTiles + 1) * kGroup + kIssuerCursors);
    for (int buffer = 0; buffer < kScoreBuffers; ++buffer) {
      scores_ready[buffer].init(kCommit);
      for (tcgen05::Mbarrier& part : weights_ready[buffer]) part.init(kGroup);
    }
    for (int tile = 0; tile < Config::kQueryTiles; ++tile) {
      output[tile].init(kCommit, kGroup);
      factor_ring[tile].init(kGroup, kGroup);
    }
    tcgen05::fence_mbarrier_init();
  }
};

/// The row of its query tile that the calling thread owns, which is also its TMEM lane.
TCGEN05_DEVICE int own_row() { return static_cast<int>(threadIdx.x % tcgen05::kWarpgroupThreads); }

}  // namespace fmha::detail::sm100
