#pragma once

#include <memory>

#include "sim/check/global/footprint.hpp"
#include "sim/check/global/global_access.hpp"
#include "sim/check/global/written_memory.hpp"
#include "sim/check/order/shadow_memory.hpp"
#include "sim/check/rules/gaps.hpp"

// Each check has a file of its own in this folder.
namespace sim {

// These hear one cluster's events, and report to that cluster.
std::unique_ptr<ConflictCheck> make_race_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<ConflictCheck> make_operand_format_check(Cluster& cluster);
std::unique_ptr<Observer> make_barrier_use_check(Cluster& cluster);
std::unique_ptr<Observer> make_cta_lifetime_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_mbarrier_phase_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_tensor_map_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_tmem_ownership_check(Cluster& cluster, Ordering& ordering);
std::unique_ptr<Observer> make_wgmma_result_check(Cluster& cluster);
/// It must hear each access after `shadow` does.
std::unique_ptr<Observer> make_unwritten_read_check(Cluster& cluster, ShadowMemory& shadow,
                                                    const WrittenMemory& written);

void check_global_conflict(Cluster& cluster, const GlobalAccess& later,
                           const GlobalConflict& conflict);

/// `running` has the earlier kernels that may not have ended when the launch begins, oldest first.
std::vector<Finding> check_dependent_launch(
    const Launch& launch, const Footprint& own,
    std::span<const std::shared_ptr<const Footprint>> running);

}  // namespace sim
