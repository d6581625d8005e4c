// Probes of whole launches from a cold start, for Nsight Compute to time. Each prints its name.
// Usage: model-launch-probes [NAME...], where a name may also be the parts before one of its
// slashes.

#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include <tcgen05/cluster.cuh>
#include <tcgen05/cp_async.cuh>
#include <tcgen05/fence.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/st_async.cuh>
#include <tcgen05/tensor_map.hpp>
#include <tcgen05/tma.cuh>

#include "model/parts.cuh"
#include "sm90/wgmma.cuh"
#include "support/device_buffer.hpp"

namespace probes {
namespace {

using namespace tcgen05;

constexpr std::size_t kMiB = 1 << 20;
constexpr int kSms = 132;

/// Allocations of their own, since the model follows L2's contents by allocation.
struct Buffers {
  char* a;
  char* b;
  char* out;
};

// Each thread moves two vectors of each operand.
template <int kReads, bool kWrites>
__global__ void elementwise(Buffers at) {
  const unsigned first = blockIdx.x * 256 + threadIdx.x;
  uint4 values[2] = {{first, 1, 2, 3}, {first, 4, 5, 6}};
  for (int i = 0; i < 2 * kReads; ++i) {
    const uint4 read = reinterpret_cast<const uint4*>(i < 2 ? at.a : at.b)[first + i % 2 * 128];
    uint4& own = values[i % 2];
    own = {own.x + read.x, own.y + read.y, own.z + read.z, own.w + read.w};
  }
  for (int i = 0; i < 2; ++i) {
    if (kWrites || (values[i].x ^ values[i].y ^ values[i].z ^ values[i].w) == 0x12345678)
      reinterpret_cast<uint4*>(at.out)[first + i * 128] = values[i];
  }
}

__global__ void add_vectors(Buffers at) {
  atomicAdd(reinterpret_cast<float4*>(at.out) + blockIdx.x * 256 + threadIdx.x, float4{1, 1, 1, 1});
}

__device__ float total_of(float value) { return value; }
__device__ float total_of(float4 value) { return value.x + value.y + value.z + value.w; }

// Each warp reads a row of its own, `kAtOnce` loads at a time. A second pass may write a copy.
template <class T, int kAtOnce>
__global__ void passes(Buffers at, int laps, int count, bool writes) {
  const unsigned first = (blockIdx.x * 4 + threadIdx.x / 32) * laps * kAtOnce * 32 + lane_index();
  float sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < count; ++pass) {
#pragma unroll 1
    for (int lap = 0; lap < laps; ++lap) {
      T values[kAtOnce];
      for (int i = 0; i < kAtOnce; ++i)
        values[i] = reinterpret_cast<const T*>(at.a)[first + (lap * kAtOnce + i) * 32];
      for (int i = 0; i < kAtOnce; ++i) {
        sum += total_of(values[i]);
        if (writes && pass == count - 1)
          reinterpret_cast<T*>(at.out)[first + (lap * kAtOnce + i) * 32] = values[i];
      }
    }
  }
  keep(at.out, sum);
}

// A CTA walks down a column of a matrix, `width` vectors wide, and its warps meet after each lap.
template <int kAtOnce>
__global__ void columns(Buffers at, int laps, unsigned width) {
  const unsigned pitch = gridDim.x * width;
  const float4* own = reinterpret_cast<const float4*>(at.a) + threadIdx.x / width * pitch +
                      blockIdx.x * width + threadIdx.x % width;
  float sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    float4 values[kAtOnce];
    for (int i = 0; i < kAtOnce; ++i, own += 128 * gridDim.x) values[i] = *own;
    for (const float4& value : values) sum += total_of(value);
    if (__syncthreads_or(sum == -1 ? 1 : 0) != 0) *at.out = 1;
  }
}

// Each lap fills the issue slots for a while. A load before it makes the CTAs drift apart.
__global__ void waves(Buffers at, int laps, bool loads) {
  float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    if (loads) x[0] += reinterpret_cast<const float*>(at.a)[(lap * gridDim.x + blockIdx.x) * 32];
#pragma unroll 1
    for (int part = 0; part < 8; ++part) {
#pragma unroll
      for (int i = 0; i < 128; ++i) x[i % 8] = fmaf(x[i % 8], x[i % 8], 1);
    }
    __syncthreads();
  }
  keep(at.out, x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7]);
}

// A GEMM's loads and nothing else. Its tiles go down `group` rows of tiles, and then across.
struct Gemm {
  static constexpr int kStages = 3;
  int size, depth, rows, columns, group;

  [[nodiscard]] __host__ __device__ int tiles() const { return size / rows * (size / columns); }
};

__global__ void gemm_loads(const __grid_constant__ CUtensorMap a,
                           const __grid_constant__ CUtensorMap b, Gemm gemm) {
  extern __shared__ __align__(1024) char boxes[];
  __shared__ Mbarrier landed[Gemm::kStages];
  for (Mbarrier& each : landed) each.init(1);
  fence_mbarrier_init();
  const int bytes = (gemm.rows + gemm.columns) * 128;
  const int in_group = gemm.group * (gemm.size / gemm.columns);
  int lap = 0;
  const auto await = [&] {
    if (lap >= Gemm::kStages) landed[lap % Gemm::kStages].wait((lap / Gemm::kStages - 1) % 2);
  };
  for (auto tile = static_cast<int>(blockIdx.x); tile < gemm.tiles();
       tile += static_cast<int>(gridDim.x)) {
    const int row = (tile / in_group * gemm.group + tile % gemm.group) * gemm.rows;
    const int column = tile % in_group / gemm.group * gemm.columns;
#pragma unroll 1
    for (int k = 0; k < gemm.depth; k += 64, ++lap) {
      await();
      Mbarrier& full = landed[lap % Gemm::kStages];
      char* stage = boxes + lap % Gemm::kStages * bytes;
      full.arrive_expect(bytes);
      tma_load(stage, a, Coordinates<2>{{k, row}}, full);
      tma_load(stage + gemm.rows * 128, b, Coordinates<2>{{k, column}}, full);
    }
  }
  for (int i = 0; i < Gemm::kStages; ++i, ++lap) await();
}

// A lap is 128 x 128 x 32 by mma.sync, beside copies of 16 KiB in rows of `row_bytes`, or none.
__global__ void __launch_bounds__(128, 2)
    multiply_and_copy(Buffers at, int laps, unsigned row_bytes) {
  extern __shared__ uint4 tiles[];
  constexpr unsigned kPitch = 8192;
  for (unsigned i = threadIdx.x; i < 4096; i += 128) tiles[i] = {};
  __syncthreads();
  const unsigned width = max(row_bytes, 64U);
  const unsigned own = threadIdx.x * 16 / width * kPitch + threadIdx.x * 16 % width;
  const char* rows[] = {at.a + own + blockIdx.x % 16 * 128 * kPitch,
                        at.b + own + blockIdx.x / 16 * 128 * kPitch};
  std::uint32_t operands[2][8][4] = {};
  float sums[32][4] = {};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      if (i % 32 < 8)
        ldmatrix(operands[1 - i / 32][i % 8], &tiles[4096 + i % 8 * 32 + lane_index()]);
      if (i % 8 == 4 && row_bytes != 0)
        cp_async<16>(&tiles[lap % 4 * 1024 + i / 8 * 128 + threadIdx.x],
                     rows[i / 32] + i / 8 % 4 * (2048 / width) * kPitch + lap % 64 * width);
      const std::uint32_t* a = operands[i / 32][i % 4];
      const std::uint32_t* b = operands[i / 32][4 + i % 32 / 8] + i / 4 % 2 * 2;
      fmha::detail::wgmma::warp_mma<__nv_bfloat16>(sums[i % 32], a, b[0], b[1]);
    }
    cp_async_commit_group();
    cp_async_wait_group<2>();
    __syncthreads();
  }
  cp_async_wait_group();
  for (int i = 0; i < 32; ++i) keep(at.out, sums[i][0]);
}

// In each lap a CTA may send its peer 32 KiB, and loads `bytes` of its own from L2.
__global__ void __cluster_dims__(2) exchange_and_load(Buffers at, int laps, bool sends, int bytes) {
  extern __shared__ __align__(128) uint4 inbox[];
  __shared__ Mbarrier landed[2];
  if (threadIdx.x == 0) init_barriers(128, landed[0], landed[1]);
  barrier_cluster();
  const int peer = 1 - cluster_rank();
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    Mbarrier& full = landed[lap % 2];
    full.arrive_expect((sends ? 256 : 0) + bytes / 128);
    if (threadIdx.x == 0 && bytes > 0)
      bulk_load(&inbox[2048], at.a + blockIdx.x * bytes, bytes, full);
    for (int i = 0; i < 16 && sends; ++i)
      st_async(mapa_shared(&inbox[i * 128 + threadIdx.x], peer), uint4{}, full.in_cta(peer));
    full.wait(lap / 2 % 2);
  }
  barrier_cluster();
}

// Each lap has a barrier, and some shuffles or loads of shared memory.
__global__ void short_steps(Buffers at, int laps, int shuffles, int loads) {
  __shared__ float words[256];
  float x = words[threadIdx.x] = 1;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < shuffles) x += __shfl_xor_sync(~0U, x, 1 << i);
      if (i < loads) x += static_cast<const volatile float*>(words)[threadIdx.x ^ 32 * i];
    }
  }
  keep(at.out, x);
}

// Each load needs the one before it, and is `stride` bytes further on. CTAs may share their lines.
__global__ void first_touches(Buffers at, int loads, unsigned stride, bool shares) {
  const char* next = at.a + (shares ? 0 : blockIdx.x * 128) + 4 * threadIdx.x;
#pragma unroll 1
  for (int i = 0; i < loads; ++i)
    next += stride + (*reinterpret_cast<const int*>(next) == 1 ? 4 : 0);
  if (next == nullptr) *at.out = 1;
}

// The same through the constant cache, in the kernel's parameters or in a table.
struct Words {
  int zeros[512];
};
__constant__ Words table;

__global__ void first_constants(Buffers at, const __grid_constant__ Words parameter, int loads,
                                bool reads_table) {
  int next = 0;
#pragma unroll 1
  for (int i = 0; i < loads; ++i)
    next += 16 + (reads_table ? table.zeros[next] : parameter.zeros[next]);
  keep(at.out, static_cast<float>(next));
}

// Code that each warp runs once.
template <int kInstructions>
__global__ void first_run(Buffers at, float start) {
  float x[4] = {start, start + 1, start + 2, start + 3};
#pragma unroll
  for (int i = 0; i < kInstructions; ++i) x[i % 4] = fmaf(x[i % 4], x[i % 4], 1);
  keep(at.out, x[0] + x[1] + x[2] + x[3]);
}

class Launcher {
 public:
  explicit Launcher(std::vector<std::string_view> prefixes) : prefixes_(std::move(prefixes)) {}

  void operator()(const std::string& name, std::size_t mebibytes, const auto& launch) const {
    const auto selects = [&](std::string_view prefix) {
      return (name + '/').starts_with(std::string(prefix) + '/');
    };
    if (!prefixes_.empty() && std::ranges::none_of(prefixes_, selects)) return;
    const support::DeviceBuffer<char> a(mebibytes * kMiB), b(mebibytes * kMiB),
        out(mebibytes * kMiB);
    launch(Buffers{a.data(), b.data(), out.data()});
    support::check(cudaDeviceSynchronize());
    std::printf("%s\n", name.c_str());
  }

 private:
  std::vector<std::string_view> prefixes_;
};

void probe_dram(const Launcher& probe) {
  for (const int size : {8, 16, 64})
    probe(name_of("add_vectors", size), size,
          [&](Buffers at) { add_vectors<<<size * 256, 256>>>(at); });
  for (const auto& [name, kernel] : {std::pair{"elementwise/read", &elementwise<1, false>},
                                     {"elementwise/write", &elementwise<0, true>},
                                     {"elementwise/copy", &elementwise<1, true>},
                                     {"elementwise/add", &elementwise<2, true>}}) {
    for (const int size : {1, 4, 8, 16, 32, 64})
      probe(name_of(name, size), size, [&](Buffers at) { kernel<<<size * 256, 128>>>(at); });
  }
  for (const auto& [name, kernel, lap_bytes] : {std::tuple{"passes/narrow", &passes<float, 1>, 128},
                                                {"passes/middle", &passes<float, 4>, 512},
                                                {"passes/wide", &passes<float4, 4>, 2048}}) {
    for (const int size : {8, 16, 32, 48}) {
      for (const auto& [count, writes] : {std::pair{1, false}, {1, true}, {2, false}, {2, true}}) {
        probe(name_of(name, size, count, writes), size, [&](Buffers at) {
          kernel<<<1024, 128>>>(at, size * 256 / lap_bytes, count, writes);
        });
      }
    }
  }
  for (const auto& [at_once, kernel] : {std::pair{1, &columns<1>}, {4, &columns<4>}}) {
    for (const int ctas : {128, 256, 1024}) {
      for (const unsigned width : {4, 16, 128}) {
        probe(name_of("columns", ctas, at_once, 16 * width), 32,
              [&](Buffers at) { kernel<<<ctas, 128>>>(at, 16384 / ctas / at_once, width); });
      }
    }
  }
}

void probe_gemm_loads(const Launcher& probe, const Gemm& gemm, int per_sm, bool is_persistent) {
  const std::string name = name_of("gemm_loads", gemm.size, gemm.depth, gemm.rows, gemm.columns,
                                   gemm.group, per_sm, is_persistent);
  probe(name, 2 * gemm.size * gemm.depth / kMiB, [&](Buffers at) {
    const auto map_of = [&](char* data, int box) {
      CUtensorMap map;
      const Status status =
          encode({.data = data,
                  .rank = 2,
                  .axes = {{.extent = gemm.depth, .stride = 1, .box = 64},
                           {.extent = gemm.size, .stride = gemm.depth, .box = box}},
                  .swizzle = Swizzle::bytes128},
                 map);
      if (!status.ok()) throw std::runtime_error(status.message());
      return map;
    };
    const int shared = (208 << 10) / per_sm;
    with_shared(gemm_loads, shared)<<<is_persistent ? kSms * per_sm : gemm.tiles(), 1, shared>>>(
        map_of(at.a, gemm.rows), map_of(at.b, gemm.columns), gemm);
  });
}

void probe_sharing(const Launcher& probe) {
  for (const int group : {1, 8}) {
    for (const bool is_persistent : {false, true}) {
      for (const int per_sm : {1, 2, 4})
        probe_gemm_loads(probe, {2048, 2048, 64, 64, group}, per_sm, is_persistent);
      for (const int per_sm : {1, 2})
        probe_gemm_loads(probe, {4096, 1024, 128, 128, group}, per_sm, is_persistent);
      probe_gemm_loads(probe, {4096, 4096, 128, 256, group}, 1, is_persistent);
    }
  }
  for (const int ctas : {1, kSms, 2 * kSms}) {
    for (const unsigned row_bytes : {0, 64, 128}) {
      probe(name_of("multiply_and_copy", ctas, row_bytes), 17, [&](Buffers at) {
        with_shared(multiply_and_copy, 72 << 10)<<<ctas, 128, 72 << 10>>>(at, 128, row_bytes);
      });
    }
  }
  for (const auto& [sends, kibibytes] : {std::pair{true, 0}, {false, 64}, {true, 32}, {true, 64}}) {
    probe(name_of("exchange_and_load", sends, kibibytes), 9, [&](Buffers at) {
      with_shared(exchange_and_load, 128 << 10)<<<kSms, 128, 128 << 10>>>(at, 32, sends,
                                                                          kibibytes << 10);
    });
  }
}

void probe_ctas(const Launcher& probe) {
  for (const int per_sm : {2, 4}) {
    const int shared = (208 << 10) / per_sm;
    for (const int ctas : {100, per_sm * kSms + 48, per_sm * kSms + 120, 2 * per_sm * kSms,
                           2 * per_sm * kSms + 48, 2 * per_sm * kSms + 120}) {
      for (const bool loads : {false, true}) {
        probe(name_of("waves", per_sm, ctas, loads), 4, [&](Buffers at) {
          with_shared(waves, shared)<<<ctas, 128, shared>>>(at, 16, loads);
        });
      }
    }
  }
  for (const int laps : {0, 8}) {
    for (const auto& [shuffles, loads] : {std::pair{0, 0}, {4, 0}, {0, 4}, {2, 2}}) {
      if (laps == 0 && shuffles + loads > 0) continue;
      probe(name_of("short_steps", laps, shuffles, loads), 1,
            [&](Buffers at) { short_steps<<<64 * kSms, 256>>>(at, laps, shuffles, loads); });
    }
  }
}

void probe_cold_starts(const Launcher& probe) {
  for (const int loads : {0, 1, 2, 4, 16}) {
    for (const auto& [kibibytes, shares] :
         {std::pair{17, false}, {17, true}, {2048, false}, {32768, false}}) {
      probe(name_of("first_touches", loads, kibibytes, shares), loads * kibibytes / 1024 + 1,
            [&](Buffers at) { first_touches<<<kSms, 32>>>(at, loads, kibibytes << 10, shares); });
    }
    for (const bool reads_table : {false, true}) {
      probe(name_of("first_constants", loads, reads_table), 1,
            [&](Buffers at) { first_constants<<<kSms, 32>>>(at, {}, loads, reads_table); });
    }
  }
  for (const auto& [size, kernel] : {std::pair{64, &first_run<64>},
                                     {256, &first_run<256>},
                                     {512, &first_run<512>},
                                     {1024, &first_run<1024>},
                                     {2048, &first_run<2048>},
                                     {4096, &first_run<4096>}}) {
    for (const int waves : {1, 4}) {
      probe(name_of("first_run", size, waves), 1, [&](Buffers at) {
        with_shared(kernel, 64 << 10)<<<waves * kSms, 128, 64 << 10>>>(at, 1);
      });
    }
  }
}

}  // namespace
}  // namespace probes

int main(int argc, char** argv) try {
  const probes::Launcher probe({argv + 1, argv + argc});
  probes::probe_dram(probe);
  probes::probe_sharing(probe);
  probes::probe_ctas(probe);
  probes::probe_cold_starts(probe);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
