#include "sim/check/global/footprint_builder.hpp"

#include <algorithm>

#include "sim/check/order/shadow_memory.hpp"

namespace sim {
namespace {

void sort_and_merge(std::vector<ByteRun>& runs) {
  if (!std::ranges::is_sorted(runs, {}, &ByteRun::begin))
    std::ranges::sort(runs, {}, &ByteRun::begin);
  std::size_t kept = 0;
  for (const ByteRun& run : runs) {
    if (kept > 0 && run.begin <= runs[kept - 1].end) {
      runs[kept - 1].end = std::max(runs[kept - 1].end, run.end);
    } else {
      runs[kept++] = run;
    }
  }
  runs.resize(kept);
}

void add_run(std::vector<ByteRun>& runs, ByteRun run) {
  if (!runs.empty() && runs.back().begin <= run.begin && run.begin <= runs.back().end) {
    runs.back().end = std::max(runs.back().end, run.end);
    return;
  }
  if (runs.size() == runs.capacity()) {
    sort_and_merge(runs);
    runs.reserve(2 * runs.size());
  }
  runs.push_back(run);
}

}  // namespace

void FootprintBuilder::add(const GlobalRecord& record, std::uint64_t granule, ByteMask bytes) {
  const auto [entry, is_new] = uses_.try_emplace({record.site.op, record.kind, record.precedes_wait,
                                                  record.follows_trigger, record.acquired_launch});
  if (is_new) {
    entry->second = {.party = record.site.party(describe_access(record.kind, record.role)),
                     .writes = record.writes(),
                     .is_strong = record.is_strong && record.scope == Scope::gpu,
                     .acquired_launch = record.acquired_launch,
                     .is_non_coherent = record.caching == Caching::non_coherent,
                     .precedes_wait = record.precedes_wait,
                     .follows_trigger = record.follows_trigger};
  }
  for_each_run(bytes, [&, &runs = entry->second.runs](int first, int count) {
    add_run(runs, {.begin = granule + first, .end = granule + first + count});
  });
}

Footprint FootprintBuilder::build(std::uint64_t launch) && {
  Footprint footprint{.launch = launch};
  for (auto& [key, use] : uses_) {
    sort_and_merge(use.runs);
    use.runs.shrink_to_fit();
    footprint.uses.push_back(std::move(use));
  }
  return footprint;
}

}  // namespace sim
