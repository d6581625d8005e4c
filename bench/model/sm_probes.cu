// Probes of one SM: its instruction caches and barriers, and the start of a CTA.

#include <tcgen05/cluster.cuh>
#include <tcgen05/fence.cuh>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/st_async.cuh>

#include "model/parts.cuh"

namespace probes {
namespace {

using namespace tcgen05;

__global__ void write_stamp(Stamp* out, int delay) {
  for (const long long start = clock64(); clock64() - start < delay;) {
  }
  unsigned sm = 0;
  Stamp now{.cycles = clock64(), .nanoseconds = 0};
  asm volatile("mov.u32 %0, %%smid; mov.u64 %1, %%globaltimer;" : "=r"(sm), "=l"(now.nanoseconds));
  if (sm == 0) *out = now;
}

__global__ void short_cta(char* out, int length) { keep(out, chain(0, length)); }
__global__ void storing_cta(float* out) { out[blockIdx.x % 256 * blockDim.x + threadIdx.x] = 0; }

// A loop of independent FMAs. Warps that start apart cannot share their fetches.
template <int kInstructions>
__global__ void straight_code(char* out, int laps, int stagger) {
  float x[8] = {1, 2, 3, 4, 5, 6, 7, chain(0, stagger * static_cast<int>(threadIdx.x / 32))};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < kInstructions; ++i)
      asm volatile("fma.rn.f32 %0, %0, %0, 0f3F800000;" : "+f"(x[i % 8]));
  }
  keep(out, x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]);
}

// A loop of taken branches, each over 30 instructions.
template <int kJumps>
__global__ void jumping_code(char* out, int laps, int never) {
  float x = 1;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int jump = 0; jump < kJumps; ++jump) {
      if (__builtin_expect(never + lap == jump, 1)) {
#pragma unroll
        for (int i = 0; i < 30; ++i) asm volatile("fma.rn.f32 %0, %0, %0, 0f3F800000;" : "+f"(x));
      }
    }
  }
  keep(out, x);
}

// Each load is from another line of the constant cache, and needs the one before it.
struct Constants {
  int zeros[1000];
};

__global__ void constant_lines(char* out, int laps, const __grid_constant__ Constants in,
                               int lines) {
  int at = 0;
#pragma unroll 1
  for (int i = 0; i < laps * lines; ++i) at = (at + 16 + in.zeros[at]) % 992;
  keep(out, static_cast<float>(at));
}

// Two warps hand a turn to and fro.
__global__ void barrier_turns(int laps) {
  const int own = warp_index();
  if (own == 1) bar_arrive(1, 64);
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    bar_sync(1 + own, 64);
    bar_arrive(2 - own, 64);
  }
  if (own == 0) bar_sync(1, 64);
}

// The same with mbarriers, between the warps of a CTA or the CTAs of a cluster.
template <bool kRemote>
__device__ void take_turns(int laps, int own) {
  __shared__ Mbarrier turns[2];
  if (threadIdx.x == 0) init_barriers(1, turns[0], turns[1]);
  kRemote ? barrier_cluster() : __syncthreads();
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    turns[own].wait((lap + own + 1) % 2);
    if (lane_index() == 0)
      kRemote ? turns[1 - own].in_cta(1 - own).arrive_relaxed() : turns[1 - own].arrive();
  }
  if (kRemote) barrier_cluster();
}

__global__ void mbarrier_turns(int laps) { take_turns<false>(laps, warp_index()); }
__global__ void __cluster_dims__(2) remote_turns(int laps) {
  take_turns<true>(laps, cluster_rank());
}

template <bool kArrives>
__global__ void own_mbarrier(int laps) {
  __shared__ Mbarrier barrier;
  if (threadIdx.x == 0) init_barriers(static_cast<int>(blockDim.x), barrier);
  __syncthreads();
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    if (kArrives) barrier.arrive();
    barrier.wait(kArrives ? lap % 2 : 1);
  }
}

template <bool kOrders>
__global__ void __cluster_dims__(2) cluster_barriers(int laps) {
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    kOrders ? barrier_cluster_arrive() : barrier_cluster_arrive_relaxed();
    barrier_cluster_wait();
  }
}

// Each thread sends its peer 16 bytes, `kStores` times, and waits for the peer's.
template <int kStores>
__global__ void __cluster_dims__(2) exchange(int laps) {
  __shared__ uint4 inbox[kStores][128];
  __shared__ Mbarrier landed[2];
  if (threadIdx.x == 0) init_barriers(128, landed[0], landed[1]);
  barrier_cluster();
  const int peer = 1 - cluster_rank();
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    landed[lap % 2].arrive_expect(kStores * sizeof(uint4));
#pragma unroll
    for (int i = 0; i < kStores; ++i)
      st_async(mapa_shared(&inbox[i][threadIdx.x], peer), uint4{}, landed[lap % 2].in_cta(peer));
    landed[lap % 2].wait(lap / 2 % 2);
  }
  barrier_cluster();
}

template <int... kSizes>
void add_straight_code(Probes& probes, int sms) {
  for (const auto& [warps, apart] : {std::pair{4, 0}, {8, 1}}) {
    (probes.push_back({name_of("straight", kSizes, warps, apart), 32768 / kSizes,
                       [=](int laps, char* out) {
                         straight_code<kSizes>
                             <<<sms, 32 * warps>>>(out, laps, apart * kSizes / 24 / warps);
                       }}),
     ...);
  }
}

template <int... kJumps>
void add_jumping_code(Probes& probes, int sms) {
  (probes.push_back(
       {name_of("jumps", kJumps), 2048 / kJumps,
        [=](int laps, char* out) { jumping_code<kJumps><<<sms, 32>>>(out, laps, 1 << 20); }}),
   ...);
}

}  // namespace

void stamp(Stamp* out, int sms, int delay) {
  constexpr int kOneToAnSm = 200 << 10;
  with_shared(write_stamp, kOneToAnSm)<<<sms, 1, kOneToAnSm>>>(out, delay);
}

void add_sm_probes(Probes& probes, int sms) {
  for (const auto& [threads, kib, length] : {std::tuple{32, 0, 0},
                                             {128, 0, 0},
                                             {1024, 0, 0},
                                             {128, 200, 0},
                                             {384, 200, 0},
                                             {1024, 200, 0},
                                             {128, 200, 100},
                                             {384, 200, 100},
                                             {1024, 200, 100},
                                             {256, 50, 100}}) {
    probes.push_back({name_of("cta", threads, kib, length), 32, [=](int laps, char* out) {
                        with_shared(short_cta, 200 << 10)<<<laps * sms, threads, kib << 10>>>(
                            out, length);
                      }});
  }
  for (const int threads : {32, 256}) {
    probes.push_back({name_of("cta/storing", threads), 32, [=](int laps, char* out) {
                        with_shared(storing_cta, 200 << 10)<<<laps * sms, threads, 200 << 10>>>(
                            reinterpret_cast<float*>(out));
                      }});
  }
  add_straight_code<64, 1024, 2048, 4096>(probes, sms);
  add_jumping_code<4, 6, 8, 12, 16, 64, 128>(probes, sms);
  for (const int lines : {1, 16}) {
    probes.push_back({name_of("constants", lines), 100, [=](int laps, char* out) {
                        constant_lines<<<sms, 32>>>(out, laps, {}, lines);
                      }});
  }
  const auto add = [&](const char* name, void (*kernel)(int), int ctas, int threads) {
    probes.push_back({name, 200, [=](int laps, char*) { kernel<<<ctas, threads>>>(laps); }});
  };
  add("sync/barrier_turns", barrier_turns, 1, 64);
  add("sync/mbarrier_turns", mbarrier_turns, 1, 64);
  add("sync/remote_turns", remote_turns, 2, 32);
  add("sync/passing_wait", own_mbarrier<false>, 1, 32);
  add("sync/passing_wait_of_all", own_mbarrier<false>, 1, 512);
  add("sync/arrive_and_wait", own_mbarrier<true>, 1, 32);
  add("sync/arrive_and_wait_of_all", own_mbarrier<true>, 1, 256);
  add("sync/cluster_relaxed", cluster_barriers<false>, 2, 128);
  add("sync/cluster", cluster_barriers<true>, 2, 128);
  add("sync/exchange/1", exchange<1>, 2, 128);
  add("sync/exchange/16", exchange<16>, 2, 128);
  add("sync/exchange/16/on_all", exchange<16>, sms, 128);
}

}  // namespace probes
