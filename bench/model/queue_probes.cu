// Probes of the queues in front of L1 and behind it: what a few warps get, and what waits for what.

#include <tcgen05/cp_async.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/threads.cuh>

#include "model/parts.cuh"

namespace probes {
namespace {

using namespace tcgen05;

enum class Kind : std::uint8_t {
  load,
  load_vector,
  store,
  store_vector,
  shuffle,
  matrices,
  global,
  copy
};

// Returns a word of what it has read.
template <Kind kKind>
__device__ unsigned access(char* shared, const char* global, unsigned at, unsigned value) {
  unsigned words[4] = {};
  const std::uint32_t address = smem_address(shared + at);
  if (kKind == Kind::load) words[0] = *reinterpret_cast<volatile unsigned*>(shared + at);
  if (kKind == Kind::load_vector)
    asm volatile("ld.volatile.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  if (kKind == Kind::store) *reinterpret_cast<volatile unsigned*>(shared + at) = value;
  if (kKind == Kind::store_vector)
    asm volatile("st.volatile.shared.v4.b32 [%0], {%1, %1, %1, %1};" : : "r"(address), "r"(value));
  if (kKind == Kind::shuffle) words[0] = __shfl_xor_sync(~0U, value + at, 1);
  if (kKind == Kind::matrices) ldmatrix(words, shared + at);
  if (kKind == Kind::global)
    words[0] = load_through_l1(reinterpret_cast<const unsigned*>(global + at));
  if (kKind == Kind::copy) cp_async<4>(shared + at, global + at);
  return words[0];
}

// In each lap the warps of the mask make `kCount` accesses, follow a chain, and use what they read.
template <Kind kKind, int kCount>
__global__ void __launch_bounds__(256, 1)
    few_warps(char* memory, int laps, unsigned mask, unsigned step, int links) {
  __shared__ alignas(128) char shared[16384];
  // Its values do not matter, nor that the warps' copies race.
  if ((mask >> warp_index() & 1) == 0) return;
  unsigned sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    unsigned words[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      words[i] = access<kKind>(shared, memory, lane_index() * step + 256 * i + 16 * (lap & 1), lap);
    if (kKind == Kind::copy) cp_async_commit_group();
    sum += __float_as_uint(chain(static_cast<float>(lap), links));
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum = (sum ^ words[i]) + 1;
    if (kKind == Kind::copy) cp_async_wait_group();
  }
  keep(memory, __uint_as_float(sum));
}

template <Kind kKind>
void add_few_warps(Probes& probes, const char* name, unsigned step) {
  for (const unsigned mask : {0x1, 0x3, 0x5, 0x11, 0xF, 0xFF}) {
    probes.push_back({name_of(name, step, mask), 16, [=](int laps, char* memory) {
                        few_warps<kKind, 32><<<1, 256>>>(memory, laps, mask, step, 0);
                      }});
  }
}

template <Kind kKind, int... kCounts>
void add_running_ahead(Probes& probes, const char* name) {
  (probes.push_back({name_of(name, kCounts), 8,
                     [=](int laps, char* memory) {
                       few_warps<kKind, kCounts><<<1, 256>>>(memory, laps, 1, 128, 80);
                     }}),
   ...);
}

// In each lap one warp follows four hits in L2, while another follows a miss there.
__global__ void beside_dram(char* memory, int laps, int other_warp) {
  const int* at = reinterpret_cast<const int*>(memory) + threadIdx.x;
  if (warp_index() == 0) {
#pragma unroll 4
    for (int i = 0; i < 4 * laps; ++i) at += __ldcg(at);
  } else if (warp_index() == other_warp) {
#pragma unroll 1
    for (int lap = 0; lap < laps; ++lap) at += 1024 + __ldcg(at);
  }
  if (at == nullptr) *memory = 1;
}

// In each lap all warps read the same four new lines, `kLoads` times, with conflicts of four.
template <Kind kKind, int kLoads>
__global__ void awaited_lines(char* memory, int laps) {
  __shared__ unsigned landed[kLoads][512];
  const unsigned* at =
      reinterpret_cast<const unsigned*>(memory) + lane_index() % 4 * 32 + lane_index() / 4;
  unsigned sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap, at += 128) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (kKind == Kind::copy) cp_async<4>(&landed[i][threadIdx.x], at + 3 * i);
      if (kKind == Kind::global) sum += load_through_l1(at + 3 * i);
    }
    cp_async_commit_group();
    cp_async_wait_group();
    sum = __syncthreads_or(static_cast<int>(sum));
  }
  keep(memory, __uint_as_float(sum));
}

// Each lane adds to its own word, which is `step` bytes from its neighbour's, through memory.
__global__ void load_and_store(char* memory, int laps, unsigned step, unsigned mask) {
  auto* const own = reinterpret_cast<float*>(memory + threadIdx.x * step);
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap)
    store(own + (lap & mask), load_through_l1(own + (lap & mask)) + 1);
}

// In each lap each thread writes 16 bytes, in pieces.
template <class Piece>
__global__ void pieces(char* memory, int laps) {
  constexpr int kPieces = 16 / sizeof(Piece);
  auto* own = reinterpret_cast<Piece*>(memory) + (blockIdx.x * blockDim.x + threadIdx.x) * kPieces;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap, own += gridDim.x * blockDim.x * kPieces) {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) store(own + i, Piece{});
  }
}

}  // namespace

void add_queue_probes(Probes& probes, int sms) {
  for (const auto& [count, kernel] : {std::pair{1, &pieces<float4>},
                                      {2, &pieces<float2>},
                                      {4, &pieces<float>},
                                      {8, &pieces<short>}}) {
    for (const int ctas : {1, sms}) {
      probes.push_back({name_of("pieces", count, ctas), 8,
                        [=](int laps, char* memory) { kernel<<<ctas, 512>>>(memory, laps); },
                        32 << 20});
    }
  }
  for (const unsigned step : {4, 32}) {
    add_few_warps<Kind::load>(probes, "few_warps/load", step);
    add_few_warps<Kind::store>(probes, "few_warps/store", step);
    add_few_warps<Kind::global>(probes, "few_warps/global", step);
    add_few_warps<Kind::copy>(probes, "few_warps/copy", step);
  }
  add_few_warps<Kind::global>(probes, "few_warps/global", 132);
  add_few_warps<Kind::load_vector>(probes, "few_warps/load_vector", 16);
  add_few_warps<Kind::store_vector>(probes, "few_warps/store_vector", 16);
  add_few_warps<Kind::matrices>(probes, "few_warps/matrices", 16);
  add_few_warps<Kind::shuffle>(probes, "few_warps/shuffle", 4);
  add_running_ahead<Kind::load, 1, 4, 8, 16, 32>(probes, "running_ahead/load");
  add_running_ahead<Kind::global, 1, 4, 8, 16, 32>(probes, "running_ahead/global");
  for (const int other_warp : {0, 1, 4}) {
    probes.push_back(
        {name_of("beside_dram", other_warp), 48,
         [=](int laps, char* memory) { beside_dram<<<1, 256>>>(memory, laps, other_warp); },
         1 << 20, true, true});
  }
  for (const auto& [name, kernel] :
       {std::pair{"awaited_lines/load/1", &awaited_lines<Kind::global, 1>},
        {"awaited_lines/load/4", &awaited_lines<Kind::global, 4>},
        {"awaited_lines/load/8", &awaited_lines<Kind::global, 8>},
        {"awaited_lines/copy/1", &awaited_lines<Kind::copy, 1>},
        {"awaited_lines/copy/4", &awaited_lines<Kind::copy, 4>},
        {"awaited_lines/copy/8", &awaited_lines<Kind::copy, 8>}})
    probes.push_back({name, 32, [=](int laps, char* memory) { kernel<<<1, 512>>>(memory, laps); },
                      1 << 20, false, true});
  for (const unsigned step : {4, 8, 132, 1024, 3072}) {
    for (const unsigned mask : {0, 31}) {
      probes.push_back({name_of("load_and_store", step, mask), 128, [=](int laps, char* memory) {
                          load_and_store<<<1, 32>>>(memory, laps, step, mask);
                        }});
    }
  }
}

}  // namespace probes
