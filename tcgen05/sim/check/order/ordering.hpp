#pragma once

#include <array>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/check/order/flags.hpp"
#include "sim/check/order/lane_groups.hpp"
#include "sim/machine/cluster.hpp"

namespace sim {

/// When an instruction took place. An asynchronous one also has an end, which for a bulk load is
/// filled in only when it lands.
struct Interval {
  Epoch issue;
  std::shared_ptr<const Epoch> completion{};
  Unit unit = Unit::bulk_load;

  [[nodiscard]] Epoch end() const { return completion ? *completion : issue; }
  [[nodiscard]] bool is_on(Unit wanted) const { return completion && unit == wanted; }
};

/// Keeps the happens-before order of a cluster, as a vector clock for each warp. It hears each
/// event after the checks that ask it, so at a wait they see the clock from before the wait.
class Ordering final : public Observer {
 public:
  /// The end of the kernel before a dependent launch.
  static constexpr Epoch kPreviousGrid{.agent = 1, .clock = 1};
  /// Its clock is the number of the latest earlier launch whose flag has been read.
  static constexpr Agent kEarlierLaunches = 2;
  /// Its clock is the id of the latest copy or MMA that is known to have completed.
  static constexpr Agent kCompletions = 3;

  Ordering(Cluster& cluster, GlobalFlags& global_flags);

  /// What at least one lane of a warp is ordered after.
  [[nodiscard]] const VectorClock& clock(const Warp& warp) const { return state(warp).clock; }
  Snapshot snapshot(const Warp& warp);
  /// If some of `lanes` have missed a wait that other lanes made, what they are ordered after.
  /// Otherwise null.
  [[nodiscard]] Snapshot lagging_clock(const Warp& warp, LaneMask lanes) const {
    return (lanes & ~state(warp).informed_lanes) != 0 ? state(warp).common : nullptr;
  }
  /// A warp's clock at its last tcgen05.fence::after_thread_sync. Kept only for --pedantic.
  [[nodiscard]] const VectorClock& fenced_clock(const Warp& warp) const {
    return state(warp).after_fence;
  }
  /// What a signal carries. An operation's is its warp's clock at the issue.
  [[nodiscard]] const VectorClock& clock(const Sync& signal) const;
  /// What the arrivals at an mbarrier have carried so far.
  [[nodiscard]] const VectorClock& arrivals(const Sync& sync) { return mbarrier(sync).gathered; }
  [[nodiscard]] const VectorClock& at_exit(int cta) const { return exited_[cta]; }
  [[nodiscard]] const std::shared_ptr<LaneGroups>& lane_groups() const { return lane_groups_; }

  /// A warp's last wait on an mbarrier.
  [[nodiscard]] const std::optional<Sync>& last_wait(const Warp& warp) const {
    return state(warp).last_wait;
  }
  [[nodiscard]] AsyncId last_issued() const { return last_issued_; }

  Epoch now(const Warp& warp);
  Interval interval(const Access& access);
  /// The step that an arrival, or the delivery of bytes, is.
  Epoch epoch(const Sync& signal);
  [[nodiscard]] bool has_started(int cta, const VectorClock& clock) const;
  /// Whether any warp has waited for an operation with an instruction that is meant for that.
  [[nodiscard]] bool is_awaited(Epoch end) const { return awaited_.covers(end); }

  void on_issue(const Operation& operation) override;
  void on_completion(const Operation& operation) override { operations_.erase(operation.id); }
  void on_sync(const Sync& sync) override;

 private:
  static constexpr std::size_t kBarriers = Sync::kClusterBarrier + 1;

  struct WarpState {
    Epoch now;
    bool has_signalled = false;  // Others may cover `now`, so the next step needs a later epoch.
    VectorClock clock{};
    Snapshot snapshot{};  // Of `clock`, until that changes.
    /// After a wait by some lanes only, `clock` holds for those, and `common` for the others.
    std::shared_ptr<VectorClock> common{};
    LaneMask informed_lanes = 0;
    Agent copy_queue = 0;  // That of its cp.async instructions, and the lanes that have run one.
    LaneMask copying_lanes = 0;
    VectorClock after_fence{};
    std::optional<Sync> last_wait{};
    std::array<Snapshot, kBarriers> released_by{};
    std::deque<std::pair<AsyncId, Epoch>> wgmma_issues{};
  };

  /// A clock that has been sent, and the step up to which it covers the sending lanes.
  struct Signal {
    Snapshot clock{};
    Epoch lanes{};
    Epoch copies{};

    void add_to(VectorClock& into, bool crosses_ctas) const;
  };

  struct InFlight {
    Epoch issue;
    std::shared_ptr<Epoch> completion;
    Unit unit;
    Signal carried{};
  };

  struct Mbarrier {
    Agent agent = 0;
    std::uint32_t earlier_phases = 0;  // Before its last initialisation.
    std::uint32_t phases = 0;
    VectorClock gathered{};
    VectorClock released{};
    Snapshot last_arrival{};
  };

  struct HardwareBarrier {
    VectorClock gathered;
    std::vector<WarpState*> arrived;
  };

  struct SharedFlag {
    Snapshot clock{};
    std::uint32_t writer_ctas = 0;
  };

  [[nodiscard]] std::size_t index_of(const Warp& warp) const {
    return warp.cta().rank() * warps_per_cta_ + warp.index();
  }
  [[nodiscard]] const WarpState& state(const Warp& warp) const { return warps_[index_of(warp)]; }
  WarpState& state(const Warp& warp) { return warps_[index_of(warp)]; }
  Agent queue(const Warp& warp, Unit unit, int lane = 0);
  /// A bulk store's writes complete later than its reads, so they have a queue of their own.
  Agent bulk_write_queue(const Warp& warp) { return queue(warp, Unit::bulk_store, 1); }
  Mbarrier& mbarrier(const Sync& sync);
  Epoch phase_end(const Sync& sync, std::uint32_t phase);
  HardwareBarrier& barrier(const Sync& sync) {
    return barriers_[sync.cta * kBarriers + sync.object];
  }

  /// The warp's clock, for a change.
  VectorClock& change(const Warp& warp);
  void fence(const Warp& warp, FenceLevel level);
  void release(const Warp& warp, MemoryOrder order);
  void acquire(const Warp& warp, MemoryOrder order);
  /// What some lanes send. It lacks the clock, which the caller adds in the form that it needs.
  Signal publish(const Warp& warp, LaneMask lanes, bool is_warp_sync = false);
  /// Applies `learn(VectorClock&)` for the lanes of `site`.
  template <class Learn>
  void receive(const Site& site, const Learn& learn);

  void on_mbarrier(const Sync& sync);
  void arrive(const Sync& sync, Mbarrier& barrier);
  void on_barrier(const Sync& sync);
  void on_warp_sync(const Site& site);
  void on_unit_wait(const Sync& sync);
  void on_fence(const Sync& sync);
  void read_flags(const Sync& sync);
  void write_flags(const Sync& sync);

  Cluster& cluster_;
  std::size_t warps_per_cta_;
  std::vector<WarpState> warps_;
  Agent next_agent_ = kCompletions + 1;
  std::shared_ptr<LaneGroups> lane_groups_ = std::make_shared<LaneGroups>();
  std::unordered_map<std::size_t, Agent> queues_;
  std::unordered_map<AsyncId, InFlight> operations_;
  AsyncId last_issued_ = 0;
  std::unordered_map<std::uint64_t, Mbarrier> mbarriers_;
  std::vector<HardwareBarrier> barriers_;
  Flags<SharedFlag> shared_flags_;
  GlobalFlags& global_flags_;
  std::vector<VectorClock> exited_;
  VectorClock awaited_;
};

template <class Learn>
void Ordering::receive(const Site& site, const Learn& learn) {
  WarpState& own = state(*site.warp);
  const LaneMask live = site.warp->live();
  if ((live & ~site.lanes) != 0) {
    if (!own.common) own.common = std::make_shared<VectorClock>(own.clock);
    own.informed_lanes |= site.lanes;
    if ((live & ~own.informed_lanes) == 0) {
      own.common.reset();
      own.informed_lanes = 0;
    }
  } else if (own.common) {
    if (own.common.use_count() > 1) own.common = std::make_shared<VectorClock>(*own.common);
    learn(*own.common);
  }
  learn(change(*site.warp));
}

}  // namespace sim
