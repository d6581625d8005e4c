#include "sim/check/checks.hpp"

#include "sim/check/order/history.hpp"

namespace sim {

Outcome Checker::run(Launch launch) {
  if (launch.options.checks)
    launch.make_observers = [this](Cluster& cluster) { return observers_for(cluster); };
  launch.breakpoints = inspection_.breakpoints_in(*launch.program);
  previous_writes_ = std::exchange(writes_, {});
  return sim::run(launch);
}

std::vector<std::unique_ptr<Observer>> Checker::observers_for(Cluster& cluster) {
  auto ordering = std::make_unique<Ordering>(cluster);
  std::vector<std::unique_ptr<Judge>> judges;
  judges.push_back(make_race_judge(cluster, *ordering));
  judges.push_back(make_data_judge(cluster));
  auto history = std::make_unique<History>(cluster, *ordering, std::move(judges));

  std::vector<std::unique_ptr<Observer>> observers;
  if (auto inspector = inspection_.observer_for(cluster, *history))
    observers.push_back(std::move(inspector));
  observers.push_back(make_tmem_ownership_check(cluster));
  observers.push_back(make_barrier_use_check(cluster));
  observers.push_back(make_wgmma_result_check(cluster));
  observers.push_back(make_cta_lifetime_check(cluster, *ordering));
  observers.push_back(make_mbarrier_phase_check(cluster, *ordering));
  observers.push_back(make_tensor_map_check(cluster, *ordering));
  observers.push_back(make_dependent_launch_check(cluster, *ordering, previous_writes_, writes_));
  observers.push_back(std::move(history));
  observers.push_back(std::move(ordering));
  return observers;
}

}  // namespace sim
