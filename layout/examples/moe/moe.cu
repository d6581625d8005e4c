// A persistent kernel whose tiles each belong to one expert. TMA gathers the tile's tokens from
// where they lie, and the epilogue scatters its rows, so nothing is sorted but the indices. The
// routing is read on the device, so the host need not wait for it.
//
//                 operands: gathered x, and w             accumulators: two
//     producer  ----------------------------->  MMA warp  ---------------->  epilogue
//     (warp 4)                                  (warp 5)                   (warps 0 to 3)

#include <cuda_fp8.h>

#include <string>

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "moe.hpp"

namespace moe {
namespace {

using namespace tcgen05;
using Bf16 = __nv_bfloat16;
using Fp8 = __nv_fp8_e4m3;

constexpr int kM = 128, kN = 256, kK = 128, kStages = 4;
constexpr int kProducerWarp = 4, kMmaWarp = 5;
constexpr auto kX = layout::smem_tile<Fp8>(kM, kK, Major::k);
constexpr auto kW = layout::smem_tile<Fp8>(kN, kK, Major::k);
using Accumulator = layout::TmemTile<float, layout::c_fragment({.m = kM, .n = kN})>;

struct Shared {
  struct Stage {
    layout::SmemTile<Fp8, kX> x;
    layout::SmemTile<Fp8, kW> w;
  };

  Stage stages[kStages];
  Ring<kStages> operands;  // TMA arrives on `full`, and the MMAs' commit on `empty`.
  Ring<2> accumulators;    // The MMAs' commit arrives on `full`, and the epilogue on `empty`.
  Address tmem;
};

struct Tile {
  int expert;
  int first, end;  // In `choices`: its first row, and the end of its expert's.
  int column;
};

struct GroupedGemm : Kernel<Shared, 6 * kWarpThreads> {
  Problem in;
  CUtensorMap x_map, w_map;

  // The tiles are numbered expert by expert. Those that run together share their weights in the L2
  // cache, since the rows go fastest.
  __device__ void for_each_tile(const auto& work) const {
    const int columns = (in.n + kN - 1) / kN;
    auto index = static_cast<int>(blockIdx.x);
    for (int expert = 0; expert < in.experts; ++expert) {
      const int begin = in.offsets[expert], end = in.offsets[expert + 1];
      const int rows = (end - begin + kM - 1) / kM;
      for (; index < rows * columns; index += static_cast<int>(gridDim.x))
        work(Tile{expert, begin + index % rows * kM, end, index / rows * kN});
      index -= rows * columns;
    }
  }

  // One gather takes four rows, so each of the 32 lanes has its own.
  __device__ void load_operands(Shared& shared) const {
    const int line = 4 * lane_index();
    RingCursor<kStages> at;
    for_each_tile([&](Tile tile) {
      FourRows rows{};
      // A row beyond x loads zeros, and reads no memory.
      for (int i = 0, row = tile.first + line; i < 4; ++i, ++row)
        rows.rows[i] = row < tile.end ? in.choices[row] / in.top_k : in.tokens;
      for (; rows.column < in.k; rows.column += kK, ++at) {
        auto& [x, w] = shared.stages[at.stage()];
        Mbarrier& loaded = shared.operands.full(at);
        shared.operands.wait_empty(at);
        if (elect_one()) {
          loaded.arrive_expect(sizeof x + sizeof w);
          load(w, w_map, loaded, Coordinates{rows.column, tile.column, tile.expert});
        }
        __syncwarp();
        gather_lines(x, line, x_map, loaded, rows);
      }
    });
  }

  __device__ void multiply(Shared& shared) const {
    RingCursor<kStages> at;
    RingCursor<2> into;
    for_each_tile([&](Tile) {
      shared.accumulators.wait_empty(into);
      const Accumulator sums{shared.tmem.offset(0, into.stage() * kN)};
      for (int k = 0; k < in.k; k += kK, ++at) {
        const auto& [x, w] = shared.stages[at.stage()];
        shared.operands.wait_full(at);
        fence_after_thread_sync();
        mma(sums, x, w, Accumulate{k > 0});
        commit(shared.operands.empty(at));
      }
      commit(shared.accumulators.full(into));
      ++into;
    });
  }

  // A thread with no row still loads, since a TMEM load needs the whole warp.
  __device__ void store_tile(Accumulator sums, Tile tile) const {
    const int row = tile.first + static_cast<int>(threadIdx.x);
    const std::int64_t choice = row < tile.end ? in.choices[row] : 0;
    const float x_scale = in.x_scales[choice / in.top_k];
    const float* w_scales = in.w_scales + std::int64_t{tile.expert} * in.n + tile.column;
    Bf16* out = static_cast<Bf16*>(in.y) + choice * in.n + tile.column;
    const int width = min(kN, in.n - tile.column);
    for (int first = 0; first < width; first += 64) {
      auto values = layout::load_row<64>(sums, first);
#pragma unroll
      for (int i = 0; i < 64; i += 8) {
        if (row >= tile.end || first + i >= width) break;
#pragma unroll
        for (int j = i; j < i + 8; ++j) values[j] *= x_scale * w_scales[first + j];
        *reinterpret_cast<uint4*>(out + first + i) = layout::pack8<Bf16>(values, i);
      }
      __syncwarp();
    }
  }

  __device__ void epilogue(Shared& shared) const {
    RingCursor<2> from;
    for_each_tile([&](Tile tile) {
      shared.accumulators.wait_full(from);
      fence_after_thread_sync();
      store_tile(Accumulator{shared.tmem.offset(0, from.stage() * kN)}, tile);
      fence_before_thread_sync();
      shared.accumulators.empty(from).arrive();
      ++from;
    });
  }

  __device__ void operator()(Shared& shared) const {
    const int warp = warp_index();
    if (warp == 0) alloc<2 * kN>(shared.tmem), relinquish_alloc_permit();
    if (threadIdx.x == 0) {
      shared.operands.init(1, 1);
      shared.accumulators.init(1, kWarpgroupThreads);
      fence_mbarrier_init();
    }
    sync_cta();
    if (warp == kProducerWarp) {
      load_operands(shared);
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

// TMA loads zeros beyond a matrix, so the extents need not be multiples of the tile.
Status run(const Problem& in, cudaStream_t stream) {
  if (in.n % 8 != 0 || in.k % 16 != 0)
    return {Status::Code::invalid_argument, "n must be a multiple of 8, and k of 16"};
  GroupedGemm kernel{};
  kernel.in = in;
  const auto x = layout::tensor_map(kX, in.x, {{in.k, 1}, {in.tokens, in.k, 1}});
  const auto w = layout::tensor_map(
      kW, in.w, {{in.k, 1}, {in.n, in.k}, {in.experts, std::int64_t{in.n} * in.k}});
  for (const Status& status : {encode(x, kernel.x_map), encode(w, kernel.w_map)}) {
    if (!status.ok()) return status;
  }
  int device = 0, sms = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (error == cudaSuccess)
    error = cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);
  if (error != cudaSuccess) return {Status::Code::cuda_error, cudaGetErrorString(error)};
  return launch(kernel, sms, stream);
}

}  // namespace
}  // namespace moe

extern "C" const char* grouped_gemm(const moe::Problem* problem, cudaStream_t stream) {
  thread_local std::string error;
  error = moe::run(*problem, stream).message();
  return error.empty() ? nullptr : error.c_str();
}
