#include <fmt/core.h>

#include "sim/check/order/names.hpp"
#include "sim/check/rules/rules.hpp"

// Two accesses to shared or tensor memory, of which one writes, must be ordered under every
// schedule.
namespace sim {
namespace {

bool is_mma(const AccessRecord& record) {
  return record.view.role == Role::operand || record.view.role == Role::side_input ||
         record.view.role == Role::accumulator;
}

bool is_transfer(const AccessRecord& record) {
  return record.interval.is_on(Unit::tmem_load) || record.interval.is_on(Unit::tmem_store);
}

// The pairs of accesses to tensor memory that the ISA keeps in their order of issue.
bool are_pipelined(const AccessRecord& first, const AccessRecord& second) {
  const bool in_one_warp = first.site.warp == second.site.warp;
  if (is_transfer(first)) return is_transfer(second) && in_one_warp;
  if (!first.interval.is_on(Unit::tensor_core) || !second.interval.is_on(Unit::tensor_core))
    return false;
  switch (first.view.role) {
    case Role::operand:
    case Role::side_input: return in_one_warp || second.view.role == Role::shifted;
    case Role::accumulator:
      return first.view.accumulator == second.view.accumulator || second.view.role == Role::shifted;
    case Role::shifted:
      return is_mma(second) || second.view.role == Role::copied_rows;
      // The ISA leaves out copy after copy, but CUTLASS refreshes its scales that way.
    default: return is_mma(second) || (in_one_warp && second.view.role == first.view.role);
  }
}

struct Advice {
  const char* operation;
  const char* wait;
};

Advice advice_for(Unit unit) {
  constexpr Advice kAdvice[] = {
      {"the copy", "wait on its mbarrier, for the phase that counts its bytes"},
      {"the bulk store",
       "have the thread that issued it commit its group and wait for that with "
       "cp.async.bulk.wait_group"},
      {"the cp.async", "wait for it with cp.async.wait_group, or through cp.async.mbarrier.arrive"},
      {"the wgmma", "commit its group, and wait for that with wgmma.wait_group"},
      {"the tensor core's work",
       "have the thread that issued it run tcgen05.commit, and wait on that mbarrier"},
      {"the load", "run tcgen05.wait::ld"},
      {"the store", "run tcgen05.wait::st"}};
  return kAdvice[static_cast<int>(unit)];
}

class Races final : public ConflictCheck {
 public:
  Races(Cluster& cluster, Ordering& ordering) : cluster_(cluster), ordering_(ordering) {}

  void on_conflict(const AccessRecord& later, const Conflict& conflict) override {
    const AccessRecord& earlier = *conflict.earlier;
    const VectorClock& known = ordering_.clock(*later.site.warp);
    const Case found{.later = later, .earlier = earlier, .place = conflict.place, .known = known};
    const bool in_tmem = conflict.place.space == Space::tensor;
    if (known.covers(earlier.interval.end())) {
      in_tmem ? check_tcgen05_fences(found) : check_visibility(found);
      if (!in_tmem && !conflict.changes_nothing) check_lanes(found, conflict);
    } else if (in_tmem && known.covers(earlier.interval.issue) && is_transfer(later) &&
               earlier.interval.is_on(Unit::tmem_store)) {
      if (!are_pipelined(earlier, later)) {
        report(found, "unawaited-store", Severity::warning,
               "another warp uses {} after a store to them is issued, but not awaited",
               "run tcgen05.wait::st before telling other warps");
      }
    } else if (!(in_tmem && known.covers(earlier.interval.issue) &&
                 are_pipelined(earlier, later)) &&
               !conflict.changes_nothing) {
      report_race(found);
    }
  }

 private:
  struct Case {
    const AccessRecord& later;
    const AccessRecord& earlier;
    const Range& place;
    const VectorClock& known;
  };

  // `pattern` has a {} for the place.
  void report(const Case& found, std::string_view rule, Severity severity, std::string_view pattern,
              std::string_view fix) {
    if (!cluster_.is_first(rule, found.later.site.op, found.earlier.site.op)) return;
    cluster_.report(
        {.rule = std::string(rule),
         .severity = severity,
         .message = fmt::format(fmt::runtime(pattern), describe(found.place, found.later.site)),
         .parties = {found.later.party(), found.earlier.party("earlier")},
         .fix = std::string(fix)});
  }

  void report_race(const Case& found) {
    const std::string_view rule = found.place.space == Space::tensor ? "tmem-race" : "shared-race";
    if (!cluster_.is_first(rule, found.later.site.op, found.earlier.site.op)) return;
    const Interval& interval = found.earlier.interval;
    std::string missing = "no barrier orders the two";
    std::string fix = found.earlier.site.cta() == found.later.site.cta()
                          ? "put a barrier between them: __syncthreads, a named barrier, or an "
                            "mbarrier's arrival and wait"
                          : "put a cluster barrier between them, or an mbarrier's arrival and "
                            "wait; __syncthreads orders only one CTA";
    if (interval.completion && ordering_.is_awaited(interval.end())) {
      missing = fmt::format(
          "{} has been awaited, but not by this warp, nor by one that then signalled to it",
          advice_for(interval.unit).operation);
      fix = fmt::format("{}; and signal only after that", advice_for(interval.unit).wait);
    } else if (interval.completion) {
      missing =
          fmt::format("nothing waits for {} to complete", advice_for(interval.unit).operation);
      fix = fmt::format("first {}", advice_for(interval.unit).wait);
      if (!found.known.covers(interval.issue)) fix += ", and order this warp after that wait";
    }
    Finding finding{.rule = std::string(rule),
                    .message = fmt::format("a race on {}: {}",
                                           describe(found.place, found.later.site), missing),
                    .parties = {found.later.party(), found.earlier.party("earlier")},
                    .fix = fix};
    if (const auto wait = ordering_.last_wait(*found.later.site.warp))
      finding.parties[0].description += "; " + describe_wait(*wait);
    cluster_.report(std::move(finding));
  }

  [[nodiscard]] std::string describe_wait(const Sync& wait) const {
    return fmt::format("its last wait, on the mbarrier at {}, was satisfied {}",
                       name_shared(cluster_.program(), wait.object),
                       wait.count == 0 ? "before any phase had ended"
                                       : fmt::format("by phase {}", wait.count - 1));
  }

  // The two are ordered, but perhaps without the fence that makes one visible to the other.
  void check_visibility(const Case& found) {
    const auto& [later, earlier, place, known] = found;
    const Epoch end = earlier.interval.end();
    if (earlier.proxy != Proxy::generic) return;
    // A proxy fence completes a thread's writes for the async proxy, in a peer CTA too.
    if (later.proxy == Proxy::async && known.covers(end, FenceLevel::shared_proxy)) return;
    if (earlier.writes() && earlier.site.warp != later.site.warp &&
        earlier.view.role != Role::barrier_init) {
      const Scope distance = earlier.site.cta() == later.site.cta() ? Scope::cta : Scope::cluster;
      if (const std::optional<Gap> gap = scope_gap(known, end, distance))
        report(found, "narrow-scope", Severity::warning, gap->pattern, gap->fix);
    }
    if (later.proxy != Proxy::async) return;
    constexpr std::string_view kFix =
        "run fence.proxy.async in the earlier threads, after their access and before they signal";
    if (!earlier.writes()) {
      report(found, "proxy-fence-after-read", Severity::note,
             "an asynchronous write to {} follows a thread's read with no proxy fence", kFix);
    } else if (earlier.interval.completion) {
      report(found, "proxy-fence-after-copy", Severity::note,
             "the async proxy uses {} after a generic copy, with no proxy fence", kFix);
    } else {
      report(found, "missing-proxy-fence", Severity::error,
             "the async proxy uses {} after a thread's write, with no proxy fence, and so may "
             "overtake it",
             kFix);
    }
  }

  // The two are ordered if each warp is one party. Its lanes are separate threads, though.
  void check_lanes(const Case& found, const Conflict& conflict) {
    const auto& [later, earlier, place, known] = found;
    const Epoch end = earlier.interval.end();
    const bool in_one_warp = later.site.warp == earlier.site.warp;
    const bool is_sync = !earlier.interval.completion;
    const auto warn = [&](const Gap& gap) {
      report(found, "lane-race", Severity::warning, gap.pattern, gap.fix);
    };

    // A wgmma starts only when all lanes have come to it, and an ldmatrix reads for all at once.
    const Snapshot lagging = ordering_.lagging_clock(*later.site.warp, later.site.lanes);
    if (lagging && !(in_one_warp && is_sync) && !later.interval.is_on(Unit::wgmma) &&
        !lagging->covers(end))
      return warn(kUninformedLanes);
    if (!earlier.writes() && earlier.site.op->convergence == Convergence::warp) return;
    if (!conflict.misses_lanes) return;
    warn(&earlier == &later ? kCollidingLanes : in_one_warp ? kExchangingLanes : kUnpublishedLanes);
  }

  // The assembler turns these into nothing, and production kernels leave them out.
  void check_tcgen05_fences(const Case& found) {
    const auto& [later, earlier, place, known] = found;
    if (!cluster_.launch().options.pedantic || !earlier.interval.completion) return;
    const Epoch end = earlier.interval.end();
    if (earlier.interval.is_on(Unit::tmem_load) && !ordering_.is_awaited(end) &&
        !are_pipelined(earlier, later)) {
      report(found, "unawaited-load", Severity::note,
             "a load of {} is completed only by the use of its registers, and they are then "
             "overwritten",
             "run tcgen05.wait::ld");
    }
    if (are_pipelined(earlier, later) ||
        (is_transfer(earlier) && earlier.site.warp == later.site.warp))
      return;
    if (is_transfer(earlier) && !known.covers(end, FenceLevel::before_thread_sync)) {
      report(found, "tcgen05-fence", Severity::note,
             "{} pass between threads with no fence before the signal",
             "run tcgen05.fence::before_thread_sync before the signal");
    } else if (!ordering_.fenced_clock(*later.site.warp).covers(end)) {
      report(found, "tcgen05-fence", Severity::note,
             "{} pass between threads with no fence after the wait",
             "run tcgen05.fence::after_thread_sync after the wait");
    }
  }

  Cluster& cluster_;
  Ordering& ordering_;
};

}  // namespace

std::unique_ptr<ConflictCheck> make_race_check(Cluster& cluster, Ordering& ordering) {
  return std::make_unique<Races>(cluster, ordering);
}

}  // namespace sim
