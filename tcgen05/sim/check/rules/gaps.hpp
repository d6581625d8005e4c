#pragma once

#include <optional>
#include <string_view>

#include "sim/check/order/vector_clock.hpp"

// Ways in which two accesses are ordered on today's cards, but not by the PTX memory model. Shared
// and global memory have the same ones.
namespace sim {

struct Gap {
  std::string_view pattern;  // The message, with a {} for the bytes.
  std::string_view fix;
};

inline constexpr Gap kExchangingLanes{
    .pattern = "lanes of one warp share {}, and rely on running in step",
    .fix = "put __syncwarp() between the two; a shuffle or a vote does not order memory"};
inline constexpr Gap kCollidingLanes{
    .pattern = "lanes of one warp store different values to {}, and any one of them may stay",
    .fix = "let one lane store, or put __syncwarp() between the stores"};
inline constexpr Gap kUnpublishedLanes{
    .pattern =
        "some lanes signal for their whole warp, though nothing orders the other lanes' "
        "access to {} before that",
    .fix = "put __syncwarp() between the earlier access and its warp's signal"};
inline constexpr Gap kUninformedLanes{
    .pattern = "lanes use {} after a wait that only other lanes of their warp made",
    .fix = "put __syncwarp() after the wait, or let every lane wait"};

/// What is missing between a thread's write and an access that follows it within a cluster.
/// `distance` is the narrowest scope that holds both threads.
inline std::optional<Gap> scope_gap(const VectorClock& clock, Epoch write, Scope distance) {
  const bool in_one_cta = distance == Scope::cta;
  if (clock.covers(write, in_one_cta ? FenceLevel::acquired_cta : FenceLevel::acquired_cluster))
    return std::nullopt;
  if (in_one_cta && clock.covers(write, FenceLevel::released_cta)) {
    return Gap{.pattern = "a write to {} is followed by a wait that does not acquire",
               .fix = "wait with .acquire, or run __threadfence_block() after the wait"};
  }
  if (in_one_cta) {
    return Gap{.pattern = "a write to {} is followed by a signal that does not release",
               .fix = "signal with .release, or run __threadfence_block() before the signal"};
  }
  if (clock.covers(write, FenceLevel::released_cluster)) {
    return Gap{
        .pattern = "another CTA's write to {} is received with an acquire of CTA scope at most",
        .fix = "wait with .acquire.cluster, or run fence.acq_rel.cluster after the wait"};
  }
  return Gap{.pattern = "a write to {} reaches another CTA with a release of CTA scope at most",
             .fix =
                 "arrive with .release.cluster and wait with .acquire.cluster, or run "
                 "fence.acq_rel.cluster on both sides"};
}

}  // namespace sim
