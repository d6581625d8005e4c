// Barriers, clusters and launches, which Hopper mostly has too.

#include <gmock/gmock.h>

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

struct Inbox {
  int padding[20000];  // Beyond the 48 KiB that a kernel gets without asking.
  int4 quads[kWarpThreads];
  int2 pairs[kWarpThreads];
  int singles[kWarpThreads];
  Ring<1> ring;  // `full` is about this inbox, and `empty` about the peer's.
};

// Twice, each lane sends seven numbers to the mirrored lane of the other CTA.
__global__ void exchange(int* out) {
  auto& inbox = shared_memory<Inbox>();
  const int peer = cluster_rank() ^ 1;
  const int lane = lane_index();
  if (lane == 0) inbox.ring.init(1, 1), fence_mbarrier_init();
  __syncwarp();
  barrier_cluster();
  RingCursor<1> at;
  for (int turn = 0; turn < 2; ++turn, ++at) {
    if (lane == 0) inbox.ring.full(at).arrive_expect(7 * sizeof(int) * kWarpThreads);
    inbox.ring.wait_empty<Scope::cluster>(at);
    const int first = 7 * ((2 * turn + peer) * kWarpThreads + 31 - lane);
    const RemoteMbarrier sent = inbox.ring.full(at).in_cta(peer);
    st_async(mapa_shared(&inbox.quads[31 - lane], peer), {first, first + 1, first + 2, first + 3},
             sent);
    st_async(mapa_shared(&inbox.pairs[31 - lane], peer), {first + 4, first + 5}, sent);
    st_async(mapa_shared(&inbox.singles[31 - lane], peer), first + 6, sent);

    inbox.ring.wait_full<Scope::cluster>(at);
    const int4 quad = inbox.quads[lane];
    const int2 pair = inbox.pairs[lane];
    int* next = out + 7 * ((2 * turn + cluster_rank()) * kWarpThreads + lane);
    for (const int value : {quad.x, quad.y, quad.z, quad.w, pair.x, pair.y, inbox.singles[lane]})
      *next++ = value;
    __syncwarp();
    fence_release_shared();
    if (lane == 0) inbox.ring.empty(at).in_cta(peer).arrive_relaxed();
  }
  inbox.ring.drain<Scope::cluster>(at);
}

TEST(Cluster, SendsRegistersToAPeer) {
  constexpr int kCount = 7 * 4 * kWarpThreads;
  const DeviceBuffer<int> out(kCount);
  const Status status = launch(
      exchange, {.grid = 2, .block = 32, .shared_bytes = sizeof(Inbox), .cluster = 2}, out.data());
  ASSERT_TRUE(status.ok()) << status.message();
  EXPECT_EQ(out.download(), tabulate(kCount, [](int i) { return i; }));
}

TEST(Launch, ReturnsItsErrorAndLeavesNoneBehind) {
  const auto message = [](const LaunchConfig& config) {
    const Status status = launch(exchange, config, nullptr);
    EXPECT_EQ(status.code(), Status::Code::cuda_error);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    return status.message();
  };
  EXPECT_THAT(message({.shared_bytes = kMaxSharedBytes + 1}), testing::HasSubstr("232449 bytes"));
  EXPECT_THAT(message({.block = 2048}), testing::StartsWith("cannot launch a kernel: "));
}

static_assert(register_pool(384) == 3 * 168 && register_pool(512) == 512);
static_assert(register_pool(128) == 256 && register_pool(256, 2) == 256);

// Stores what ldmatrix gives each lane, then lets stmatrix put it back the other way round.
template <int kCount, Transpose kTranspose>
__global__ void move_matrices(std::uint32_t* held, int* stored) {
  __shared__ alignas(16) std::uint16_t rows[kWarpThreads][8];
  const int lane = lane_index();
  for (int i = 0; i < 8; ++i) rows[lane][i] = 8 * lane + i;
  __syncwarp();
  std::uint32_t words[kCount];
  ldmatrix<kTranspose>(words, rows[lane]);
  for (int i = 0; i < kCount; ++i) held[i * kWarpThreads + lane] = words[i];
  __syncwarp();
  stmatrix<Transpose{kTranspose == Transpose::no}>(rows[lane], words);
  __syncwarp();
  for (int i = 0; lane < 8 * kCount && i < 8; ++i) stored[8 * lane + i] = rows[lane][i];
}

template <int kCount, Transpose kTranspose>
void expect_matrices_moved() {
  const DeviceBuffer<std::uint32_t> held(kCount * kWarpThreads);
  const DeviceBuffer<int> stored(kCount * 64);
  move_matrices<kCount, kTranspose><<<1, kWarpThreads>>>(held.data(), stored.data());
  const auto transposed = [](int i) { return i / 64 * 64 + i % 8 * 8 + i / 8 % 8; };
  const auto element = [&](int i) { return kTranspose == Transpose::yes ? transposed(i) : i; };
  EXPECT_THAT(held.download(), testing::ElementsAreArray(tabulate(kCount * 32, [&](int i) {
                return element(2 * i) | element(2 * i + 1) << 16;
              })));
  EXPECT_EQ(stored.download(), tabulate(kCount * 64, transposed));
}

TEST(Matrices, MoveBetweenSharedMemoryAndRegisters) {
  expect_matrices_moved<1, Transpose::no>();
  expect_matrices_moved<2, Transpose::no>();
  expect_matrices_moved<4, Transpose::no>();
  expect_matrices_moved<1, Transpose::yes>();
  expect_matrices_moved<2, Transpose::yes>();
  expect_matrices_moved<4, Transpose::yes>();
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

TEST(Roles, SynchroniseAtNamedBarriersAfterTradingRegisters) {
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
  // The first launch of a kernel loads it, which waits for the device.
  for (int turn = 0; turn < 2; ++turn) {
    const DeviceBuffer<int> values(64);
    const DeviceBuffer<int> out(64);
    write_late<<<1, 64, 0, stream>>>(values.data());
    ASSERT_TRUE(launch(read_after_waiting, {.block = 64, .dependent = true, .stream = stream},
                       values.data(), out.data())
                    .ok());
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
  const dim3 grid(2 * support::Gpu::current().sms, 40);  // More than fits at once.
  for (const auto kernel : {steal<1>, steal<2>}) {
    const DeviceBuffer<int> visits(std::vector<int>(grid.x * grid.y));
    const DeviceBuffer<int> stolen(std::vector{0});
    kernel<<<grid, kWarpThreads>>>(visits.data(), stolen.data());
    EXPECT_EQ(visits.download(), std::vector<int>(grid.x * grid.y, 1));
    EXPECT_GT(stolen.download()[0], 0);
  }
}

// Each thread stores its index in the last of 96 columns, and reads it back.
__global__ void use_exclusive_columns([[maybe_unused]] int* out) {
  if constexpr (kTargetHas<Feature::exclusive_alloc>) {
    __shared__ Address tmem;
    alloc_exclusive<96>(tmem);
    sync_cta();
    const int stored[] = {lane_index()};
    int loaded[1];
    st(tmem.offset(0, 95), stored);
    wait_st();
    ld(loaded, tmem.offset(0, 95));
    wait_ld(loaded);
    out[threadIdx.x] = loaded[0];
    dealloc_exclusive<96>(tmem);
  }
}

TEST(Allocation, AnExclusiveOneNeedNotBeAPowerOfTwo) {
  if (support::sm_version() < 100 || !detail::kHasPtx94)
    GTEST_SKIP() << "it needs Blackwell and CUDA 13.4";
  const DeviceBuffer<int> out(kWarpThreads);
  use_exclusive_columns<<<1, kWarpThreads>>>(out.data());
  const std::vector<int> lanes = out.download();
  for (int lane = 0; lane < kWarpThreads; ++lane) EXPECT_EQ(lanes[lane], lane);
}

}  // namespace
}  // namespace tcgen05
