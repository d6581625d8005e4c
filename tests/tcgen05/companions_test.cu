// Barriers, clusters and launches, which Hopper mostly has too.

#include <gtest/gtest.h>

#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

using support::DeviceBuffer;

std::vector<int> tabulate(int count, const auto& value_of) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = value_of(i);
  return values;
}

// One warp produces squares and another copies them out, through fewer buffers than there are.
template <int kStages>
__global__ void hand_over(int count, int* out) {
  __shared__ Ring<kStages> ring;
  __shared__ int buffers[kStages];
  if (threadIdx.x == 0) ring.init(1, 1);
  __syncthreads();
  const bool produces = warp_index() == 0;
  if (!elect_one()) return;
  RingCursor<kStages> at;
  for (int i = 0; i < count; ++i, ++at) {
    if (produces) {
      ring.wait_empty(at);
      buffers[at.stage()] = i * i;
      ring.full(at).arrive();
    } else {
      ring.wait_full(at);
      out[i] = buffers[at.stage()];
      ring.empty(at).arrive();
    }
  }
}

TEST(Ring, KeepsOrderOverManyLaps) {
  constexpr int kCount = 50;
  for (const auto kernel : {hand_over<1>, hand_over<2>, hand_over<3>}) {
    const DeviceBuffer<int> out(kCount);
    kernel<<<1, 64>>>(kCount, out.data());
    EXPECT_EQ(out.download(), tabulate(kCount, [](int i) { return i * i; }));
  }
}

__global__ void count_arrivals(int* has_ended) {
  __shared__ Mbarrier barrier;
  init_barriers(4, barrier);
  barrier.arrive(2);
  barrier.arrive_if(false);
  barrier.arrive_if(true);
  has_ended[0] = barrier.test_wait(0);
  barrier.arrive();
  has_ended[1] = barrier.try_wait(0);
  has_ended[2] = barrier.test_wait<Scope::cluster>(1);
  barrier.inval();
  init_barriers(1, barrier);
  has_ended[3] = barrier.test_wait(0);
}

TEST(Mbarrier, EndsAPhaseAtItsLastArrival) {
  const DeviceBuffer<int> has_ended(4);
  count_arrivals<<<1, 1>>>(has_ended.data());
  EXPECT_EQ(has_ended.download(), (std::vector{0, 1, 0, 0}));
}

// Each CTA writes into the next one's shared memory, through a ring whose ends are in both.
__global__ void __cluster_dims__(3) pass_on(int count, int* out) {
  __shared__ Ring<2> ring;
  __shared__ int buffers[2];
  const int rank = cluster_rank();
  const int next = (rank + 1) % cluster_size();
  const int previous = (rank + cluster_size() - 1) % cluster_size();
  if (threadIdx.x == 0) ring.init(1, 1), fence_mbarrier_init();
  __syncwarp();
  barrier_cluster_arrive_relaxed();
  barrier_cluster_wait();

  RingCursor<2> at;
  if (threadIdx.x == 0) {
    for (int i = 0; i < count; ++i, ++at) {
      ring.wait_empty<Scope::cluster>(at);
      *mapa(&buffers[at.stage()], next) = 1000 * rank + i;
      const RemoteMbarrier full = ring.full(at).in_cta(next);
      i % 3 == 0 ? full.arrive_expect(0) : full.arrive();
    }
    ring.drain<Scope::cluster>(at);
  } else if (threadIdx.x == kWarpThreads) {
    for (int i = 0; i < count; ++i, ++at) {
      ring.wait_full<Scope::cluster>(at);
      out[rank * count + i] = buffers[at.stage()];
      ring.empty(at).in_cta(previous).arrive();
    }
  }
  __syncwarp();
  barrier_cluster();
}

TEST(Cluster, PassesValuesThroughRemoteBarriers) {
  constexpr int kCount = 20;
  const DeviceBuffer<int> out(3 * kCount);
  pass_on<<<3, 2 * kWarpThreads>>>(kCount, out.data());
  EXPECT_EQ(out.download(),
            tabulate(3 * kCount, [](int i) { return (i / kCount + 2) % 3 * 1000 + i % kCount; }));
}

// The first warpgroup gives the others its registers, and a value for each of their threads.
__global__ void __launch_bounds__(3 * kWarpgroupThreads, 1) with_roles(int* out) {
  __shared__ int values[2 * kWarpgroupThreads];
  const int group = warp_index() / kWarpgroupWarps;
  const auto thread = static_cast<int>(threadIdx.x % kWarpgroupThreads);
  if (group == 0) {
    setmaxnreg_dec<40>();
    for (int other = 1; other <= 2; ++other) {
      values[other * kWarpgroupThreads - 1 - thread] = 3 * thread + other;
      bar_arrive(other, 2 * kWarpgroupThreads);
    }
  } else {
    setmaxnreg_inc<232>();
    bar_sync(group, 2 * kWarpgroupThreads);
    out[threadIdx.x - kWarpgroupThreads] = values[threadIdx.x - kWarpgroupThreads];
  }
}

TEST(Roles, MeetAtNamedBarriersAfterTradingRegisters) {
  const DeviceBuffer<int> out(256);
  with_roles<<<1, 3 * kWarpgroupThreads>>>(out.data());
  EXPECT_EQ(out.download(), tabulate(256, [](int i) { return 3 * (127 - i % 128) + 1 + i / 128; }));
}

// Lets the next kernel start, and only a millisecond later writes what that kernel reads.
__global__ void write_late(int* values) {
  griddep_launch_dependents();
  for (int i = 0; i < 100; ++i) __nanosleep(10'000);
  values[threadIdx.x] = static_cast<int>(threadIdx.x) + 5;
}

__global__ void read_after_waiting(const volatile int* values, int* out) {
  griddep_wait();
  out[threadIdx.x] = 2 * values[threadIdx.x];
}

TEST(DependentLaunch, WaitsForThePreviousKernel) {
  cudaStream_t stream = nullptr;
  support::check(cudaStreamCreate(&stream));
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = 1,
                                  .blockDim = 64,
                                  .dynamicSmemBytes = 0,
                                  .stream = stream,
                                  .attrs = &early,
                                  .numAttrs = 1};
  // The first launch of a kernel loads it, which waits for the device.
  for (int turn = 0; turn < 2; ++turn) {
    const DeviceBuffer<int> values(64);
    const DeviceBuffer<int> out(64);
    write_late<<<1, 64, 0, stream>>>(values.data());
    support::check(cudaLaunchKernelEx(&config, read_after_waiting, values.data(), out.data()));
    EXPECT_EQ(out.download(), tabulate(64, [](int i) { return 2 * i + 10; }));
  }
  support::check(cudaStreamDestroy(stream));
}

// Counts each CTA of the grid once, whether it ran or another took its work over.
template <int kCtas>
__global__ void __cluster_dims__(kCtas)
    steal([[maybe_unused]] int* visits, [[maybe_unused]] int* stolen) {
  if constexpr (kTargetHas<Feature::cluster_launch_control>) {
    __shared__ CancelResponse response;
    __shared__ Mbarrier answered;
    if (threadIdx.x == 0) init_barriers(1, answered);
    Cancelled work{.succeeded = true, .first_cta = {blockIdx.x - cluster_rank(), blockIdx.y, 0}};
    for (int turn = 0; work.succeeded; ++turn) {
      if (threadIdx.x == 0) {
        atomicAdd(&visits[work.first_cta.y * gridDim.x + work.first_cta.x + cluster_rank()], 1);
        if (turn > 0) atomicAdd(stolen, 1);
        answered.arrive_expect(sizeof response);
      }
      __syncwarp();
      barrier_cluster();
      if (threadIdx.x == 0 && cluster_rank() == 0)
        kCtas == 1 ? try_cancel(response, answered) : try_cancel_multicast(response, answered);
      answered.wait<Scope::cluster>(turn % 2);
      work = query_cancel(response);
      fence_proxy_async();
      __syncwarp();
      barrier_cluster();
    }
  }
}

TEST(ClusterLaunchControl, DoesTheWorkOfEachClusterOnce) {
  if (support::sm_version() < 100) GTEST_SKIP() << "cluster launch control needs Blackwell";
  int sms = 0;
  support::check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  const dim3 grid(2 * sms, 40);  // More than fits at once.
  for (const auto kernel : {steal<1>, steal<2>}) {
    const DeviceBuffer<int> visits(std::vector<int>(grid.x * grid.y));
    const DeviceBuffer<int> stolen(std::vector{0});
    kernel<<<grid, kWarpThreads>>>(visits.data(), stolen.data());
    EXPECT_EQ(visits.download(), std::vector<int>(grid.x * grid.y, 1));
    EXPECT_GT(stolen.download()[0], 0);
  }
}

}  // namespace
}  // namespace tcgen05
