// Step 3: a pipeline with warp specialisation. A producer warp loads ahead into a ring of stages
// while another warp issues MMAs, so the tensor core no longer waits for memory. pipeline.cuh has
// the ring.

#include "pipeline.cuh"

namespace gemm {
namespace {

struct Shared {
  Pipeline pipeline;
  Mbarrier summed;
  Address tmem;
};

__global__ void __launch_bounds__(kThreads) pipelined(const __grid_constant__ Arguments in) {
  auto& shared = shared_memory<Shared>();
  const Origin origin = TileScheduler<kM, kN>{in.size}[blockIdx.x];
  const int warp = warp_index();
  if (warp == 0) alloc<kN>(shared.tmem), relinquish_alloc_permit();
  if (threadIdx.x == 0) shared.pipeline.ring.init(1, 1), init_barriers(1, shared.summed);
  sync_cta();
  const Accumulator sums{shared.tmem};

  RingCursor<kStages> at;
  if (warp == kProducerWarp) {
    if (elect_one()) shared.pipeline.load_tile(at, in, origin);
  } else if (warp == kMmaWarp) {
    if (elect_one()) shared.pipeline.multiply_tile(at, in, sums), commit(shared.summed);
  } else {
    shared.summed.wait(0);
    fence_after_thread_sync();
    store_accumulator(sums, in, origin);
  }
  __syncwarp();
  sync_cta();
  if (warp == 0) dealloc<kN>(sums.base);
}

void launch(const Problem& problem) {
  launch_with<Shared>(pipelined, TileScheduler<kM, kN>{problem.size}.count(), kThreads,
                      arguments_of(problem, kA, kB));
}

const bool kAdded = add_step({"pipeline", {kM, kN, kK}, {256, 512, 576}, launch});

}  // namespace
}  // namespace gemm
