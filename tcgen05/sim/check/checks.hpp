#pragma once

#include <memory>

#include "sim/check/global/byte_set.hpp"
#include "sim/check/inspect/inspection.hpp"
#include "sim/machine/grid.hpp"

namespace sim {

/// Runs kernels under all the checks, and keeps what those carry from one kernel to the next.
class Checker {
 public:
  explicit Checker(InspectionPlan plan = {}) : inspection_(std::move(plan)) {}

  Outcome run(Launch launch);

 private:
  class LaunchChecks;

  Observers observe(Cluster& cluster);

  Inspection inspection_;
  ByteSet previous_writes_;
  ByteSet writes_;
};

}  // namespace sim
