/// @file
/// Fences, which order asynchronous work against ordinary synchronisation. None waits for an MMA.
#pragma once

#include <tcgen05/cluster.cuh>
#include <tcgen05/detail/refusal.cuh>

namespace tcgen05 {

/// `fence.proxy.async`: lets MMAs and TMA see this thread's ordinary shared-memory stores.
/// Each writer calls it before it signals. Works from sm_90 on.
TCGEN05_DEVICE void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// `fence.proxy.async` for every state space: also for stores to global memory, or to another
/// CTA's shared memory, that TMA will read.
TCGEN05_DEVICE void fence_proxy_async_all() { asm volatile("fence.proxy.async;" ::: "memory"); }

/// `fence.release.sync_restrict::shared::cta.cluster`: orders this thread's accesses to its own
/// CTA's shared memory before a later RemoteMbarrier::arrive_relaxed(). The pair is cheaper than
/// RemoteMbarrier::arrive(), which also waits for stores to global memory. Works from sm_90 on.
TCGEN05_DEVICE void fence_release_shared() {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
}

/// `tcgen05.fence::before_thread_sync`: goes between this thread's tcgen05 work and its signal.
TCGEN05_DEVICE void fence_before_thread_sync() {
  TCGEN05_ASM("tcgen05.fence::before_thread_sync;" :: : "memory");
}

/// `tcgen05.fence::after_thread_sync`: goes between a wait and this thread's tcgen05 work.
TCGEN05_DEVICE void fence_after_thread_sync() {
  TCGEN05_ASM("tcgen05.fence::after_thread_sync;" :: : "memory");
}

/// `__syncthreads` between the two tcgen05 fences. Called by the whole CTA.
TCGEN05_DEVICE void sync_cta() {
  fence_before_thread_sync();
  __syncthreads();
  fence_after_thread_sync();
}

/// The cluster's barrier between the two tcgen05 fences. Called by the whole cluster.
TCGEN05_DEVICE void sync_cluster() {
  fence_before_thread_sync();
  barrier_cluster();
  fence_after_thread_sync();
}

}  // namespace tcgen05
