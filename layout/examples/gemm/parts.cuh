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

// The warp roles from step 3 on. The epilogue takes warps 0 to 3, since a warp can reach only its
// own quarter of TMEM's lanes.
constexpr int kProducerWarp = 4;
constexpr int kMmaWarp = 5;
constexpr int kThreads = 6 * kWarpThreads;

struct Arguments {
  CUtensorMap a, b;
  Extents size;
  Bf16* d;
};

inline void check(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

inline CUtensorMap map_of(const TensorMapSpec& spec) {
  CUtensorMap map;
  check(encode(spec, map));
  return map;
}

// The tiles' layouts give the maps their boxes and their swizzle, so TMA and MMA agree.
inline Arguments arguments_of(const Problem& problem, const layout::SmemLayout& a,
                              const layout::SmemLayout& b) {
  const auto [m, n, k] = problem.size;
  return {.a = map_of(layout::tensor_map(a, problem.a, {{k, 1}, {m, k}})),
          .b = map_of(layout::tensor_map(b, problem.b, {{k, 1}, {n, k}})),
          .size = problem.size,
          .d = static_cast<Bf16*>(problem.d)};
}

template <class Shared, class Parameters>
void launch_with(void (*kernel)(Parameters), dim3 ctas, dim3 threads,
                 const Parameters& parameters) {
  check(tcgen05::launch(kernel, {.grid = ctas, .block = threads, .shared_bytes = sizeof(Shared)},
                        parameters));
}

inline int sm_count() {
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  return sms;
}

// The first element of a tile of D.
struct Origin {
  int row, column;
};

// Numbers the tiles of D in groups of eight tile rows, column by column within a group. The tiles
// that run at one time then form a block, and share their operands in the L2 cache.
template <int kM, int kN>
struct TileScheduler {
  Extents size;

  [[nodiscard]] __host__ __device__ int count() const { return size.m / kM * (size.n / kN); }

  __device__ Origin operator[](int index) const {
    const int per_group = 8 * (size.n / kN);
    const int top = index / per_group * 8;
    const int height = min(8, size.m / kM - top);
    return {.row = (top + index % per_group % height) * kM,
            .column = index % per_group / height * kN};
  }

  // The grid of a persistent kernel: a CTA for each SM, but no more than have a tile.
  [[nodiscard]] int persistent_grid(int ctas_per_tile) const {
    return std::clamp(sm_count() / ctas_per_tile, 1, count()) * ctas_per_tile;
  }
};

// Rounds an accumulator into D, a row to each thread. Its loads are complete when it returns.
template <layout::Fragment kFragment>
__device__ void store_accumulator(TmemTile<float, kFragment> sums, const Arguments& in,
                                  Origin origin) {
  constexpr int kN = kFragment.n();
  Bf16* row = in.d + static_cast<std::size_t>(origin.row + threadIdx.x) * in.size.n + origin.column;
  for (int first = 0; first < kN; first += 64) {
    const auto values = layout::load_row<64>(sums, first);
#pragma unroll
    for (int i = 0; i < 64; i += 8)
      *reinterpret_cast<uint4*>(row + first + i) = layout::pack8<Bf16>(values, i);
  }
}

}  // namespace gemm
