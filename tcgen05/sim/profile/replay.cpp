#include "sim/profile/replay.hpp"

#include <cmath>
#include <list>
#include <numbers>
#include <ranges>

#include "sim/memory/tensor_memory.hpp"
#include "sim/profile/replayed_warp.hpp"

namespace sim::profile {
namespace {

constexpr std::uint64_t kSampledClusters = 56;
constexpr std::uint64_t kMostSampledGroups = 8;

std::vector<Cost> costs_of(std::span<const Sass> code, const Card& card) {
  std::vector<Cost> costs;
  for (const Sass& instruction : code) costs.push_back(cost_of(instruction, card));
  return costs;
}

class Replay {
 public:
  Replay(MachineCode& kernel, const Trace& trace, const Setting& setting)
      : kernel_(kernel),
        trace_(trace),
        setting_(setting),
        next_cluster_(trace.begin()),
        sms_(setting.placement.cluster_size, Sm(setting, trace.begin()->first)),
        schedulers_(sms_.size() * kSchedulers) {}

  History run() && {
    history_.slots = slots();
    for (const auto& [index, traced] : trace_) history_.work[index] = 0;
    for (int slot = 0; slot < slots(); ++slot) start_next(slot, 0, std::nullopt);
    while (!residents_.empty()) {
      // The one that has waited longest goes first, so that they share loads and stores fairly.
      Scheduler& scheduler = *std::ranges::min_element(schedulers_, {}, [](const Scheduler& each) {
        return std::pair(each.next, each.free_at);
      });
      if (scheduler.next == kNever) throw Unsupported("its warps wait for each other in the model");
      step(scheduler);
    }
    sum_up();
    return std::move(history_);
  }

 private:
  struct Resident {
    ReplayedCluster cluster;
    int slot;
    std::list<ReplayedWarp> warps{};
  };

  struct Scheduler {
    Cycles next = kNever;  // None of its warps can issue before this.
    Cycles free_at = 0;
    std::vector<std::pair<ReplayedWarp*, Resident*>> warps;  // The oldest comes first.
    const ReplayedWarp* last = nullptr;
  };

  // A CTA that finds no room in tensor memory waits for some.
  [[nodiscard]] int slots() const {
    const auto columns = static_cast<int>(trace_.begin()->second.tmem_columns);
    return std::min(setting_.placement.ctas_per_sm, kTmemColumns / std::max(columns, 1));
  }

  // After two waves the SMs have drifted apart, so the last wave is not spread evenly: the first SM
  // to have room for several CTAs gets that many.
  [[nodiscard]] bool gets_another(Cycles time, Cycles life) const {
    const Placement& placement = setting_.placement;
    const std::uint64_t at_once = placement.groups * slots();
    const std::uint64_t in_last_wave = placement.clusters % at_once;
    const std::uint64_t before_it = placement.clusters / at_once * slots();
    return placement.clusters > 2 * at_once && started_ > before_it &&
           started_ < before_it + std::min<std::uint64_t>(in_last_wave, slots()) &&
           time - last_start_ < kEndTogether * life;
  }

  void start_next(int slot, Cycles time, std::optional<std::uint32_t> predecessor) {
    while (next_cluster_ != trace_.end() && next_cluster_->second.warps.empty()) ++next_cluster_;
    if (next_cluster_ != trace_.end()) {
      const auto& [index, traced] = *(last_cluster_ = next_cluster_++);
      last_start_ = time;
      history_.work[index] =
          start_cluster(traced, setting_.placement.active_sms(index), slot, time, predecessor);
    } else if (predecessor && gets_another(time, time - history_.warps[*predecessor].begin)) {
      // It comes from an SM that now idles, whose share of L2 and DRAM it brings along.
      start_cluster(last_cluster_->second, 1, slot, time, predecessor);
    }
  }

  // Returns how many instructions it will issue.
  double start_cluster(const ClusterTrace& traced, double active_sms, int slot, Cycles time,
                       std::optional<std::uint32_t> predecessor) {
    ++started_;
    double instructions = 0;
    Resident& resident = residents_.emplace_back(
        Resident{.cluster = {.kernel = kernel_,
                             .setting = setting_,
                             .trace = traced,
                             .sms = sms_,
                             .active_sms = active_sms,
                             .history = history_,
                             .phases = std::vector<ReplayedCluster::Phase>(traced.phases.size())},
                 .slot = slot});
    const auto warps = static_cast<int>(traced.warps.front().size());
    time = std::max(time, starts_.free_at);
    starts_.serve(time, std::max(kCtaStart, kWarpStart * warps));
    history_.totals.resize(sms_.size(), std::vector<WarpTotals>(warps));
    for (int rank = 0; rank < std::ssize(sms_); ++rank) {
      for (int warp = 0; warp < warps; ++warp) {
        const auto id = static_cast<std::uint32_t>(history_.warps.size());
        history_.warps.push_back(
            {.rank = rank, .index = warp, .slot = slot, .begin = time, .predecessor = predecessor});
        const int scheduler = (slot * warps + warp) % kSchedulers;
        ReplayedWarp& started = resident.warps.emplace_back(resident.cluster, id, scheduler);
        schedulers_[rank * kSchedulers + scheduler].warps.emplace_back(&started, &resident);
        resident.cluster.woken.push_back(&started);
        instructions += started.instructions();
      }
    }
    wake(resident);
    return instructions;
  }

  // A scheduler stays with its warp unless that yields, and otherwise takes the oldest.
  void step(Scheduler& scheduler) {
    const Cycles now = scheduler.next;
    std::pair<ReplayedWarp*, Resident*> chosen{};
    int best = 0;
    Cycles earliest = kNever;
    for (const auto& each : scheduler.warps) {
      const Cycles ready = each.first->ready_at();
      earliest = std::min(earliest, ready);
      const int priority = each.first != scheduler.last ? 2 : each.first->has_yielded() ? 1 : 3;
      if (ready > now || priority <= best) continue;
      best = priority;
      chosen = each;
    }
    const auto [warp, resident] = chosen;
    if (warp == nullptr) {
      scheduler.next = std::ceil(earliest);
      return;
    }
    scheduler.next = scheduler.free_at = now + warp->issue_slots();
    warp->issue(now, std::exchange(scheduler.last, warp) == warp);
    if (warp->has_exited() || !resident->cluster.woken.empty()) wake(*resident);
  }

  void wake(Resident& resident) {
    bool one_has_exited = resident.cluster.woken.empty();
    for (auto& woken = resident.cluster.woken; !woken.empty();) {
      ReplayedWarp& warp = *woken.back();
      woken.pop_back();
      warp.advance();
      one_has_exited |= warp.has_exited();
      const WarpHistory& where = history_.warps[warp.id()];
      Scheduler& scheduler = schedulers_[where.rank * kSchedulers + warp.scheduler()];
      scheduler.next =
          std::min(scheduler.next, std::max(scheduler.free_at, std::ceil(warp.ready_at())));
    }
    if (one_has_exited && std::ranges::all_of(resident.warps, &ReplayedWarp::has_exited))
      retire(resident);
  }

  void retire(Resident& resident) {
    const ReplayedWarp& last = *std::ranges::max_element(resident.warps, {}, &ReplayedWarp::clock);
    const Cycles end = last.clock();
    const std::uint32_t id = last.id();
    const int slot = resident.slot;
    const auto warps = static_cast<double>(resident.cluster.trace.warps.front().size());
    history_.cycles = std::max(history_.cycles, end);
    for (Scheduler& scheduler : schedulers_) {
      std::erase_if(scheduler.warps, [&](const auto& each) { return each.second == &resident; });
      scheduler.last = nullptr;
    }
    residents_.remove_if([&](const Resident& each) { return &each == &resident; });
    start_next(slot, end + kCtaReplacement + kWarpReplacement * warps, id);
  }

  // MMAs and loads do not compete for shared memory above, so their sum is only a bound.
  void sum_up() {
    history_.use = sms_.front().use();
    for (const Sm& sm : sms_) {
      history_.cycles = std::max(history_.cycles, sm.memory.drained_at());
      const auto use = sm.use();
      for (std::size_t unit = 0; unit < use.size(); ++unit) {
        history_.use[unit].second = std::max(history_.use[unit].second, use[unit].second);
        history_.cycles = std::max(history_.cycles, use[unit].second);
      }
    }
    if (sms_.front().memory.has_been_used()) history_.cycles += kLastFence;
    history_.use.emplace_back("starting CTAs", starts_.busy);
  }

  MachineCode& kernel_;
  const Trace& trace_;
  const Setting& setting_;
  Trace::const_iterator next_cluster_;
  Trace::const_iterator last_cluster_{};
  Cycles last_start_ = 0;  // Of that one.
  std::uint64_t started_ = 0;
  std::vector<Sm> sms_;
  std::vector<Scheduler> schedulers_;
  std::list<Resident> residents_;
  Server starts_;
  History history_;
};

}  // namespace

MachineCode::MachineCode(std::vector<Sass> instructions, const Program& decoded, const Card& card)
    : program(decoded),
      code(std::move(instructions)),
      costs(costs_of(code, card)),
      path_finder(code, decoded) {}

std::vector<std::vector<std::uint64_t>> Placement::replayed_clusters() const {
  if (clusters <= groups) {
    std::vector<std::vector<std::uint64_t>> some{{0}, {clusters / 2}, {clusters - 1}};
    some.erase(std::ranges::unique(some).begin(), some.end());
    return some;
  }
  const std::uint64_t waves = (clusters - 1) / groups + 1;
  const std::uint64_t in_last_wave = clusters - (waves - 1) * groups;
  std::vector<std::vector<std::uint64_t>> chosen(
      std::clamp<std::uint64_t>(kSampledClusters / waves, 1, std::min(groups, kMostSampledGroups)));
  const std::uint64_t parts = chosen.size();
  std::uint64_t count = 0;
  for (std::uint64_t wave = 0; wave < waves; ++wave) {
    const std::uint64_t size = wave + 1 < waves ? groups : in_last_wave;
    for (std::uint64_t part = 0; part < parts; ++part) {
      const std::uint64_t begin = part * size / parts;
      const std::uint64_t length = (part + 1) * size / parts - begin;
      const double place = std::fmod(std::numbers::phi * static_cast<double>(count++), 1);
      if (length == 0) continue;
      chosen[wave % 2 == 0 ? part : parts - 1 - part].push_back(
          wave * groups + begin + static_cast<std::uint64_t>(place * static_cast<double>(length)));
    }
  }
  return chosen;
}

double Placement::active_sms(std::uint64_t cluster) const {
  // With several CTAs to an SM, a last wave that is not full is not alone on the card.
  const std::uint64_t at_once = groups * ctas_per_sm;
  return static_cast<double>(std::min(groups, clusters - cluster / at_once * at_once) *
                             cluster_size);
}

History replay(MachineCode& kernel, const Trace& trace, const Setting& setting) {
  return Replay(kernel, trace, setting).run();
}

}  // namespace sim::profile
