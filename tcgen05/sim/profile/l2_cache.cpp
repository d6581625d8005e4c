#include "sim/profile/l2_cache.hpp"

#include <algorithm>

namespace sim::profile {
namespace {

std::map<std::uint64_t, TracedTraffic> total_traffic(const Trace& trace) {
  std::map<std::uint64_t, TracedTraffic> totals;
  for (const auto& [index, cluster] : trace) {
    for (const auto& [allocation, traffic] : cluster.traffic) {
      TracedTraffic& total = totals[allocation];
      total = {.allocated_bytes = traffic.allocated_bytes,
               .read_bytes = total.read_bytes + traffic.read_bytes,
               .written_bytes = total.written_bytes + traffic.written_bytes,
               .lowest = std::min(total.lowest, traffic.lowest),
               .highest = std::max(total.highest, traffic.highest)};
    }
  }
  return totals;
}

// The other SMs may touch the same bytes or others, so this is the most that it can be.
double distinct_bytes(const TracedTraffic& traffic, std::uint64_t copies) {
  const std::uint64_t own =
      std::min(traffic.highest - traffic.lowest, traffic.read_bytes + traffic.written_bytes);
  return static_cast<double>(std::min(traffic.allocated_bytes, copies * own));
}

}  // namespace

std::map<std::uint64_t, MissRates> L2Cache::admit(const Trace& trace, std::uint64_t copies) {
  const auto totals = total_traffic(trace);
  double footprint = 0;
  for (const auto& [allocation, traffic] : totals) footprint += distinct_bytes(traffic, copies);
  const bool fits = footprint <= capacity_;
  if (!fits) residents_.clear();

  std::map<std::uint64_t, MissRates> rates;
  for (const auto& [allocation, traffic] : totals) {
    const double bytes = distinct_bytes(traffic, copies);
    const auto share_of = [&](std::uint64_t moved) {
      return bytes / std::max(bytes, static_cast<double>(copies * moved));
    };
    const bool is_resident = std::erase_if(residents_, [&](const Resident& each) {
                               return each.allocation == allocation;
                             }) > 0;
    rates[allocation] = {.reads = is_resident ? 0 : share_of(traffic.read_bytes),
                         .writes = fits ? 0 : share_of(traffic.written_bytes)};
    if (fits) residents_.push_back({.allocation = allocation, .bytes = bytes});
  }

  double held = 0;
  const auto evicted =
      std::find_if(residents_.rbegin(), residents_.rend(),
                   [&](const Resident& each) { return (held += each.bytes) > capacity_; });
  residents_.erase(residents_.begin(), evicted.base());
  return rates;
}

}  // namespace sim::profile
