/// @file
/// Who a thread is, and how threads meet. Works from sm_90 on.
#pragma once

#include <cstdint>

#include <tcgen05/detail/refusal.cuh>

namespace tcgen05 {

/// Threads in a warp.
inline constexpr int kWarpThreads = 32;
/// Threads in a warpgroup: four warps, the first of which has an index divisible by four.
inline constexpr int kWarpgroupThreads = 128;
/// Warps in a warpgroup.
inline constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpThreads;

/// The 32-bit shared-memory address of an object.
TCGEN05_DEVICE std::uint32_t smem_address(const void* object) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(object));
}

/// The address that an SmemDescriptor takes. It lacks the upper bits, which hold the CTA's rank.
TCGEN05_DEVICE std::uint32_t smem_offset(const void* object) {
  return smem_address(object) & 0x3FFFF;
}

/// The calling thread's place in its warp, in a one-dimensional block.
TCGEN05_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % kWarpThreads); }

/// The warp's place in a one-dimensional block. Called by a whole warp.
TCGEN05_DEVICE int warp_index() {
  // The shuffle shows the compiler that the value is uniform across the warp.
  return __shfl_sync(~0U, static_cast<int>(threadIdx.x / kWarpThreads), 0);
}

/// `elect.sync`: true in one thread, the same each time. Called by a whole warp.
TCGEN05_DEVICE bool elect_one() {
  std::uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

/// `bar.sync`: waits until `threads` threads have reached barrier `id`. Called by whole warps.
/// Barrier 0 is that of `__syncthreads`.
TCGEN05_DEVICE void bar_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/// `bar.arrive`: counts towards barrier `id` without waiting. Called by whole warps.
TCGEN05_DEVICE void bar_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/// `setmaxnreg.dec`: gives registers back to the CTA. Called by a whole warpgroup, in a kernel
/// with `__launch_bounds__`, without which ptxas drops it.
template <int kRegisters>
TCGEN05_DEVICE void setmaxnreg_dec() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0,
                "a register count must be a multiple of 8 from 24 to 256");
  TCGEN05_ASM_FOR(Feature::setmaxnreg, "setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

/// `setmaxnreg.inc`: waits for registers that others gave back. Called by a whole warpgroup.
template <int kRegisters>
TCGEN05_DEVICE void setmaxnreg_inc() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0,
                "a register count must be a multiple of 8 from 24 to 256");
  TCGEN05_ASM_FOR(Feature::setmaxnreg, "setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

}  // namespace tcgen05
