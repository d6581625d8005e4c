#include <fmt/core.h>

#include <optional>

#include "sim/check/rules/rules.hpp"

// The warps at a CTA's barrier must give the same thread count, and use the same instruction.
namespace sim {
namespace {

class BarrierUse final : public Observer {
 public:
  explicit BarrierUse(Cluster& cluster)
      : cluster_(cluster), firsts_(cluster.ctas().size() * kBarriersPerCta) {}

  void on_sync(const Sync& sync) override {
    const bool arrives = sync.kind == Sync::Kind::barrier_arrive;
    if ((!arrives && sync.kind != Sync::Kind::barrier_phase_end) ||
        sync.object == Sync::kClusterBarrier)
      return;
    std::optional<Sync>& first = firsts_[std::size_t{kBarriersPerCta} * sync.cta + sync.object];
    if (!arrives) {
      first.reset();
    } else if (!first) {
      first = sync;
    } else {
      compare(*first, sync);
    }
  }

 private:
  [[nodiscard]] std::uint64_t threads_of(const Sync& sync) const {
    return sync.count != 0 ? sync.count : cluster_.cta(0).warps().size() * kWarpLanes;
  }

  static bool is_aligned(const Op& op) {
    return op.mnemonic.starts_with("bar.") || op.mnemonic.ends_with(".aligned");
  }

  void compare(const Sync& first, const Sync& next) {
    const Op& op = *next.site.op;
    if (threads_of(first) != threads_of(next) &&
        cluster_.is_first("barrier-count", &op, first.site.op)) {
      cluster_.report(
          {.rule = "barrier-count",
           .message = fmt::format(
               "two warps that arrive at barrier {} expect different numbers of threads",
               next.object),
           .parties = {next.site.party(fmt::format("expects {}", threads_of(next))),
                       first.site.party(fmt::format("expects {}", threads_of(first)))},
           .fix = "give all of them one count, or give each group a barrier of its own"});
    }
    // The compiler may copy one __syncthreads into several branches, so the source lines decide.
    if (first.site.op != &op && next.count == 0 && is_aligned(op) &&
        cluster_.is_first("divergent-barrier", &op, first.site.op) &&
        cluster_.program().inline_stack(op) != cluster_.program().inline_stack(*first.site.op)) {
      cluster_.report(
          {.rule = "divergent-barrier",
           .severity = Severity::warning,
           .message = fmt::format("a CTA arrives at barrier {} from two instructions, though an "
                                  "aligned barrier must be one",
                                  next.object),
           .parties = {next.site.party(), first.site.party()},
           .fix = "move the barrier out of the branches, or use barrier.sync without .aligned"});
    }
  }

  Cluster& cluster_;
  std::vector<std::optional<Sync>> firsts_;  // The first arrival of each barrier's phase.
};

}  // namespace

std::unique_ptr<Observer> make_barrier_use_check(Cluster& cluster) {
  return std::make_unique<BarrierUse>(cluster);
}

}  // namespace sim
