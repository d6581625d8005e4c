#include "sim/check/order/ordering.hpp"

#include <algorithm>

namespace sim {
namespace {

using Kind = Sync::Kind;
using FenceLevel = VectorClock::FenceLevel;

constexpr std::size_t kRememberedWgmmas = 256;

}  // namespace

void VectorClock::learn(Epoch epoch) {
  clocks_.resize(std::max(clocks_.size(), index(epoch.agent + 1, FenceLevel::known)));
  std::uint32_t& clock = clocks_[index(epoch.agent, FenceLevel::known)];
  clock = std::max(clock, epoch.clock);
}

void VectorClock::join(const VectorClock& other) {
  clocks_.resize(std::max(clocks_.size(), other.clocks_.size()));
  std::transform(other.clocks_.begin(), other.clocks_.end(), clocks_.begin(), clocks_.begin(),
                 [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
}

void VectorClock::fence(FenceLevel level) {
  for (std::size_t i = 0; i < clocks_.size(); i += kLevels)
    clocks_[i + static_cast<std::size_t>(level)] = clocks_[i];
}

Ordering::Ordering(Cluster& cluster)
    : warps_per_cta_(cluster.cta(0).warps().size()),
      threads_(cluster.ctas().size() * warps_per_cta_),
      barriers_(cluster.ctas().size() * kBarriers),
      exited_(cluster.ctas().size()) {
  for (Thread& each : threads_) {
    each.now = {.agent = next_agent_++, .clock = 1};
    each.clock.learn(each.now);
  }
}

const VectorClock& Ordering::clock(const Sync& signal) const {
  return signal.operation == 0 ? clock(*signal.site.warp)
                               : *operations_.at(signal.operation).carried;
}

Epoch Ordering::now(const Warp& warp) {
  Thread& own = thread(warp);
  if (std::exchange(own.is_told, false)) {
    ++own.now.clock;
    change(own).learn(own.now);
  }
  return own.now;
}

Interval Ordering::interval(const Access& access) {
  if (access.operation == 0) return {.issue = now(*access.site.warp)};
  const InFlight& operation = operations_.at(access.operation);
  return {.issue = operation.issue, .completion = operation.completion, .unit = operation.unit};
}

Epoch Ordering::epoch(const Sync& signal) {
  if (signal.operation == 0) return now(*signal.site.warp);
  const InFlight& operation = operations_.at(signal.operation);
  return operation.unit == Unit::bulk_load ? phase_end(signal, signal.count)
                                           : *operation.completion;
}

Epoch Ordering::phase_end(const Sync& sync, std::uint32_t phase) {
  const Mbarrier& barrier = mbarrier(sync);
  return {.agent = barrier.agent, .clock = barrier.earlier_phases + phase + 1};
}

bool Ordering::has_started(int cta, const VectorClock& clock) const {
  return std::ranges::any_of(
      std::span(threads_).subspan(cta * warps_per_cta_, warps_per_cta_),
      [&](const Thread& each) { return clock.covers({.agent = each.now.agent, .clock = 1}); });
}

Agent Ordering::queue(const Warp& warp, Unit unit, int lane) {
  const std::size_t key =
      (index_of(warp) * kUnitCount + static_cast<std::size_t>(unit)) * kWarpLanes + lane;
  const auto [entry, is_new] = queues_.try_emplace(key, next_agent_);
  if (is_new) ++next_agent_;
  return entry->second;
}

Ordering::Mbarrier& Ordering::mbarrier(const Sync& sync) {
  Mbarrier& barrier = mbarriers_[static_cast<std::uint64_t>(sync.cta) << kRankShift | sync.object];
  if (barrier.agent == 0) barrier.agent = next_agent_++;
  return barrier;
}

VectorClock& Ordering::change(Thread& thread) {
  thread.snapshot.reset();
  return thread.clock;
}

// A queue's clock is the id of its operations. Bulk loads form no queue: they land in any order.
void Ordering::on_issue(const Operation& operation) {
  const Warp& warp = *operation.site.warp;
  const Unit unit = operation.unit;
  Thread& own = thread(warp);
  InFlight entry{
      .issue = now(warp), .completion = std::make_shared<Epoch>(), .unit = unit, .carried = {}};
  if (unit != Unit::bulk_load) {
    // A commit covers its own thread's work alone.
    const int lane = unit == Unit::tensor_core ? first_lane(operation.site.lanes) : 0;
    *entry.completion = {.agent = queue(warp, unit, lane), .clock = operation.id};
  }
  if (unit == Unit::bulk_load || unit == Unit::tensor_core || unit == Unit::copy) {
    if (!own.snapshot) own.snapshot = std::make_shared<const VectorClock>(own.clock);
    entry.carried = own.snapshot;
    own.is_told = true;
  }
  if (unit == Unit::wgmma) {
    own.wgmma_issues.emplace_back(operation.id, entry.issue);
    if (own.wgmma_issues.size() > kRememberedWgmmas) own.wgmma_issues.pop_front();
    own.is_told = true;
  }
  operations_.emplace(operation.id, std::move(entry));
}

void Ordering::release(const Sync& signal, VectorClock& into) {
  into.join(clock(signal));
  if (signal.operation == 0) {
    thread(*signal.site.warp).is_told = true;
    return;
  }
  const Epoch end = epoch(signal);
  *operations_.at(signal.operation).completion = end;
  into.learn(end);
}

void Ordering::fence(const Warp& warp, FenceLevel level) {
  change(thread(warp)).fence(level);
  thread(warp).is_told = true;
}

void Ordering::on_mbarrier(const Sync& sync) {
  Mbarrier& barrier = mbarrier(sync);
  if (sync.kind == Kind::mbarrier_init) {
    barrier = {.agent = barrier.agent, .earlier_phases = barrier.earlier_phases + barrier.phases};
  } else if (sync.kind == Kind::mbarrier_phase_end) {
    barrier.gathered.learn(phase_end(sync, barrier.phases++));
    barrier.released = barrier.gathered;
  } else if (sync.kind == Kind::mbarrier_wait) {
    change(thread(*sync.site.warp)).join(barrier.released);
    thread(*sync.site.warp).last_wait = sync;
    awaited_.join(barrier.released);
  } else {
    release(sync, barrier.gathered);
  }
}

// A barrier for all threads also counts those that have exited.
void Ordering::end_barrier_phase(const Sync& sync) {
  HardwareBarrier ended = std::exchange(barrier(sync), {});
  for (int cta = 0; sync.count == 0 && std::cmp_less(cta, exited_.size()); ++cta) {
    if (cta == sync.cta || sync.object == Sync::kClusterBarrier) ended.gathered.join(exited_[cta]);
  }
  const auto released = std::make_shared<const VectorClock>(std::move(ended.gathered));
  for (Thread* member : ended.arrived) member->released_by[sync.object] = released;
}

void Ordering::on_unit_wait(const Sync& sync) {
  if (sync.operation == 0) return;
  const Epoch end{.agent = queue(*sync.issuer, static_cast<Unit>(sync.object)),
                  .clock = sync.operation};
  VectorClock& own = change(thread(*sync.site.warp));
  own.learn(end);
  if (sync.kind == Kind::unit_wait) awaited_.learn(end);
  const auto& issues = thread(*sync.issuer).wgmma_issues;
  const auto issue =
      std::ranges::lower_bound(issues, sync.operation, {}, &std::pair<AsyncId, Epoch>::first);
  if (issue != issues.end() && issue->first == sync.operation) own.learn(issue->second);
}

void Ordering::on_sync(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  Thread& own = thread(warp);
  const auto for_each_flag = [&](const auto& visit) {
    for (const Range& flag : sync.flags) visit(flags_[flag.begin / 4 * 0x9E3779B97F4A7C15 >> 58]);
  };
  if (sync.order.releases && sync.order.scope != Scope::cta && sync.operation == 0)
    fence(warp, FenceLevel::cluster_fenced);
  switch (sync.kind) {
    case Kind::mbarrier_init:
    case Kind::mbarrier_arrive:
    case Kind::mbarrier_complete_bytes:
    case Kind::mbarrier_phase_end:
    case Kind::mbarrier_wait: return on_mbarrier(sync);
    case Kind::barrier_arrive:
      barrier(sync).arrived.push_back(&own);
      return release(sync, barrier(sync).gathered);
    case Kind::barrier_phase_end: return end_barrier_phase(sync);
    case Kind::barrier_wait:
      if (const Snapshot& released = own.released_by[sync.object]) change(own).join(*released);
      return;
    case Kind::flag_update:
      if (!sync.order.releases && !own.has_fenced) return;
      [[fallthrough]];
    case Kind::flag_write:
      fence(warp, FenceLevel::cluster_fenced);
      return for_each_flag([&](VectorClock& flag) { release(sync, flag); });
    case Kind::flag_read:
      return for_each_flag([&](const VectorClock& flag) { change(own).join(flag); });
    case Kind::unit_wait:
    case Kind::register_use: return on_unit_wait(sync);
    case Kind::grid_wait: return change(own).learn(kPreviousGrid);
    case Kind::fence:
    case Kind::mbarrier_init_fence: own.has_fenced = true; return;
    case Kind::shared_proxy_fence: return fence(warp, FenceLevel::proxy_fenced);
    case Kind::fence_before_thread_sync: return fence(warp, FenceLevel::tcgen05_fenced);
    case Kind::fence_after_thread_sync: own.after_fence = own.clock; return;
    case Kind::exit: return release(sync, exited_[sync.cta]);
    default: return;
  }
}

}  // namespace sim
