#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "sim/profile/parameters.hpp"
#include "sim/trace/trace.hpp"

namespace sim::profile {

/// How one allocation's traffic fares in L2.
struct Locality {
  // DRAM's time for a byte that is new to an SM, for one that it writes, and for one that L2 has
  // dropped, relative to that for a byte of a plain stream.
  double dram_per_read = 0;
  double dram_per_write = 0;
  double dram_per_miss = 1;
  /// The share of the reads that wait for DRAM. SMs that read a line together all wait for it.
  double waits_for_dram = 0;
  /// From 0 if DRAM only reads or only writes during the launch, to 1 if it does both equally.
  double dram_mix = 0;
  double misses_per_read = 0;  // In bytes.
  double atomics_at_once = 1;  // L2 does those at one line one after another.
  bool is_shared = false;      // Several SMs read each byte,
  bool is_held = false;        // and L2 has room for all such bytes.
};

struct LaunchLocality {
  std::map<std::uint64_t, Locality> allocations;  // By their starts.
  double l2_bytes = 0;
};

/// Estimates L2's misses by allocation. A launch fetches each byte that it reads, unless earlier
/// launches left the allocation in L2. Its
/// writes reach DRAM if its data does not fit.
class L2Cache {
 public:
  /// L2 has two halves, and each keeps its own copy of what the SMs beside it read.
  explicit L2Cache(std::uint64_t bytes) : capacity_(static_cast<double>(bytes) / 2) {}

  /// For a launch in which `copies` groups of SMs each do as much as the first trace shows. If it
  /// does not fill the card, all its CTAs run together.
  LaunchLocality admit(std::span<const Trace> traces, std::uint64_t copies, int ctas_per_sm,
                       bool fills_card);

 private:
  struct Resident {
    std::uint64_t allocation;
    double bytes;
  };

  double capacity_;
  std::vector<Resident> residents_;  // The most recently used comes last.
};

}  // namespace sim::profile
