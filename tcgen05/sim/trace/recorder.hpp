#pragma once

#include <set>

#include "sim/trace/trace.hpp"

namespace sim {

/// Records a trace of some clusters. Add it to a Launch's observers.
class TraceRecorder final : public LaunchObserver {
 public:
  explicit TraceRecorder(const std::set<std::uint64_t>& clusters);

  Observers observe(Cluster& cluster) override;
  [[nodiscard]] const Trace& trace() const { return trace_; }

 private:
  Trace trace_;
};

}  // namespace sim
