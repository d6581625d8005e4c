#pragma once

#include <memory>

#include "sim/profile/replay.hpp"
#include "sim/runtime/kernel.hpp"
#include "sim/trace/incomplete_memory.hpp"
#include "sim/trace/recorder.hpp"

namespace sim {

/// Times launches in the model, if the session asks for that.
class Profiler {
 public:
  struct Recording {
    Recording(const profile::Placement& where, std::span<const std::uint64_t> clusters)
        : placement(where), recorder(clusters) {}

    profile::Placement placement;
    TraceRecorder recorder;
    bool has_run_whole = false;  // Though it began as a sample.
  };

  Profiler(const Session& session, Reporter& reporter)
      : session_(session), reporter_(reporter), l2_(card().l2_bytes) {}

  /// Makes the launch record a trace, and under --sample run no more than that needs. Null if no
  /// profile is wanted.
  std::unique_ptr<Recording> prepare(Kernel& kernel, Launch& launch);
  /// Adds the profile of a launch that has run to the session's, or reports why there is none.
  void finish(Kernel& kernel, const Launch& launch, Recording& recording);

  IncompleteMemory& incomplete_memory() { return incomplete_; }

 private:
  [[nodiscard]] const Card& card() const { return kCards[session_.profile.card]; }
  profile::MachineCode& machine_code_of(Kernel& kernel);

  const Session& session_;
  Reporter& reporter_;
  profile::L2Cache l2_;
  IncompleteMemory incomplete_;
  bool has_sampled_ = false;
};

}  // namespace sim
