#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sim/findings/place.hpp"

namespace sim {

/// Where to look inside a kernel, and at what.
struct InspectionPlan {
  Place place{};  // Without a file, there is nothing to inspect.
  std::uint64_t visit = 1;
  std::array<std::uint32_t, 3> cta{};

  bool dumps_tmem = false;
  bool dumps_shared = false;
  bool dumps_operands = false;
  std::string folder = ".";

  // What to name the last writers of.
  std::vector<std::array<int, 2>> cells{};  // Lane and column.
  std::vector<std::uint32_t> shared_addresses{};
};

}  // namespace sim
