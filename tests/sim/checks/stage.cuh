#pragma once

#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_pipeline.h>

#include <cassert>
#include <layout/layout.hpp>
#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

// What the snippets of docs/rules.md find around them.
namespace stage {

using namespace tcgen05;
using layout::Row, layout::smem_tile, layout::SmemTile, layout::TmemTile;
using Bf16 = __nv_bfloat16;

inline constexpr int kThreads = 256;
inline constexpr int kWords = 1024;
inline constexpr auto kA = smem_tile<Bf16>(128, 64, Major::k);
inline constexpr auto kB = smem_tile<Bf16>(64, 64, Major::k);
using Accumulator = TmemTile<float, layout::c_fragment({.m = 128, .n = 64})>;
using Packed = TmemTile<Bf16, layout::p_fragment({.m = 128, .n = 64, .column = 64})>;

struct Arguments {
  CUtensorMap* maps;  // One for each CTA, and one whose rows end within 16 bytes.
  std::uint32_t* global;
  int sizes[4];
};

struct Shared {
  SmemTile<Bf16, kA> a;
  SmemTile<Bf16, kB> b;
  std::uint32_t words[kWords];
  Mbarrier full;
  Mbarrier empty;
  Address tmem;
};

template <class T>
__device__ void use(T value) {
  [[maybe_unused]] static __device__ volatile T sink;
  sink = value;
}

// Hopper has no tensor memory.
__device__ inline void set_up(Shared& shared) {
  auto* words = reinterpret_cast<std::uint32_t*>(&shared);
  for (auto i = threadIdx.x; i < offsetof(Shared, full) / 4; i += kThreads) words[i] = 0;
  if (threadIdx.x == 0) init_barriers(1, shared.full, shared.empty);
  fence_proxy_async();
#if __CUDA_ARCH__ >= 1000
  if (warp_index() == 0) alloc<128>(shared.tmem);
  sync_cluster();
#else
  barrier_cluster();
#endif
}

__device__ inline void tear_down([[maybe_unused]] Shared& shared) {
#if __CUDA_ARCH__ >= 1000
  sync_cluster();
  if (warp_index() == 0) dealloc<128>(shared.tmem);
#endif
}

/// Runs a kernel as the dependent of one that writes `global`. Returns an exit code.
inline int run(void (*kernel)(Arguments), void (*writer)(Arguments), bool is_dependent) {
  Arguments arguments{};
  void* matrix = nullptr;
  cudaMalloc(&matrix, sizeof(Shared::a));
  cudaMalloc(&arguments.global, sizeof(Shared::words));
  cudaMemset(matrix, 0, sizeof(Shared::a));
  cudaMemset(arguments.global, 0, sizeof(Shared::words));
  cudaMalloc(&arguments.maps, 3 * sizeof(CUtensorMap));
  CUtensorMap maps[3];
  for (CUtensorMap& map : maps) {
    if (!encode({.data = matrix,
                 .rank = 2,
                 .axes = {{.extent = &map == &maps[2] ? 60 : 64, .box = 64},
                          {.extent = 128, .stride = 64, .box = 128}},
                 .swizzle = kA.swizzle},
                map)
             .ok())
      return 1;
  }
  cudaMemcpy(arguments.maps, maps, sizeof maps, cudaMemcpyHostToDevice);

  cudaLaunchAttribute early{
      .id = cudaLaunchAttributeProgrammaticStreamSerialization, .pad = {}, .val = {}};
  early.val.programmaticStreamSerializationAllowed = is_dependent ? 1 : 0;
  const cudaLaunchConfig_t config{.gridDim = 2,
                                  .blockDim = kThreads,
                                  .dynamicSmemBytes = 0,
                                  .stream = nullptr,
                                  .attrs = &early,
                                  .numAttrs = 1};
  cudaLaunchKernelEx(&config, writer, arguments);
  cudaLaunchKernelEx(&config, kernel, arguments);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}

}  // namespace stage
