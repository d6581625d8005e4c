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

// The replay to describe, and the launch's time relative to its. In a single wave the slowest SM
// ends the launch. With more, a card deals the work out.
std::pair<const profile::History&, double> typical_of(const std::vector<profile::History>& replays,
                                                      const profile::Placement& placement,
                                                      const Launch& launch) {
  if (placement.clusters <= placement.groups)
    return {*std::ranges::max_element(replays, {}, &profile::History::cycles), 1};
  const Cycles mean = mean_time_of(replays);
  const profile::History& nearest = *std::ranges::min_element(
      replays, {}, [&](const auto& each) { return std::abs(each.cycles - mean); });
  return {nearest, mean / nearest.cycles *
                       profile::cost_of_uneven_work(replays, placement, launch.clusters())};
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
  const std::uint64_t shared = launch.program->static_shared_end + launch.dynamic_shared_bytes;
  auto recording = std::make_unique<Recording>(
      placement, clusters,
      l1_bytes_beside(shared * placement.ctas_per_sm) /
          std::min<std::uint64_t>(placement.ctas_per_sm, groups.front().size()));
  launch.observers.push_back(&recording->recorder);

  if (!session_.profile.samples || clusters.size() == placement.clusters) return recording;
  // If CTAs wait for each other or share out work, a few cannot stand for all. In a single wave the
  // others can still join once that shows. With more waves they must start in their order.
  if (std::ranges::none_of(communicating_ops(*launch.program), std::identity())) {
    launch.sample = clusters;
  } else if (placement.clusters <= placement.groups && launch.grid_workspace == 0) {
    launch.sample = clusters;
    launch.needs_all_clusters = [&recorder = recording->recorder] {
      return recorder.has_communicated();
    };
  }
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
  const bool is_sampled = !launch.sample.empty() && !recording.recorder.has_communicated();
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
      .is_first_launch = is_first_launch};
  std::vector<profile::History> replays;
  replays.reserve(traces.size());
  for (const Trace& trace : traces) replays.push_back(replay(code, trace, setting));
  const auto [history, stretch] = typical_of(replays, placement, launch);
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
