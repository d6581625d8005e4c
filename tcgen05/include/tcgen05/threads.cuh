/// @file
/// The threads of a CTA: their indices, shared memory, named barriers and registers. Works from
/// sm_90 on.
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

/// The most shared memory that one CTA can have on Hopper and on data-centre Blackwell.
inline constexpr int kMaxSharedBytes = 227 * 1024;

/// The kernel's dynamic shared memory as one struct, aligned for any swizzle. Launch with
/// `sizeof(Shared)` bytes. No constructor runs.
template <class Shared>
TCGEN05_DEVICE Shared& shared_memory() {
  static_assert(sizeof(Shared) <= kMaxSharedBytes, "a CTA has at most 227 KiB of shared memory");
  static_assert(alignof(Shared) <= 1024, "shared memory is aligned to at most 1024 bytes");
  extern __shared__ __align__(1024) unsigned char dynamic_shared_bytes[];
  return *reinterpret_cast<Shared*>(dynamic_shared_bytes);
}

/// The 32-bit shared-memory address of an object.
TCGEN05_DEVICE std::uint32_t smem_address(const void* object) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(object));
}

/// The address that an SmemDescriptor takes. It lacks the upper bits, which hold the CTA's rank.
TCGEN05_DEVICE std::uint32_t smem_offset(const void* object) {
  return smem_address(object) & 0x3FFFF;
}

/// The calling thread's index in its warp, in a one-dimensional block.
TCGEN05_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % kWarpThreads); }

/// The warp's index in a one-dimensional block. Called by a whole warp.
TCGEN05_DEVICE int warp_index() {
  // The shuffle shows the compiler that the value is uniform across the warp.
  return __shfl_sync(~0U, static_cast<int>(threadIdx.x / kWarpThreads), 0);
}

/// `elect.sync`: true in one thread, the same each time. Called by a whole warp. Prefer it to a
/// test for lane 0: ptxas then knows that one thread runs the branch, and issues MMAs and TMA
/// copies there without a loop over the active lanes.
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

/// What the `setmaxnreg` counts of a CTA's warpgroups may add up to, in a kernel with
/// `__launch_bounds__(threads, ctas_per_sm)`. With more, a setmaxnreg_inc() waits for ever.
TCGEN05_HOST_DEVICE constexpr int register_pool(int threads, int ctas_per_sm = 1) {
  // Each thread starts with an equal share of the SM's 65536 registers, in steps of 8, up to 256.
  const int share = 65536 / (threads * ctas_per_sm) / 8 * 8;
  return (share < 256 ? share : 256) * (threads / kWarpgroupThreads);
}

/// `setmaxnreg.dec`: lowers each thread's registers to `kRegisters`, and returns the rest to the
/// CTA's pool. Called by a whole warpgroup. The kernel needs `__launch_bounds__` with both
/// arguments, such as `(384, 1)`: with only the first, ptxas ignores the instruction.
template <int kRegisters>
TCGEN05_DEVICE void setmaxnreg_dec() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0,
                "a register count must be a multiple of 8 from 24 to 256");
  TCGEN05_ASM_FOR(Feature::setmaxnreg, "setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

/// `setmaxnreg.inc`: raises each thread's registers to `kRegisters`, and waits until the pool has
/// them. Called by a whole warpgroup, in a kernel that is declared as for setmaxnreg_dec().
template <int kRegisters>
TCGEN05_DEVICE void setmaxnreg_inc() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0,
                "a register count must be a multiple of 8 from 24 to 256");
  TCGEN05_ASM_FOR(Feature::setmaxnreg, "setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kRegisters));
}

}  // namespace tcgen05
