// How fast one thread in each SM can stream tiles from global memory, and to it.

#include <cuda_bf16.h>

#include <layout/smem_tile.cuh>
#include <tcgen05/ring.cuh>

#include "gpu_timing.hpp"

namespace {

constexpr int kRows = 128;
constexpr int kColumns = 64;
constexpr auto kLayout = layout::smem_tile<__nv_bfloat16>(kRows, kColumns, layout::Major::k);
using Tile = layout::SmemTile<__nv_bfloat16, kLayout>;

__host__ __device__ float value_of_row(std::int64_t row) { return static_cast<float>(row % 251); }

template <int kStages>
__global__ void stream_tiles(const __grid_constant__ CUtensorMap map, int tiles_per_cta,
                             float* last_values) {
  extern __shared__ Tile tiles[];
  __shared__ tcgen05::Ring<kStages> ring;
  ring.init(1, 1);
  tcgen05::fence_mbarrier_init();
  tcgen05::RingCursor<kStages> head;
  tcgen05::RingCursor<kStages> tail;
  for (int i = 0; i < tiles_per_cta + kStages; ++i) {
    if (i >= kStages) {
      ring.wait_full(tail);
      if (i + 1 == tiles_per_cta + kStages)
        last_values[blockIdx.x] = tiles[tail.stage()](kRows - 1, kColumns - 1);
      ++tail;
    }
    if (i < tiles_per_cta) {
      ring.full(head).arrive_expect(sizeof(Tile));
      load(tiles[head.stage()], map, ring.full(head),
           {{0, static_cast<int>(i * gridDim.x + blockIdx.x) * kRows}});
      ++head;
    }
  }
}

// Stores one tile again and again. Its values tell the CTAs and the rows apart.
__global__ void store_tiles(const __grid_constant__ CUtensorMap map, int tiles_per_cta) {
  __shared__ Tile tile;
  const auto row = static_cast<int>(threadIdx.x);
  layout::Row<kColumns> values;
  for (int i = 0; i < kColumns; ++i) values[i] = value_of_row(blockIdx.x * kRows + row);
  store_row(tile, values);
  __syncthreads();
  if (row != 0) return;
  for (int i = 0; i < tiles_per_cta; ++i) {
    const auto first_row = static_cast<int>(i * gridDim.x + blockIdx.x) * kRows;
    tcgen05::tma_store(map, tcgen05::Coordinates{0, first_row}, &tile);
  }
  tcgen05::bulk_commit_group();
  tcgen05::bulk_wait_group();
}

CUtensorMap map_of(const __nv_bfloat16* matrix, std::int64_t rows) {
  CUtensorMap map;
  const tcgen05::Status status =
      tcgen05::encode(layout::tensor_map(kLayout, matrix, {{kColumns, 1}, {rows, kColumns}}), map);
  if (!status.ok()) throw std::runtime_error(status.message());
  return map;
}

template <int kStages>
void tma_load(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const bench::Gpu gpu = bench::Gpu::current();
  const int tiles_per_cta = gpu.is_simulated() ? 10 : 256;
  const std::int64_t rows = std::int64_t{gpu.sms} * tiles_per_cta * kRows;
  std::vector<__nv_bfloat16> matrix(rows * kColumns);
  for (std::int64_t row = 0; row < rows; ++row)
    matrix[(row + 1) * kColumns - 1] = value_of_row(row);
  const support::DeviceBuffer<__nv_bfloat16> source(matrix);
  const support::DeviceBuffer<float> last_values(gpu.sms);

  const CUtensorMap map = map_of(source.data(), rows);
  support::check(cudaFuncSetAttribute(
      stream_tiles<kStages>, cudaFuncAttributeMaxDynamicSharedMemorySize, kStages * sizeof(Tile)));
  const auto launch = [&] {
    stream_tiles<kStages>
        <<<gpu.sms, 1, kStages * sizeof(Tile)>>>(map, tiles_per_cta, last_values.data());
  };
  launch();
  const auto values = last_values.download();
  bool is_right = true;
  for (int cta = 0; cta < gpu.sms; ++cta)
    is_right &= values[cta] == value_of_row(rows - std::int64_t{gpu.sms - 1 - cta} * kRows - 1);
  is_right ? bench::time_on_gpu(state, "bytes", 2.0 * static_cast<double>(matrix.size()), launch)
           : state.SkipWithError("WRONG result");
}

void tma_store(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const bench::Gpu gpu = bench::Gpu::current();
  const int tiles_per_cta = gpu.is_simulated() ? 10 : 256;
  const std::int64_t rows_at_once = std::int64_t{gpu.sms} * kRows;
  const std::int64_t rows = rows_at_once * tiles_per_cta;
  const support::DeviceBuffer<__nv_bfloat16> destination(rows * kColumns);
  const CUtensorMap map = map_of(destination.data(), rows);
  const auto launch = [&] { store_tiles<<<gpu.sms, kRows>>>(map, tiles_per_cta); };
  launch();
  const auto matrix = destination.download();
  for (std::int64_t row = 0; row < rows; ++row) {
    if (static_cast<float>(matrix[row * kColumns + row % kColumns]) !=
        value_of_row(row % rows_at_once))
      return state.SkipWithError("WRONG result");
  }
  bench::time_on_gpu(state, "bytes", 2.0 * static_cast<double>(matrix.size()), launch);
}

BENCHMARK(tma_load<1>)->Apply(bench::sampled_on_gpu);
BENCHMARK(tma_load<2>)->Apply(bench::sampled_on_gpu);
BENCHMARK(tma_load<8>)->Apply(bench::sampled_on_gpu);
BENCHMARK(tma_store)->Apply(bench::sampled_on_gpu);

}  // namespace
