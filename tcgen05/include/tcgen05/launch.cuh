/// @file
/// Programmatic dependent launch, and cluster launch control, by which a running cluster takes over
/// the work of one that has not started. It includes the host's launch().
#pragma once

#include <cstdint>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/launch.hpp>
#include <tcgen05/mbarrier.cuh>

namespace tcgen05 {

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
