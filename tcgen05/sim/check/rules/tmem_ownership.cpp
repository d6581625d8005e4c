#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "sim/check/rules/rules.hpp"

// Tensor memory is allocated by the ISA's rules, used only while allocated, and freed before exit.
namespace sim {
namespace {

class TmemOwnership final : public Observer {
 public:
  TmemOwnership(Cluster& cluster, Ordering& ordering)
      : cluster_(cluster), ordering_(ordering), allocations_(cluster.ctas().size()) {}

  [[nodiscard]] bool watches(Space space) const override { return space == Space::tensor; }

  void on_access(const Access& access) override {
    if (access.view.role == Role::freed) return;
    for (const Range& range : access.ranges) {
      if (range.space != Space::tensor || allocations_[range.cta].covers(range.begin, range.end))
        continue;
      report("tmem-unallocated",
             fmt::format("columns {}..{} of tensor memory are used but not allocated", range.begin,
                         range.end - 1),
             "allocate enough columns, and add the address that tcgen05.alloc returns",
             access.site);
    }
    if (std::ranges::count(access.ranges, Space::tensor, &Range::space) > 0)
      check_follows_first_allocation(access.site);
  }

  void on_tmem_request(const TmemRequest& request) override {
    Allocations& allocations = allocations_[request.site.warp->cta().rank()];
    switch (request.kind) {
      case TmemRequest::Kind::alloc: allocate(allocations, request); break;
      case TmemRequest::Kind::dealloc: release(allocations, request); break;
      case TmemRequest::Kind::relinquish: allocations.relinquished = request.site; break;
    }
  }

  void on_cta_exit(const Cta& cta) override {
    for (const TmemRequest& held : allocations_[cta.rank()].held) {
      report("tmem-leak",
             fmt::format("the CTA exits without freeing {} columns of tensor memory", held.count),
             "run tcgen05.dealloc before the CTA exits", held.site);
    }
  }

 private:
  struct Allocations {
    std::vector<TmemRequest> held;
    std::optional<TmemRequest> latest;
    std::optional<Site> relinquished;
    std::optional<std::pair<Site, Epoch>> first;

    [[nodiscard]] bool covers(std::uint64_t begin, std::uint64_t end) const {
      std::uint64_t covered = 0;
      for (const TmemRequest& each : held) {
        const std::uint64_t low = std::max<std::uint64_t>(begin, each.column);
        covered += std::max(low, std::min<std::uint64_t>(end, each.column + each.count)) - low;
      }
      return covered == end - begin;
    }
  };

  // A kernel that takes all the columns knows their address, so no read of it orders their use.
  void check_follows_first_allocation(const Site& site) {
    const auto& first = allocations_[site.cta()].first;
    if (!first || first->first.warp == site.warp ||
        ordering_.clock(*site.warp).covers(first->second))
      return;
    report(
        "tmem-unallocated", "tensor memory is used, but nothing orders that after its allocation",
        "put a barrier between tcgen05.alloc and the other warps' first use", site, first->first);
  }

  void allocate(Allocations& allocations, const TmemRequest& request) {
    if (!allocations.first) allocations.first = {request.site, ordering_.now(*request.site.warp)};
    if (allocations.relinquished) {
      report("tmem-allocation", "the CTA allocates after it has relinquished its permit",
             "relinquish after the last allocation", request.site, allocations.relinquished);
    }
    if (allocations.latest && request.count > allocations.latest->count) {
      report("tmem-allocation",
             fmt::format("{} columns are asked for after {}, but a CTA's requests must not grow",
                         request.count, allocations.latest->count),
             "make the largest request first", request.site, allocations.latest->site);
    }
    allocations.latest = request;
    allocations.held.push_back(request);
  }

  // Part of an allocation may be freed, so what lies on either side stays held.
  void release(Allocations& allocations, const TmemRequest& request) {
    const std::uint32_t end = request.column + request.count;
    if (!allocations.covers(request.column, end)) {
      report("tmem-bad-free",
             fmt::format("columns {}..{} are freed but not allocated", request.column, end - 1),
             "free each allocation once, from one warp", request.site);
    }
    for (const TmemRequest& each : std::exchange(allocations.held, {})) {
      const bool is_touched = each.column < end && request.column < each.column + each.count;
      if (is_touched && (each.is_exclusive != request.is_exclusive ||
                         (each.is_exclusive && each.count != request.count))) {
        report("tmem-bad-free", "the columns are not freed as they were allocated",
               "give .exclusive to both or to neither, and with it the same count", request.site,
               each.site);
      }
      const auto keep = [&](std::uint32_t first, std::uint32_t last) {
        if (first < last)
          allocations.held.push_back({.site = each.site, .column = first, .count = last - first});
      };
      keep(each.column, std::min(each.column + each.count, request.column));
      keep(std::max(each.column, end), each.column + each.count);
    }
  }

  void report(std::string_view rule, std::string message, const char* fix, const Site& site,
              const std::optional<Site>& earlier = {}) {
    if (!cluster_.is_first(rule, site.op)) return;
    Finding finding{.rule = std::string(rule),
                    .message = std::move(message),
                    .parties = {site.party()},
                    .fix = fix};
    if (earlier) finding.parties.push_back(earlier->party("came earlier"));
    cluster_.report(std::move(finding));
  }

  Cluster& cluster_;
  Ordering& ordering_;
  std::vector<Allocations> allocations_;
};

}  // namespace

std::unique_ptr<Observer> make_tmem_ownership_check(Cluster& cluster, Ordering& ordering) {
  return std::make_unique<TmemOwnership>(cluster, ordering);
}

}  // namespace sim
