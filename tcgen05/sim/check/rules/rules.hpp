#pragma once

#include <memory>

#include "sim/check/global/byte_set.hpp"
#include "sim/check/order/shadow_memory.hpp"

namespace sim {

// Each check has a file of its own, and reports to the cluster.
std::unique_ptr<ConflictCheck> make_race_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<ConflictCheck> make_data_check(Cluster& cluster);
std::unique_ptr<Observer> make_barrier_use_check(Cluster& cluster);
std::unique_ptr<Observer> make_cta_lifetime_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_dependent_launch_check(Cluster& cluster, Ordering& ordering,
                                                      const ByteSet& previous, ByteSet& current);
std::unique_ptr<Observer> make_mbarrier_phase_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_tensor_map_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_tmem_ownership_check(Cluster& cluster);
std::unique_ptr<Observer> make_wgmma_result_check(Cluster& cluster);

}  // namespace sim
