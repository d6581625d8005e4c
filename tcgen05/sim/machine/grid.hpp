#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sim/machine/launch.hpp"

namespace sim {

struct Outcome {
  std::vector<Finding> findings;
  std::string_view stopped_by{};  // The rule, if the kernel did not run to its end.
  std::uint64_t warp_instructions = 0;
};

/// Runs a grid to its end. It starts one CTA on each SM, which takes the least memory, and more if
/// those seem to wait for them, up to as many as the GPU holds.
///
/// Resident clusters advance in rounds, on all cores. Whatever one cluster can see of another
/// (stores, atomics, stolen work, printed text) takes effect between rounds, in an order that the
/// seed fixes, so a run replays exactly.
Outcome run(const Launch& launch);

}  // namespace sim
