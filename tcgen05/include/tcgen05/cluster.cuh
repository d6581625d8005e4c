/// @file
/// The CTAs of a cluster: their ranks, their barrier and their shared memory. Works from sm_90 on.
#pragma once

#include <cstdint>

#include <tcgen05/threads.cuh>

namespace tcgen05 {

/// The CTA's index in its cluster. Two ranks that differ only in bit 0 are a pair.
TCGEN05_DEVICE int cluster_rank() {
  int rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// The number of CTAs in the cluster.
TCGEN05_DEVICE int cluster_size() {
  int size = 0;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  return size;
}

/// `mapa`: the same shared-memory object in another CTA, which must have started and not exited.
template <class T>
TCGEN05_DEVICE T* mapa(T* object, int rank) {
  T* remote = nullptr;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(object), "r"(rank));
  return remote;
}

/// An object in the shared memory of any CTA in the cluster, as instructions address it.
template <class T>
struct RemotePointer {
  std::uint32_t address;  ///< In the `shared::cluster` window.
};

/// `mapa.shared::cluster`: mapa() in 32 bits, for st_async().
template <class T>
TCGEN05_DEVICE RemotePointer<T> mapa_shared(T* object, int rank) {
  std::uint32_t remote = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(smem_address(object)), "r"(rank));
  return {remote};
}

/// `barrier.cluster.arrive`: publishes this thread's writes to the cluster, without waiting.
/// Called by whole warps.
TCGEN05_DEVICE void barrier_cluster_arrive() {
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
}

/// `barrier.cluster.arrive.relaxed`: cheaper, since it publishes only what a fence has, such as
/// fence_mbarrier_init(). Called by whole warps.
TCGEN05_DEVICE void barrier_cluster_arrive_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

/// `barrier.cluster.wait`: waits until every thread of the cluster has arrived or exited. Called by
/// whole warps.
TCGEN05_DEVICE void barrier_cluster_wait() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

/// Arrives and waits. Called by the whole cluster.
TCGEN05_DEVICE void barrier_cluster() {
  barrier_cluster_arrive();
  barrier_cluster_wait();
}

}  // namespace tcgen05
