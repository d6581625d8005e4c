#include <fmt/core.h>

#include <algorithm>

#include "sim/check/rules/rules.hpp"

// A parity names only every other phase. So whoever arrives or waits must know which phase an
// mbarrier is in, and nobody may end a second phase before a waiter has seen the first.
namespace sim {
namespace {

using Kind = Sync::Kind;

class MbarrierPhases final : public Observer {
 public:
  MbarrierPhases(Cluster& cluster, Ordering& ordering) : cluster_(cluster), ordering_(ordering) {}

  void on_sync(const Sync& sync) override {
    if (sync.kind > Kind::mbarrier_wait || sync.kind == Kind::mbarrier_inval) return;
    Barrier& barrier = barriers_[{sync.cta, sync.object}];
    if (sync.kind == Kind::mbarrier_init) {
      barrier = {.init = {.site = sync.site, .epoch = ordering_.now(*sync.site.warp)}};
    } else if (sync.kind == Kind::mbarrier_phase_end) {
      end_phase(barrier, sync);
    } else if (barrier.init.site.op != nullptr && knows_init(barrier, sync)) {
      sync.kind == Kind::mbarrier_wait ? wait(barrier, sync) : arrive(barrier, sync);
    }
  }

 private:
  struct Step {
    Site site;
    Epoch epoch;
  };
  using Steps = std::vector<Step>;  // The last of each agent.

  struct Barrier {
    Step init;
    Steps arrivals{};          // In the phase in progress,
    Steps last_arrivals{};     // the one before,
    Steps earlier_arrivals{};  // and the one before that.
    Steps waits{};             // Since the last phase ended.
  };

  static void note(Steps& steps, const Step& step) {
    const auto same = std::ranges::find(steps, step.epoch.agent,
                                        [](const Step& each) { return each.epoch.agent; });
    if (same == steps.end()) {
      steps.push_back(step);
    } else if (step.epoch.clock >= same->epoch.clock) {
      *same = step;
    }
  }

  static const Step* first_unknown(const Steps& steps, const VectorClock& known) {
    const auto found =
        std::ranges::find_if(steps, [&](const Step& step) { return !known.covers(step.epoch); });
    return found == steps.end() ? nullptr : &*found;
  }

  // `pattern` has a {} for the barrier.
  void report(std::string_view rule, Severity severity, const Sync& sync, const Step& other,
              std::string_view pattern, const std::string& other_role, const char* fix) {
    if (!cluster_.is_first(rule, sync.site.op, other.site.op)) return;
    const std::string name =
        fmt::format("the mbarrier at shared address {}{}", sync.object,
                    sync.cta == sync.site.cta() ? "" : fmt::format(" of rank {}", sync.cta));
    cluster_.report({.rule = std::string(rule),
                     .severity = severity,
                     .message = fmt::format(fmt::runtime(pattern), name),
                     .parties = {sync.site.party(), other.site.party(other_role)},
                     .fix = fix});
  }

  bool knows_init(const Barrier& barrier, const Sync& sync) {
    const VectorClock& known = ordering_.clock(sync);
    const Step& init = barrier.init;
    if (!known.covers(init.epoch)) {
      report(
          "mbarrier-init-race", Severity::error, sync, init,
          "{} is used, but nothing orders that after its initialisation", "initialises it",
          "put __syncthreads after the initialisation, or a cluster barrier if other CTAs use it");
      return false;
    }
    if (sync.site.cta() != init.site.cta() &&
        !known.covers(init.epoch, VectorClock::FenceLevel::cluster_fenced)) {
      report("narrow-scope", Severity::warning, sync, init,
             "another CTA uses {}, whose initialisation was not released to the cluster",
             "initialises it",
             "run fence.mbarrier_init.release.cluster before a relaxed cluster barrier");
    }
    return true;
  }

  void arrive(Barrier& barrier, const Sync& sync) {
    const Epoch epoch = ordering_.epoch(sync);
    const VectorClock& known = ordering_.clock(sync);
    for (const Step& earlier : barrier.last_arrivals) {
      if (earlier.epoch.agent == epoch.agent && sync.kind == Kind::mbarrier_arrive)
        continue;  // One queue keeps its order.
      if (known.covers(earlier.epoch)) continue;
      report("wrong-phase", Severity::error, sync, earlier,
             fmt::format(
                 "this counts toward phase {} of {{}}, but under another schedule toward phase {}",
                 sync.count, sync.count - 1),
             fmt::format("belongs to phase {}, and is not known to have happened", sync.count - 1),
             "signal again only after waiting for those who wait on the earlier phase");
      break;
    }
    note(barrier.arrivals, {.site = sync.site, .epoch = epoch});
  }

  void wait(Barrier& barrier, const Sync& sync) {
    if (const Step* unknown = first_unknown(barrier.earlier_arrivals, ordering_.clock(sync))) {
      report("wrong-phase", Severity::error, sync, *unknown,
             fmt::format("a wait on {{}} is satisfied by phase {}, but under another schedule "
                         "passes before phase {} has ended",
                         sync.count - 1, sync.count - 2),
             fmt::format("belongs to phase {}, and is not known to have happened", sync.count - 2),
             "wait for every phase in turn, and flip the parity after each");
    }
    note(barrier.waits, {.site = sync.site, .epoch = ordering_.now(*sync.site.warp)});
  }

  void end_phase(Barrier& barrier, const Sync& sync) {
    if (const Step* lapped = first_unknown(barrier.waits, ordering_.arrivals(sync))) {
      report("phase-overrun", Severity::error, sync, *lapped,
             fmt::format("phase {} of {{}} can end before a slow warp's wait on the other parity, "
                         "which would then hang",
                         sync.count),
             "waits, and tells nobody that it has passed",
             "make the waiter signal after its wait, and end the next phase only after that; or "
             "check its parity");
    }
    barrier.waits.clear();
    barrier.earlier_arrivals =
        std::exchange(barrier.last_arrivals, std::exchange(barrier.arrivals, {}));
  }

  Cluster& cluster_;
  Ordering& ordering_;
  std::map<std::pair<int, std::uint64_t>, Barrier> barriers_;
};

}  // namespace

std::unique_ptr<Observer> make_mbarrier_phase_check(Cluster& cluster, Ordering& ordering) {
  return std::make_unique<MbarrierPhases>(cluster, ordering);
}

}  // namespace sim
