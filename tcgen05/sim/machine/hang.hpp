#pragma once

#include <string_view>

#include "sim/machine/cluster.hpp"

namespace sim {

/// Lists where each of a cluster's warps stands, and what it waits for.
Finding describe_hang(Cluster& cluster, std::string_view cause);

}  // namespace sim
