#include <fmt/core.h>

#include "sim/check/order/names.hpp"
#include "sim/check/rules/rules.hpp"

// A dependent kernel may begin while earlier kernels of its stream are still running.
namespace sim {
namespace {

std::optional<Finding> compare(const Launch& launch, const Footprint::Use& later,
                               const Footprint::Use& earlier, bool is_previous) {
  // A kernel that never runs launch_dependents has made all its reads before the next one starts.
  const bool races = later.precedes_wait && !(later.is_strong && earlier.is_strong) &&
                     (earlier.writes || (later.writes && earlier.follows_trigger));
  if (!races && !(later.is_non_coherent && earlier.writes)) return std::nullopt;
  const std::optional<ByteRun> bytes = first_overlap(later.runs, earlier.runs);
  if (!bytes) return std::nullopt;

  const std::string place = name_global(launch, bytes->begin, bytes->end);
  const char* kernel = is_previous ? "the previous kernel" : "an earlier kernel";
  Finding finding{.rule = {}, .message = {}, .parties = {later.party, earlier.party}};
  finding.parties[1].description += fmt::format(", in {}", kernel);
  if (races) {
    finding.rule = "dependent-launch";
    finding.message = fmt::format("{} are {} while {} may still be {} them", place,
                                  later.writes ? "written" : "read", kernel,
                                  earlier.writes ? "writing" : "reading");
    finding.fix = "run griddepcontrol.wait first, in this warp or in one that then signals to it";
  } else {
    finding.rule = "non-coherent-load";
    finding.severity = Severity::warning;
    finding.message = fmt::format(
        "ld.global.nc reads {}, which {} writes, and may be moved ahead of griddepcontrol.wait",
        place, kernel);
    finding.fix = "drop __ldg, or the const and __restrict__ that allow the compiler to use it";
  }
  return finding;
}

}  // namespace

std::vector<Finding> check_dependent_launch(
    const Launch& launch, const Footprint& own,
    std::span<const std::shared_ptr<const Footprint>> running) {
  std::vector<Finding> findings;
  for (const Footprint::Use& later : own.uses) {
    for (const auto& kernel : running) {
      if (later.acquired_launch >= kernel->launch) continue;
      for (const Footprint::Use& earlier : kernel->uses) {
        std::optional<Finding> finding = compare(launch, later, earlier, kernel == running.back());
        if (!finding) continue;
        findings.push_back(std::move(*finding));
        break;
      }
    }
  }
  return findings;
}

}  // namespace sim
