// MMAs with A in shared memory (SS) and in tensor memory (TS) mix freely in one kernel. Seven
// sequences show it, first on constants and then on random inputs. What they must get right:
//  - an MMA is asynchronous, so its result is there only after a commit and a wait;
//  - it sees what threads stored in shared memory only after a proxy fence;
//  - each warp reaches a quarter of TMEM's lanes, so all four store A, with all their threads;
//  - a 16-bit A is packed two to a cell, so an fp32 result is packed in registers before it is an
//  A.

#include <cuda_bf16.h>

#include <cmath>
#include <cstdio>
#include <memory>
#include <random>

#include <tcgen05/tcgen05.cuh>

namespace {

using namespace tcgen05;
using Bf16 = __nv_bfloat16;

constexpr int kRows = 128;  // Thread i owns row i, which is TMEM lane i.
constexpr int kK = 16;      // The K of one bf16 MMA.

struct alignas(16) Data {
  Bf16 q[kRows][kK], k[kRows][kK], p[2][kRows][kK], v[kK][kK];  // All are K-major.
  float results[2][kRows][kRows];
};

// Unswizzled: the first 16 bytes of every row, then the second.
template <int kCount>
struct Operand {
  uint4 halves[2][kCount];

  __device__ void fill(const Bf16 (&rows)[kCount][kK]) {
    if (threadIdx.x >= kCount) return;
    for (int half = 0; half < 2; ++half)
      halves[half][threadIdx.x] = reinterpret_cast<const uint4*>(rows[threadIdx.x])[half];
  }

  [[nodiscard]] __device__ SmemDescriptor descriptor() const {
    return SmemDescriptor::encode(
        {.start = smem_offset(this), .leading_offset = 16 * kCount, .stride_offset = 16 * 8});
  }
};

__shared__ Operand<kRows> q, k;
__shared__ Operand<kK> v;
__shared__ Mbarrier done[2], p_ready;
__shared__ Address tmem;

template <int kColumns>
__device__ void allocate() {
  if (warp_index() == 0) alloc<kColumns>(tmem);
  sync_cta();
}

template <int kColumns>
__device__ void set_up(const Data& data) {
  q.fill(data.q), k.fill(data.k), v.fill(data.v);
  fence_proxy_async();
  if (threadIdx.x == 0) init_barriers(1, done[0], done[1]), init_barriers(kRows, p_ready);
  allocate<kColumns>();
}

template <int kColumns>
__device__ void release() {
  const Address allocation = tmem;
  sync_cta();
  if (warp_index() == 0) dealloc<kColumns>(allocation);
}

__device__ Address at(int column) { return tmem.offset(0, column); }
__device__ Address own_lanes(int column) {
  return tmem.offset(warp_index() * kWarpThreads, column);
}

// D = A B^T, issued by one thread of a warp. It is SS if `a` is a descriptor, and TS if an address.
template <int kN>
__device__ void multiply(int warp, Address d, auto a, const Operand<kN>& b, Mbarrier& finished) {
  if (warp_index() == warp && elect_one()) {
    mma(d, a, b.descriptor(), instruction_descriptor<MmaSpec{.m = kRows, .n = kN}>(),
        Accumulate::no);
    commit(finished);
  }
  __syncwarp();
}

// Waits for an MMA, and copies the thread's row of its result out.
template <int kN>
__device__ void read(int column, int which, Data& data) {
  done[which].wait(0);
  fence_after_thread_sync();
  float row[kN];
  ld(row, own_lanes(column));
  wait_ld(row);
  for (int i = 0; i < kN; ++i) data.results[which][threadIdx.x][i] = row[i];
}

// Rounds and packs the thread's row of an A operand, and stores it.
__device__ void store_a(int column, const auto* row) {
  std::uint32_t cells[kK / 2];
  for (int i = 0; i < kK / 2; ++i) {
    cells[i] = __bfloat16_as_ushort(Bf16(row[2 * i])) |
               static_cast<std::uint32_t>(__bfloat16_as_ushort(Bf16(row[2 * i + 1]))) << 16;
  }
  st(own_lanes(column), cells);
  wait_st();
}

__global__ void ss(Data* data) {
  set_up<128>(*data);
  multiply(0, at(0), q.descriptor(), k, done[0]);
  read<kRows>(0, 0, *data);
  release<128>();
}

__global__ void ts(Data* data) {
  set_up<64>(*data);
  store_a(0, data->p[0][threadIdx.x]);
  sync_cta();
  multiply(0, at(32), at(0), v, done[0]);
  read<kK>(32, 0, *data);
  release<64>();
}

__global__ void ss_then_ts(Data* data) {
  set_up<256>(*data);
  multiply(0, at(0), q.descriptor(), k, done[0]);
  read<kRows>(0, 0, *data);
  store_a(0, data->results[0][threadIdx.x]);  // P may overwrite S, which this thread has read.
  sync_cta();
  multiply(0, at(128), at(0), v, done[1]);
  read<kK>(128, 1, *data);
  release<256>();
}

__global__ void with_reallocation(Data* data) {
  set_up<128>(*data);
  multiply(0, at(0), q.descriptor(), k, done[0]);
  read<kRows>(0, 0, *data);
  release<128>();
  allocate<64>();  // A later allocation may not be larger.
  store_a(0, data->p[0][threadIdx.x]);
  sync_cta();
  multiply(0, at(32), at(0), v, done[1]);
  read<kK>(32, 1, *data);
  release<64>();
}

// Two MMAs that share no cells may be in flight together.
__global__ void ss_twice(Data* data) {
  set_up<256>(*data);
  multiply(0, at(0), q.descriptor(), k, done[0]);
  multiply(0, at(128), k.descriptor(), q, done[1]);
  read<kRows>(0, 0, *data);
  read<kRows>(128, 1, *data);
  release<256>();
}

__global__ void ts_twice(Data* data) {
  set_up<128>(*data);
  store_a(0, data->p[0][threadIdx.x]);
  store_a(64, data->p[1][threadIdx.x]);
  sync_cta();
  multiply(0, at(32), at(0), v, done[0]);
  multiply(0, at(96), at(64), v, done[1]);
  read<kK>(32, 0, *data);
  read<kK>(96, 1, *data);
  release<128>();
}

// A fifth warp issues the MMAs, and mbarriers take the place of sync_cta(). We must then write the
// fences that sync_cta() includes: one before each arrival, and one after each wait.
__global__ void across_warps(Data* data) {
  constexpr int kIssuer = kWarpgroupWarps;
  set_up<256>(*data);
  if (warp_index() == kIssuer) {
    multiply(kIssuer, at(0), q.descriptor(), k, done[0]);
    p_ready.wait(0);
    fence_after_thread_sync();
    multiply(kIssuer, at(128), at(0), v, done[1]);
  } else {
    read<kRows>(0, 0, *data);
    store_a(0, data->results[0][threadIdx.x]);
    fence_before_thread_sync();
    p_ready.arrive();
    read<kK>(128, 1, *data);
  }
  release<256>();
}

enum class Product : std::uint8_t { none, qk, kq, pv, other_pv, sv };

struct Phase {
  void (*kernel)(Data*);
  Product products[2];
  int threads = kRows;
};

constexpr Phase kPhases[] = {{ss, {Product::qk}},
                             {ts, {Product::pv}},
                             {ss_then_ts, {Product::qk, Product::sv}},
                             {with_reallocation, {Product::qk, Product::pv}},
                             {ss_twice, {Product::qk, Product::kq}},
                             {ts_twice, {Product::pv, Product::other_pv}},
                             {across_warps, {Product::qk, Product::sv}, kRows + kWarpThreads}};

double term_of(Product product, const Data& data, int row, int column, int i) {
  switch (product) {
    case Product::qk: return float{data.q[row][i]} * float{data.k[column][i]};
    case Product::kq: return float{data.k[row][i]} * float{data.q[column][i]};
    case Product::pv: return float{data.p[0][row][i]} * float{data.v[column][i]};
    case Product::other_pv: return float{data.p[1][row][i]} * float{data.v[column][i]};
    default: return float{Bf16(data.results[0][row][i])} * float{data.v[column][i]};
  }
}

int count_wrong(Product product, const Data& data, int which) {
  const int columns = product == Product::none ? 0 : product <= Product::kq ? kRows : kK;
  int wrong = 0;
  for (int at = 0; at < kRows * columns; ++at) {
    double sum = 0;
    double magnitude = 0;
    for (int i = 0; i < kK; ++i) {
      const double term = term_of(product, data, at / columns, at % columns, i);
      sum += term;
      magnitude += std::abs(term);
    }
    const float result = data.results[which][at / columns][at % columns];
    wrong += std::abs(result - sum) <= 1e-6 * magnitude ? 0 : 1;
  }
  return wrong;
}

// Returns how many elements are wrong, or -1 if the kernel did not run.
int run(const Phase& phase, Data& data, Data* on_device) {
  cudaMemcpy(on_device, &data, sizeof data, cudaMemcpyHostToDevice);
  cudaMemset(on_device->results, 0xFF, sizeof data.results);
  phase.kernel<<<1, phase.threads>>>(on_device);
  cudaMemcpy(&data, on_device, sizeof data, cudaMemcpyDeviceToHost);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return -1;
  }
  return count_wrong(phase.products[0], data, 0) + count_wrong(phase.products[1], data, 1);
}

void print(int number, const Phase& phase, const Data& data) {
  constexpr const char* kNames[] = {"", "S", "S'", "O", "O'", "O"};
  std::printf("phase %d:", number);
  for (int which = 0; which < 2 && phase.products[which] != Product::none; ++which) {
    std::printf("%s %s = %g", which == 0 ? "" : ",",
                kNames[static_cast<int>(phase.products[which])], data.results[which][0][0]);
  }
  std::puts("");
}

}  // namespace

int main() {
  const auto data = std::make_unique<Data>();
  Data* on_device = nullptr;
  if (cudaMalloc(&on_device, sizeof(Data)) != cudaSuccess) {
    std::fputs("This needs a data-centre Blackwell GPU, or tcgen05-sim.\n", stderr);
    return 1;
  }
  std::mt19937 engine;
  std::normal_distribution<float> normal;
  for (const bool is_random : {false, true}) {
    const auto fill = [&](auto& matrix, float constant) {
      for (auto& row : matrix) {
        for (Bf16& element : row) element = is_random ? normal(engine) : constant;
      }
    };
    fill(data->q, 1), fill(data->k, 2), fill(data->v, 2), fill(data->p[0], 1), fill(data->p[1], 3);
    for (int number = 1; const Phase& phase : kPhases) {
      const int wrong = run(phase, *data, on_device);
      if (wrong > 0) std::fprintf(stderr, "%d elements of phase %d are wrong\n", wrong, number);
      if (wrong != 0) return 1;
      if (!is_random) print(number, phase, *data);
      ++number;
    }
  }
  std::puts("Every element is right, on constants and on random inputs.");
}
