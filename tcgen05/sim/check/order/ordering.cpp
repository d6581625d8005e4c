#include "sim/check/order/ordering.hpp"

#include <algorithm>

namespace sim {
namespace {

using Kind = Sync::Kind;

constexpr std::size_t kRememberedWgmmas = 256;

// The unit that completes an operation also makes its writes visible to the CTA.
void learn_completion(VectorClock& clock, Epoch end) {
  for (const auto level : {FenceLevel::ordered, FenceLevel::released_cta}) clock.learn(end, level);
}

}  // namespace

void Ordering::Signal::add_to(VectorClock& into, bool crosses_ctas) const {
  if (clock) into.join(*clock, crosses_ctas);
  into.learn(lanes);
  into.learn(lanes, FenceLevel::all_lanes);
  if (copies.agent != 0) into.learn(copies, FenceLevel::all_lanes);
}

Ordering::Ordering(Cluster& cluster, GlobalFlags& global_flags)
    : cluster_(cluster),
      warps_per_cta_(cluster.cta(0).warps().size()),
      warps_(cluster.ctas().size() * warps_per_cta_),
      barriers_(cluster.ctas().size() * kBarriers),
      global_flags_(global_flags),
      exited_(cluster.ctas().size()) {
  for (WarpState& each : warps_) {
    each.now = {.agent = next_agent_++, .clock = 1};
    each.clock.learn(each.now);
  }
}

Snapshot Ordering::snapshot(const Warp& warp) {
  WarpState& own = state(warp);
  if (!own.snapshot) own.snapshot = std::make_shared<const VectorClock>(own.clock);
  return own.snapshot;
}

const VectorClock& Ordering::clock(const Sync& signal) const {
  return signal.operation == 0 ? clock(*signal.site.warp)
                               : *operations_.at(signal.operation).carried.clock;
}

Epoch Ordering::now(const Warp& warp) {
  WarpState& own = state(warp);
  if (std::exchange(own.has_signalled, false)) {
    ++own.now.clock;
    change(warp).learn(own.now);
  }
  return own.now;
}

Interval Ordering::interval(const Access& access) {
  if (access.operation == 0) return {.issue = now(*access.site.warp)};
  const InFlight& operation = operations_.at(access.operation);
  Interval interval{
      .issue = operation.issue, .completion = operation.completion, .unit = operation.unit};
  if (operation.unit == Unit::bulk_store && access.kind != Access::Kind::read) {
    interval.completion = std::make_shared<const Epoch>(
        Epoch{.agent = bulk_write_queue(*access.site.warp), .clock = access.operation});
  }
  return interval;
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
  return std::ranges::any_of(std::span(warps_).subspan(cta * warps_per_cta_, warps_per_cta_),
                             [&](const WarpState& each) { return clock.at(each.now.agent) > 0; });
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

VectorClock& Ordering::change(const Warp& warp) {
  WarpState& own = state(warp);
  own.snapshot.reset();
  return own.clock;
}

void Ordering::fence(const Warp& warp, FenceLevel level) {
  change(warp).raise(level);
  state(warp).has_signalled = true;
}

void Ordering::release(const Warp& warp, MemoryOrder order) {
  if (!order.releases) return;
  change(warp).release(order.scope);
  state(warp).has_signalled = true;
}

void Ordering::acquire(const Warp& warp, MemoryOrder order) {
  if (order.acquires) change(warp).acquire(order.scope);
}

Ordering::Signal Ordering::publish(const Warp& warp, LaneMask lanes, bool is_warp_sync) {
  WarpState& own = state(warp);
  own.has_signalled = true;
  Signal signal{.lanes = own.now};
  if ((warp.live() & ~lanes) != 0) {
    signal.lanes.agent = lane_groups_->agent_for(own.now.agent, lanes, is_warp_sync, next_agent_)
                             .value_or(own.now.agent);
  }
  // Each lane waits for its own cp.async copies, so one lane cannot vouch for the others'.
  if (!std::has_single_bit(lanes) || (own.copying_lanes & warp.live() & ~lanes) == 0)
    signal.copies = {.agent = own.copy_queue, .clock = own.clock.at(own.copy_queue)};
  return signal;
}

// A queue's clock is the id of its operations. Bulk loads form no queue: they land in any order.
void Ordering::on_issue(const Operation& operation) {
  const Warp& warp = *operation.site.warp;
  const Unit unit = operation.unit;
  WarpState& own = state(warp);
  InFlight entry{.issue = now(warp), .completion = std::make_shared<Epoch>(), .unit = unit};
  if (unit != Unit::bulk_load) {
    // A commit covers its own thread's work alone.
    const int lane = unit == Unit::tensor_core ? first_lane(operation.site.lanes) : 0;
    *entry.completion = {.agent = queue(warp, unit, lane), .clock = operation.id};
  }
  if (unit == Unit::copy) {
    own.copy_queue = entry.completion->agent;
    own.copying_lanes |= operation.site.lanes;
  }
  if (unit == Unit::bulk_load || unit == Unit::tensor_core || unit == Unit::copy) {
    entry.carried = publish(warp, warp.active());
    entry.carried.clock = snapshot(warp);
  }
  if (unit == Unit::wgmma) {
    own.wgmma_issues.emplace_back(operation.id, entry.issue);
    if (own.wgmma_issues.size() > kRememberedWgmmas) own.wgmma_issues.pop_front();
    own.has_signalled = true;
  }
  last_issued_ = operation.id;
  operations_.emplace(operation.id, std::move(entry));
}

void Ordering::arrive(const Sync& sync, Mbarrier& barrier) {
  const Warp& warp = *sync.site.warp;
  const bool crosses_ctas = sync.cta != sync.site.cta();
  VectorClock& into = barrier.gathered;
  if (sync.operation == 0) {
    // Each lane of an instruction arrives by itself, but all of them carry the same clock.
    if (first_lane(sync.site.lanes) == first_lane(warp.active())) release(warp, sync.order);
    publish(warp, warp.active()).add_to(into, crosses_ctas);
    into.join(clock(warp), crosses_ctas);
    return;
  }
  InFlight& operation = operations_.at(sync.operation);
  if (std::exchange(barrier.last_arrival, operation.carried.clock) != operation.carried.clock)
    into.join(*operation.carried.clock, crosses_ctas);
  Signal{.lanes = operation.carried.lanes, .copies = operation.carried.copies}.add_to(into,
                                                                                      crosses_ctas);
  const Epoch end = *operation.completion = epoch(sync);
  learn_completion(into, end);
  into.learn(end, FenceLevel::all_lanes);
  into.learn({.agent = kCompletions, .clock = sync.operation});
  if (sync.order.releases) into.learn(end, FenceLevel::released_cluster);
  // An MMA's or a copy's signal passes on its issuer's writes as a release would.
  into.learn(operation.issue, FenceLevel::released_cta);
}

void Ordering::on_mbarrier(const Sync& sync) {
  Mbarrier& barrier = mbarrier(sync);
  if (sync.kind == Kind::mbarrier_init) {
    barrier = {.agent = barrier.agent, .earlier_phases = barrier.earlier_phases + barrier.phases};
  } else if (sync.kind == Kind::mbarrier_phase_end) {
    barrier.gathered.learn(phase_end(sync, barrier.phases++));
    barrier.released = barrier.gathered;
  } else if (sync.kind == Kind::mbarrier_wait) {
    receive(sync.site, [&](VectorClock& clock) { clock.join(barrier.released); });
    acquire(*sync.site.warp, sync.order);
    state(*sync.site.warp).last_wait = sync;
    awaited_.join(barrier.released);
  } else if (sync.kind != Kind::mbarrier_inval) {
    arrive(sync, barrier);
  }
}

void Ordering::on_barrier(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  WarpState& own = state(warp);
  const bool crosses_ctas = sync.object == Sync::kClusterBarrier;
  if (sync.kind == Kind::barrier_arrive) {
    barrier(sync).arrived.push_back(&own);
    release(warp, sync.order);
    publish(warp, sync.site.lanes).add_to(barrier(sync).gathered, crosses_ctas);
    barrier(sync).gathered.join(own.clock, crosses_ctas);
  } else if (sync.kind == Kind::barrier_phase_end) {
    // A barrier for all threads also counts those that have exited.
    HardwareBarrier ended = std::exchange(barrier(sync), {});
    for (int cta = 0; sync.count == 0 && std::cmp_less(cta, exited_.size()); ++cta) {
      if (cta == sync.cta || crosses_ctas) ended.gathered.join(exited_[cta], crosses_ctas);
    }
    const auto released = std::make_shared<const VectorClock>(std::move(ended.gathered));
    for (WarpState* member : ended.arrived) member->released_by[sync.object] = released;
  } else if (const Snapshot& released = own.released_by[sync.object]) {
    if ((warp.live() & ~sync.site.lanes) == 0) on_warp_sync(sync.site);
    receive(sync.site, [&](VectorClock& clock) { clock.join(*released); });
    acquire(warp, sync.order);
  }
}

void Ordering::on_warp_sync(const Site& site) {
  WarpState& own = state(*site.warp);
  publish(*site.warp, site.lanes, true).add_to(change(*site.warp), false);
  if ((own.informed_lanes & site.lanes) != 0) own.informed_lanes |= site.lanes;
  if ((site.warp->live() & ~own.informed_lanes) == 0 || (site.warp->live() & ~site.lanes) == 0) {
    own.common.reset();
    own.informed_lanes = 0;
  }
}

void Ordering::on_unit_wait(const Sync& sync) {
  if (sync.operation == 0) return;
  const auto unit = static_cast<Unit>(sync.object);
  const Epoch end{.agent = sync.kind == Kind::bulk_write_wait ? bulk_write_queue(*sync.issuer)
                                                              : queue(*sync.issuer, unit),
                  .clock = sync.operation};
  if (sync.kind != Kind::register_use) awaited_.learn(end);
  const auto& issues = state(*sync.issuer).wgmma_issues;
  const auto issue =
      std::ranges::lower_bound(issues, sync.operation, {}, &std::pair<AsyncId, Epoch>::first);
  const bool is_wgmma = issue != issues.end() && issue->first == sync.operation;
  receive(sync.site, [&](VectorClock& clock) {
    learn_completion(clock, end);
    clock.learn(end, FenceLevel::acquired_cta);
    if (!is_wgmma) return;
    // A wgmma waits for all lanes of its warpgroup, and so works as a barrier among them.
    for (const auto level : {FenceLevel::ordered, FenceLevel::all_lanes, FenceLevel::released_cta,
                             FenceLevel::acquired_cta})
      clock.learn(issue->second, level);
    clock.learn({.agent = kCompletions, .clock = sync.operation});
  });
}

void Ordering::on_fence(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  switch (sync.kind) {
    case Kind::fence:
      acquire(warp, sync.order);
      release(warp, sync.order);
      change(warp).has_fence |= sync.order.releases;
      return;
    case Kind::mbarrier_init_fence: return fence(warp, FenceLevel::init_released);
    case Kind::shared_proxy_fence: return fence(warp, FenceLevel::shared_proxy);
    case Kind::global_proxy_fence:
      change(warp).proxy_fenced = clock(warp).received;
      return fence(warp, FenceLevel::global_proxy);
    case Kind::tensor_map_release:
      change(warp).has_fence = true;
      return fence(warp, FenceLevel::tensor_map_released);
    case Kind::fence_before_thread_sync: return fence(warp, FenceLevel::before_thread_sync);
    case Kind::fence_after_thread_sync:
      if (cluster_.launch().options.pedantic) state(warp).after_fence = clock(warp);
      return;
    default: return;
  }
}

void Ordering::on_sync(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  if (sync.kind <= Kind::mbarrier_wait) return on_mbarrier(sync);
  switch (sync.kind) {
    case Kind::barrier_arrive:
    case Kind::barrier_phase_end:
    case Kind::barrier_wait: return on_barrier(sync);
    case Kind::warp_sync: return on_warp_sync(sync.site);
    case Kind::flag_read: return read_flags(sync);
    case Kind::flag_write:
    case Kind::flag_update: return write_flags(sync);
    case Kind::unit_wait:
    case Kind::bulk_write_wait:
    case Kind::register_use: return on_unit_wait(sync);
    case Kind::grid_wait: return change(warp).learn(kPreviousGrid);
    case Kind::exit:
      publish(warp, kAllLanes).add_to(exited_[sync.cta], false);
      exited_[sync.cta].join(clock(warp));
      return exited_[sync.cta].release(Scope::cta);
    default: return on_fence(sync);
  }
}

}  // namespace sim
