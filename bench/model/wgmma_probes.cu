// Probes of Hopper's MMAs: alone, and beside warps that use the registers or shared memory.

#include <cuda_bf16.h>

#include <tcgen05/cp_async.cuh>
#include <tcgen05/math.cuh>
#include <tcgen05/threads.cuh>

#include "model/probe.hpp"
#include "sm90/wgmma.cuh"

namespace probes {
namespace {

namespace wgmma = fmha::detail::wgmma;

// The FMAs form one, two or four chains, so they would issue every fourth, second or single cycle.
enum class Beside : std::uint8_t {
  nothing,
  fma1,
  fma2,
  fma4,
  fma_max,
  max,
  ex2,
  softmax,
  load,
  copy
};

template <Beside kBeside>
__device__ float work_beside(int laps, float* shared, const char* global) {
  float x[20];
  for (int i = 0; i < 20; ++i) x[i] = shared[threadIdx.x + i];
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      float& own = x[i % 16];
      float& chain = x[16 + i % (kBeside == Beside::fma1 ? 1 : kBeside == Beside::fma4 ? 4 : 2)];
      if (kBeside <= Beside::fma_max) chain = fmaf(chain, chain, 1);
      if (kBeside == Beside::fma_max)
        x[18 + i % 2] = (i / 2 % 2 == 0 ? fmaxf : fminf)(x[18 + i % 2], chain);
      if (kBeside == Beside::max) own = (i / 16 % 2 == 0 ? fmaxf : fminf)(own, x[(i + 5) % 16]);
      if (kBeside == Beside::ex2) own = tcgen05::ex2_approx(own);
      if (kBeside == Beside::softmax) {
        x[17] = fmaxf(x[17], own);
        x[16] += own;
        own = tcgen05::ex2_approx(fmaf(own, x[18], x[19]));
      }
      if (kBeside == Beside::load)
        own = *static_cast<const volatile float*>(&shared[threadIdx.x + 32 * (i % 16)]);
      if (kBeside == Beside::copy && i < 16)
        tcgen05::cp_async<16>(&shared[4096 + 1024 * (i % 4) + 4 * (threadIdx.x % 256)],
                              global + 8192 * (i + lap % 8 * 16) + 16 * threadIdx.x);
    }
    if (kBeside == Beside::copy)
      tcgen05::cp_async_commit_group(), tcgen05::cp_async_wait_group<2>();
  }
  float sum = 0;
  for (const float each : x) sum += each;
  return sum;
}

__device__ std::uint64_t descriptor_of(const float* tile) {
  constexpr std::uint64_t kSwizzledBy128 = std::uint64_t{1} << 62 | std::uint64_t{64} << 32;
  return kSwizzledBy128 | tcgen05::smem_address(tile) / 16 % 0x4000;
}

// A lap is a group of MMAs, of which `kOpen` groups may be left running.
template <int kN, bool kFromRegisters, int kGroup, int kOpen>
__device__ float multiply(int laps, const float* shared) {
  const std::uint64_t b = descriptor_of(shared);
  const std::uint32_t a[4] = {threadIdx.x, threadIdx.x + 1, threadIdx.x + 2, threadIdx.x + 3};
  float sums[kN / 2] = {};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    wgmma::fence();
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      if constexpr (kFromRegisters) {
        wgmma::mma_async<__nv_bfloat16, 0>(sums, a, b + 2 * (i % 4), 1);
      } else {
        wgmma::mma_async<__nv_bfloat16, 0>(sums, b + 2048 + 2 * (i % 4), b + 2 * (i % 4), 1);
      }
    }
    wgmma::commit_group();
    wgmma::wait_group<kOpen>();
  }
  wgmma::wait_group<0>(sums);
  return sums[0];
}

template <int kN, bool kFromRegisters, int kGroup, int kOpen, Beside kBeside>
__global__ void __launch_bounds__(384) mmas(char* out, int laps, int laps_beside) {
  __shared__ alignas(1024) float shared[10240];
  for (unsigned i = threadIdx.x; i < 10240; i += blockDim.x) shared[i] = 0;
  __syncthreads();
  const float result = kBeside == Beside::nothing || tcgen05::warp_index() < 4
                           ? multiply<kN, kFromRegisters, kGroup, kOpen>(laps, shared)
                           : work_beside<kBeside>(laps_beside, shared, out);
  if (result == -1) *out = 1;
}

// A lap is 8 MMAs of 64 x 64 x 32 in fp8.
__global__ void fp8_mmas(char* out, int laps) {
  __shared__ alignas(1024) float shared[2048];
  for (unsigned i = threadIdx.x; i < 2048; i += blockDim.x) shared[i] = 0;
  __syncthreads();
  const std::uint64_t tile = descriptor_of(shared);
  float d[32] = {};
#define FOUR(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    wgmma::fence();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3 {%0, %1, %2, %3, %4, %5, %6, %7, "
          "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, "
          "%26, %27, %28, %29, %30, %31}, %32, %32, 1, 1, 1;"
          : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)
          : "l"(tile + 2 * (i % 4)));
    }
    wgmma::commit_group();
    wgmma::wait_group<1>();
  }
#undef FOUR
  wgmma::wait_group<0>(d);
  if (d[0] == -1) *out = 1;
}

template <int kN, bool kFromRegisters>
void add_shape(Probes& probes) {
  // For each of the probe's laps, the MMAs do `own` and the warps beside them `beside`.
  const auto add = [&](const std::string& what, void (*kernel)(char*, int, int), int threads,
                       int own = 1, int beside = 0) {
    probes.push_back(
        {name_of(kFromRegisters ? "wgmma/rs" : "wgmma/ss", kN) + '/' + what, 20,
         [=](int laps, char* out) { kernel<<<1, threads>>>(out, laps * own, laps * beside); }});
  };
  add("one", mmas<kN, kFromRegisters, 1, 0, Beside::nothing>, 128, 4);
  add("one_of_each_group", mmas<kN, kFromRegisters, 1, 0, Beside::nothing>, 256, 4);
  add("eight", mmas<kN, kFromRegisters, 8, 0, Beside::nothing>, 128);
  add("stream", mmas<kN, kFromRegisters, 8, 1, Beside::nothing>, 128);
  if constexpr (kN == 128) {
    // The MMAs take 1024 cycles. The one or two warpgroups beside them do less work, or more.
    const auto add_beside = [&](const char* name, void (*kernel)(char*, int, int), int more) {
      for (const int groups : {1, 2}) {
        const int threads = 128 * (1 + groups);
        if (!kFromRegisters) add(name_of(name, groups, 0, more), kernel, threads, 0, more);
        for (const int laps : {more / 4, more})
          add(name_of(name, groups, 1024, laps), kernel, threads, 2, laps);
      }
    };
    add_beside("softmax", mmas<kN, kFromRegisters, 8, 1, Beside::softmax>, 4);
    add_beside("load", mmas<kN, kFromRegisters, 8, 1, Beside::load>, 4);
    add_beside("copy", mmas<kN, kFromRegisters, 8, 1, Beside::copy>, 4);
    if constexpr (!kFromRegisters) {
      add_beside("fma1", mmas<kN, false, 8, 1, Beside::fma1>, 8);
      add_beside("fma2", mmas<kN, false, 8, 1, Beside::fma2>, 12);
      add_beside("fma4", mmas<kN, false, 8, 1, Beside::fma4>, 16);
      add_beside("fma_max", mmas<kN, false, 8, 1, Beside::fma_max>, 8);
      add_beside("max", mmas<kN, false, 8, 1, Beside::max>, 12);
      add_beside("ex2", mmas<kN, false, 8, 1, Beside::ex2>, 4);
    }
  }
}

}  // namespace

void add_wgmma_probes(Probes& probes) {
  add_shape<64, false>(probes);
  add_shape<128, false>(probes);
  add_shape<128, true>(probes);
  add_shape<256, false>(probes);
  probes.push_back(
      {"wgmma/fp8/64/stream", 20, [](int laps, char* out) { fp8_mmas<<<1, 128>>>(out, laps); }});
}

}  // namespace probes
