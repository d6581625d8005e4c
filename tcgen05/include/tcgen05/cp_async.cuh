/// @file
/// Small copies from global to shared memory, each thread its own. They suit data that TMA cannot
/// describe, such as gathered rows on Hopper. Works from sm_90 on.
///
/// They count as ordinary stores: once they are complete, an MMA still needs fence_proxy_async().
#pragma once

#include <cstdint>

#include <tcgen05/mbarrier.cuh>

namespace tcgen05 {

/// @cond
#define TCGEN05_CP_ASYNC(operands, ...)                                                          \
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16, "cp.async copies 4, 8 or 16 bytes"); \
  if constexpr (kBytes == 16) {                                                                  \
    asm volatile("cp.async.cg.shared.global " operands ";" : : __VA_ARGS__ : "memory");          \
  } else {                                                                                       \
    asm volatile("cp.async.ca.shared.global " operands ";" : : __VA_ARGS__ : "memory");          \
  }
/// @endcond

/// `cp.async`: starts a copy of 4, 8 or 16 bytes, to which both addresses are aligned. One of 16
/// bytes bypasses the L1 cache (`.cg`).
///
/// It takes no CachePolicy, since with one ptxas 13.0 can emit an instruction that traps on a card.
template <int kBytes>
TCGEN05_DEVICE void cp_async(void* destination, const void* source) {
  TCGEN05_CP_ASYNC("[%0], [%1], %2", "r"(smem_address(destination)),
                   "l"(__cvta_generic_to_global(source)), "n"(kBytes));
}

/// cp_async() that reads only `source_bytes`, from 0 to `kBytes`, and fills the rest with zeros.
template <int kBytes>
TCGEN05_DEVICE void cp_async(void* destination, const void* source, std::uint32_t source_bytes) {
  TCGEN05_CP_ASYNC("[%0], [%1], %2, %3", "r"(smem_address(destination)),
                   "l"(__cvta_generic_to_global(source)), "n"(kBytes), "r"(source_bytes));
}
#undef TCGEN05_CP_ASYNC

/// `cp.async.commit_group`: closes a group of this thread's copies.
TCGEN05_DEVICE void cp_async_commit_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// `cp.async.wait_group`: waits until all but the last `kPending` of this thread's groups are
/// complete. Other threads may read the data after a barrier.
template <int kPending = 0>
TCGEN05_DEVICE void cp_async_wait_group() {
  static_assert(kPending >= 0, "the number of groups that may stay pending must be 0 or more");
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

/// `cp.async.mbarrier.arrive.noinc`: arrives once on `loaded` when all of this thread's earlier
/// copies are complete. Count that arrival when you initialise the barrier.
TCGEN05_DEVICE void cp_async_arrive(Mbarrier& loaded) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];"
               :
               : "r"(loaded.address())
               : "memory");
}

}  // namespace tcgen05
