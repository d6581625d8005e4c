#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "sim/events/events.hpp"

namespace sim {

/// Something in a cluster whose steps come one after another: a warp, a warp's queue on a unit, or
/// the phases of an mbarrier.
using Agent = std::uint32_t;

/// One of an agent's steps.
struct Epoch {
  Agent agent = 0;  // No clock covers a step of agent 0.
  std::uint32_t clock = 1;
};

/// What lies on the path from a step to the holder of a clock.
enum class FenceLevel : std::uint8_t {
  ordered,       // Any chain of signals and waits, with each warp taken as one party.
  all_lanes,     // The chain starts in every lane of the warp that made the step.
  released_cta,  // A release of at least this scope.
  released_cluster,
  released_gpu,
  acquired_cta,  // A release, and then an acquire, of at least this scope.
  acquired_cluster,
  init_released,  // A release to the cluster that covers an mbarrier's initialisation.
  shared_proxy,   // fence.proxy.async
  global_proxy,
  tensor_map_released,
  before_thread_sync,
};

class VectorClock;
using Snapshot = std::shared_ptr<const VectorClock>;

/// A vector clock for each cluster of a launch whose signals have been received.
///
/// It is an immutable radix tree, and versions share their nodes. So a counter that N clusters
/// increment in turn costs N log N, and not N squared.
class GridClock {
 public:
  GridClock() = default;
  GridClock(std::uint64_t cluster, std::uint64_t cluster_count, Snapshot clock);

  /// Null if nothing is known of the cluster.
  [[nodiscard]] const VectorClock* find(std::uint64_t cluster) const;
  void join(const GridClock& other) {
    if (other.root_ != nullptr && other.root_ != root_) root_ = joined(root_, other.root_);
  }
  /// Whether the two are one version.
  bool operator==(const GridClock&) const = default;

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  static Tree joined(const Tree& a, const Tree& b);

  Tree root_;
};

/// The steps that are certain to have happened, under every schedule, at each FenceLevel.
class VectorClock {
 public:
  [[nodiscard]] std::uint32_t at(Agent agent, FenceLevel level = FenceLevel::ordered) const {
    return agent < agents_.size() ? agents_[agent][index(level)] : 0;
  }
  [[nodiscard]] bool covers(Epoch epoch, FenceLevel level = FenceLevel::ordered) const {
    return at(epoch.agent, level) >= epoch.clock;
  }
  /// Whether it covers all that `other` does of their own cluster.
  [[nodiscard]] bool includes(const VectorClock& other) const;

  void learn(Epoch epoch, FenceLevel level = FenceLevel::ordered);
  /// Takes in a signal. An acquire serves only the CTA that ran it, so it stays behind when the
  /// signal crosses CTAs.
  void join(const VectorClock& other, bool crosses_ctas = false);
  /// Raises every step that is covered at level `from`.
  void raise(FenceLevel to, FenceLevel from = FenceLevel::ordered);
  void release(Scope scope);
  void acquire(Scope scope);

  /// A memory fence or a releasing access lies on the path, so a relaxed atomic may publish it.
  bool has_fence = false;
  /// Other clusters' clocks: as flags brought them, after an acquire, and after a proxy fence too.
  GridClock received;
  GridClock acquired;
  GridClock proxy_fenced;

 private:
  static constexpr std::size_t index(FenceLevel level) { return static_cast<std::size_t>(level); }
  static constexpr std::size_t kLevels =
      static_cast<std::size_t>(FenceLevel::before_thread_sync) + 1;

  std::vector<std::array<std::uint32_t, kLevels>> agents_;
};

}  // namespace sim
