// Step 7: stream-K, with a fused epilogue: D = gelu(A B^T + bias). It builds on step 4, which
// leaves SMs idle in its last wave. Here the first tiles' steps along K are dealt out evenly, so
// that CTAs share a tile:
//
//     steps   |   tile 0   |   tile 1   |   tile 2   |   tile 3   |
//     CTAs    |      CTA 0      |     CTA 1     |      CTA 2      |
//
// The CTA with a tile's last step owns the tile. The others leave partial sums in global memory
// and raise a flag, and the owner adds them in a fixed order, so every run gives the same bits.

#include <cuda/atomic>

#include "pipeline.cuh"

namespace gemm {
namespace {

// Below this, storing and adding a partial sum would take longer than the MMAs that it saves.
constexpr int kLeastStepsPerCta = 8;
constexpr int kChunk = 64;  // The columns that an epilogue thread holds at a time.

// The steps `begin` to `end` of one tile.
struct Segment {
  int tile, begin, end;
};

struct Schedule {
  int tiles;
  int steps;  // Of each tile.
  int ctas;
  int shared_tiles;  // The first tiles, which are dealt out by steps. The rest fill whole waves.

  // The last wave is joined with the one before it, so that no CTA's share is tiny.
  static Schedule plan(int tiles, int steps) {
    const int ctas = std::min(sm_count(), std::max(tiles, tiles * steps / kLeastStepsPerCta));
    return {tiles, steps, ctas, tiles % ctas == 0 ? 0 : std::min(tiles, tiles % ctas + ctas)};
  }

  // Counts through the shared tiles.
  [[nodiscard]] __device__ int first_step(int cta) const {
    return shared_tiles * steps * cta / ctas;
  }

  // A CTA goes backwards through its share. So it writes its one partial sum first, and needs the
  // others' last. It waits only for lower CTAs, which start no later than it does.
  __device__ void for_each_segment(const auto& work) const {
    const int cta = static_cast<int>(blockIdx.x);
    const int first = first_step(cta);
    int end = first_step(cta + 1);
    for (int whole = shared_tiles + cta; end > first || whole < tiles;) {
      Segment segment{.tile = whole, .begin = 0, .end = steps};
      if (end > first) {
        const int tile = (end - 1) / steps;
        segment = {.tile = tile, .begin = max(first - tile * steps, 0), .end = end - tile * steps};
        end = tile * steps;
      } else {
        whole += ctas;
      }
      work(segment);
    }
  }
};

// A thread's row is spread out, so that the accesses of a warp are contiguous.
struct PartialSum {
  float4 values[kN / 4][kM];
};

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

struct Shared {
  Pipeline pipeline;
  Ring<2> accumulators;  // The MMAs' commit arrives on `full`, and the epilogue on `empty`.
  Address tmem;
};

struct StreamK : Kernel<Shared, kThreads> {
  Arguments in;
  Schedule schedule;
  const float* bias;
  PartialSum* partials;  // One for each CTA.
  int* warps_done;       // For each of those, how many warps have written their rows.

  [[nodiscard]] __device__ Origin origin_of(Segment segment) const {
    return TileScheduler<kM, kN>{in.size}[segment.tile];
  }

  __device__ void load_operands(Pipeline& pipeline) const {
    RingCursor<kStages> at;
    schedule.for_each_segment([&](Segment segment) {
      const Origin origin = origin_of(segment);
      for (int step = segment.begin; step < segment.end; ++step, ++at)
        pipeline.load_stage(at, in, origin, step * kK);
    });
  }

  __device__ void multiply(Shared& shared) const {
    RingCursor<kStages> at;
    RingCursor<2> into;
    schedule.for_each_segment([&](Segment segment) {
      shared.accumulators.wait_empty(into);
      const Accumulator sums{shared.tmem.offset(0, into.stage() * kN)};
      for (int step = segment.begin; step < segment.end; ++step, ++at)
        shared.pipeline.multiply_stage(at, sums, Accumulate{step > segment.begin});
      commit(shared.accumulators.full(into));
      ++into;
    });
  }

  __device__ void store_partial(Accumulator sums) const {
    for (int first = 0; first < kN; first += kChunk) {
      const auto row = layout::load_row<kChunk>(sums, first);
#pragma unroll
      for (int i = 0; i < kChunk; i += 4) {
        partials[blockIdx.x].values[(first + i) / 4][threadIdx.x] = {row[i], row[i + 1], row[i + 2],
                                                                     row[i + 3]};
      }
    }
    __syncwarp();  // One lane's release then covers the stores of all.
    if (elect_one()) Flag(warps_done[blockIdx.x]).fetch_add(1, cuda::memory_order_release);
  }

  // Returns the first CTA that has steps of this tile.
  [[nodiscard]] __device__ int wait_for_partials(Segment segment) const {
    int cta = static_cast<int>(blockIdx.x);
    while (segment.begin > 0 && schedule.first_step(cta) > segment.tile * schedule.steps) {
      const Flag done(warps_done[--cta]);
      while (done.load(cuda::memory_order_acquire) < kM / kWarpThreads) __nanosleep(40);
    }
    __syncwarp();
    return cta;
  }

  __device__ void finish_tile(Accumulator sums, Segment segment) const {
    const int first_cta = wait_for_partials(segment);
    const auto [top, left] = origin_of(segment);
    Bf16* out = in.d + static_cast<std::size_t>(top + threadIdx.x) * in.size.n + left;
    for (int first = 0; first < kN; first += kChunk) {
      auto row = layout::load_row<kChunk>(sums, first);
      for (int cta = first_cta; cta < static_cast<int>(blockIdx.x); ++cta) {
#pragma unroll
        for (int i = 0; i < kChunk; i += 4) {
          const float4 part = partials[cta].values[(first + i) / 4][threadIdx.x];
          row[i] += part.x, row[i + 1] += part.y, row[i + 2] += part.z, row[i + 3] += part.w;
        }
      }
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        const float x = row[i] + bias[left + first + i];
        row[i] = 0.5F * x * (1 + erff(x * 0.70710678F));
      }
#pragma unroll
      for (int i = 0; i < kChunk; i += 8)
        *reinterpret_cast<uint4*>(out + first + i) = layout::pack8<Bf16>(row, i);
    }
  }

  __device__ void epilogue(Shared& shared) const {
    RingCursor<2> from;
    schedule.for_each_segment([&](Segment segment) {
      shared.accumulators.wait_full(from);
      fence_after_thread_sync();
      const Accumulator sums{shared.tmem.offset(0, from.stage() * kN)};
      if (segment.end < schedule.steps) {
        store_partial(sums);
      } else {
        finish_tile(sums, segment);
      }
      fence_before_thread_sync();
      shared.accumulators.empty(from).arrive();
      ++from;
    });
  }

  __device__ void operator()(Shared& shared) const {
    const int warp = warp_index();
    if (warp == 0) alloc<2 * kN>(shared.tmem), relinquish_alloc_permit();
    if (threadIdx.x == 0) {
      shared.pipeline.ring.init(1, 1);
      shared.accumulators.init(1, kWarpgroupThreads);
      fence_mbarrier_init();
    }
    sync_cta();
    if (warp == kProducerWarp) {
      if (elect_one()) load_operands(shared.pipeline);
    } else if (warp == kMmaWarp) {
      if (elect_one()) multiply(shared);
    } else {
      epilogue(shared);
    }
    __syncwarp();
    sync_cta();
    if (warp == 0) dealloc<2 * kN>(shared.tmem);
  }
};

void launch(const Problem& problem) {
  const auto schedule =
      Schedule::plan(TileScheduler<kM, kN>{problem.size}.count(), problem.size.k / kK);
  PartialSum* partials = nullptr;
  check(cudaMallocAsync(&partials, schedule.ctas * (sizeof(PartialSum) + sizeof(int)), nullptr));
  int* flags = reinterpret_cast<int*>(partials + schedule.ctas);
  check(cudaMemsetAsync(flags, 0, schedule.ctas * sizeof(int)));
  const StreamK kernel{{}, arguments_of(problem, kA, kB), schedule, problem.bias, partials, flags};
  const Status launched = tcgen05::launch(kernel, schedule.ctas);
  check(cudaFreeAsync(partials, nullptr));
  check(launched);
}

const bool kAdded = add_step(
    {"stream_k", {kM, kN, kK}, {512, 512, 320}, launch, Format::bf16, Epilogue::bias_gelu});

}  // namespace
}  // namespace gemm
