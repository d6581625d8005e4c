/// @file
/// Changes to a tensor map on the device, as a grouped GEMM makes for each of its matrices. Works
/// on the `a` and `f` targets from sm_90 on.
///
/// TMA caches maps, and ordinary fences do not reach that cache. So a change takes three steps:
/// 1. One thread edits a copy of the map in shared memory, which is aligned to 128 bytes.
/// 2. Its warp calls `__syncwarp`, then tensormap_cp_fenceproxy() to a map in global memory that no
///    copy is still using.
/// 3. Each thread that issues copies calls fence_tensormap_acquire() before its first.
///
/// Nothing checks the new values: they must keep the rules of validate().
#pragma once

#include <cuda.h>

#include <cstdint>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/tensor_map.hpp>
#include <tcgen05/threads.cuh>

namespace tcgen05 {

/// @cond
#define TCGEN05_REPLACE(field, operands, ...)                                    \
  TCGEN05_ASM_FOR(Feature::tensormap_replace,                                    \
                  "tensormap.replace.tile." field ".shared::cta.b1024." operands \
                  ";" : : "r"(smem_address(&map)),                               \
                  __VA_ARGS__ : "memory")
/// @endcond

/// `tensormap.replace` of the tensor's address, in a map in shared memory.
TCGEN05_DEVICE void tensormap_replace_address(CUtensorMap& map, const void* data) {
  TCGEN05_REPLACE("global_address", "b64 [%0], %1", "l"(data));
}

/// `tensormap.replace` of an axis's extent, in elements.
template <int kAxis>
TCGEN05_DEVICE void tensormap_replace_extent(CUtensorMap& map, std::uint32_t extent) {
  static_assert(kAxis >= 0 && kAxis < kMaxTensorRank, "a tensor map's axes are 0 to 4");
  TCGEN05_REPLACE("global_dim", "b32 [%0], %1, %2", "n"(kAxis), "r"(extent));
}

/// `tensormap.replace` of an axis's stride. Unlike TensorAxis::stride it counts bytes. Axes are
/// numbered as for the extent, where the instruction itself calls axis 1 stride 0.
template <int kAxis>
TCGEN05_DEVICE void tensormap_replace_stride(CUtensorMap& map, std::uint64_t bytes) {
  static_assert(kAxis >= 1 && kAxis < kMaxTensorRank, "only the axes 1 to 4 have a stride");
  TCGEN05_REPLACE("global_stride", "b64 [%0], %1, %2", "n"(kAxis - 1), "l"(bytes));
}

/// `tensormap.replace` of how much of an axis one copy moves.
template <int kAxis>
TCGEN05_DEVICE void tensormap_replace_box(CUtensorMap& map, std::uint32_t box) {
  static_assert(kAxis >= 0 && kAxis < kMaxTensorRank, "a tensor map's axes are 0 to 4");
  TCGEN05_REPLACE("box_dim", "b32 [%0], %1, %2", "n"(kAxis), "r"(box));
}

#undef TCGEN05_REPLACE

/// `tensormap.cp_fenceproxy`: copies a map from shared to global memory, and releases it to TMA.
/// Called by a whole warp.
TCGEN05_DEVICE void tensormap_cp_fenceproxy(CUtensorMap& destination, const CUtensorMap& source) {
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
      "[%0], [%1], 128;"
      :
      : "l"(__cvta_generic_to_global(&destination)), "r"(smem_address(&source))
      : "memory");
}

/// `fence.proxy.tensormap::generic.release`: releases to TMA a map that this thread has written to
/// global memory with ordinary stores, in place of tensormap_cp_fenceproxy().
TCGEN05_DEVICE void fence_tensormap_release() {
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}

/// `fence.proxy.tensormap::generic.acquire`: makes this thread's copies use the map as it was last
/// released, and not an older one from the cache.
TCGEN05_DEVICE void fence_tensormap_acquire(const CUtensorMap& map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" : : "l"(&map) : "memory");
}

}  // namespace tcgen05
