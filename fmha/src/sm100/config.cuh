#pragma once

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "problem/config.cuh"

// A step is one query tile against one key block. Steps use the two score buffers in turn: with two
// query tiles each has its own, and a single tile uses both. Either way the tensor core has one
// step's MMAs to run while another step is in its softmax.
namespace fmha::detail::sm100 {

inline constexpr int kScoreBuffers = 2;
/// P is handed over in parts, so that P V can start before the last exponential.
inline constexpr int kWeightParts = 2;

// These are chosen by what fits, since none has been timed.
inline constexpr KernelShape kDim64{
    .head_dim = 64, .query_tiles = 2, .key_tile = 128, .kv_stages = 3, .polynomial_pairs = 2};
inline constexpr KernelShape kDim128{
    .head_dim = 128, .query_tiles = 2, .key_tile = 128, .polynomial_pairs = 2};
// Two outputs would fill TMEM, and two stages of 128 keys would not fit in shared memory.
inline constexpr KernelShape kDim256{.head_dim = 256, .query_tiles = 1, .key_tile = 64};

template <class Types, KernelShape kShape, PStorage kStorage = PStorage::tmem>
struct Config : CommonConfig<Types, kShape, tcgen05::kTmemLanes> {
  using Element = typename Types::Element;
  static_assert(kShape.ctas == 1, "the barriers and the MMAs serve one CTA");
  static constexpr bool kWeightsInTmem = kStorage == PStorage::tmem;
  static constexpr int kPartKeys = kShape.key_tile / kWeightParts;

  // Warpgroups: a softmax for each query tile, the correction, then the producers and the MMA
  // issuer.
  static constexpr int kCorrectionGroup = kShape.query_tiles;
  static constexpr int kThreads = (kShape.query_tiles + 2) * tcgen05::kWarpgroupThreads;
  static constexpr int kSoftmaxRegisters = 192;
  // With P in shared memory, the correction's loop would spill if it had only its half of the rest.
  static constexpr int kLent = kWeightsInTmem ? 0 : 8;
  static constexpr int kCorrectionRegisters = kShape.query_tiles == 2 ? 64 + kLent : 128;
  static constexpr int kIssuerRegisters = kShape.query_tiles == 2 ? 64 - kLent : 128;
  static_assert(kShape.query_tiles * kSoftmaxRegisters + kCorrectionRegisters + kIssuerRegisters <=
                    tcgen05::register_pool(kThreads),
                "setmaxnreg would wait for ever");

  // TMEM holds the score buffers, then the outputs. P overwrites the start of its scores.
  static constexpr auto kS = layout::c_fragment({.m = tcgen05::kTmemLanes, .n = kShape.key_tile});
  static constexpr auto kP = layout::p_fragment(
      {.m = tcgen05::kTmemLanes, .n = kShape.key_tile, .type = tcgen05::kTypeOf<Element>});
  static constexpr auto kO = layout::c_fragment({.m = tcgen05::kTmemLanes,
                                                 .n = kShape.value_slice,
                                                 .column = kScoreBuffers * kS.column_count});
  static constexpr int kScoreColumns = kS.column_count;
  static constexpr int kOutputColumns = kO.column_count;
  static_assert(kShape.query_tiles == 1 || kShape.query_tiles == kScoreBuffers);
  static_assert(kO.first_column + kShape.query_tiles * kOutputColumns <= tcgen05::kTmemColumns,
                "the scores and outputs do not fit in TMEM");

  static constexpr auto kSharedP =
      layout::smem_tile<Element>(tcgen05::kTmemLanes, kShape.key_tile, layout::Major::k);
};

/// The tiles in a CTA's tensor memory. The CTA allocates all the columns, so they begin at address
/// 0, and every address is a constant.
template <class K>
struct Tmem {
  TCGEN05_DEVICE static auto scores(int buffer) {
    return layout::TmemTile<float, K::kS>{column(buffer * K::kScoreColumns)};
  }
  TCGEN05_DEVICE static auto weights(int buffer) {
    return layout::TmemTile<typename K::Element, K::kP>{scores(buffer).base};
  }
  TCGEN05_DEVICE static auto output(int tile) {
    return layout::TmemTile<float, K::kO>{column(tile * K::kOutputColumns)};
  }

 private:
  TCGEN05_DEVICE static tcgen05::Address column(int index) {
    return tcgen05::Address{}.offset(0, index);
  }
};

/// Counts key blocks, and knows the score buffer of each of their steps.
template <class K>
struct ScoreCursor : tcgen05::RingCursor<kScoreBuffers / K::kQueryTiles> {
  [[nodiscard]] TCGEN05_DEVICE int buffer(int tile) const {
    return this->stage() * K::kQueryTiles + tile;
  }
};

/// The row of its query tile that the calling thread owns, which is also its TMEM lane.
TCGEN05_DEVICE int own_row() { return static_cast<int>(threadIdx.x % tcgen05::kWarpgroupThreads); }

}  // namespace fmha::detail::sm100
