#include "sim/trace/recorder.hpp"

#include <algorithm>

#include "sim/machine/cluster.hpp"

namespace sim {
namespace {

class ClusterRecorder final : public Observer {
 public:
  ClusterRecorder(Cluster& cluster, ClusterTrace& trace) : trace_(trace) {
    for (Cta& cta : cluster.ctas()) {
      trace.warps.emplace_back(cta.warps().size());
      for (Warp& warp : cta.warps()) ++warp.step_observers;
    }
  }

  [[nodiscard]] bool watches(Space /*space*/) const override { return true; }

  void on_step(const Site& site) override {
    Progress& progress = progress_[site.warp];
    const std::uint32_t op = site.warp->pc(*site.op);
    const auto lanes = SetBits(site.lanes);
    const bool is_retry =
        progress.last_op[first_lane(site.lanes)] == site.op && site.op->targets.empty();
    if (is_retry) return;
    for (const int lane : lanes) progress.last_op[lane] = site.op;
    ++progress.steps;

    std::vector<TracedRun>& path = of(site).path;
    if (path.empty() || path.back().first_op + path.back().ops != op ||
        path.back().lanes != site.lanes)
      path.push_back({.first_op = op, .lanes = site.lanes});
    ++path.back().ops;
  }

  void on_issue(const Operation& operation) override {
    of(operation.site)
        .operations.push_back(
            {.step = step_of(operation.site), .unit = operation.unit, .id = operation.id});
  }

  void on_access(const Access& access) override {
    if (access.operation == 0 || access.view.role == Role::tensor_map) return;
    TracedOperation& operation = issued(access.site, access.operation);
    for (const Range& range : access.ranges) {
      const std::uint64_t size = range.end - range.begin;
      if (range.space == Space::shared) operation.shared_bytes += size;
      if (range.space == Space::global) operation.global_bytes += size;
      if (range.space == Space::tensor)
        operation.tensor_cells += size * (range.lane_end - range.lane_begin);
    }
  }

  void on_sync(const Sync& sync) override {
    const bool is_signal = sync.operation != 0 && sync.issuer == nullptr;
    of(sync.site).syncs.push_back(
        {.step = is_signal ? issued(sync.site, sync.operation).step : step_of(sync.site),
         .kind = sync.kind,
         .cta = sync.cta,
         .object = sync.flags.empty() ? sync.object : sync.flags.front().begin,
         .operation = sync.operation,
         .count = sync.count});
  }

 private:
  struct Progress {
    std::uint64_t steps = 0;
    std::array<const Op*, kWarpLanes> last_op{};
  };

  WarpTrace& of(const Site& site) { return trace_.warps[site.cta()][site.warp->index()]; }
  std::uint64_t step_of(const Site& site) { return progress_[site.warp].steps - 1; }
  TracedOperation& issued(const Site& site, AsyncId id) {
    return *std::ranges::lower_bound(of(site).operations, id, {}, &TracedOperation::id);
  }

  ClusterTrace& trace_;
  std::unordered_map<const Warp*, Progress> progress_;
};

}  // namespace

// Every entry exists from the start, since clusters record on several threads.
TraceRecorder::TraceRecorder(const std::set<std::uint64_t>& clusters) {
  for (const std::uint64_t index : clusters) trace_[index];
}

Observers TraceRecorder::observe(Cluster& cluster) {
  Observers observers;
  if (const auto wanted = trace_.find(cluster.index()); wanted != trace_.end())
    observers.push_back(std::make_unique<ClusterRecorder>(cluster, wanted->second));
  return observers;
}

}  // namespace sim
