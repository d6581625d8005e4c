#pragma once

#include <memory>

#include "sim/machine/launch.hpp"
#include "sim/session/inspection_plan.hpp"

namespace sim {

class ShadowMemory;

/// Looks inside one CTA, once in a program's run, and reports what it sees as a note.
class Inspection {
 public:
  explicit Inspection(InspectionPlan plan) : plan_(std::move(plan)) {}

  /// The ops that count as visits: those of the line that do more than compute, if it has any.
  [[nodiscard]] std::set<const Op*> breakpoints_in(const Program& program) const;
  /// Null, unless the cluster has the CTA.
  std::unique_ptr<Observer> observer_for(Cluster& cluster, ShadowMemory& shadow);

 private:
  InspectionPlan plan_;
  std::uint64_t visits_ = 0;
};

}  // namespace sim
