// The parts that stay the same from step 2 on.
#pragma once

#include <algorithm>

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "gemm.hpp"

namespace gemm {

using namespace tcgen05;
using Bf16 = __nv_bfloat16;
using layout::SmemTile, layout::TmemTile;

// Warps 0 to 3 are the epilogue, since each reaches a quarter of TMEM's lanes.
constexpr int kLoaderWarp = 4;
constexpr int kMmaWarp = 5;
constexpr int kThreadsOfAllRoles = 6 * kWarpThreads;

struct Arguments {
  CUtensorMap a, b;
  Extents size;
  Bf16* d;
};

inline CUtensorMap map_of(const TensorMapSpec& spec) {
  CUtensorMap map;
  if (const Status status = encode(spec, map); !status.ok())
    throw std::runtime_error(status.message());
  return map;
}

// The tiles' layouts give the maps their boxes and their swizzle, so TMA and MMA agree.
inline Arguments arguments_of(const Problem& problem, const layout::SmemLayout& a,
                              const layout::SmemLayout& b) {
  const auto [m, n, k] = problem.size;
  const int row = problem.a_scales == nullptr ? k : k / 2;  // nvfp4 is loaded as bytes.
  return {.a = map_of(layout::tensor_map(a, problem.a, {{row, 1}, {m, row}})),
          .b = map_of(layout::tensor_map(b, problem.b, {{row, 1}, {n, row}})),
          .size = problem.size,
          .d = static_cast<Bf16*>(problem.d)};
}

template <class Shared, class Parameters>
void launch_with(void (*kernel)(Parameters), int ctas, int threads, const Parameters& parameters) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared)));
  kernel<<<ctas, threads, sizeof(Shared)>>>(parameters);
}

struct Corner {
  int row, column;
};

// The tiles of D. They are numbered down bands of eight, so that those in work at one time share
// their operands in the L2 cache.
template <int kM, int kN>
struct Tiles {
  Extents size;

  [[nodiscard]] __host__ __device__ int count() const { return size.m / kM * (size.n / kN); }

  __device__ Corner operator[](int index) const {
    const int per_band = 8 * (size.n / kN);
    const int top = index / per_band * 8;
    const int height = min(8, size.m / kM - top);
    return {.row = (top + index % per_band % height) * kM,
            .column = index % per_band / height * kN};
  }

  // The grid of a persistent kernel: as many workers as fit at once.
  [[nodiscard]] int resident_ctas(int ctas_per_worker) const {
    int sms = 0;
    check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    return std::clamp(sms / ctas_per_worker, 1, count()) * ctas_per_worker;
  }
};

// Rounds an accumulator into D, a row to each thread. Its loads are complete when it returns.
template <layout::Fragment kFragment>
__device__ void write_out(TmemTile<float, kFragment> sums, const Arguments& in, Corner corner) {
  constexpr int kN = kFragment.n();
  Bf16* row = in.d + static_cast<std::size_t>(corner.row + threadIdx.x) * in.size.n + corner.column;
  for (int first = 0; first < kN; first += 64) {
    const auto values = layout::load_row<64>(sums, first);
#pragma unroll
    for (int i = 0; i < 64; i += 8)
      *reinterpret_cast<uint4*>(row + first + i) = layout::pack8<Bf16>(values, i);
  }
}

}  // namespace gemm
