#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/machine/cluster.hpp"

namespace sim {

/// Something whose steps come one after another: a warp, a warp's queue on a unit, or the phases of
/// an mbarrier.
using Agent = std::uint32_t;

/// One of an agent's steps.
struct Epoch {
  Agent agent = 0;  // Nobody ever knows a step of agent 0.
  std::uint32_t clock = 1;
};

/// When an instruction took place. An asynchronous one also has an end, which a bulk load learns
/// only as it lands.
struct Interval {
  Epoch issue;
  std::shared_ptr<const Epoch> completion{};
  Unit unit = Unit::bulk_load;

  [[nodiscard]] Epoch end() const { return completion ? *completion : issue; }
  [[nodiscard]] bool is_on(Unit wanted) const { return completion && unit == wanted; }
};

/// The steps that are certain to have happened, under every schedule: a vector clock.
class VectorClock {
 public:
  /// Whether a step is only known, or also has a fence between itself and the knower.
  enum class FenceLevel : std::uint8_t { known, proxy_fenced, cluster_fenced, tcgen05_fenced };

  [[nodiscard]] bool covers(Epoch epoch, FenceLevel level = FenceLevel::known) const {
    return index(epoch.agent, level) < clocks_.size() &&
           clocks_[index(epoch.agent, level)] >= epoch.clock;
  }
  void learn(Epoch epoch);
  void join(const VectorClock& other);
  /// Raises all that is known to a level.
  void fence(FenceLevel level);

 private:
  static constexpr std::size_t kLevels = 4;
  static std::size_t index(Agent agent, FenceLevel level) {
    return agent * kLevels + static_cast<std::size_t>(level);
  }

  std::vector<std::uint32_t> clocks_;
};

/// Follows what happens before what in a cluster. It hears each event after the checks that ask it,
/// so they see what was known before a wait.
class Ordering final : public Observer {
 public:
  /// The end of the kernel before a dependent launch.
  static constexpr Epoch kPreviousGrid{.agent = 1, .clock = 1};

  explicit Ordering(Cluster& cluster);

  /// What a warp knows now.
  [[nodiscard]] const VectorClock& clock(const Warp& warp) const {
    return threads_[index_of(warp)].clock;
  }
  /// What it knew at its last tcgen05.fence::after_thread_sync.
  [[nodiscard]] const VectorClock& fenced_clock(const Warp& warp) const {
    return threads_[index_of(warp)].after_fence;
  }
  /// What a signal carries: an operation's is what its warp knew at the issue.
  [[nodiscard]] const VectorClock& clock(const Sync& signal) const;
  /// What the arrivals at an mbarrier have brought so far.
  [[nodiscard]] const VectorClock& arrivals(const Sync& sync) { return mbarrier(sync).gathered; }
  [[nodiscard]] const VectorClock& at_exit(int cta) const { return exited_[cta]; }

  /// Its last wait on an mbarrier.
  [[nodiscard]] const std::optional<Sync>& last_wait(const Warp& warp) const {
    return threads_[index_of(warp)].last_wait;
  }

  Epoch now(const Warp& warp);
  Interval interval(const Access& access);
  /// The step that an arrival, or the delivery of bytes, is.
  Epoch epoch(const Sync& signal);
  /// The end of an mbarrier's phase, counted from its initialisation.
  Epoch phase_end(const Sync& sync, std::uint32_t phase);
  [[nodiscard]] bool has_started(int cta, const VectorClock& clock) const;
  /// Whether any warp has waited for an operation with an instruction that is meant for that.
  [[nodiscard]] bool is_awaited(Epoch end) const { return awaited_.covers(end); }

  void on_issue(const Operation& operation) override;
  void on_completion(const Operation& operation) override { operations_.erase(operation.id); }
  void on_sync(const Sync& sync) override;

 private:
  using Snapshot = std::shared_ptr<const VectorClock>;
  static constexpr std::size_t kBarriers = Sync::kClusterBarrier + 1;

  struct Thread {
    Epoch now;
    bool is_told = false;  // Others may know `now`, so the next step needs a later one.
    bool has_fenced = false;
    VectorClock clock{};
    VectorClock after_fence{};
    std::optional<Sync> last_wait{};
    Snapshot snapshot{};  // Of `clock`, while that stays as it is.
    std::array<Snapshot, kBarriers> released_by{};
    std::deque<std::pair<AsyncId, Epoch>> wgmma_issues{};
  };

  struct InFlight {
    Epoch issue;
    std::shared_ptr<Epoch> completion;
    Unit unit;
    Snapshot carried;
  };

  struct Mbarrier {
    Agent agent = 0;
    std::uint32_t earlier_phases = 0;  // Before its last initialisation.
    std::uint32_t phases = 0;
    VectorClock gathered{};
    VectorClock released{};
  };

  struct HardwareBarrier {
    VectorClock gathered;
    std::vector<Thread*> arrived;
  };

  [[nodiscard]] std::size_t index_of(const Warp& warp) const {
    return warp.cta().rank() * warps_per_cta_ + warp.index();
  }
  Thread& thread(const Warp& warp) { return threads_[index_of(warp)]; }
  Agent queue(const Warp& warp, Unit unit, int lane = 0);
  Mbarrier& mbarrier(const Sync& sync);
  HardwareBarrier& barrier(const Sync& sync) {
    return barriers_[sync.cta * kBarriers + sync.object];
  }

  void release(const Sync& signal, VectorClock& into);
  static VectorClock& change(Thread& thread);
  void fence(const Warp& warp, VectorClock::FenceLevel level);
  void on_mbarrier(const Sync& sync);
  void end_barrier_phase(const Sync& sync);
  void on_unit_wait(const Sync& sync);

  std::size_t warps_per_cta_;
  std::vector<Thread> threads_;
  Agent next_agent_ = kPreviousGrid.agent + 1;
  std::unordered_map<std::size_t, Agent> queues_;
  std::unordered_map<AsyncId, InFlight> operations_;
  std::unordered_map<std::uint64_t, Mbarrier> mbarriers_;
  std::vector<HardwareBarrier> barriers_;
  std::array<VectorClock, 64> flags_;
  std::vector<VectorClock> exited_;
  VectorClock awaited_;
};

}  // namespace sim
