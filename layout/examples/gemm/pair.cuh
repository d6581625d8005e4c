// The warp roles of a CTA pair, for steps 5 and 6. Each step defines a Stage, which holds a stage's
// shared memory and gives the tile's extents, the counts of stages and of accumulators, fill() and
// multiply(). A tile is `kBands` bands of 256 rows, each with an MMA and TMEM columns of its own.
#pragma once

#include "parts.cuh"

namespace gemm {

constexpr CtaGroup kPair = CtaGroup::two;
constexpr CtaMask kBothCtas{0b11};
constexpr int kLeader = 0;  // The rank that issues the MMAs, and whose barriers they wait for.
constexpr int kRowsPerCta = 128;
constexpr int kBandRows = 2 * kRowsPerCta;

template <int kN>
using PairAccumulator =
    TmemTile<float, layout::c_fragment({.m = 2 * kRowsPerCta, .n = kN, .cta_group = kPair})>;

// Each epilogue warp sends its rows of D out by TMA, a slab of 64 columns at a time.
constexpr int kSlabColumns = 64;
constexpr auto kSlab = layout::smem_tile<Bf16>(kWarpThreads, kSlabColumns, Major::k);

struct PairArguments : Arguments {
  StoreMap slabs_of_d;
};

inline PairArguments with_map_of_d(const Arguments& in) {
  const auto [m, n, k] = in.size;
  StoreMap map;
  check(encode(layout::tensor_map(kSlab, in.d, {{n, 1}, {m, n}}), map));
  return {in, map};
}

template <class Stage>
struct PairShared {
  Stage stages[Stage::kCount];
  SmemTile<Bf16, kSlab> slabs[kWarpgroupWarps][2];
  // Both CTAs' loads count on the leader's `full`; a commit arrives on each CTA's `empty`.
  Ring<Stage::kCount> operands;
  // A commit arrives on each CTA's `full`; both epilogues arrive on the leader's `empty`.
  Ring<Stage::kAccumulators> accumulators;
  Address tmem;
};

template <class Stage>
using TilesOf = TileScheduler<Stage::kBands * kBandRows, Stage::kN>;

// Calls `work` with the origin of this CTA's half of the first band, in each of the pair's tiles.
template <class Stage>
__device__ void for_each_tile(const Arguments& in, const auto& work) {
  const TilesOf<Stage> tiles{in.size};
  for (int tile = blockIdx.x / 2; tile < tiles.count(); tile += gridDim.x / 2) {
    const Origin origin = tiles[tile];
    work(Origin{.row = origin.row + cluster_rank() * kRowsPerCta, .column = origin.column});
  }
}

template <class Stage>
__device__ void load_tiles(PairShared<Stage>& shared, const auto& in) {
  RingCursor<Stage::kCount> at;
  for_each_tile<Stage>(in, [&](Origin origin) {
    for (int k = 0; k < in.size.k; k += Stage::kK, ++at) {
      shared.operands.template wait_empty<Scope::cluster>(at);
      Mbarrier& full = shared.operands.full(at);
      if (cluster_rank() == kLeader) full.arrive_expect(2 * sizeof(Stage));
      shared.stages[at.stage()].fill(in, origin, k, full.in_cta(kLeader));
    }
  });
  shared.operands.template drain<Scope::cluster>(at);
}

template <class Stage>
__device__ void multiply_tiles(PairShared<Stage>& shared, const Arguments& in, Address tmem) {
  auto& accumulators = shared.accumulators;
  RingCursor<Stage::kCount> at;
  RingCursor<Stage::kAccumulators> into;
  for_each_tile<Stage>(in, [&](Origin) {
    accumulators.template wait_empty<Scope::cluster>(into);
    const Address sums = tmem.offset(0, into.stage() * Stage::kBands * Stage::kN);
    for (int k = 0; k < in.size.k; k += Stage::kK, ++at) {
      shared.operands.template wait_full<Scope::cluster>(at);
      fence_after_thread_sync();
      shared.stages[at.stage()].multiply(sums, Accumulate{k > 0}, tmem, at.stage());
      commit<kPair>(shared.operands.empty(at), kBothCtas);
    }
    commit<kPair>(accumulators.full(into), kBothCtas);
    ++into;
  });
}

// A warp fills one slab while TMA reads its other one.
__device__ inline void store_slab(SmemTile<Bf16, kSlab>& slab,
                                  const layout::Row<kSlabColumns>& values, const StoreMap& map,
                                  Origin origin) {
  if (lane_index() == 0) bulk_wait_group_read<1>();
  __syncwarp();
  store_row(slab, values);
  __syncwarp();
  if (lane_index() == 0) {
    store(slab, map, Coordinates{origin.column, origin.row});
    bulk_commit_group();
  }
}

template <class Stage>
__device__ void epilogue(PairShared<Stage>& shared, const PairArguments& in, Address tmem) {
  constexpr int kN = Stage::kN;
  constexpr int kColumns = Stage::kBands * kN;
  const int warp = warp_index();
  RingCursor<Stage::kAccumulators> from;
  for_each_tile<Stage>(in, [&](Origin origin) {
    shared.accumulators.template wait_full<Scope::cluster>(from);
    fence_after_thread_sync();
    // With two slabs at a time, the last two wait for their buffers in registers, and not in TMEM.
    for (int first = 0; first < kColumns; first += 2 * kSlabColumns) {
      const PairAccumulator<2 * kSlabColumns> sums{tmem.offset(0, from.stage() * kColumns + first)};
      const auto values = layout::load_row(sums);
      if (first + 2 * kSlabColumns == kColumns) {
        fence_before_thread_sync();
        // Only TMEM is handed back, so the arrival need not wait for the stores to D.
        shared.accumulators.empty(from).in_cta(kLeader).arrive_relaxed();
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int column = i * kSlabColumns;
        store_slab(shared.slabs[warp][i], values.template part<kSlabColumns>(column), in.slabs_of_d,
                   {.row = origin.row + first / kN * kBandRows + warp * kWarpThreads,
                    .column = origin.column + first % kN + column});
      }
      __syncwarp();
    }
    ++from;
  });
  if (lane_index() == 0) bulk_wait_group_read();
}

template <class Stage, class Parameters>
__global__ void __cluster_dims__(2) __launch_bounds__(kThreads)
    paired(const __grid_constant__ Parameters in) {
  auto& shared = shared_memory<PairShared<Stage>>();
  const int warp = warp_index();
  if (threadIdx.x == 0) {
    shared.operands.init(1, 1);
    shared.accumulators.init(1, 2 * kWarpgroupThreads);
    fence_mbarrier_init();
  }
  __syncwarp();
  sync_cluster();  // The peer must have started before the pair allocates.
  if (warp == 0) alloc<kTmemColumns, kPair>(shared.tmem), relinquish_alloc_permit<kPair>();
  sync_cluster();  // The leader's MMAs write the peer's columns too.
  const Address tmem = shared.tmem;

  if (warp == kProducerWarp) {
    if (elect_one()) load_tiles(shared, in);
  } else if (warp == kMmaWarp) {
    if (cluster_rank() == kLeader && elect_one()) multiply_tiles(shared, in, tmem);
  } else {
    epilogue(shared, in, tmem);
  }
  __syncwarp();
  sync_cluster();  // Neither CTA may free its columns or exit while the other needs it.
  if (warp == 0) dealloc<kTmemColumns, kPair>(tmem);
}

template <class Stage, class Parameters>
void launch_pairs(const Parameters& in) {
  const int ctas = TilesOf<Stage>{in.size}.persistent_grid(2);
  launch_with<PairShared<Stage>>(paired<Stage, Parameters>, ctas, kThreads, in);
}

}  // namespace gemm
