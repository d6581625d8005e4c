#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <layout/layout.hpp>

#include "common/kv_loader.cuh"
#include "common/schedule.hpp"

namespace fmha::detail {

/// The choices that shape a kernel of either architecture.
struct KernelShape {
  int head_dim;                // Narrower heads are padded with zeros by TMA.
  int value_slice = head_dim;  // A wider V takes several passes.
  int query_tiles;             // Each has a warpgroup for its softmax.
  int key_tile;
  int q_stages = 1;
  int kv_stages = 2;
  int polynomial_pairs = 0;  // Of every 8 pairs of exponentials, those that the FMA units compute.
  layout::CtaGroup cta_group = layout::CtaGroup::one;
};

/// What the warpgroups' `setmaxnreg` counts may add up to. A CTA starts with as many registers for
/// each thread as fit in an SM, in steps of 8.
constexpr int register_pool(int threads) {
  return 65536 / threads / 8 * 8 * (threads / tcgen05::kWarpgroupThreads);
}

/// What follows from those choices. `kRows` is the height of one query tile.
template <class ElementType, KernelShape kShape, int kRows, class KvLoaderType = DenseKvLoader>
struct CommonConfig {
  using Element = ElementType;
  using KvLoader = KvLoaderType;

  static constexpr int kQueryTiles = kShape.query_tiles;
  static constexpr int kTileRows = kRows;
  static constexpr int kKeyTile = kShape.key_tile;
  static constexpr int kValueSlice = kShape.value_slice;
  static constexpr int kQStages = kShape.q_stages;
  static constexpr int kKvStages = kShape.kv_stages;
  static constexpr int kPolynomialPairs = kShape.polynomial_pairs;
  static constexpr layout::CtaGroup kCtaGroup = kShape.cta_group;
  static_assert(kCtaGroup == layout::CtaGroup::one, "the loaders and barriers serve one CTA");

  static constexpr Tiling kTiling{
      .rows = kQueryTiles * kRows, .keys = kKeyTile, .value_slice = kValueSlice};
  static constexpr auto kQ = layout::smem_tile<Element>(kRows, kShape.head_dim, layout::Major::k);
  static constexpr auto kK =
      layout::smem_tile<Element>(kKeyTile, kShape.head_dim, layout::Major::k);
  static constexpr auto kV = layout::smem_tile<Element>(kValueSlice, kKeyTile, layout::Major::mn);
};

}  // namespace fmha::detail
