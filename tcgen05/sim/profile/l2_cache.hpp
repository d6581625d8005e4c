#pragma once

#include <cstdint>
#include <map>

#include "sim/trace/trace.hpp"

namespace sim::profile {

/// The shares of an allocation's traffic that go on to DRAM.
struct MissRates {
  double reads = 0;
  double writes = 0;
};

/// Estimates L2's misses by allocation. A launch fetches each byte that it reads once, unless
/// earlier launches left the allocation in L2, and its writes reach DRAM if its data does not fit.
class L2Cache {
 public:
  explicit L2Cache(std::uint64_t bytes) : capacity_(static_cast<double>(bytes)) {}

  /// For a launch in which `copies` groups of SMs each do as much as the trace shows. The result is
  /// by the allocation's start.
  std::map<std::uint64_t, MissRates> admit(const Trace& trace, std::uint64_t copies);

 private:
  struct Resident {
    std::uint64_t allocation;
    double bytes;
  };

  double capacity_;
  std::vector<Resident> residents_;  // The most recently used comes last.
};

}  // namespace sim::profile
