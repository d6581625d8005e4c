#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace sim {

/// A kernel, a copy or a stretch of the host's code, and its place in the order that streams,
/// events and the host's waits give. The simulator runs tasks one after another, but a GPU may
/// overlap any two of which neither follows the other.
struct Task {
  enum class Kind : std::uint8_t { kernel, copy, host };

  std::string name;  // For findings: "kernel k() in stream 2".
  Kind kind = Kind::kernel;
  std::uint32_t queue = 0;   // A stream, a branch of a graph, or the host.
  std::uint64_t number = 0;  // Counts from 1 within its queue.
  /// For each queue, how many of its tasks have ended before this one begins. For a dependent
  /// kernel that holds only once its griddepcontrol.wait has returned.
  std::vector<std::uint64_t> ended{};
  /// Whether it may begin while the previous task of its queue, a kernel, still runs.
  bool is_dependent = false;

  [[nodiscard]] bool follows(const Task& earlier) const {
    return earlier.queue < ended.size() && earlier.number <= ended[earlier.queue];
  }
};

using TaskPtr = std::shared_ptr<const Task>;

}  // namespace sim
