#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/findings/finding.hpp"

namespace sim {

struct ByteRun {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// The first bytes that two lists have in common. Each list is sorted and disjoint.
std::optional<ByteRun> first_overlap(std::span<const ByteRun> a, std::span<const ByteRun> b);

/// The global memory that a launch touched, by value, for comparison with other work.
struct Footprint {
  /// What one instruction touched, in all threads.
  struct Use {
    Party party;  // One of those threads.
    bool writes = false;
    bool is_strong = false;  // Two strong uses never race.
    /// A flag orders it after the launches up to this number, whatever their streams.
    std::uint64_t acquired_launch = 0;
    bool is_non_coherent = false;
    bool precedes_wait = false;    // Nothing orders it after a griddepcontrol.wait.
    bool follows_trigger = false;  // Its CTA has run griddepcontrol.launch_dependents.
    std::vector<ByteRun> runs{};   // Sorted and disjoint.
  };

  std::uint64_t launch = 0;  // Counts from 1.
  std::vector<Use> uses{};
};

}  // namespace sim
