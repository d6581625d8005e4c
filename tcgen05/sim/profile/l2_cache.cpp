#include "sim/profile/l2_cache.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "sim/trace/wavefronts.hpp"

namespace sim::profile {
namespace {

std::map<std::uint64_t, TracedTraffic> total_traffic(std::span<const Trace> traces) {
  std::map<std::uint64_t, TracedTraffic> totals;
  for (const auto& [index, cluster] : traces | std::views::join) {
    for (const auto& [allocation, traffic] : cluster.traffic) {
      TracedTraffic& total = totals[allocation];
      total.allocated_bytes = traffic.allocated_bytes;
      total.read_bytes += traffic.read_bytes;
      total.written_bytes += traffic.written_bytes;
      total.received_bytes += traffic.received_bytes;
      total.prefetched_bytes += traffic.prefetched_bytes;
      total.used_prefetched_bytes += traffic.used_prefetched_bytes;
      total.scattered_reads += traffic.scattered_reads;
      total.scattered_writes += traffic.scattered_writes;
      for (const auto& [since, bytes] : traffic.reread_bytes) total.reread_bytes[since] += bytes;
      total.atomics += traffic.atomics;
      total.lowest = std::min(total.lowest, traffic.lowest);
      total.highest = std::max(total.highest, traffic.highest);
    }
  }
  return totals;
}

// The bytes whose reads find nothing that the same SM has brought into L2.
std::uint64_t first_read_bytes(const TracedTraffic& traffic) {
  std::uint64_t bytes = traffic.read_bytes - traffic.received_bytes - traffic.used_prefetched_bytes;
  for (const auto& [since, again] : traffic.reread_bytes) bytes -= again;
  return std::min(bytes, traffic.highest - traffic.lowest);
}

double own_bytes(const TracedTraffic& traffic) {
  const std::uint64_t fetched = first_read_bytes(traffic) + traffic.prefetched_bytes;
  return static_cast<double>(
      std::min(traffic.highest - traffic.lowest, std::max(fetched, traffic.written_bytes)));
}

// The bytes that L2 has dropped by the time that one SM reads them again. `room` is one cluster's
// share of L2. Since L2 does not drop lines strictly by their age, some outlast twice that.
double dropped_bytes(const TracedTraffic& traffic, double room) {
  double dropped = 0;
  for (const auto& [kibibytes, bytes] : traffic.reread_bytes)
    dropped += static_cast<double>(bytes) *
               std::clamp(1024 * static_cast<double>(kibibytes) / room - 1, 0.0, 1.0);
  return dropped;
}

// At random places, the share of accesses that L2 has no room for is that of the bytes.
void charge_scattered(Locality& locality, const TracedTraffic& traffic, double capacity) {
  const auto span = static_cast<double>(traffic.highest - traffic.lowest);
  const double misses = 1 - capacity / span;
  const auto charge = [&](double& per_byte, std::uint64_t sectors, std::uint64_t all, double cost) {
    if (sectors > 0)
      per_byte = std::max(per_byte,
                          misses * cost * static_cast<double>(sectors) / static_cast<double>(all));
  };
  charge(locality.dram_per_read, traffic.scattered_reads, traffic.read_bytes, kScatteredRead);
  // Written lines are in only one half of L2.
  if (span > 2 * capacity)
    charge(locality.dram_per_write, traffic.scattered_writes, traffic.written_bytes,
           kScatteredWrite);
}

// The other SMs may touch the same bytes or others, so this is the most that it can be.
double distinct_bytes(const TracedTraffic& traffic, std::uint64_t copies) {
  return std::min(static_cast<double>(traffic.allocated_bytes),
                  static_cast<double>(copies) * own_bytes(traffic));
}

// How often the launch moves each byte, at least.
double readers_of(const TracedTraffic& traffic, std::uint64_t copies) {
  return static_cast<double>(copies) * own_bytes(traffic) /
         std::max(distinct_bytes(traffic, copies), 1.0);
}

Cycles time_of_atomics(std::span<const Trace> traces, std::uint64_t copies) {
  Cycles longest = 0;
  for (const auto& [allocation, traffic] : total_traffic(traces)) {
    const std::uint64_t lines = (traffic.highest - traffic.lowest - 1) / kLineBytes + 1;
    longest = std::max(longest, kAtomicInterval * static_cast<double>(traffic.atomics * copies) /
                                    static_cast<double>(traces.size() * lines));
  }
  return longest;
}

// L2 writes a line back when it needs the room, so the writes' cost is spread over the reads, if
// there are enough of those.
void charge_write_backs(std::map<std::uint64_t, Locality>& allocations, double fetched,
                        double written, double written_back) {
  if (written_back <= 0) return;
  const double all = fetched + written_back;
  const double mix = 2 * std::min(fetched, written_back) / all;
  const double loss = 1 + kDramTurnaround * mix;
  const bool has_enough_reads = 4 * fetched > written_back;
  for (auto& [allocation, locality] : allocations) {
    locality.dram_mix = mix;
    locality.dram_per_read *= loss * (has_enough_reads ? all / fetched : 1);
    locality.dram_per_write *= has_enough_reads ? 0 : loss * written_back / written;
  }
}

}  // namespace

LaunchLocality L2Cache::admit(std::span<const Trace> traces, std::uint64_t copies, int ctas_per_sm,
                              bool fills_card) {
  const auto totals = total_traffic(traces.first(1));
  double footprint = 0;
  double shared_bytes = 0;
  for (const auto& [allocation, traffic] : totals) {
    footprint += distinct_bytes(traffic, copies);
    if (readers_of(traffic, copies) >= 2) shared_bytes += distinct_bytes(traffic, copies);
  }
  const bool fits = footprint <= capacity_;
  if (!fits) residents_.clear();

  LaunchLocality launch{.allocations = {}, .atomics = time_of_atomics(traces, copies)};
  const auto at_once =
      static_cast<double>(copies * std::min<std::size_t>(ctas_per_sm, traces.front().size()));
  const double room = capacity_ / at_once;
  double fetched = 0;
  double written = 0;
  for (const auto& [allocation, traffic] : totals) {
    const double bytes = distinct_bytes(traffic, copies);
    const auto read = static_cast<double>(copies * traffic.read_bytes);
    const auto stored = static_cast<double>(copies * traffic.written_bytes);
    const bool is_resident = std::erase_if(residents_, [&](const Resident& each) {
                               return each.allocation == allocation;
                             }) > 0;
    const double readers = readers_of(traffic, copies);
    const bool is_shared = readers >= 2;
    const bool is_held = is_shared && shared_bytes <= capacity_;
    // The CTAs that run together are taken to form a square, of which a side reads each byte and
    // waits for it. Its later readers find it in L2.
    const double first_readers =
        is_held && fills_card ? std::min(std::sqrt(at_once) / readers, 1.0) : 1;
    const double dropped = is_shared ? 0 : dropped_bytes(traffic, room);
    const double from_dram =
        (is_resident
             ? 0
             : std::min(bytes, read - static_cast<double>(copies * traffic.received_bytes) +
                                   static_cast<double>(copies * traffic.prefetched_bytes))) +
        static_cast<double>(copies) * dropped;
    launch.allocations[allocation] = {
        .dram_per_read = from_dram / std::max(read, 1.0),
        .dram_per_write = fits ? 0 : bytes / std::max(bytes, stored),
        .waits_for_dram = first_readers *
                          (static_cast<double>(first_read_bytes(traffic)) + dropped) /
                          std::max(static_cast<double>(traffic.read_bytes), 1.0),
        .misses_per_read = from_dram / std::max(read, 1.0),
        .is_shared = is_shared,
        .is_held = is_held};
    fetched += from_dram;
    written += std::min(bytes, stored);
    if (fits) residents_.push_back({.allocation = allocation, .bytes = bytes});
  }
  // The last writes are still in L2 when the launch ends.
  charge_write_backs(launch.allocations, fetched, written, written * (1 - capacity_ / footprint));
  for (const auto& [allocation, traffic] : totals)
    charge_scattered(launch.allocations[allocation], traffic, capacity_);

  double held = 0;
  const auto evicted =
      std::find_if(residents_.rbegin(), residents_.rend(),
                   [&](const Resident& each) { return (held += each.bytes) > capacity_; });
  residents_.erase(residents_.begin(), evicted.base());
  return launch;
}

}  // namespace sim::profile
