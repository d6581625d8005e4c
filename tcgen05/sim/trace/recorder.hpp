#pragma once

#include <atomic>
#include <span>

#include "sim/trace/trace.hpp"

namespace sim {

/// Records a trace of some clusters. Add it to a Launch's observers.
class TraceRecorder final : public LaunchObserver {
 public:
  explicit TraceRecorder(std::span<const std::uint64_t> clusters);

  Observers observe(Cluster& cluster) override;
  [[nodiscard]] Trace& trace() { return trace_; }
  /// Whether a traced cluster has run one of communicating_ops().
  [[nodiscard]] bool has_communicated() const { return has_communicated_; }

 private:
  Trace trace_;
  std::atomic<bool> has_communicated_ = false;
};

}  // namespace sim
