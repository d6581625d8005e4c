#include "sim/runtime/profiler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "sim/io/whole_files.hpp"
#include "sim/profile/output.hpp"
#include "sim/profile/uneven_work.hpp"
#include "sim/runtime/assembler.hpp"
#include "sim/trace/communication.hpp"

namespace sim {
namespace {

using profile::Cycles;

// With more than this share of its checkpoints lost, a path says too little about the kernel.
constexpr double kMostLost = 0.2;

// Shared memory and L1 are one array. Shared memory takes the first of its sizes that is enough.
std::uint64_t l1_bytes_beside(std::uint64_t shared_bytes) {
  constexpr std::uint64_t kKibibytes = 256;
  constexpr std::array<std::uint64_t, 9> kSizes{8, 16, 32, 64, 100, 132, 164, 196, 228};
  const auto* size =
      std::lower_bound(kSizes.begin(), kSizes.end() - 1, (shared_bytes + 1023) / 1024);
  return (kKibibytes - *size) * 1024;
}

bool uses_tensor_cores(const profile::MachineCode& kernel) {
  return std::ranges::any_of(
      kernel.code, [](const profile::Sass& each) { return each.opcode().ends_with("MMA"); });
}

// A last wave that is not full still takes its time, so only the SMs that have a part in it count.
Cycles mean_time_of(const std::vector<profile::History>& replays) {
  const auto clusters_of = [](const profile::History& each) {
    return std::ranges::count_if(each.work, [](const auto& work) { return work.second > 0; });
  };
  const auto most = std::ranges::max(replays | std::views::transform(clusters_of));
  Cycles sum = 0;
  double count = 0;
  for (const profile::History& each : replays) {
    if (clusters_of(each) < most) continue;
    sum += each.cycles;
    ++count;
  }
  return sum / count;
}

// Each stand-in gets lines of its own, since one may stand for several clusters.
Trace trace_of(const std::map<std::uint64_t, std::uint64_t>& stand_ins,
               std::span<const Trace> traces, const profile::LaunchLocality& locality) {
  constexpr int kBitsOfLines = 42;
  const auto move_lines = [&](WarpTrace& warp, std::uint64_t place) {
    for (const TracedRequest& request : warp.requests) {
      const auto found = locality.allocations.find(request.allocation);
      if (found != locality.allocations.end() && found->second.is_shared) continue;
      for (TracedLine& line : std::span(warp.lines).subspan(request.first_line, request.lines))
        line.number += place << kBitsOfLines;
    }
  };
  Trace joined;
  for (const auto& [cluster, stand_in] : stand_ins) {
    const Trace& trace =
        *std::ranges::find_if(traces, [&](const Trace& each) { return each.contains(stand_in); });
    ClusterTrace& copy = joined[cluster] = trace.at(stand_in);
    for (WarpTrace& warp : copy.warps | std::views::join) move_lines(warp, joined.size());
  }
  return joined;
}

// The replay to describe, and the launch's time relative to its. While all CTAs fit on the card the
// slowest SM ends the launch. If they differ in length and are few, that SM is replayed with the
// CTAs that it gets. With more waves the card evens the work out.
std::pair<profile::History, double> typical_replay(profile::MachineCode& code,
                                                   std::span<const Trace> traces,
                                                   const profile::Setting& setting,
                                                   const Launch& launch) {
  std::vector<profile::History> replays;
  for (const Trace& trace : traces) replays.push_back(replay(code, trace, setting));
  const profile::Placement& placement = setting.placement;
  const std::uint64_t at_once = placement.groups * replays.front().slots;
  const profile::Dealing dealing = profile::deal_out(replays, placement, launch.clusters());
  if (dealing.of_last_group.empty() && placement.clusters <= at_once)
    return {std::move(*std::ranges::max_element(replays, {}, &profile::History::cycles)), 1};
  if (!dealing.of_last_group.empty() && placement.clusters <= 2 * at_once) {
    return {replay(code, trace_of(dealing.of_last_group, traces, setting.locality), setting),
            dealing.beyond_stand_ins};
  }
  const Cycles mean = mean_time_of(replays);
  profile::History& nearest = *std::ranges::min_element(
      replays, {}, [&](const auto& each) { return std::abs(each.cycles - mean); });
  const double stretch = mean / nearest.cycles * dealing.cost;
  return {std::move(nearest), stretch};
}

}  // namespace

std::unique_ptr<Profiler::Recording> Profiler::prepare(Kernel& kernel, Launch& launch) {
  if (session_.profile.journal.empty()) return nullptr;
  const std::uint64_t size = volume(launch.cluster);
  const profile::Placement placement{
      .clusters = volume(launch.clusters()),
      .cluster_size = static_cast<int>(size),
      .groups = std::max<std::uint64_t>(launch.options.sms / size, 1),
      .ctas_per_sm =
          std::max(kernel.ctas_per_sm(volume(launch.block), launch.dynamic_shared_bytes), 1)};
  const auto groups = placement.replayed_clusters();
  std::vector<std::uint64_t> clusters;
  std::ranges::copy(groups | std::views::join, std::back_inserter(clusters));
  std::ranges::sort(clusters);
  auto recording = std::make_unique<Recording>(placement, clusters);
  launch.observers.push_back(&recording->recorder);
  if (!session_.profile.samples) return recording;
  incomplete_.begin_launch();
  launch.observers.push_back(&incomplete_);

  // If CTAs wait for each other or share out work, a few cannot stand for all. In a single wave the
  // others can still join once that shows. With more waves they must start in their order.
  const bool can_join = placement.clusters <= placement.groups && launch.grid_workspace == 0;
  if (clusters.size() == placement.clusters ||
      (!can_join && std::ranges::any_of(communicating_ops(*launch.program), std::identity())))
    return recording;
  launch.sample = clusters;
  launch.needs_all_clusters = [this, &launch, &own = *recording] {
    return own.has_run_whole =
               own.recorder.has_communicated() || incomplete_.is_worth_completing(launch);
  };
  return recording;
}

profile::MachineCode& Profiler::machine_code_of(Kernel& kernel) {
  if (kernel.machine_code) return *kernel.machine_code;
  // PTX in --ptx-folder may have been edited since the program's own machine code was made.
  std::optional<ptx::Cubin> cubin =
      session_.ptx_folder.empty() ? kernel.image().cubin() : std::nullopt;
  if (!cubin || !cubin->has_ptx_lines())
    cubin = assemble(*kernel.program().module, kernel.name(), card().arch, Lines::kept).cubin;
  if (!cubin)
    throw Unsupported(
        "it has no machine code with line info, and no ptxas could make some; compile with "
        "-lineinfo, or put the toolkit's ptxas on the PATH");
  kernel.machine_code = std::make_shared<profile::MachineCode>(
      profile::parse_sass(disassemble(*cubin, kernel.name())), kernel.program(), card());
  return *kernel.machine_code;
}

void Profiler::finish(Kernel& kernel, const Launch& launch, Recording& recording) try {
  const profile::Placement& placement = recording.placement;
  const bool is_sampled = !launch.sample.empty() && !recording.has_run_whole;
  if (is_sampled) incomplete_.note_sample(launch, kernel.readable_name());
  if (is_sampled && !std::exchange(has_sampled_, true))
    std::fputs(
        "tcgen05-sim: --sample runs only some CTAs, so the kernels' outputs are not computed\n",
        stderr);
  std::vector<Trace> traces;
  for (const std::vector<std::uint64_t>& clusters : placement.replayed_clusters()) {
    Trace& trace = traces.emplace_back();
    for (const std::uint64_t cluster : clusters)
      trace.insert(recording.recorder.trace().extract(cluster));
  }
  const bool is_first_launch = kernel.machine_code == nullptr;
  profile::MachineCode& code = machine_code_of(kernel);
  const profile::Setting setting{
      .card = card(),
      .megahertz = session_.profile.megahertz != 0 ? session_.profile.megahertz
                   : uses_tensor_cores(code)       ? card().tensor_megahertz
                                                   : card().megahertz,
      .placement = placement,
      .locality = l2_.admit(traces, std::min(placement.groups, placement.clusters),
                            placement.ctas_per_sm, placement.clusters >= placement.groups),
      .l1_bytes =
          l1_bytes_beside((launch.program->static_shared_end + launch.dynamic_shared_bytes) *
                          std::uint64_t(placement.ctas_per_sm)),
      .is_first_launch = is_first_launch};
  const auto [history, stretch] = typical_replay(code, traces, setting, launch);
  if (static_cast<double>(history.lost_checkpoints) >
      kMostLost * static_cast<double>(history.checkpoints))
    throw Unsupported("the path that its PTX took cannot be found in its machine code");
  const std::string line =
      profile::journal_line({.kernel = kernel.readable_name(),
                             .launch = launch,
                             .is_sampled = is_sampled,
                             .setting = setting,
                             .history = history,
                             .summary = profile::Summary(history, code, stretch)},
                            session_.profile.wants_timeline);
  if (!append_line(session_.profile.journal, line))
    throw Unsupported(
        fmt::format("{} cannot be written; is its disk full?", session_.profile.journal));
} catch (const Unsupported& refusal) {
  reporter_.report(Unsupported(fmt::format("kernel {} has no profile: {}", kernel.readable_name(),
                                           refusal.what()))
                       .finding());
}

}  // namespace sim
