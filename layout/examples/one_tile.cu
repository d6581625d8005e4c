// out = exp2(Q K^T) V for one tile: an SS MMA, a pass through registers, then a TS MMA.

#include <cmath>
#include <cstdio>
#include <random>

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

using Bf16 = __nv_bfloat16;
using layout::Accumulate, layout::Major, layout::SmemTile, layout::TmemTile;

constexpr int kQueries = 128;
constexpr int kKeys = 64;
constexpr int kDim = 64;
constexpr auto kQ = layout::smem_tile<Bf16>(kQueries, kDim, Major::k);
constexpr auto kK = layout::smem_tile<Bf16>(kKeys, kDim, Major::k);
constexpr auto kV = layout::smem_tile<Bf16>(kDim, kKeys, Major::mn);
constexpr auto kS = layout::c_fragment({.m = kQueries, .n = kKeys});
constexpr auto kP =
    layout::p_fragment({.m = kQueries, .n = kKeys});  // Two keys to a column, over S.
constexpr auto kO = layout::c_fragment({.m = kQueries, .n = kDim, .column = kS.end_column()});

struct Maps {
  CUtensorMap q, k, v;
};

// Thread i owns row i, which is TMEM lane i.
__global__ void __launch_bounds__(kQueries) attend(const __grid_constant__ Maps in, float* out) {
  __shared__ SmemTile<Bf16, kQ> q;
  __shared__ SmemTile<Bf16, kK> k;
  __shared__ SmemTile<Bf16, kV> v;
  __shared__ tcgen05::Mbarrier loaded, s_ready, o_ready;
  __shared__ tcgen05::Address tmem;

  const bool first_warp = tcgen05::warp_index() == 0;
  if (first_warp) tcgen05::alloc<128>(tmem);
  if (threadIdx.x == 0) tcgen05::init_barriers(1, loaded, s_ready, o_ready);
  tcgen05::sync_cta();
  const TmemTile<float, kS> s{tmem};
  const TmemTile<Bf16, kP> p{tmem};
  const TmemTile<float, kO> o{tmem};

  if (first_warp && tcgen05::elect_one()) {
    loaded.arrive_expect(sizeof q + sizeof k + sizeof v);
    load(q, in.q, loaded), load(k, in.k, loaded), load(v, in.v, loaded);
    loaded.wait(0);
    mma(s, q, k, Accumulate::no);  // SS, because A is an SmemTile.
    tcgen05::commit(s_ready);
  }
  s_ready.wait(0);
  tcgen05::fence_after_thread_sync();
  auto weights = load_row(s);
  for (int key = 0; key < kKeys; ++key) weights[key] = exp2f(weights[key]);
  store_row(p, weights);
  tcgen05::sync_cta();  // All four warps' P must land before the MMA reads it.

  if (first_warp && tcgen05::elect_one()) {
    mma(o, p, v, Accumulate::no);  // TS, because A is a TmemTile.
    tcgen05::commit(o_ready);
  }
  o_ready.wait(0);
  tcgen05::fence_after_thread_sync();
  const auto row = load_row(o);
  for (int d = 0; d < kDim; ++d) out[threadIdx.x * kDim + d] = row[d];
  tcgen05::sync_cta();
  if (first_warp) tcgen05::dealloc<128>(tmem);
}

namespace {

struct Data {
  Bf16 q[kQueries][kDim], k[kKeys][kDim], v[kKeys][kDim];
  float out[kQueries][kDim];
};

template <int kRows>
bool prepare(Bf16 (&matrix)[kRows][kDim], const layout::SmemLayout& tile, CUtensorMap& map) {
  static std::mt19937 engine;
  std::normal_distribution<float> normal(0, 0.4F);
  for (auto& row : matrix) {
    for (Bf16& element : row) element = normal(engine);
  }
  return tcgen05::encode(layout::tensor_map(tile, matrix, {{kDim, 1}, {kRows, kDim}}), map).ok();
}

// Rounding P to bf16 moves each term by at most 2^-8 of itself.
bool is_right(const Data& data, int row, int column) {
  double sum = 0;
  double magnitude = 0;
  for (int key = 0; key < kKeys; ++key) {
    double score = 0;
    for (int d = 0; d < kDim; ++d) score += float{data.q[row][d]} * float{data.k[key][d]};
    const double term = std::exp2(score) * float{data.v[key][column]};
    sum += term;
    magnitude += std::abs(term);
  }
  return std::abs(data.out[row][column] - sum) <= magnitude / 256;
}

}  // namespace

int main() {
  Data* data = nullptr;
  Maps maps;
  if (cudaMallocManaged(&data, sizeof(Data)) != cudaSuccess || !prepare(data->q, kQ, maps.q) ||
      !prepare(data->k, kK, maps.k) || !prepare(data->v, kV, maps.v)) {
    std::puts("This needs a Blackwell GPU, or tcgen05-sim.");
    return 1;
  }
  attend<<<1, kQueries>>>(maps, data->out[0]);
  if (cudaGetLastError() != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) {
    std::puts("The kernel failed.");
    return 1;
  }

  int wrong = 0;
  for (int i = 0; i < kQueries * kDim; ++i) wrong += is_right(*data, i / kDim, i % kDim) ? 0 : 1;
  std::printf("%d of %d elements are wrong\n", wrong, kQueries * kDim);
  return wrong == 0 ? 0 : 1;
}
