#pragma once

#include <memory>
#include <vector>

#include "sim/machine/events.hpp"

namespace sim {

class Cluster;

/// A fresh set of all the checks, which report to `cluster`.
std::vector<std::unique_ptr<Observer>> make_checks(Cluster& cluster);

// Each check has a file of its own.
std::unique_ptr<Observer> make_tmem_ownership_check(Cluster& cluster);

}  // namespace sim
