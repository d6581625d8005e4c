#include <fmt/core.h>

#include <optional>

#include "sim/check/checks.hpp"
#include "sim/check/order/ordering.hpp"

// Whatever reaches into a CTA comes after its start and ends before its exit.
namespace sim {
namespace {

class CtaLifetime final : public Observer {
 public:
  CtaLifetime(Cluster& cluster, Ordering& ordering)
      : cluster_(cluster), ordering_(ordering), lives_(cluster.ctas().size()) {}

  [[nodiscard]] bool watches(Space space) const override { return space == Space::shared; }

  void on_access(const Access& access) override {
    int last_cta = -1;
    for (const Range& range : access.ranges) {
      if (range.space != Space::shared || std::exchange(last_cta, range.cta) == range.cta) continue;
      const bool is_remote = range.cta != access.site.cta();
      if (!is_remote && (access.operation == 0 || access.proxy != Proxy::async)) continue;
      if (is_remote) check_start(range.cta, access.site, ordering_.knowledge(*access.site.warp));
      const Moment moment = ordering_.moment(access);
      if (moment.is_on(Unit::bulk_load)) {
        landing_in_[access.operation] |= 1U << range.cta;
      } else {
        reach(range.cta, {.site = access.site,
                          .stamp = moment.end(),
                          .is_store = moment.is_on(Unit::bulk_store)});
      }
    }
  }

  void on_sync(const Sync& sync) override {
    if (sync.kind == Sync::Kind::exit) lives_[sync.cta].last_exit = sync.site;
    if (sync.kind != Sync::Kind::mbarrier_arrive &&
        sync.kind != Sync::Kind::mbarrier_complete_bytes)
      return;
    const auto landed = landing_in_.extract(sync.operation);
    const std::uint32_t remote = sync.cta == sync.site.cta() ? 0 : 1U << sync.cta;
    if (remote != 0) check_start(sync.cta, sync.site, ordering_.knowledge(sync));
    for (const int cta : SetBits((landed ? landed.mapped() : 0) | remote))
      reach(cta, {.site = sync.site, .stamp = ordering_.stamp(sync)});
  }

  void on_tmem_request(const TmemRequest& request) override {
    if (!request.is_paired) return;
    const Site& site = request.site;
    const Knowledge& known = ordering_.knowledge(*site.warp);
    const std::optional<Visit>& peer_alloc = lives_[site.cta() ^ 1].alloc;
    if (request.kind == TmemRequest::Kind::alloc) {
      lives_[site.cta()].alloc = {.site = site, .stamp = ordering_.now(*site.warp)};
      if (ordering_.has_started(site.cta() ^ 1, known) ||
          !cluster_.is_first("pair-allocation", site.op))
        return;
      cluster_.report(
          {.rule = "pair-allocation",
           .severity = Severity::warning,
           .message = "a pair allocates tensor memory before it is known that the peer has started",
           .parties = {site.party()},
           .fix = "put a cluster barrier before the allocation"});
    } else if ((!peer_alloc || !known.covers(peer_alloc->stamp)) &&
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
    Life& life = lives_[cta.rank()];
    life.has_exited = true;
    for (const auto& [agent, visit] : life.visits) check_exit(cta.rank(), visit);
  }

 private:
  struct Visit {
    Site site;
    Stamp stamp;
    bool is_store = false;  // CUTLASS exits with its last ones in flight.
  };

  struct Life {
    std::map<Agent, Visit> visits;  // The last of each agent.
    std::optional<Visit> alloc;
    Site last_exit;
    bool has_exited = false;
  };

  void check_start(int cta, const Site& site, const Knowledge& known) {
    if (ordering_.has_started(cta, known) || !cluster_.is_first("peer-not-started", site.op))
      return;
    cluster_.report(
        {.rule = "peer-not-started",
         .message = fmt::format(
             "this reaches into rank {} of the cluster, which may not have started", cta),
         .parties = {site.party()},
         .fix = "begin the kernel with a cluster barrier"});
  }

  void reach(int cta, const Visit& visit) {
    if (lives_[cta].has_exited) return check_exit(cta, visit);
    Visit& last = lives_[cta].visits.try_emplace(visit.stamp.agent, visit).first->second;
    if (visit.stamp.clock > last.stamp.clock) last = visit;
  }

  void check_exit(int cta, const Visit& visit) {
    const bool is_own = visit.site.cta() == cta;
    const std::string_view rule = is_own ? "exit-in-flight" : "peer-exited";
    if (ordering_.at_exit(cta).covers(visit.stamp) || !cluster_.is_first(rule, visit.site.op))
      return;
    cluster_.report(
        {.rule = std::string(rule),
         .severity = visit.is_store ? Severity::warning : Severity::error,
         .message =
             is_own ? "a CTA can exit while an operation still uses its shared memory"
                    : fmt::format("this reaches into rank {} of the cluster, which may have exited",
                                  cta),
         .parties = {visit.site.party(), lives_[cta].last_exit.party("is the last to exit")},
         .fix = is_own ? "wait for the operation before the last warp exits"
                       : "wait for it in that CTA, or end the kernel with a cluster barrier"});
  }

  Cluster& cluster_;
  Ordering& ordering_;
  std::vector<Life> lives_;
  std::unordered_map<AsyncId, std::uint32_t> landing_in_;  // The CTAs that each bulk load touches.
};

}  // namespace

std::unique_ptr<Observer> make_cta_lifetime_check(Cluster& cluster, Ordering& ordering) {
  return std::make_unique<CtaLifetime>(cluster, ordering);
}

}  // namespace sim
