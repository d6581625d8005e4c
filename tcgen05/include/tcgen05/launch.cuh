/// @file
/// The launch of a kernel from its type; programmatic dependent launch; and cluster launch control,
/// by which a running cluster takes over the work of one that has not started.
#pragma once

#include <cstdint>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/launch.hpp>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/threads.cuh>

namespace tcgen05 {

/// What a kernel's type says of its launch, by deriving from this. `kDependent` is as in
/// LaunchConfig.
template <class SharedMemory, int kBlockThreads, int kClusterCtas = 1, bool kDependent = false>
struct Kernel {
  static_assert(kBlockThreads > 0 && kBlockThreads <= 1024, "a CTA has 1 to 1024 threads");
  static_assert(kClusterCtas > 0 && kClusterCtas <= 8, "a cluster has 1 to 8 CTAs");

  using Shared = SharedMemory;                      ///< All of its shared memory.
  static constexpr int kThreads = kBlockThreads;    ///< Of each CTA.
  static constexpr int kCluster = kClusterCtas;     ///< Its CTAs, along x.
  static constexpr bool kIsDependent = kDependent;  ///< Whether it calls griddep_wait().
};

namespace detail {

// The second bound lets the kernel use setmaxnreg.
template <class Body>
__global__ void __launch_bounds__(Body::kThreads, 1) kernel(const __grid_constant__ Body body) {
  body(shared_memory<typename Body::Shared>());
}

}  // namespace detail

/// Queues `body(shared)` on `grid` CTAs. `Body` derives from Kernel, and its members are the
/// kernel's parameters, which may include tensor maps.
template <class Body>
Status launch(const Body& body, dim3 grid, cudaStream_t stream = nullptr)
  requires(Body::kThreads > 0)
{
  if (grid.x % Body::kCluster != 0)
    return {Status::Code::invalid_argument, "the grid must be a multiple of the cluster"};
  return launch(detail::kernel<Body>,
                {.grid = grid,
                 .block = Body::kThreads,
                 .shared_bytes = sizeof(typename Body::Shared),
                 .cluster = Body::kCluster,
                 .dependent = Body::kIsDependent,
                 .stream = stream},
                body);
}

/// `griddepcontrol.launch_dependents`: lets the stream's next kernel start once every CTA has
/// called this or exited, if that kernel's launch is LaunchConfig::dependent. Works from sm_90 on.
TCGEN05_DEVICE void griddep_launch_dependents() {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}

/// `griddepcontrol.wait`: waits for the end of the stream's previous kernel. Called by each thread
/// that touches what that kernel does. Works from sm_90 on.
TCGEN05_DEVICE void griddep_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

/// Where try_cancel() puts its answer, in shared memory.
struct alignas(16) CancelResponse {
  std::uint64_t opaque[2];  ///< Read it with query_cancel().
};

/// What a CancelResponse says.
struct Cancelled {
  bool succeeded;   ///< If not, no cluster is left, and asking again is illegal.
  uint3 first_cta;  ///< The `blockIdx` of the first CTA of the cluster that was cancelled.
};

/// `clusterlaunchcontrol.try_cancel`: asks to cancel a cluster that has not started, and counts
/// `sizeof response` bytes on `answered`. Called by one thread.
TCGEN05_DEVICE void try_cancel(CancelResponse& response, Mbarrier& answered) {
  TCGEN05_ASM_FOR(
      Feature::cluster_launch_control,
      "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 "
      "[%0], [%1];" : : "r"(smem_address(&response)),
      "r"(answered.address()) : "memory");
}

/// try_cancel() that answers in every CTA of the cluster, none of which may have exited.
TCGEN05_DEVICE void try_cancel_multicast(CancelResponse& response, Mbarrier& answered) {
  TCGEN05_ASM_FOR(Feature::multicast_cancel,
                  "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
                  ".multicast::cluster::all.b128 [%0], [%1];" : : "r"(smem_address(&response)),
                  "r"(answered.address()) : "memory");
}

/// `clusterlaunchcontrol.query_cancel`: reads an answer that has arrived. Each reader then needs
/// fence_proxy_async() before the response is used again.
TCGEN05_DEVICE Cancelled query_cancel(const CancelResponse& response) {
  std::uint32_t succeeded = 0;
  uint3 first{};
  TCGEN05_ASM_FOR(
      Feature::cluster_launch_control,
      "{ .reg .pred p; .reg .b128 answer; ld.shared.b128 answer, [%4]; "
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer; selp.b32 %0, 1, 0, p; "
      "@p clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%1, %2, %3, _}, answer; "
      "}" : "=r"(succeeded),
      "+r"(first.x), "+r"(first.y), "+r"(first.z) : "r"(smem_address(&response)) : "memory");
  return {.succeeded = succeeded != 0, .first_cta = first};
}

}  // namespace tcgen05
