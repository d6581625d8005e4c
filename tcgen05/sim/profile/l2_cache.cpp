#include "sim/profile/l2_cache.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "sim/profile/line_history.hpp"
#include "sim/trace/wavefronts.hpp"

namespace sim::profile {
namespace {

// What the clusters of one group of SMs do with one allocation.
struct Traffic : TracedTraffic {
  std::uint64_t rewritten_bytes = 0;  // Of those written, the ones that they have written before.
  std::uint64_t scattered_reads = 0;  // In sectors.
  std::uint64_t scattered_writes = 0;

  [[nodiscard]] std::uint64_t span() const { return highest - lowest; }
};
using Totals = std::map<std::uint64_t, Traffic>;

Totals total_traffic(std::span<const Trace> traces) {
  Totals totals;
  for (const auto& [index, cluster] : traces | std::views::join) {
    for (const auto& [allocation, traffic] : cluster.traffic) {
      Traffic& total = totals[allocation];
      total.allocated_bytes = traffic.allocated_bytes;
      total.read_bytes += traffic.read_bytes;
      total.written_bytes += traffic.written_bytes;
      total.lowest = std::min(total.lowest, traffic.lowest);
      total.highest = std::max(total.highest, traffic.highest);
    }
  }
  return totals;
}

// Loads count only for the bytes that are new to the group.
void add_requests(Totals& totals, const Trace& trace) {
  struct Sectors {
    unsigned held = 0;
    unsigned written = 0;
  };
  std::unordered_map<std::uint64_t, Sectors> lines;
  const auto add = [&](const TracedRequest& request, const TracedLine& line) {
    Traffic& total = totals[request.allocation];
    Sectors& known = lines[line.number];
    const auto sectors = static_cast<unsigned>(line.sectors);
    if (request.kind != Access::Kind::write && !request.is_received) {
      const unsigned fetched =
          fetched_with(sectors & ~known.held, request.fetched_sectors) & ~known.held;
      total.read_bytes += kSectorBytes * std::popcount(fetched);
      total.scattered_reads += request.is_scattered ? std::popcount(sectors & ~known.held) : 0;
      known.held |= fetched;
    }
    known.held |= sectors;
    if (request.kind == Access::Kind::read) return;
    total.rewritten_bytes += kSectorBytes * std::popcount(sectors & known.written);
    total.scattered_writes += request.is_scattered ? std::popcount(sectors) : 0;
    known.written |= sectors;
  };
  for (const auto& [index, cluster] : trace) {
    for (const WarpTrace& warp : cluster.warps | std::views::join) {
      for (const TracedRequest& request : warp.requests) {
        if (request.allocation == 0) continue;
        for (const TracedLine& line : warp.lines_of(request)) add(request, line);
      }
    }
  }
}

double first_read_bytes(const Traffic& traffic) {
  return static_cast<double>(std::min(traffic.read_bytes, traffic.span()));
}

double first_written_bytes(const Traffic& traffic) {
  return static_cast<double>(
      std::min(traffic.written_bytes - traffic.rewritten_bytes, traffic.span()));
}

double own_bytes(const Traffic& traffic) {
  return std::max(first_read_bytes(traffic), first_written_bytes(traffic));
}

// At random places, the share of accesses that L2 has no room for is that of the bytes.
void charge_scattered(Locality& locality, const Traffic& traffic, double capacity) {
  const auto span = static_cast<double>(traffic.span());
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
double distinct_bytes(const Traffic& traffic, std::uint64_t copies) {
  return std::min(static_cast<double>(traffic.allocated_bytes),
                  static_cast<double>(copies) * own_bytes(traffic));
}

// How often the launch moves each byte, at least.
double readers_of(const Traffic& traffic, std::uint64_t copies) {
  return static_cast<double>(copies) * own_bytes(traffic) /
         std::max(distinct_bytes(traffic, copies), 1.0);
}

// Lines that lie close together may take turns too.
double atomics_at_once(const Traffic& traffic) {
  const double lines = std::ceil(static_cast<double>(traffic.span()) / kLineBytes);
  return std::max(std::sqrt(lines), lines / kLinesThatTakeTurns);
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
    locality.dram_per_miss = loss;
    locality.dram_per_read *= loss * (has_enough_reads ? all / fetched : 1);
    locality.dram_per_write *= has_enough_reads ? 0 : loss * written_back / written;
  }
}

}  // namespace

LaunchLocality L2Cache::admit(std::span<const Trace> traces, std::uint64_t copies, int ctas_per_sm,
                              bool fills_card) {
  const Totals of_all = total_traffic(traces);
  Totals totals = total_traffic(traces.first(1));
  add_requests(totals, traces.front());
  double footprint = 0;
  double shared_bytes = 0;
  for (const auto& [allocation, traffic] : totals) {
    footprint += distinct_bytes(traffic, copies);
    if (readers_of(traffic, copies) >= 2) shared_bytes += distinct_bytes(traffic, copies);
  }
  const bool fits = footprint <= capacity_;
  if (!fits) residents_.clear();

  LaunchLocality launch{.allocations = {}, .l2_bytes = capacity_};
  const auto at_once =
      static_cast<double>(copies * std::min<std::size_t>(ctas_per_sm, traces.front().size()));
  double fetched = 0;
  double written = 0;
  for (const auto& [allocation, traffic] : totals) {
    const double bytes = distinct_bytes(traffic, copies);
    const auto read = static_cast<double>(copies * traffic.read_bytes);
    const auto stored = static_cast<double>(copies * traffic.written_bytes);
    const double changed =
        std::min(bytes, static_cast<double>(copies) * first_written_bytes(traffic));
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
    const double from_dram = is_resident ? 0 : std::min(bytes, read);
    launch.allocations[allocation] = {
        .dram_per_read = from_dram / std::max(read, 1.0),
        .dram_per_write = fits ? 0 : changed / std::max(stored, 1.0),
        .waits_for_dram = first_readers * first_read_bytes(traffic) /
                          std::max(static_cast<double>(traffic.read_bytes), 1.0),
        .misses_per_read = from_dram / std::max(read, 1.0),
        .atomics_at_once = atomics_at_once(of_all.at(allocation)),
        .is_shared = is_shared,
        .is_held = is_held};
    fetched += from_dram;
    written += changed;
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
