#pragma once

#include <memory>

#include "sim/check/inspect/inspection.hpp"
#include "sim/check/order/footprint.hpp"
#include "sim/machine/launch.hpp"

namespace sim {

class History;
class Judge;
class Ordering;

/// Runs kernels under all the checks, and keeps what those carry from one kernel to the next.
class Checker {
 public:
  explicit Checker(InspectionPlan plan = {}) : inspection_(std::move(plan)) {}

  Outcome run(Launch launch);

 private:
  std::vector<std::unique_ptr<Observer>> observers_for(Cluster& cluster);

  Inspection inspection_;
  Footprint previous_writes_;
  Footprint writes_;
};

// Each check has a file of its own, and reports to the cluster.
std::unique_ptr<Judge> make_race_judge(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Judge> make_data_judge(Cluster& cluster);
std::unique_ptr<Observer> make_barrier_use_check(Cluster& cluster);
std::unique_ptr<Observer> make_cta_lifetime_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_dependent_launch_check(Cluster& cluster, Ordering& ordering,
                                                      const Footprint& previous,
                                                      Footprint& current);
std::unique_ptr<Observer> make_mbarrier_phase_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_tensor_map_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_tmem_ownership_check(Cluster& cluster);
std::unique_ptr<Observer> make_wgmma_result_check(Cluster& cluster);

}  // namespace sim
