#include <fmt/core.h>

#include <optional>

#include "sim/check/rules/rules.hpp"

// Each access to a CTA's shared memory must follow the CTA's start and end before its exit.
namespace sim {
namespace {

class CtaLifetime final : public Observer {
 public:
  CtaLifetime(Cluster& cluster, Ordering& ordering)
      : cluster_(cluster), ordering_(ordering), lifetimes_(cluster.ctas().size()) {}

  [[nodiscard]] bool watches(Space space) const override { return space == Space::shared; }

  void on_access(const Access& access) override {
    int last_cta = -1;
    for (const Range& range : access.ranges) {
      if (range.space != Space::shared || std::exchange(last_cta, range.cta) == range.cta) continue;
      const bool is_remote = range.cta != access.site.cta();
      if (!is_remote && (access.operation == 0 || access.proxy != Proxy::async)) continue;
      if (is_remote) check_start(range.cta, access.site, ordering_.clock(*access.site.warp));
      const Interval interval = ordering_.interval(access);
      if (interval.is_on(Unit::bulk_load)) {
        landing_in_[access.operation] |= 1U << range.cta;
      } else {
        note_use(range.cta, {.site = access.site,
                             .epoch = interval.end(),
                             .is_store = interval.is_on(Unit::bulk_store)});
      }
    }
  }

  void on_sync(const Sync& sync) override {
    if (sync.kind == Sync::Kind::exit) lifetimes_[sync.cta].last_exit = sync.site;
    if (sync.kind != Sync::Kind::mbarrier_arrive &&
        sync.kind != Sync::Kind::mbarrier_complete_bytes)
      return;
    const auto landed = landing_in_.extract(sync.operation);
    const std::uint32_t remote = sync.cta == sync.site.cta() ? 0 : 1U << sync.cta;
    if (remote != 0) check_start(sync.cta, sync.site, ordering_.clock(sync));
    for (const int cta : SetBits((landed ? landed.mapped() : 0) | remote))
      note_use(cta, {.site = sync.site, .epoch = ordering_.epoch(sync)});
  }

  void on_tmem_request(const TmemRequest& request) override {
    if (!request.is_paired) return;
    const Site& site = request.site;
    const VectorClock& known = ordering_.clock(*site.warp);
    const std::optional<Use>& peer_alloc = lifetimes_[site.cta() ^ 1].alloc;
    if (request.kind == TmemRequest::Kind::alloc) {
      lifetimes_[site.cta()].alloc = {.site = site, .epoch = ordering_.now(*site.warp)};
      if (ordering_.has_started(site.cta() ^ 1, known) ||
          !cluster_.is_first("pair-allocation", site.op))
        return;
      cluster_.report(
          {.rule = "pair-allocation",
           .severity = Severity::warning,
           .message = "a pair allocates tensor memory before it is known that the peer has started",
           .parties = {site.party()},
           .fix = "put a cluster barrier before the allocation"});
    } else if ((!peer_alloc || !known.covers(peer_alloc->epoch)) &&
               cluster_.is_first("pair-allocation", site.op)) {
      Finding finding{.rule = "pair-allocation",
                      .message =
                          "a CTA frees its pair's tensor memory, but nothing orders that after the "
                          "peer's allocation",
                      .parties = {site.party()},
                      .fix = "put a cluster barrier between the allocation and the release"};
      if (peer_alloc) finding.parties.push_back(peer_alloc->site.party("allocates"));
      cluster_.report(std::move(finding));
    }
  }

  void on_cta_exit(const Cta& cta) override {
    Lifetime& lifetime = lifetimes_[cta.rank()];
    lifetime.has_exited = true;
    for (const auto& [agent, use] : lifetime.uses) check_exit(cta.rank(), use);
  }

 private:
  struct Use {
    Site site;
    Epoch epoch;
    bool is_store = false;  // CUTLASS exits with its last ones in flight.
  };

  struct Lifetime {
    std::map<Agent, Use> uses;  // The last of each agent.
    std::optional<Use> alloc;
    Site last_exit;
    bool has_exited = false;
  };

  void check_start(int cta, const Site& site, const VectorClock& known) {
    if (ordering_.has_started(cta, known) || !cluster_.is_first("peer-not-started", site.op))
      return;
    cluster_.report({.rule = "peer-not-started",
                     .message = fmt::format(
                         "this accesses rank {} of the cluster, which may not have started", cta),
                     .parties = {site.party()},
                     .fix = "begin the kernel with a cluster barrier"});
  }

  void note_use(int cta, const Use& use) {
    if (lifetimes_[cta].has_exited) return check_exit(cta, use);
    Use& last = lifetimes_[cta].uses.try_emplace(use.epoch.agent, use).first->second;
    if (use.epoch.clock > last.epoch.clock) last = use;
  }

  void check_exit(int cta, const Use& use) {
    const bool is_own = use.site.cta() == cta;
    const std::string_view rule = is_own ? "exit-in-flight" : "peer-exited";
    if (ordering_.at_exit(cta).covers(use.epoch) || !cluster_.is_first(rule, use.site.op)) return;
    cluster_.report(
        {.rule = std::string(rule),
         .severity = use.is_store ? Severity::warning : Severity::error,
         .message = is_own ? "a CTA can exit while an operation still uses its shared memory"
                           : fmt::format("this accesses rank {} of the cluster, which may have "
                                         "exited; the launch would then fail",
                                         cta),
         .parties = {use.site.party(), lifetimes_[cta].last_exit.party("is the last to exit")},
         .fix = is_own ? "wait for the operation before the last warp exits"
                       : "wait for it in that CTA, or end the kernel with a cluster barrier"});
  }

  Cluster& cluster_;
  Ordering& ordering_;
  std::vector<Lifetime> lifetimes_;
  std::unordered_map<AsyncId, std::uint32_t> landing_in_;  // The CTAs that each bulk load touches.
};

}  // namespace

std::unique_ptr<Observer> make_cta_lifetime_check(Cluster& cluster, Ordering& ordering) {
  return std::make_unique<CtaLifetime>(cluster, ordering);
}

}  // namespace sim
