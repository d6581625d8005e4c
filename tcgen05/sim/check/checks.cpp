#include "sim/check/checks.hpp"

#include "sim/check/rules/rules.hpp"

namespace sim {

class Checker::LaunchChecks final : public LaunchObserver {
 public:
  explicit LaunchChecks(Checker& checker) : checker_(checker) {}
  Observers observe(Cluster& cluster) override { return checker_.observe(cluster); }

 private:
  Checker& checker_;
};

Outcome Checker::run(Launch launch) {
  LaunchChecks checks(*this);
  if (launch.options.checks) launch.observers.push_back(&checks);
  launch.breakpoints = inspection_.breakpoints_in(*launch.program);
  previous_writes_ = std::exchange(writes_, {});
  return sim::run(launch);
}

Observers Checker::observe(Cluster& cluster) {
  auto ordering = std::make_unique<Ordering>(cluster);
  std::vector<std::unique_ptr<ConflictCheck>> checks;
  checks.push_back(make_race_check(cluster, *ordering));
  checks.push_back(make_data_check(cluster));
  auto shadow = std::make_unique<ShadowMemory>(cluster, *ordering, std::move(checks));

  Observers observers;
  if (auto inspector = inspection_.observer_for(cluster, *shadow))
    observers.push_back(std::move(inspector));
  observers.push_back(make_tmem_ownership_check(cluster));
  observers.push_back(make_barrier_use_check(cluster));
  observers.push_back(make_wgmma_result_check(cluster));
  observers.push_back(make_cta_lifetime_check(cluster, *ordering));
  observers.push_back(make_mbarrier_phase_check(cluster, *ordering));
  observers.push_back(make_tensor_map_check(cluster, *ordering));
  observers.push_back(make_dependent_launch_check(cluster, *ordering, previous_writes_, writes_));
  observers.push_back(std::move(shadow));
  observers.push_back(std::move(ordering));
  return observers;
}

}  // namespace sim
