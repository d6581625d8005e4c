// y = x w^T in bf16, as a shared library that linear.py calls from PyTorch. The kernel is step 2 of
// the GEMM ladder with a TMA store. TMA loads zeros beyond a matrix and stores nothing there, so
// the extents need not be multiples of the tile.

#include <string>

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

namespace {

using namespace tcgen05;
using Bf16 = __nv_bfloat16;

constexpr int kM = 128, kN = 128, kK = 64;
constexpr auto kX = layout::smem_tile<Bf16>(kM, kK, Major::k);
constexpr auto kW = layout::smem_tile<Bf16>(kN, kK, Major::k);
constexpr auto kY = layout::smem_tile<Bf16>(kM, kN, Major::k);
constexpr auto kSums = layout::c_fragment({.m = kM, .n = kN});

struct Maps {
  CUtensorMap x, w, y;
};

struct Shared {
  layout::SmemTile<Bf16, kX> x;
  layout::SmemTile<Bf16, kW> w;
  layout::SmemTile<Bf16, kY> y;
  Mbarrier loaded, multiplied;
  Address tmem;
};

__global__ void __launch_bounds__(kM) linear_kernel(const __grid_constant__ Maps maps, int depth) {
  auto& [x, w, y, loaded, multiplied, tmem] = shared_memory<Shared>();
  const int row = static_cast<int>(blockIdx.x) * kM, column = static_cast<int>(blockIdx.y) * kN;
  if (warp_index() == 0) alloc<kN>(tmem), relinquish_alloc_permit();
  if (threadIdx.x == 0) init_barriers(1, loaded, multiplied);
  sync_cta();
  const layout::TmemTile<float, kSums> sums{tmem};

  if (warp_index() == 0 && elect_one()) {
    for (int k = 0; k < depth; k += kK) {
      loaded.arrive_expect(sizeof x + sizeof w);
      load(x, maps.x, loaded, Coordinates{k, row});
      load(w, maps.w, loaded, Coordinates{k, column});
      loaded.wait(k / kK % 2);
      mma(sums, x, w, Accumulate{k > 0});
      commit(multiplied);
      multiplied.wait(k / kK % 2);
      fence_after_thread_sync();
    }
  }
  __syncwarp();
  sync_cta();
  store_row(y, load_row(sums));
  sync_cta();
  if (warp_index() == 0) {
    dealloc<kN>(tmem);
    if (elect_one()) {
      store(y, maps.y, Coordinates{column, row});
      bulk_commit_group();
      bulk_wait_group();  // The CTA must keep its shared memory until TMA has read it.
    }
  }
}

Status run(const void* x, const void* w, void* y, int m, int n, int k, cudaStream_t stream) {
  // A TMA store would overrun any other row. Loads need the same of k, and encode() checks that.
  if (n % 8 != 0) return {Status::Code::invalid_argument, "w's rows must be a multiple of 8"};
  Maps maps;
  for (const Status& status : {encode(layout::tensor_map(kX, x, {{k, 1}, {m, k}}), maps.x),
                               encode(layout::tensor_map(kW, w, {{k, 1}, {n, k}}), maps.w),
                               encode(layout::tensor_map(kY, y, {{n, 1}, {m, n}}), maps.y)}) {
    if (!status.ok()) return status;
  }
  const dim3 grid((m - 1) / kM + 1, (n - 1) / kN + 1);
  return launch(linear_kernel,
                {.grid = grid, .block = kM, .shared_bytes = sizeof(Shared), .stream = stream}, maps,
                k);
}

}  // namespace

// Queues the kernel. Returns null, or a message that lasts until this thread's next call.
extern "C" const char* linear(const void* x, const void* w, void* y, int m, int n, int k,
                              cudaStream_t stream) {
  thread_local std::string error;
  error = run(x, w, y, m, n, k, stream).message();
  return error.empty() ? nullptr : error.c_str();
}
