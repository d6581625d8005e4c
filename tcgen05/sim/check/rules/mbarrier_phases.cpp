#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "sim/check/order/names.hpp"
#include "sim/check/rules/rules.hpp"

// A parity tells only neighbouring phases apart. So each arrival and wait must be ordered after the
// phase before its own, and a phase must not end before every waiter has seen the one before it.
namespace sim {
namespace {

using Kind = Sync::Kind;

class MbarrierPhases final : public Observer {
 public:
  MbarrierPhases(Cluster& cluster, Ordering& ordering) : cluster_(cluster), ordering_(ordering) {}

  void on_sync(const Sync& sync) override {
    if (sync.kind > Kind::mbarrier_wait) return;
    Barrier& barrier = barriers_[{sync.cta, sync.object}];
    if (sync.kind == Kind::mbarrier_inval) {
      check_unused(barrier, sync);
      barrier.inval = sync;
    } else if (sync.kind == Kind::mbarrier_init) {
      check_unused(barrier, sync);
      barrier = {.init = {.site = sync.site, .epoch = ordering_.now(*sync.site.warp)},
                 .issued_before_phase = ordering_.last_issued()};
    } else if (sync.kind == Kind::mbarrier_phase_end) {
      end_phase(barrier, sync);
    } else if (barrier.init.site.op != nullptr && follows_init(barrier, sync)) {
      note(barrier.uses, {.site = sync.site, .epoch = ordering_.epoch(sync)});
      if (barrier.inval) return report_late_commit(*barrier.inval, {.site = sync.site});
      sync.kind == Kind::mbarrier_wait ? wait(barrier, sync) : arrive(barrier, sync);
    }
  }

 private:
  struct Step {
    Site site;
    Epoch epoch{};
  };
  using Steps = std::vector<Step>;  // The last of each agent.

  struct Barrier {
    Step init;
    std::optional<Sync> inval{};
    Steps arrivals{};                 // In the phase in progress,
    Steps last_arrivals{};            // the one before,
    Steps earlier_arrivals{};         // and the one before that.
    Steps waits{};                    // Since the last phase ended.
    Steps uses{};                     // Since its initialisation.
    AsyncId issued_before_phase = 0;  // The last operation issued before the phase in progress.
    bool awaits_operation =
        false;  // That phase needs a copy or an MMA that follows the one before.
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

  static const Step* first_uncovered(const Steps& steps, const VectorClock& known) {
    const auto found =
        std::ranges::find_if(steps, [&](const Step& step) { return !known.covers(step.epoch); });
    return found == steps.end() ? nullptr : &*found;
  }

  // `pattern` has a {} for the barrier.
  void report(std::string_view rule, Severity severity, const Sync& sync, const Step& other,
              std::string_view pattern, const std::string& other_role, const char* fix) {
    if (!cluster_.is_first(rule, sync.site.op, other.site.op)) return;
    const std::string name =
        fmt::format("the mbarrier at {}{}", name_shared(cluster_.program(), sync.object),
                    sync.cta == sync.site.cta() ? "" : fmt::format(" of rank {}", sync.cta));
    cluster_.report({.rule = std::string(rule),
                     .severity = severity,
                     .message = fmt::format(fmt::runtime(pattern), name),
                     .parties = {sync.site.party(), other.site.party(other_role)},
                     .fix = fix});
  }

  // Triton's warp-specialised kernels end so. It does harm only if the bytes have a new use by
  // then.
  void report_late_commit(const Sync& inval, const Step& commit) {
    report("mbarrier-in-use", Severity::warning, inval, commit,
           "{} is invalidated while a commit may still arrive on it, which would spoil any new use "
           "of its bytes",
           "may arrive later", "first wait for the commit");
  }

  void check_unused(Barrier& barrier, const Sync& sync) {
    const VectorClock& known = ordering_.clock(sync);
    for (const Step& user : std::exchange(barrier.uses, {})) {
      if (known.covers(user.epoch)) continue;
      if (sync.kind == Kind::mbarrier_inval &&
          user.site.op->mnemonic.starts_with("tcgen05.commit")) {
        report_late_commit(sync, user);
        barrier.uses.push_back(user);  // It is an error if the barrier is made anew.
        continue;
      }
      return report(
          "mbarrier-in-use", Severity::error, sync, user,
          fmt::format("{{}} is {} while another warp or an operation may still use it, which would "
                      "then hang or count toward the wrong phase",
                      sync.kind == Kind::mbarrier_init ? "initialised anew" : "invalidated"),
          "may still use it",
          "first wait for what arrives on it, and then for all its waiters, as with __syncthreads");
    }
  }

  bool follows_init(const Barrier& barrier, const Sync& sync) {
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
        !known.covers(init.epoch, FenceLevel::init_released)) {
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
             fmt::format("belongs to phase {}, and may not have happened yet", sync.count - 1),
             "signal again only after waiting for those who wait on the earlier phase");
      break;
    }
    barrier.awaits_operation |=
        sync.operation != 0 ? first_uncovered(barrier.last_arrivals, known) == nullptr
                            : known.at(Ordering::kCompletions) > barrier.issued_before_phase;
    note(barrier.arrivals, {.site = sync.site, .epoch = epoch});
  }

  void wait(Barrier& barrier, const Sync& sync) {
    if (const Step* unknown = first_uncovered(barrier.earlier_arrivals, ordering_.clock(sync))) {
      report("wrong-phase", Severity::error, sync, *unknown,
             fmt::format("a wait on {{}} is satisfied by phase {}, but under another schedule "
                         "passes before phase {} has ended",
                         sync.count - 1, sync.count - 2),
             fmt::format("belongs to phase {}, and may not have happened yet", sync.count - 2),
             "wait for every phase in turn, and flip the parity after each");
    }
    note(barrier.waits, {.site = sync.site, .epoch = ordering_.now(*sync.site.warp)});
  }

  // Many kernels, NVIDIA's tutorials among them, let a waiter fall behind by at most the time of a
  // copy or an MMA. It would have to stall for all of that, so this is only a warning.
  void end_phase(Barrier& barrier, const Sync& sync) {
    if (const Step* lapped = first_uncovered(barrier.waits, ordering_.arrivals(sync))) {
      report(
          "phase-overrun", barrier.awaits_operation ? Severity::warning : Severity::error, sync,
          *lapped,
          fmt::format("phase {} of {{}} can end before a slow warp's wait on the other parity, "
                      "which would then hang{}",
                      sync.count,
                      barrier.awaits_operation
                          ? "; the warp would have to stall for as long as a copy or an MMA takes"
                          : ""),
          "waits, and signals nothing that this phase depends on",
          "let only the warps that need it wait, or end the next phase only after they have "
          "signalled; or check the wait's parity");
    }
    barrier.issued_before_phase = ordering_.last_issued();
    barrier.awaits_operation = false;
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
