// The rate of back-to-back bf16 MMAs, by N and by where A is.

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "gpu_timing.hpp"

namespace {

using Bf16 = __nv_bfloat16;

constexpr int kM = 128;
constexpr int kK = 32;

// Small whole numbers, so that the sums are exact.
__host__ __device__ int a_value(int row, int k) { return (row + 3 * k) % 7 - 3; }
__host__ __device__ int b_value(int row, int k) { return (2 * row + k) % 5 - 2; }

template <int kN, bool kFromTmem>
__global__ void repeat_mma([[maybe_unused]] int repeats, [[maybe_unused]] float* first_column) {
#if __CUDA_ARCH__ != 900  // The suite is also built for Hopper, where this benchmark is skipped.
  __shared__ layout::SmemTile<Bf16, layout::smem_tile<Bf16>(kM, kK, layout::Major::k)> a;
  __shared__ layout::SmemTile<Bf16, layout::smem_tile<Bf16>(kN, kK, layout::Major::k)> b;
  __shared__ tcgen05::Mbarrier done;
  __shared__ tcgen05::Address tmem;
  const auto thread = static_cast<int>(threadIdx.x);
  const bool first_warp = tcgen05::warp_index() == 0;
  if (first_warp) tcgen05::alloc<tcgen05::kTmemColumns>(tmem);
  if (thread == 0) tcgen05::init_barriers(1, done);
  tcgen05::sync_cta();
  const layout::TmemTile<float, layout::c_fragment({.m = kM, .n = kN})> d{tmem};
  const layout::TmemTile<Bf16, layout::a_fragment({.m = kM, .n = kK})> tmem_a{d.end()};

  layout::Row<kK> row;
  for (int k = 0; k < kK; ++k) row[k] = static_cast<float>(a_value(thread, k));
  store_row(tmem_a, row);
  for (int i = thread; i < kN * kK; i += kM) b(i / kK, i % kK) = b_value(i / kK, i % kK);
  store_row(a, row);
  tcgen05::sync_cta();

  if (first_warp && tcgen05::elect_one()) {
    for (int i = 0; i < repeats; ++i) {
      const auto accumulate = static_cast<layout::Accumulate>(i > 0);
      kFromTmem ? mma(d, tmem_a, b, accumulate) : mma(d, a, b, accumulate);
    }
    tcgen05::commit(done);
  }
  done.wait(0);
  __syncwarp();
  tcgen05::fence_after_thread_sync();
  first_column[blockIdx.x * kM + thread] = layout::load_row<1>(d)[0];
  tcgen05::sync_cta();
  if (first_warp) tcgen05::dealloc<tcgen05::kTmemColumns>(tmem);
#endif
}

template <int kN, bool kFromTmem>
void mma_rate(benchmark::State& state) {
  if (!bench::require_gpu(state, 10, 10)) return;
  const bench::Gpu gpu = bench::Gpu::current();
  const int repeats = gpu.is_simulated() ? 3 : 4096;
  const support::DeviceBuffer<float> first_column(static_cast<std::size_t>(gpu.sms) * kM);
  const auto launch = [&] {
    repeat_mma<kN, kFromTmem><<<gpu.sms, kM>>>(repeats, first_column.data());
  };
  launch();

  const auto sums = first_column.download();
  bool is_right = true;
  for (int i = 0; i < gpu.sms * kM; ++i) {
    int dot = 0;
    for (int k = 0; k < kK; ++k) dot += a_value(i % kM, k) * b_value(0, k);
    is_right &= sums[i] == static_cast<float>(repeats * dot);
  }
  is_right ? bench::time_on_gpu(state, "FLOP", 2.0 * kM * kN * kK * repeats * gpu.sms, launch)
           : state.SkipWithError("WRONG result");
}

BENCHMARK(mma_rate<64, false>)->Name("mma/SS/n:64")->Apply(bench::sampled_on_gpu);
BENCHMARK(mma_rate<256, false>)->Name("mma/SS/n:256")->Apply(bench::sampled_on_gpu);
BENCHMARK(mma_rate<64, true>)->Name("mma/TS/n:64")->Apply(bench::sampled_on_gpu);
BENCHMARK(mma_rate<256, true>)->Name("mma/TS/n:256")->Apply(bench::sampled_on_gpu);

}  // namespace
