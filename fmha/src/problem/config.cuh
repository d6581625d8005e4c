#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <layout/layout.hpp>
#include <tcgen05/threads.cuh>

#include "problem/call.hpp"

namespace fmha::detail {

/// The choices that shape a kernel of either architecture.
struct KernelShape {
  int head_dim;                // Narrower heads are padded with zeros by TMA.
  int value_slice = head_dim;  // A wider V takes several passes, in the general form.
  int query_tiles;             // Each has a warpgroup for its softmax.
  int key_tile;
  int q_stages = 1;
  int kv_stages = 2;
  int ctas = 1;  // That share a unit of the dense form, each with `head_dim` of its columns.
  int staged_columns = 0;    // Of the output, that pass through shared memory at a time.
  int polynomial_pairs = 0;  // Of every 8 pairs of exponentials, those that the FMA units compute.
  layout::CtaGroup cta_group = layout::CtaGroup::one;
};

// Named barriers. 0 is that of __syncthreads().
inline constexpr int kConclusionBarrier = 1;
inline constexpr int kFirstFreeBarrier = 2;

/// What the warpgroups' `setmaxnreg` counts may add up to. A CTA starts with as many registers for
/// each thread as fit in an SM, in steps of 8.
constexpr int register_pool(int threads) {
  return 65536 / threads / 8 * 8 * (threads / tcgen05::kWarpgroupThreads);
}

/// What follows from those choices. `kRows` is the height of one query tile.
template <class ElementType, KernelShape kShape, int kRows>
struct CommonConfig {
  using Element = ElementType;

  static constexpr int kQueryTiles = kShape.query_tiles;
  static constexpr int kTileRows = kRows;
  static constexpr int kHeadDim = kShape.head_dim;
  static constexpr int kKeyTile = kShape.key_tile;
  static constexpr int kValueSlice = kShape.value_slice;
  static constexpr int kQStages = kShape.q_stages;
  static constexpr int kKvStages = kShape.kv_stages;
  static constexpr int kCtas = kShape.ctas;
  static constexpr int kStagedColumns = kShape.staged_columns;
  static constexpr int kPolynomialPairs = kShape.polynomial_pairs;
  static constexpr layout::CtaGroup kCtaGroup = kShape.cta_group;
  static_assert(kCtaGroup == layout::CtaGroup::one, "the loaders and barriers serve one CTA");

  static constexpr Tiling kTiling{
      .tile_rows = kRows, .tiles = kQueryTiles, .keys = kKeyTile, .value_slice = kValueSlice};
  static constexpr auto kQ = layout::smem_tile<Element>(kRows, kShape.head_dim, layout::Major::k);
  static constexpr auto kK =
      layout::smem_tile<Element>(kKeyTile, kShape.head_dim, layout::Major::k);
  static constexpr auto kV = layout::smem_tile<Element>(kValueSlice, kKeyTile, layout::Major::mn);
};

/// Chooses among an architecture's kernels of one form.
template <template <class, class> class Entry, template <class> class FormOf>
struct Chooser {
  const Arguments& arguments;

  /// That of a shape, for the arguments' type.
  template <template <class> class Config>
  [[nodiscard]] Kernel of() const {
    return {.tiling = Config<__half>::kTiling,
            .launch =
                arguments.q.type == Type::bf16 ? run<Config<__nv_bfloat16>> : run<Config<__half>>};
  }

  template <class Config>
  static Status run(const Call& call) {
    using Chosen = Entry<Config, FormOf<Config>>;
    return FormOf<Config>::launch(Chosen::kKernel, Chosen::kSharedBytes, call);
  }
};

/// A kernel's name cannot hold a struct's value, so each shape gets a type of its own.
#define FMHA_CONFIG(name, ...) \
  template <class Element>     \
  struct name : Config<Element, __VA_ARGS__> {}

}  // namespace fmha::detail
