#include <fmt/core.h>

#include <numeric>

#include "sim/check/order/names.hpp"
#include "sim/check/rules/rules.hpp"

// Two accesses to global memory in one launch, of which one writes, must be ordered as the PTX
// memory model asks: by a release and an acquire whose scope holds both, and a fence between
// proxies.
namespace sim {
namespace {

class GlobalRace {
 public:
  GlobalRace(Cluster& cluster, const GlobalAccess& access, const GlobalConflict& conflict)
      : cluster_(cluster),
        access_(access),
        conflict_(conflict),
        later_(*access.record),
        earlier_(conflict.earlier),
        end_(earlier_.interval.end()),
        distance_(earlier_.cluster != later_.cluster ? Scope::gpu
                  : earlier_.rank != later_.rank     ? Scope::cluster
                                                     : Scope::cta),
        known_(access.view(*access.clock, earlier_)) {}

  void check() const {
    const bool are_strong = earlier_.is_strong && later_.is_strong;
    if (are_strong && earlier_.scope >= distance_ && later_.scope >= distance_) return;
    // A cluster's own tensor maps are tensor-map-race's concern.
    if (conflict_.is_observed || (is_map_use(earlier_) && distance_ != Scope::gpu)) return;
    if (known_ == nullptr || !known_->covers(end_)) return report_unordered(are_strong);
    if (is_map_use(later_)) return check_tensor_map_fences();
    if (!(distance_ == Scope::gpu ? check_gpu_scope() : check_cluster_scope())) return;
    check_lanes();
    if (!earlier_.writes()) return;
    check_proxy_fence();
    if (later_.caching == Caching::non_coherent) {
      report("non-coherent-load", Severity::warning,
             "ld.global.nc reads {}, which this kernel writes, and so may return the old value",
             "drop __ldg, or the const and __restrict__ that allow the compiler to use it");
    }
  }

 private:
  static bool is_map_use(const GlobalRecord& record) {
    return record.role == Role::tensor_map && !record.writes();
  }
  static bool is_compare_and_swap(const GlobalRecord& record) {
    return record.op().mnemonic.find(".cas") != std::string_view::npos;
  }

  // `pattern` has a {} for the bytes.
  void report(std::string_view rule, Severity severity, std::string_view pattern,
              std::string_view fix, bool shows_flag = false) const {
    if (!cluster_.is_first(rule, &later_.op(), &earlier_.op())) return;
    const Piece& overlap = conflict_.overlap;
    const int first = std::countr_zero(overlap.mask);
    const std::uint64_t begin = overlap.granule + first;
    Finding finding{
        .rule = std::string(rule),
        .severity = severity,
        .message = fmt::format(
            fmt::runtime(pattern),
            name_global(cluster_.launch(), begin, begin + std::countr_one(overlap.mask >> first))),
        .parties = {party_of(later_, overlap.lanes.at(first), ""),
                    party_of(earlier_, conflict_.earlier_lanes.at(first), "earlier, ")},
        .fix = std::string(fix)};
    if (shows_flag) {
      if (const auto& signal = earlier_.cluster->last_signal)
        finding.parties.push_back(signal->party("then writes a flag"));
      if (const auto& poll = later_.cluster->last_poll)
        finding.parties.push_back(poll->party("reads a flag"));
    }
    cluster_.report(std::move(finding));
  }

  static Party party_of(const GlobalRecord& record, LaneMask lanes, const std::string& when) {
    SavedSite site = record.site;
    if (lanes != 0) site.lanes = lanes;
    return site.party(when + describe_access(record.kind, record.role));
  }

  [[nodiscard]] std::string_view harm() const {
    return !earlier_.writes() ? "the read may return the new value"
           : later_.writes()  ? "either write may be the one that stays"
                              : "the read may return the old value";
  }

  void report_race(Severity severity, std::string_view cause, std::string_view fix,
                   bool shows_flag = false) const {
    report("global-race", severity, fmt::format("a race on {{}}: {}, so {}", cause, harm()), fix,
           shows_flag);
  }

  // A read has returned, and an awaited bulk store has reached L2, before a later flag is written.
  [[nodiscard]] Severity severity_without_release() const {
    return earlier_.writes() && !earlier_.interval.completion ? Severity::error : Severity::warning;
  }

  void report_unordered(bool are_strong) const {
    if (are_strong) {
      return report_race(Severity::error, "the scope of an atomic leaves out the other thread",
                         "give both the scope .gpu, as atomicAdd has and atomicAdd_block has not");
    }
    if ((is_compare_and_swap(earlier_) && !later_.writes()) ||
        (is_compare_and_swap(later_) && !earlier_.writes())) {
      return report_race(Severity::warning, "a plain load runs beside a compare-and-swap",
                         "if it only seeds the loop, make it a volatile or relaxed load");
    }
    const ClusterRecord& writer = *earlier_.cluster;
    const bool has_flag =
        !earlier_.is_strong && later_.cluster->last_poll && !earlier_.is_by_warp_of(later_);
    if (has_flag && writer.signalled.covers(end_)) {
      return report_race(severity_without_release(), "no release and acquire order the two",
                         "if a flag is meant to, write it with a release or after __threadfence(), "
                         "and read it with an acquire or before __threadfence()",
                         true);
    }
    if (earlier_.interval.completion) {
      const bool is_store = earlier_.interval.is_on(Unit::bulk_store) && earlier_.writes();
      return report_race(
          Severity::error, "nothing orders this after the copy's completion",
          is_store
              ? "have the thread that issued the store wait with cp.async.bulk.wait_group, without "
                ".read, and order this access after that wait"
              : "wait for the copy, and order this access after that wait");
    }
    report_race(
        Severity::error, "nothing orders the two",
        distance_ == Scope::cta
            ? "put __syncthreads() between them, or give each thread bytes of its own"
        : distance_ == Scope::cluster
            ? "put a cluster barrier between them, or give each CTA bytes of its own"
            : "give each CTA bytes of its own, make both accesses atomic, or order the CTAs by a "
              "flag that is released and acquired; __syncthreads() orders only one CTA");
  }

  // Each of these returns whether the scopes are wide enough.
  [[nodiscard]] bool check_gpu_scope() const {
    if (!known_->covers(end_, FenceLevel::released_gpu)) {
      report_race(severity_without_release(), "no release of GPU scope follows the earlier access",
                  "write the flag with .release.gpu, or run __threadfence() between the access and "
                  "the flag",
                  true);
      return false;
    }
    const VectorClock* acquired = access_.clock->acquired.find(earlier_.cluster->index);
    if (acquired != nullptr && acquired->covers(end_, FenceLevel::released_gpu)) return true;
    // Only a load that L1 may serve is likely to find an old value.
    const bool may_hit_l1 = earlier_.writes() && !later_.writes() &&
                            later_.proxy == Proxy::generic && later_.caching != Caching::l2;
    report_race(may_hit_l1 ? Severity::error : Severity::warning,
                "the flag between the two is read with no acquire of GPU scope",
                "read the flag with .acquire.gpu, or run __threadfence() after reading it", true);
    return false;
  }

  [[nodiscard]] bool check_cluster_scope() const {
    if (!earlier_.writes() || earlier_.proxy != Proxy::generic || earlier_.is_by_warp_of(later_))
      return true;
    const std::optional<Gap> gap = scope_gap(*known_, end_, distance_);
    if (gap) report("narrow-scope", Severity::warning, gap->pattern, gap->fix);
    return !gap;
  }

  void check_lanes() const {
    const bool in_one_warp = earlier_.is_by_warp_of(later_);
    const bool is_sync = !earlier_.interval.completion;
    if (access_.lagging_clock && !(in_one_warp && is_sync)) {
      const VectorClock* known = access_.view(*access_.lagging_clock, earlier_);
      if (known == nullptr || !known->covers(end_))
        return report("lane-race", Severity::warning, kUninformedLanes.pattern,
                      kUninformedLanes.fix);
    }
    const LaneMap& own = conflict_.overlap.lanes;
    if (!is_sync || known_->covers(end_, FenceLevel::all_lanes) ||
        (in_one_warp && own == conflict_.earlier_lanes))
      return;
    bool misses_lanes = false;
    for_each_run(conflict_.overlap.mask, [&](int first, int count) {
      const int step = std::gcd(own.stride, conflict_.earlier_lanes.stride);
      for (int byte = first; byte < first + count && !misses_lanes;
           byte += step == 0 ? count : step) {
        const LaneMask asking = !in_one_warp     ? 0
                                : own.lanes == 0 ? later_.site.lanes
                                                 : own.at(byte);
        const LaneMask lanes =
            lanes_to_order(conflict_.earlier_lanes.at(byte), earlier_.writes(), asking);
        misses_lanes = !earlier_.cluster->lane_groups->covers(*known_, end_, lanes, asking);
      }
    });
    if (!misses_lanes) return;
    const Gap& gap = &earlier_ == &later_ && later_.writes() ? kCollidingLanes
                     : in_one_warp                           ? kExchangingLanes
                                                             : kUnpublishedLanes;
    report("lane-race", Severity::warning, gap.pattern, gap.fix);
  }

  void check_proxy_fence() const {
    if (earlier_.proxy != Proxy::generic || later_.proxy != Proxy::async ||
        known_->covers(end_, FenceLevel::global_proxy))
      return;
    const VectorClock* fenced = access_.clock->proxy_fenced.find(earlier_.cluster->index);
    if (fenced != nullptr && fenced->covers(end_)) return;
    report(
        "missing-proxy-fence", Severity::error,
        "a bulk copy uses {} after a thread's write, with no proxy fence, and so may overtake it",
        "run fence.proxy.async or fence.proxy.async.global between the two; the .shared::cta "
        "form does not cover global memory");
  }

  void check_tensor_map_fences() const {
    const VectorClock* acquired =
        access_.map_acquires ? access_.view(*access_.map_acquires, earlier_) : nullptr;
    if (acquired != nullptr && acquired->covers(end_, FenceLevel::tensor_map_released)) return;
    const bool is_released = known_->covers(end_, FenceLevel::tensor_map_released);
    const bool is_acquired = acquired != nullptr && acquired->covers(end_);
    report(
        "tensor-map-fence", Severity::error,
        "the tensor map in {} was written by this kernel, so a copy may find its old contents in a "
        "cache",
        is_released
            ? "run fence.proxy.tensormap::generic.acquire on the map in this CTA, before the copy"
        : is_acquired ? "run fence.proxy.tensormap::generic.release after the write"
                      : "run fence.proxy.tensormap::generic.release after the write, and then "
                        ".acquire on the map in each CTA that uses it");
  }

  Cluster& cluster_;
  const GlobalAccess& access_;
  const GlobalConflict& conflict_;
  const GlobalRecord& later_;
  const GlobalRecord& earlier_;
  Epoch end_;
  Scope distance_;            // The narrowest scope that holds both threads.
  const VectorClock* known_;  // What the later access knows of the earlier one's cluster, or null.
};

}  // namespace

void check_global_conflict(Cluster& cluster, const GlobalAccess& later,
                           const GlobalConflict& conflict) {
  GlobalRace(cluster, later, conflict).check();
}

}  // namespace sim
