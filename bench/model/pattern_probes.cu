// Probes of the caches under patterns of access: scattered, repeated, in bursts, and a GEMM's.

#include <cuda.h>

#include <stdexcept>

#include <tcgen05/cp_async.cuh>
#include <tcgen05/tensor_map.hpp>
#include <tcgen05/tma.cuh>

#include "model/parts.cuh"

namespace probes {
namespace {

using namespace tcgen05;

constexpr std::size_t kMiB = 1 << 20;

// In each lap, each thread reads or writes a word at random.
template <bool kWrites>
__global__ void scatter(char* memory, int laps, unsigned count) {
  auto* words = reinterpret_cast<unsigned*>(memory);
  unsigned sum = 0;
#pragma unroll 4
  for (int lap = 0; lap < laps; ++lap) {
    unsigned bits = ((lap * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x) * 0x9E3779B9;
    bits = (bits ^ bits >> 15) * 0x85EBCA6B;
    unsigned& word = words[__umulhi((bits ^ bits >> 13) * 0xC2B2AE35, count)];
    kWrites ? word = bits : sum += word;
  }
  if (sum == 1) *memory = 1;
}

// In each lap each warp reads `lines` lines of its own, one after another. With kWrites it copies
// them.
template <bool kWrites>
__global__ void read_again(char* memory, int laps, int lines) {
  const unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  unsigned* row = reinterpret_cast<unsigned*>(memory) + warp * lines * 32 + lane_index();
  const unsigned all = gridDim.x * blockDim.x * lines;
  unsigned word = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll 1
    for (int line = 0; line < lines; ++line) {
      asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(word) : "l"(row + 32 * line + word));
      if (kWrites) row[all + 32 * line] = word;
    }
  }
  if (word == 1) *memory = 1;
}

// A lap starts `copies` times 4 KiB of cp.async, and then computes for longer than they take. So it
// shows for how long starting them holds the warps up.
__global__ void burst(char* memory, int laps, int copies, unsigned mask) {
  extern __shared__ uint4 landed[];
  const auto* vectors = reinterpret_cast<const uint4*>(memory);
  unsigned at = blockIdx.x * copies * 256 + threadIdx.x;
  float x = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap, at += gridDim.x * copies * 256) {
#pragma unroll 1
    for (int first = 0; first < copies; first += 4) {
      const uint4* from = &vectors[(at + 256 * first) & mask];
      for (int i = 0; i < 4; ++i)
        cp_async<16>(&landed[(first + i) * 256 + threadIdx.x], from + 256 * i);
    }
    cp_async_commit_group();
    __syncthreads();
    x = chain(x, 200);
    cp_async_wait_group();
    __syncthreads();
  }
  keep(memory, x);
}

// The CTAs load as a GEMM's tiles of 128 x 128 do, in rows of 128 bytes. `height` neighbours share
// a tile of B, and each shares its tile of A with those that are a multiple of `height` away.
struct Tiles {
  static constexpr int kRows = 128;
  static constexpr int kStages = 4;
  static constexpr int kBytes = kRows * 128;
  static constexpr int kPitch = 8192;
  static constexpr int kAllRows = 64 * kRows;

  int height;

  [[nodiscard]] __device__ int first_row(int operand) const {
    const auto cta = static_cast<int>(blockIdx.x);
    return kRows * (operand == 0 ? cta % height : height + cta / height);
  }
};

__global__ void tiles_by_tma(const __grid_constant__ CUtensorMap map, int laps, Tiles tiles) {
  extern __shared__ __align__(1024) char boxes[];
  __shared__ Mbarrier landed[Tiles::kStages];
  for (Mbarrier& each : landed) each.init(1);
  fence_mbarrier_init();
  const int rows[] = {tiles.first_row(0), tiles.first_row(1)};
#pragma unroll 1
  for (int lap = 0; lap < laps + Tiles::kStages; ++lap) {
    const int stage = lap % Tiles::kStages;
    if (lap >= Tiles::kStages) landed[stage].wait((lap / Tiles::kStages - 1) % 2);
    if (lap >= laps) continue;
    landed[stage].arrive_expect(2 * Tiles::kBytes);
    for (int i = 0; i < 2; ++i)
      tma_load(boxes + (2 * stage + i) * Tiles::kBytes, map,
               Coordinates<2>{{lap % 64 * 64, rows[i]}}, landed[stage]);
  }
}

// With `row_bytes` of 64, a lap is two steps along K.
__global__ void tiles_by_copies(const char* memory, int laps, Tiles tiles, unsigned row_bytes) {
  extern __shared__ uint4 landed[];
  const unsigned at = threadIdx.x * sizeof(uint4);
  const char* own = memory + at / row_bytes * Tiles::kPitch + at % row_bytes;
  const char* rows[] = {own + tiles.first_row(0) * Tiles::kPitch,
                        own + tiles.first_row(1) * Tiles::kPitch};
  const unsigned rows_at_once = 256 * sizeof(uint4) / row_bytes;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (unsigned i = 0; i < 8; ++i) {
      const unsigned row = i / 2 * rows_at_once;
      cp_async<16>(&landed[(lap % Tiles::kStages * 8 + i) * 256 + threadIdx.x],
                   rows[i % 2] + row % Tiles::kRows * Tiles::kPitch + row / Tiles::kRows * 64 +
                       lap % 64 * 128);
    }
    cp_async_commit_group();
    cp_async_wait_group<Tiles::kStages - 1>();
    __syncthreads();
  }
  cp_async_wait_group();
}

void add_tiles(Probes& probes, int sms, Tiles tiles) {
  constexpr int kShared = 2 * Tiles::kStages * Tiles::kBytes;
  constexpr std::size_t kBytes = std::size_t{Tiles::kAllRows} * Tiles::kPitch;
  const auto by_tma = [=](int laps, char* memory) {
    CUtensorMap map;
    constexpr int kWidth = Tiles::kPitch / 2;
    const Status status =
        encode({.data = memory,
                .rank = 2,
                .axes = {{.extent = kWidth, .stride = 1, .box = 64},
                         {.extent = Tiles::kAllRows, .stride = kWidth, .box = Tiles::kRows}},
                .swizzle = Swizzle::bytes128},
               map);
    if (!status.ok()) throw std::runtime_error(status.message());
    with_shared(tiles_by_tma, kShared)<<<sms, 1, kShared>>>(map, laps, tiles);
  };
  for (const bool is_cold : {false, true}) {
    const int laps = is_cold ? 32 : 128;
    probes.push_back({name_of("tiles/tma", tiles.height, is_cold), laps, by_tma, kBytes, is_cold});
    for (const unsigned row_bytes : {64, 128}) {
      probes.push_back({name_of("tiles/cp_async", row_bytes, tiles.height, is_cold), laps,
                        [=](int count, char* memory) {
                          with_shared(tiles_by_copies, kShared)<<<sms, 256, kShared>>>(
                              memory, count, tiles, row_bytes);
                        },
                        kBytes, is_cold});
    }
  }
}

void add_bursts(Probes& probes, int ctas, int shared_kib, unsigned mebibytes) {
  for (const int copies : {0, 4, 8, 12, 16, 24}) {
    probes.push_back({name_of("burst", ctas, shared_kib, mebibytes, 4 * copies), 8,
                      [=](int laps, char* memory) {
                        with_shared(burst, 224 << 10)<<<ctas, 256, shared_kib << 10>>>(
                            memory, laps, copies, mebibytes * kMiB / sizeof(uint4) - 1);
                      },
                      mebibytes * kMiB, mebibytes > 8});
  }
}

}  // namespace

void add_pattern_probes(Probes& probes, int sms) {
  for (const unsigned mebibytes : {8, 24, 32, 48, 64, 128, 512}) {
    for (const auto& [name, kernel] :
         {std::pair{"gather", &scatter<false>}, {"scatter", &scatter<true>}}) {
      probes.push_back({name_of(name, mebibytes), 32,
                        [=](int laps, char* memory) {
                          kernel<<<sms, 1024>>>(memory, laps, mebibytes * kMiB / 4);
                        },
                        mebibytes * kMiB});
    }
  }
  // The names give the kibibytes that each SM reads.
  for (const int lines : {16, 24, 32, 48, 56, 64, 96, 128, 256}) {
    for (const auto& [name, kernel] :
         {std::pair{"again/read", &read_again<false>}, {"again/copy", &read_again<true>}}) {
      probes.push_back({name_of(name, 4 * lines), 2,
                        [=](int laps, char* memory) { kernel<<<sms, 1024>>>(memory, laps, lines); },
                        std::size_t{8192} * sms * lines, true, true});
    }
  }
  add_bursts(probes, 1, 128, 8);
  add_bursts(probes, sms, 128, 8);
  add_bursts(probes, sms, 224, 8);
  add_bursts(probes, sms, 128, 256);
  for (const int height : {8, 32}) add_tiles(probes, sms, {height});
}

}  // namespace probes
