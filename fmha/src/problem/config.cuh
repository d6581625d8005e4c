#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <limits>

#include <layout/layout.hpp>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/threads.cuh>

#include "problem/tiling.hpp"
#include "problem/types.hpp"

namespace fmha::detail {

/// The choices that shape a kernel of either architecture.
struct KernelShape {
  int head_dim;  // Of one CTA. TMA pads narrower heads with zeros.
  int value_slice = head_dim;
  int query_tiles;  // Each has a warpgroup for its softmax.
  int key_tile;
  int q_stages = 1;
  int kv_stages = 2;
  int ctas = 1;              // With 2, a cluster splits the head dim,
  bool is_pair = false;      // or else it splits the queries, and each MMA spans both CTAs.
  int staged_columns = 0;    // Of the output, that pass through shared memory at a time.
  int polynomial_pairs = 0;  // Of every 8 pairs of exponentials, those that the FMA units compute.
  int ctas_per_sm = 1;
  int converter_stages = 0;  // If not 0, a last warpgroup converts the blocks that TMA has loaded.
};

/// Decoding has few rows and waits for DRAM, so one query tile makes room for deeper rings. The key
/// blocks stay as they are, which keeps a row's bits the same.
constexpr KernelShape for_decoding(KernelShape shape, int kv_stages) {
  shape.query_tiles = 1;
  shape.kv_stages = kv_stages;
  shape.staged_columns = 0;
  return shape;
}

/// Calls `use.template operator()<Half>()` with the 16-bit type of an output or a bias.
template <class Types>
TCGEN05_DEVICE void with_half_type(bool is_fp16, const auto& use) {
  if constexpr (!Types::kTakesEitherHalf) {
    use.template operator()<typename Types::Half>();
  } else if (is_fp16) {
    use.template operator()<__half>();
  } else {
    use.template operator()<__nv_bfloat16>();
  }
}

// Named barriers. 0 is that of __syncthreads().
inline constexpr int kCombineBarrier = 1;
inline constexpr int kFirstFreeBarrier = 2;

/// What follows from those choices. `kRows` is the height of one query tile.
template <class NumberTypes, KernelShape kShape, int kRows>
struct CommonConfig {
  using Types = NumberTypes;
  using Element = typename Types::Element;
  using Value = typename Types::Value;
  using Half = typename Types::Half;

  static constexpr int kQueryTiles = kShape.query_tiles;
  static constexpr int kTileRows = kRows;
  static constexpr int kHeadDim = kShape.head_dim;
  static constexpr int kKeyTile = kShape.key_tile;
  static constexpr int kValueSlice = kShape.value_slice;
  static constexpr int kQStages = kShape.q_stages;
  static constexpr int kKvStages = kShape.kv_stages;
  static constexpr int kConverterStages = kShape.converter_stages;
  static constexpr int kConverterGroups = kConverterStages > 0 ? 1 : 0;
  static constexpr int kCtas = kShape.ctas;
  static constexpr bool kIsPair = kShape.is_pair;
  static constexpr int kPairCtas = kIsPair ? 2 : 1;
  /// Of the waits that a pair's other CTA may end.
  static constexpr auto kScope = kIsPair ? tcgen05::Scope::cluster : tcgen05::Scope::cta;
  static constexpr int kStagedColumns = kShape.staged_columns;
  static constexpr int kPolynomialPairs = kShape.polynomial_pairs;
  /// Beyond so many waves, equal work tiles too go to whichever CTA is free first.
  static constexpr int kMostFixedWaves = std::numeric_limits<int>::max();
  static constexpr int kSegmentBlocks = Types::kSegmentKeys / kKeyTile;

  static constexpr Tiling kTiling{.tile_rows = kRows,
                                  .tiles = kPairCtas * kQueryTiles,
                                  .keys = kKeyTile,
                                  .head_dim = kCtas / kPairCtas * kHeadDim,
                                  .value_slice = kCtas / kPairCtas * kValueSlice,
                                  .ctas = kCtas,
                                  .ctas_per_sm = kShape.ctas_per_sm};
  static constexpr auto kQ = layout::smem_tile<Element>(kRows, kHeadDim, layout::Major::k);
  // Each CTA of a pair holds half of a block's keys, and half of its values' columns.
  static constexpr auto kK =
      layout::smem_tile<Element>(kKeyTile / kPairCtas, kHeadDim, layout::Major::k);
  static constexpr auto kV =
      layout::smem_tile<Value>(kValueSlice / kPairCtas, kKeyTile, layout::Major::mn);

  /// The CTAs that share a work tile are neighbours in the grid.
  TCGEN05_DEVICE static int cluster_index() { return static_cast<int>(blockIdx.x / kCtas); }
  TCGEN05_DEVICE static int cta_rank() { return static_cast<int>(blockIdx.x % kCtas); }
  /// Where this CTA's share of Q's and K's columns begins.
  TCGEN05_DEVICE static int first_column() { return kIsPair ? 0 : cta_rank() * kHeadDim; }
  /// 1 in the second CTA of a pair, and otherwise 0.
  TCGEN05_DEVICE static int pair_rank() { return kIsPair ? cta_rank() : 0; }
};

}  // namespace fmha::detail
