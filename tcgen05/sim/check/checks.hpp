#pragma once

#include <map>
#include <memory>

#include "sim/check/global/footprint.hpp"
#include "sim/check/global/written_memory.hpp"
#include "sim/check/inspect/inspection.hpp"
#include "sim/check/order/flags.hpp"
#include "sim/machine/grid.hpp"

namespace sim {

struct CheckedOutcome : Outcome {
  std::shared_ptr<const Footprint> footprint{};  // Null if the checks are off.
};

/// Runs kernels under all the checks, and keeps what those carry from one kernel to the next.
class Checker {
 public:
  explicit Checker(InspectionPlan plan = {}) : inspection_(std::move(plan)) {}

  CheckedOutcome run(Launch launch);

  /// Device memory has been allocated, and is unwritten.
  void note_allocation(const void* start, std::uint64_t bytes);
  /// The host has just written device memory.
  void note_write(const void* start, std::uint64_t bytes);
  /// The same for zeroes. It does not read them, which would map every page of a large memset.
  void note_zeroes(const void* start, std::uint64_t bytes);

 private:
  class LaunchChecks;

  void retire_flags();
  void forget_flags(std::uint64_t begin, std::uint64_t bytes);

  Inspection inspection_;
  std::uint32_t launches_ = 0;
  WrittenMemory written_;
  GlobalFlags flags_;
  /// For each stream, the kernels that a dependent launch might overlap, oldest first.
  std::map<std::uint64_t, std::vector<std::shared_ptr<const Footprint>>> running_;
};

}  // namespace sim
