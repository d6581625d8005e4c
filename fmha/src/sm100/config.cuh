#pragma once

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "problem/config.cuh"

// A step is one query tile against one key block. All steps share one buffer for their scores,
// which a softmax frees as soon as it has loaded them. They use two buffers for P in turn: with two
// query tiles each has its own, and a single tile uses both.
namespace fmha::detail::sm100 {

// These are chosen by what fits and by the profiler's model. None has been timed on a card.
inline constexpr KernelShape kDim64{
    .head_dim = 64, .query_tiles = 2, .key_tile = 128, .kv_stages = 3, .polynomial_pairs = 2};
inline constexpr KernelShape kDim128{.head_dim = 128,
                                     .query_tiles = 2,
                                     .key_tile = 128,
                                     .staged_columns = 64,
                                     .polynomial_pairs = 2};
// Two outputs would fill TMEM, and two stages of 128 keys would not fit in shared memory.
inline constexpr KernelShape kDim256{.head_dim = 256, .query_tiles = 1, .key_tile = 64};

template <class Types, KernelShape kShape, PStorage kStorage = PStorage::tmem>
struct Config : CommonConfig<Types, kShape, tcgen05::kTmemLanes> {
  using Value = typename Types::Value;
  static_assert(kShape.ctas == (kShape.is_pair ? 2 : 1), "only a pair's CTAs work together");
  static constexpr auto kGroup = static_cast<tcgen05::CtaGroup>(kShape.ctas);
  static constexpr bool kWeightsInTmem = kStorage == PStorage::tmem;
  /// Such a kernel has roles of its own, in fp8/sm100.
  static constexpr bool kWeightsAreE4m3 = tcgen05::kTypeOf<Value> == tcgen05::Type::e4m3;
  static constexpr int kIssuerThreads = kWeightsAreE4m3 ? tcgen05::kWarpThreads : 1;

  // Warpgroups: a softmax for each query tile, the correction, the producers and the MMA issuer,
  // and then the converter if there is one.
  static constexpr int kCorrectionGroup = kShape.query_tiles;
  static constexpr bool kConverts = kShape.converter_stages > 0;
  static constexpr int kThreads =
      (kShape.query_tiles + (kConverts ? 3 : 2)) * tcgen05::kWarpgroupThreads;
  // With P in shared memory, the other roles' loops need more registers for its addresses.
  static constexpr int kLent = kWeightsInTmem ? 0 : 8;
  static constexpr int kSoftmaxRegisters = kShape.query_tiles == 2 ? 192 - kLent : 240;
  static constexpr int kCorrectionRegisters = kShape.query_tiles == 2 ? 64 + kLent : 128;
  static constexpr int kConverterRegisters = kConverts ? 64 : 0;
  static constexpr int kIssuerRegisters = kCorrectionRegisters - kConverterRegisters;
  static_assert(kShape.query_tiles * kSoftmaxRegisters + kCorrectionRegisters + kIssuerRegisters +
                        kConverterRegisters <=
                    tcgen05::register_pool(kThreads),
                "setmaxnreg would wait for ever");

  // e4m3 has room for a third buffer of P; see fp8/sm100/weight_buffers.cuh.
  static constexpr int kWeightBuffers = kWeightsAreE4m3 ? 3 : 2;

  // TMEM holds the scores, the buffers of P, and then the outputs.
  static constexpr int kM = kShape.ctas * tcgen05::kTmemLanes;
  static constexpr auto kS =
      layout::c_fragment({.m = kM, .n = kShape.key_tile, .cta_group = kGroup});
  static constexpr auto kP = layout::p_fragment({.m = kM,
                                                 .n = kShape.key_tile,
                                                 .type = tcgen05::kTypeOf<Value>,
                                                 .column = kS.end_column(),
                                                 .cta_group = kGroup});
  static constexpr auto kO =
      layout::c_fragment({.m = kM,
                          .n = kShape.value_slice,
                          .column = kP.first_column + kWeightBuffers * kP.column_count,
                          .cta_group = kGroup});
  static constexpr int kWeightColumns = kP.column_count;
  static constexpr int kOutputColumns = kO.column_count;
  static_assert(kShape.query_tiles == 1 || kShape.query_tiles == 2);
  static_assert(kO.first_column + kShape.query_tiles * kOutputColumns <= tcgen05::kTmemColumns,
                "the scores and outputs do not fit in TMEM");

  /// What one warp stages of the output.
  static constexpr layout::SmemLayout stage_layout() {
    return layout::smem_tile<typename Types::Half>(tcgen05::kWarpThreads, kShape.staged_columns,
                                                   layout::Major::k);
  }
  static constexpr auto kSharedP =
      layout::smem_tile<Value>(tcgen05::kTmemLanes, kShape.key_tile, layout::Major::k);
};

/// The tiles in a CTA's tensor memory. The CTA allocates all the columns, so they begin at address
/// 0, and every address is a constant.
template <class K>
struct Tmem {
  TCGEN05_DEVICE static auto scores() { return layout::TmemTile<float, K::kS>{column(0)}; }
  TCGEN05_DEVICE static auto weights(int buffer) {
    return layout::TmemTile<typename K::Value, K::kP>{column(buffer * K::kWeightColumns)};
  }
  TCGEN05_DEVICE static auto output(int tile) {
    return layout::TmemTile<float, K::kO>{column(tile * K::kOutputColumns)};
  }

 private:
  TCGEN05_DEVICE static tcgen05::Address column(int index) {
    return tcgen05::Address{}.offset(0, index);
  }
};

/// In e4m3 an output begins as zeros, since a softmax group may add to it before the first P V.
/// Called by a whole warp, for its rows.
template <class K>
TCGEN05_DEVICE void clear_output(int tile) {
  constexpr int kChunk = 32;
  const std::uint32_t zeros[kChunk] = {};
  const int first_lane =
      static_cast<int>(threadIdx.x % tcgen05::kTmemLanes) - tcgen05::lane_index();
#pragma unroll
  for (int column = 0; column < K::kValueSlice; column += kChunk)
    tcgen05::st<tcgen05::Shape::k32x32b>(
        Tmem<K>::output(tile).address(column).offset(first_lane, 0), zeros);
  tcgen05::wait_st();
}

/// Counts key blocks, and knows the buffer of P for each of their steps.
template <class K>
struct BlockCursor : tcgen05::RingCursor<K::kWeightBuffers / K::kQueryTiles> {
  [[nodiscard]] TCGEN05_DEVICE int buffer(int tile) const {
    return this->stage() * K::kQueryTiles + tile;
  }
};

/// The row of its query tile that the calling thread owns, which is also its TMEM lane.
TCGEN05_DEVICE int own_row() { return static_cast<int>(threadIdx.x % tcgen05::kWarpgroupThreads); }

}  // namespace fmha::detail::sm100
