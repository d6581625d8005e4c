// Probes of L1, L2, DRAM and TMA.

#include <cuda.h>

#include <stdexcept>

#include <tcgen05/cp_async.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/tensor_map.hpp>
#include <tcgen05/tma.cuh>

#include "model/parts.cuh"

namespace probes {
namespace {

using namespace tcgen05;

constexpr std::size_t kMiB = 1 << 20;
constexpr int kLine = 128;

enum class Way : std::uint8_t { l1, l2, atomic, cp_async };

// Each access needs the one before it, and each lane has a line of its own.
template <Way kWay>
__global__ void chase(char* memory, int laps, int stride) {
  __shared__ uint4 landed[32];
  char* at = memory + threadIdx.x * (kLine * 33);
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    auto* word = reinterpret_cast<unsigned*>(at);
    if constexpr (kWay == Way::cp_async) {
      cp_async<16>(&landed[threadIdx.x], at);
      cp_async_commit_group();
      cp_async_wait_group();
      at += stride;
    } else {
      at += stride + (kWay == Way::l1   ? load_through_l1(word)
                      : kWay == Way::l2 ? __ldcg(word)
                                        : atomicAdd(word, 0));
    }
  }
  if (at == nullptr) *memory = 1;
}

// In each lap, each thread moves four vectors. They are `spread` vectors from its neighbour's, and
// the addresses wrap around after `mask`.
template <bool kReads, bool kWrites>
__global__ void stream(char* memory, int laps, unsigned mask, unsigned spread) {
  auto* vectors = reinterpret_cast<uint4*>(memory);
  const unsigned threads = gridDim.x * blockDim.x;
  unsigned at = (blockIdx.x * blockDim.x + threadIdx.x) * spread;
  unsigned sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap, at += 4 * threads * spread) {
    const uint4 own{at * 0x9E3779B9, at * 0x85EBCA6B, at * 0xC2B2AE35, ~at};
    uint4 values[4] = {own, own, own, own};
    for (unsigned i = 0; i < 4 && kReads; ++i)
      values[i] = __ldcg(&vectors[(at + i * threads * spread) & mask]);
    for (unsigned i = 0; i < 4; ++i) {
      sum += values[i].x + values[i].y + values[i].z + values[i].w;
      if (kWrites)
        vectors[((at + i * threads * spread) & mask) + (kReads ? mask + 1 : 0)] = values[i];
    }
  }
  if (sum == 1) *memory = 1;
}

// A GEMM's traffic: each warp copies 2 KiB in rows of `row_bytes`, and reads kLoads times 512
// bytes.
template <int kLoads>
__global__ void copy_and_load(char* memory, int laps, unsigned row_bytes) {
  __shared__ uint4 tiles[2][4][256];
  const unsigned at = threadIdx.x * sizeof(uint4);
  const char* row = memory + at / row_bytes * 4096 + at % row_bytes;
  std::uint32_t sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    for (int i = 0; i < 4; ++i)
      cp_async<16>(&tiles[0][i][threadIdx.x], row + (i << 20) + lap % 32 * row_bytes);
    cp_async_commit_group();
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      std::uint32_t words[4];
      ldmatrix(words, &tiles[1][i % 4][(threadIdx.x + i / 4 * 32) % 256]);
      sum ^= words[0];
    }
    cp_async_wait_group<4>();
  }
  cp_async_wait_group();
  if (sum == 1) *memory = 1;
}

__global__ void write_hashes(std::uint64_t* words) {
  const std::uint64_t index = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const std::uint64_t bits = index * 0x9E3779B97F4A7C15;
  words[index] = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
}

__global__ void add_to(char* memory, int laps, unsigned mask) {
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap)
    atomicAdd(reinterpret_cast<float*>(memory) + ((blockIdx.x * blockDim.x + threadIdx.x) & mask),
              0.0F);
}

struct Copies {
  int ctas;
  int rows;  // Of 128 bytes, in each box.
  int stages;
  int mebibytes;    // After which the addresses wrap around; 0 if they never do.
  int sharers = 1;  // The CTAs that read each box,
  int apart = 1;    // and how far apart they are in the grid.
};

// A CTA's boxes. The loop that asks for them must be short, so it does not divide.
struct Boxes {
  __device__ Boxes(const Copies& copies, int rows)
      : all_rows(rows),
        step(copies.ctas / copies.sharers * copies.rows),
        row((static_cast<int>(blockIdx.x) / (copies.sharers * copies.apart) * copies.apart +
             static_cast<int>(blockIdx.x) % copies.apart) *
            copies.rows) {}

  __device__ Coordinates<2> next() {
    const Coordinates<2> box{{0, row}};
    row += row + step < all_rows ? step : step - all_rows;
    return box;
  }

  int all_rows, step, row;
};

__global__ void load_boxes(const __grid_constant__ CUtensorMap map, int laps, Copies copies,
                           int all_rows) {
  extern __shared__ __align__(1024) char boxes[];
  __shared__ Mbarrier landed[8];
  for (Mbarrier& each : landed) each.init(1);
  fence_mbarrier_init();
  const int bytes = copies.rows * kLine;
  Boxes own(copies, all_rows);
  int stage = 0;
  int round = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps + copies.stages; ++lap) {
    const Coordinates<2> box = own.next();
    if (round > 0) landed[stage].wait((round - 1) % 2);
    if (lap < laps) {
      landed[stage].arrive_expect(bytes);
      tma_load(boxes + stage * bytes, map, box, landed[stage]);
    }
    if (++stage == copies.stages) stage = 0, ++round;
  }
}

template <bool kUntilWritten>
__global__ void store_boxes(const __grid_constant__ CUtensorMap map, int laps, Copies copies,
                            int all_rows) {
  extern __shared__ __align__(1024) char boxes[];
  Boxes own(copies, all_rows);
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    tma_store(map, own.next(), boxes);
    bulk_commit_group();
    if (copies.stages == 1) kUntilWritten ? bulk_wait_group() : bulk_wait_group_read();
  }
  bulk_wait_group();
}

void add_copies(Probes& probes, const char* name, void (*kernel)(CUtensorMap, int, Copies, int),
                const Copies& copies) {
  const int laps = copies.mebibytes == 0 ? 48 : 128;
  const std::size_t bytes = copies.mebibytes != 0 ? copies.mebibytes * kMiB
                                                  : std::size_t{2} * laps * copies.ctas /
                                                        copies.sharers * copies.rows * kLine;
  const auto all_rows = static_cast<int>(bytes / kLine);
  const auto launch = [=](int count, char* memory) {
    CUtensorMap map;
    const Status status = encode({.data = memory,
                                  .rank = 2,
                                  .axes = {{.extent = 64, .stride = 1, .box = 64},
                                           {.extent = all_rows, .stride = 64, .box = copies.rows}},
                                  .swizzle = Swizzle::bytes128},
                                 map);
    if (!status.ok()) throw std::runtime_error(status.message());
    constexpr int kShared = 200 << 10;
    with_shared(kernel, kShared)<<<copies.ctas, 1, kShared>>>(map, count, copies, all_rows);
  };
  probes.push_back({name_of(name, copies.ctas, copies.rows, copies.stages, copies.mebibytes,
                            copies.sharers, copies.apart),
                    laps, launch, bytes, copies.mebibytes == 0});
}

void add_chases(Probes& probes) {
  const auto add = [&](const char* name, void (*kernel)(char*, int, int), int stride, bool cold) {
    for (const int lanes : {1, 4, 32}) {
      probes.push_back({name_of(name, lanes), 48,
                        [=](int laps, char* memory) { kernel<<<1, lanes>>>(memory, laps, stride); },
                        16 * kMiB, cold, true});
    }
  };
  constexpr int kStride = kLine * 33 * 32;
  add("chase/l1", chase<Way::l1>, 0, false);
  add("chase/l2", chase<Way::l2>, kStride, false);
  add("chase/dram", chase<Way::l2>, kStride, true);
  add("chase/atomic", chase<Way::atomic>, kStride, false);
  add("chase/cp_async", chase<Way::cp_async>, kStride, false);
}

void add_streams(Probes& probes, int sms) {
  // As with Copies, 0 mebibytes means that no byte is met twice.
  const auto add = [&](const char* name, void (*kernel)(char*, int, unsigned, unsigned), int ctas,
                       int threads, unsigned mebibytes, unsigned spread = 1) {
    const std::size_t bytes = (mebibytes == 0 ? 256 : mebibytes) * kMiB;
    const auto mask = static_cast<unsigned>(bytes / sizeof(uint4) - 1);
    probes.push_back(
        {name_of(name, ctas, threads, mebibytes, spread),
         std::min(48, 12 * 1024 / threads / static_cast<int>(mebibytes == 0 ? spread : 1)),
         [=](int laps, char* memory) { kernel<<<ctas, threads>>>(memory, laps, mask, spread); },
         2 * bytes, mebibytes == 0});
  };
  for (const int threads : {32, 128, 256, 512, 1024}) {
    for (const unsigned mebibytes : {0, 8})
      add("read", stream<true, false>, sms, threads, mebibytes);
    add("copy", stream<true, true>, sms, threads, 0);
  }
  for (const unsigned spread : {1, 2, 8}) {
    add("read", stream<true, false>, 1, 1024, 8, spread);
    add("write", stream<false, true>, 1, 1024, 8, spread);
    add("write", stream<false, true>, sms, 1024, 8, spread);
  }
  add("read", stream<true, false>, sms, 1024, 8, 8);
  for (const unsigned spread : {2, 4, 8}) add("read", stream<true, false>, sms, 1024, 0, spread);
  add("write", stream<false, true>, sms, 1024, 0, 2);
  add("write", stream<false, true>, sms, 1024, 0);
  for (const unsigned row_bytes : {64, 128}) {
    for (const auto& [loads, kernel] : {std::pair{0, &copy_and_load<0>}, {8, &copy_and_load<8>}}) {
      probes.push_back(
          {name_of("cp_async", row_bytes, loads), 64,
           [=](int laps, char* memory) { kernel<<<1, 256>>>(memory, laps, row_bytes); }, 4 * kMiB});
    }
  }
  for (const unsigned words : {1, 32, 1024, 1 << 18}) {
    probes.push_back({name_of("add", words), 4, [=](int laps, char* memory) {
                        add_to<<<sms, 128>>>(memory, laps, words - 1);
                      }});
  }
}

}  // namespace

void sweep(const char* memory, std::size_t bytes) {
  constexpr int kCtas = 1024;
  constexpr int kThreads = 256;
  const auto vectors = static_cast<unsigned>(bytes / sizeof(uint4));
  stream<true, false><<<kCtas, kThreads>>>(const_cast<char*>(memory),
                                           static_cast<int>(vectors / (4 * kCtas * kThreads)),
                                           vectors - 1, 1);
}

void scramble(char* memory, std::size_t bytes) {
  write_hashes<<<bytes / kLine, kLine / sizeof(std::uint64_t)>>>(
      reinterpret_cast<std::uint64_t*>(memory));
}

void add_memory_probes(Probes& probes, int sms) {
  add_chases(probes);
  add_streams(probes, sms);
  for (const int mebibytes : {8, 0}) {
    for (const int rows : {1, 16, 64, 256})
      add_copies(probes, "tma_load", load_boxes, {1, rows, 1, mebibytes});
    add_copies(probes, "tma_load", load_boxes, {1, 128, 8, mebibytes});
    for (const auto& [rows, stages] : {std::pair{16, 1}, {128, 1}, {128, 2}, {128, 4}, {128, 8}})
      add_copies(probes, "tma_load", load_boxes, {sms, rows, stages, mebibytes});
    for (const int sharers : {4, 12}) {
      for (const int stages : {1, 2, 8})
        add_copies(probes, "tma_load", load_boxes, {sms, 128, stages, mebibytes, sharers});
    }
  }
  add_copies(probes, "tma_load", load_boxes, {1, 8, 8, 8});
  for (const auto& [sharers, apart] : {std::pair{2, 1}, {4, 1}, {12, 1}, {2, 2}, {4, 33}, {12, 11}})
    add_copies(probes, "tma_load", load_boxes, {sms, 256, 6, 16, sharers, apart});
  for (const int mebibytes : {16, 24, 32, 40, 48, 64})
    add_copies(probes, "tma_load", load_boxes, {sms, 128, 8, mebibytes});
  for (const int rows : {8, 128}) {
    add_copies(probes, "tma_store_read", store_boxes<false>, {1, rows, 1, 8});
    add_copies(probes, "tma_store", store_boxes<true>, {1, rows, 1, 8});
  }
  for (const Copies& copies : {Copies{1, 128, 8, 8}, {sms, 128, 8, 8}, {sms, 128, 8, 0}})
    add_copies(probes, "tma_store", store_boxes<true>, copies);
}

}  // namespace probes
