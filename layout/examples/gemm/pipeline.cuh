// A ring of stages between the producer and the MMA warp, for steps 3, 4 and 7.
#pragma once

#include "parts.cuh"

namespace gemm {

constexpr int kM = 128, kN = 256, kK = 64, kStages = 4;
constexpr auto kA = layout::smem_tile<Bf16>(kM, kK, Major::k);
constexpr auto kB = layout::smem_tile<Bf16>(kN, kK, Major::k);
using Accumulator = TmemTile<float, layout::c_fragment({.m = kM, .n = kN})>;

struct Pipeline {
  struct Stage {
    SmemTile<Bf16, kA> a;
    SmemTile<Bf16, kB> b;
  };

  Stage stages[kStages];
  Ring<kStages> ring;  // TMA arrives on `full`, and the MMAs' commit on `empty`.

  __device__ void load_stage(RingCursor<kStages> at, const Arguments& in, Origin origin, int k) {
    auto& [a, b] = stages[at.stage()];
    ring.wait_empty(at);
    ring.full(at).arrive_expect(sizeof(Stage));
    load(a, in.a, ring.full(at), Coordinates{k, origin.row});
    load(b, in.b, ring.full(at), Coordinates{k, origin.column});
  }

  // MMAs into one accumulator run in order, so this thread never waits for them.
  __device__ void multiply_stage(RingCursor<kStages> at, Accumulator sums, Accumulate accumulate) {
    const auto& [a, b] = stages[at.stage()];
    ring.wait_full(at);
    fence_after_thread_sync();
    mma(sums, a, b, accumulate);
    commit(ring.empty(at));
  }

  __device__ void load_tile(RingCursor<kStages>& at, const Arguments& in, Origin origin) {
    for (int k = 0; k < in.size.k; k += kK, ++at) load_stage(at, in, origin, k);
  }

  __device__ void multiply_tile(RingCursor<kStages>& at, const Arguments& in, Accumulator sums) {
    for (int k = 0; k < in.size.k; k += kK, ++at) multiply_stage(at, sums, Accumulate{k > 0});
  }
};

}  // namespace gemm
