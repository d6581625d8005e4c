#include <fmt/core.h>

#include "sim/check/rules/rules.hpp"

// A dependent kernel may begin before the previous one has written its results.
namespace sim {
namespace {

class DependentLaunch final : public Observer {
 public:
  DependentLaunch(Cluster& cluster, Ordering& ordering, const ByteSet& previous, ByteSet& current)
      : cluster_(cluster), ordering_(ordering), previous_(previous), current_(current) {}
  DependentLaunch(const DependentLaunch&) = delete;
  DependentLaunch& operator=(const DependentLaunch&) = delete;
  // Clusters end between rounds, one at a time.
  ~DependentLaunch() override { current_.add(written_); }

  [[nodiscard]] bool watches(Space space) const override { return space == Space::global; }

  void on_access(const Access& access) override {
    const bool is_early = cluster_.launch().is_dependent &&
                          !ordering_.clock(*access.site.warp).covers(Ordering::kPreviousGrid);
    for (const Range& range : access.ranges) {
      if (range.space != Space::global) continue;
      if (access.kind != Access::Kind::read) written_.add(range.begin, range.end);
      if (is_early && !access.view.is_strong && previous_.meets(range.begin, range.end) &&
          cluster_.is_first("dependent-launch", access.site.op))
        report(access, range);
    }
  }

 private:
  void report(const Access& access, const Range& range) {
    const GlobalMemory::Allocation& allocation = cluster_.launch().memory->require(range.begin, 1);
    cluster_.report(
        {.rule = "dependent-launch",
         .message =
             fmt::format("bytes {}..{} of an allocation of {} are {} while the previous kernel may "
                         "still be writing them",
                         range.begin - allocation.begin, range.end - 1 - allocation.begin,
                         allocation.size, access.kind == Access::Kind::read ? "read" : "written"),
         .parties = {access.site.party()},
         .fix = "run griddepcontrol.wait first, in this warp or in one that then signals to it"});
  }

  Cluster& cluster_;
  Ordering& ordering_;
  const ByteSet& previous_;
  ByteSet& current_;
  ByteSet written_;
};

}  // namespace

std::unique_ptr<Observer> make_dependent_launch_check(Cluster& cluster, Ordering& ordering,
                                                      const ByteSet& previous, ByteSet& current) {
  return std::make_unique<DependentLaunch>(cluster, ordering, previous, current);
}

}  // namespace sim
