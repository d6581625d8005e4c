#pragma once

#include <mutex>
#include <set>
#include <string>

#include "sim/machine/launch.hpp"
#include "sim/trace/origins.hpp"

namespace sim {

/// The global memory that lacks its right values under --sample: what the CTAs that were left out
/// would have written, and all that has been computed from that.
///
/// As a launch's observer it follows such values, and stops the launch if one of them decides a
/// branch or an address, since the launch's time would then be wrong.
class IncompleteMemory final : public LaunchObserver {
 public:
  using Bytes = std::pair<std::uint64_t, std::uint64_t>;  // From the first address to the second.

  /// Throws Unsupported if the host has read incomplete integers, on which any launch may depend.
  void begin_launch();
  Observers observe(Cluster& cluster) override;
  /// Whether the launch's sample has ended and has written integers, such as a list of work, and
  /// the other CTAs would not take long.
  [[nodiscard]] bool is_worth_completing(const Launch& launch) const;
  /// Adds what the CTAs that have not run may write.
  void note_sample(const Launch& launch, const std::string& kernel);

  /// For a copy, a fill or a library's call. The host gets the result if no `writes` are given.
  void note_transfer(std::span<const Bytes> reads, std::span<const Bytes> writes,
                     const GlobalMemory& memory);
  void note_allocation(const void* start, std::uint64_t bytes);

 private:
  class ClusterObserver;

  struct Sample {
    std::string kernel;
    bool holds_integers = false;
  };
  /// What the present launch has done so far.
  struct Progress {
    Origins written;
    std::map<std::uint64_t, bool> wrote_integers;  // By the start of each allocation that it wrote.
    std::set<std::uint64_t> read;                  // The allocations' starts.
    std::uint64_t steps = 0;
    std::uint64_t exited_ctas = 0;
  };

  [[nodiscard]] Unsupported refusal(std::string_view what, Origin origin) const;

  std::mutex mutex_;  // Clusters run on several threads.
  Origins origins_;
  std::vector<Sample> samples_{Sample{}};  // By origin.
  /// The allocations in which any sample has written integers. A workspace may hold floats too.
  std::set<std::uint64_t> with_integers_;
  Origin read_by_host_ = 0;
  bool follows_values_ = false;
  Progress progress_;
};

}  // namespace sim
