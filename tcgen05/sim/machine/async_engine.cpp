#include "sim/machine/async_engine.hpp"

#include <algorithm>
#include <ranges>

#include "sim/machine/cluster.hpp"

namespace sim {
namespace {

// In scheduler passes: long enough that a warp which skips a wait sees the old data.
constexpr std::uint64_t kLatency = 64;

Unit queue_of(Unit unit) { return unit == Unit::tmem_store ? Unit::tmem_load : unit; }

}  // namespace

Operation AsyncEngine::issue(const Site& site, Unit unit,
                             std::function<void(const Operation&)> effect) {
  std::uint64_t due =
      now_ + (cluster_.is_shuffled() ? cluster_.random(kLatency >> cluster_.random(6)) : kLatency);
  if (unit != Unit::bulk_load) {
    const auto earlier =
        std::ranges::find_if(pending_ | std::views::reverse, [&](const Pending& other) {
          return other.operation.site.warp == site.warp &&
                 queue_of(other.operation.unit) == queue_of(unit);
        });
    if (earlier != pending_.rend()) due = std::max(due, earlier->due);
  }
  const Operation operation{.site = site, .unit = unit, .id = ++last_id_};
  pending_.push_back({.operation = operation, .due = due, .effect = std::move(effect)});
  cluster_.notify(&Observer::on_issue, operation);
  return operation;
}

void AsyncEngine::finish(const Warp& warp, Unit unit, AsyncId last) {
  complete_if([&](const Pending& pending) {
    const Operation& operation = pending.operation;
    return operation.site.warp == &warp && queue_of(operation.unit) == queue_of(unit) &&
           operation.id <= last;
  });
}

void AsyncEngine::tick() {
  ++now_;
  complete_if([&](const Pending& pending) { return pending.due <= now_; });
}

bool AsyncEngine::skip_ahead() {
  if (pending_.empty()) return false;
  now_ = std::max(now_, std::ranges::min_element(pending_, {}, &Pending::due)->due);
  complete_if([&](const Pending& pending) { return pending.due <= now_; });
  return true;
}

void AsyncEngine::complete_if(const std::function<bool(const Pending&)>& chosen) {
  for (auto pending = pending_.begin(); pending != pending_.end();) {
    if (!chosen(*pending)) {
      ++pending;
      continue;
    }
    try {
      pending->effect(pending->operation);
    } catch (const Fault& fault) {
      cluster_.report_fault(fault, pending->operation.site, true);
    }
    cluster_.notify(&Observer::on_completion, pending->operation);
    cluster_.note_progress();
    pending = pending_.erase(pending);
  }
}

}  // namespace sim
