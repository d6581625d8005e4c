#include "sim/profile/access_costs.hpp"

#include <algorithm>
#include <cstdlib>

namespace sim::profile {
namespace {

struct Runs {
  double count = 0;
  double words = 0;  // That each moves for one lane.
};

std::map<int, Runs> runs_by_line(const Path& path, std::span<const Sass> code,
                                 std::span<const Cost> costs) {
  std::map<int, Runs> runs;
  for (const Stretch stretch : path.stretches) {
    for (std::uint32_t i = stretch.first; i < stretch.first + stretch.count; ++i) {
      if (costs[i].pipe != Pipe::load_store || costs[i].is_spill) continue;
      Runs& line = runs[code[i].ptx_line];
      line = {.count = line.count + 1, .words = costs[i].interval};
    }
  }
  return runs;
}

// By the line that has the instruction, since ptxas may join several loads into one.
std::map<int, std::vector<AccessCost::Requests>> sources_by_line(const WarpTrace& trace,
                                                                 const std::map<int, Runs>& runs) {
  std::map<int, AccessCost::Requests> requests;
  for (const TracedRequest& request : trace.requests) {
    if (request.ptx_line != 0) requests[request.ptx_line].push_back(&request);
  }
  std::map<int, std::vector<AccessCost::Requests>> kept;
  for (const auto& [line, own] : requests) {
    if (runs.contains(line)) kept[line].push_back(own);
  }
  for (const auto& [line, joined] : requests) {
    const TracedRequest& first = *joined.front();
    if (runs.contains(line) || kept.empty()) continue;
    auto& [nearest_line, nearest] = *std::ranges::min_element(kept, {}, [&](const auto& other) {
      const TracedRequest& its = *other.second.front().front();
      return std::tuple(its.kind != first.kind, its.allocation != first.allocation,
                        std::abs(other.first - first.ptx_line));
    });
    if (nearest.front().front()->kind == first.kind) nearest.push_back(joined);
  }
  return kept;
}

}  // namespace

void AccessCost::take_requests(Requests& taken) {
  for (const Requests& source : sources_) {
    const auto after = [&](std::uint64_t runs) {
      return (runs * source.size() + runs_ - 1) / runs_;
    };
    for (std::uint64_t i = after(done_); i < after(done_ + 1); ++i) taken.push_back(source[i]);
  }
  ++done_;
}

std::unordered_map<int, AccessCost> access_costs(const WarpTrace& trace, const Path& path,
                                                 std::span<const Sass> code,
                                                 std::span<const Cost> costs,
                                                 std::map<int, BankUse>& banks) {
  const std::map<int, Runs> runs = runs_by_line(path, code, costs);
  std::unordered_map<int, AccessCost> result;
  auto sources = sources_by_line(trace, runs);
  for (const auto& [line, sum] : trace.accesses) {
    if (!runs.contains(line)) continue;
    const auto [count, words] = runs.at(line);
    const auto traced = static_cast<double>(sum.count);
    // A predicate that is off adds runs to the path, and a load hoisted from a loop removes some.
    const double wavefronts = static_cast<double>(sum.wavefronts) / std::max(count, traced);
    // Even if all lanes read the same bytes, the registers take only two words a lane and cycle.
    // A load that ptxas has widened gets one from L1.
    const bool is_joined = sources[line].size() > 1;
    const double least_time = (is_joined ? words : words / 2) * std::min(traced / count, 1.0);
    result.try_emplace(line, std::max(wavefronts, least_time), std::move(sources[line]),
                       static_cast<std::uint64_t>(count));
    // Narrow accesses that ptxas has joined into a wide one do not conflict as they seem to.
    const double least = std::max(static_cast<double>(sum.least_wavefronts), words * traced);
    if (static_cast<double>(sum.wavefronts) <= least || sum.wavefronts == sum.least_wavefronts)
      continue;
    banks[line].wavefronts += static_cast<double>(sum.wavefronts);
    banks[line].least += least;
  }
  return result;
}

}  // namespace sim::profile
