// Step 4: persistent, with an overlapped epilogue. Each CTA loops over many tiles. TMEM holds two
// accumulators, so the epilogue stores one while the MMAs fill the other.

#include "pipeline.cuh"

namespace gemm {
namespace {

struct Shared {
  Pipeline pipeline;
  Ring<2> accumulators;  // The MMAs' commit arrives on `full`, and the epilogue on `empty`.
  Address tmem;
};

// Every role takes the same tiles in the same order. A cursor is never reset between tiles,
// because its barriers keep their phases.
__device__ void for_each_tile(const Arguments& in, const auto& work) {
  const TileScheduler<kM, kN> tiles{in.size};
  for (int tile = blockIdx.x; tile < tiles.count(); tile += gridDim.x) work(tiles[tile]);
}

__device__ void load_operands(Shared& shared, const Arguments& in) {
  RingCursor<kStages> at;
  for_each_tile(in, [&](Origin origin) { shared.pipeline.load_tile(at, in, origin); });
}

__device__ void multiply(Shared& shared, const Arguments& in, Address tmem) {
  RingCursor<kStages> at;
  RingCursor<2> into;
  for_each_tile(in, [&](Origin) {
    shared.accumulators.wait_empty(into);
    fence_after_thread_sync();
    shared.pipeline.multiply_tile(at, in, Accumulator{tmem.offset(0, into.stage() * kN)});
    commit(shared.accumulators.full(into));
    ++into;
  });
}

__device__ void epilogue(Shared& shared, const Arguments& in, Address tmem) {
  RingCursor<2> from;
  for_each_tile(in, [&](Origin origin) {
    shared.accumulators.wait_full(from);
    fence_after_thread_sync();
    store_accumulator(Accumulator{tmem.offset(0, from.stage() * kN)}, in, origin);
    fence_before_thread_sync();
    shared.accumulators.empty(from).arrive();
    ++from;
  });
}

__global__ void __launch_bounds__(kThreads) persistent(const __grid_constant__ Arguments in) {
  auto& shared = shared_memory<Shared>();
  const int warp = warp_index();
  if (warp == 0) alloc<2 * kN>(shared.tmem), relinquish_alloc_permit();
  if (threadIdx.x == 0) {
    shared.pipeline.ring.init(1, 1);
    shared.accumulators.init(1, kWarpgroupThreads);
    fence_mbarrier_init();
  }
  sync_cta();
  const Address tmem = shared.tmem;

  if (warp == kProducerWarp) {
    if (elect_one()) load_operands(shared, in);
  } else if (warp == kMmaWarp) {
    if (elect_one()) multiply(shared, in, tmem);
  } else {
    epilogue(shared, in, tmem);
  }
  __syncwarp();
  sync_cta();
  if (warp == 0) dealloc<2 * kN>(tmem);
}

void launch(const Problem& problem) {
  launch_with<Shared>(persistent, TileScheduler<kM, kN>{problem.size}.persistent_grid(1), kThreads,
                      arguments_of(problem, kA, kB));
}

const bool kAdded = add_step({"persistent", {kM, kN, kK}, {512, 512, 320}, launch});

}  // namespace
}  // namespace gemm
