#pragma once

#include <map>
#include <tuple>

#include "sim/check/global/footprint.hpp"
#include "sim/check/global/global_access.hpp"

namespace sim {

/// Sorts pieces of accesses into the uses of a Footprint.
class FootprintBuilder {
 public:
  void add(const GlobalRecord& record, std::uint64_t granule, ByteMask bytes);
  Footprint build(std::uint64_t launch) &&;

 private:
  using Key = std::tuple<std::uint32_t, Access::Kind, bool, bool, std::uint32_t>;

  std::map<Key, Footprint::Use> uses_;
};

}  // namespace sim
