#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sim/check/global/footprint.hpp"
#include "sim/check/streams/task.hpp"
#include "sim/memory/global_memory.hpp"

namespace sim {

/// Finds races between tasks, and between a task and the host. It remembers what each task touched
/// until the host has waited for it, since all later work follows it from then on.
class StreamRaces {
 public:
  /// Bytes that the host can reach, and that an unawaited task uses.
  struct BusyRun {
    ByteRun bytes;
    bool is_written;
  };

  explicit StreamRaces(const GlobalMemory& memory) : memory_(memory) {}

  /// Takes tasks in the order that they ran.
  std::vector<Finding> add(const Task& task, const Footprint& footprint);
  /// Whether a kernel sets a flag that the host may poll instead of waiting.
  [[nodiscard]] bool signals_host(const Footprint& footprint) const;
  /// Takes all that the host has waited for.
  void retire(const QueueClock& ended);

  [[nodiscard]] std::vector<BusyRun> busy_runs() const;
  [[nodiscard]] std::optional<Finding> check_host(std::uint64_t address, bool writes) const;

 private:
  struct Record {
    Footprint::Use use;
    std::string task;
    std::uint64_t number;
    std::uint64_t launch;  // Its own number, or for other work that of the next launch.
  };

  /// A repeat of a use replaces the earlier one, so a loop of launches takes no more memory.
  using Records = std::map<std::uint64_t, Record>;

  struct Queue {
    Records on_device{};
    Records on_host{};  // Those that touch some pinned or managed memory.
    std::uint64_t latest = 0;
    std::uint64_t retired = 0;
    std::uint64_t acquired_launch = 0;
  };

  void compare(const Task& task, const Footprint::Use& use, std::vector<Finding>& findings) const;
  [[nodiscard]] bool reaches_host(const Footprint::Use& use) const;
  [[nodiscard]] std::string describe(const ByteRun& bytes) const;

  const GlobalMemory& memory_;
  std::vector<Queue> queues_;
  std::uint64_t launches_ = 0;
};

}  // namespace sim
