#include "sim/trace/incomplete_memory.hpp"

#include <fmt/core.h>

#include <cstring>

#include "sim/machine/cluster.hpp"
#include "sim/trace/opcodes.hpp"

namespace sim {
namespace {

// A few seconds' work for the simulator.
constexpr std::uint64_t kMostStepsToComplete = 40'000'000;

// Counts and indices, as opposed to floats: as a float, such a word would be subnormal or a NaN.
bool writes_integers(const Access& access) {
  constexpr std::int32_t kLimit = 1 << 23;
  if (access.kind == Access::Kind::update)
    return !has_modifier(*access.site.op, ".f") && !has_modifier(*access.site.op, ".bf");
  bool has_positive = false;
  for (const Range& range : access.ranges) {
    if (range.values == nullptr || range.end - range.begin < sizeof kLimit) return false;
    for (std::uint64_t at = 0; at + sizeof kLimit <= range.end - range.begin; at += sizeof kLimit) {
      std::int32_t word = 0;
      std::memcpy(&word, range.values + at, sizeof word);
      if (word <= -kLimit || word >= kLimit) return false;
      has_positive |= word > 0;
    }
  }
  return has_positive;
}

// How many of the operands that an op reads, from the first on, decide where it goes or acts.
std::size_t steering_operands(const Op& op) {
  if (has_opcode(op, {"st", "stmatrix", "red", "atom"}) || op.mnemonic.starts_with("tcgen05.st") ||
      op.mnemonic.starts_with("wmma.store"))
    return 1;
  const bool are_all = has_opcode(op, {"ld", "ldu", "ldmatrix", "cp", "brx", "tcgen05", "mbarrier",
                                       "bar", "barrier", "tensormap"}) ||
                       op.mnemonic.starts_with("wmma.load");
  return are_all ? op.args.size() : 0;
}

}  // namespace

class IncompleteMemory::ClusterObserver final : public Observer {
 public:
  ClusterObserver(IncompleteMemory& shared, Cluster& cluster)
      : shared_(shared), cluster_(cluster), is_sampled_(!cluster.launch().sample.empty()) {
    for (Cta& cta : cluster.ctas()) {
      warps_.emplace_back(cta.warps().size());
      for (Warp& warp : cta.warps()) ++warp.step_observers;
    }
    if (!shared.follows_values_) return;
    for (const Op& op : cluster.program().ops) steering_.push_back(steering_operands(op));
  }

  [[nodiscard]] bool watches(Space space) const override {
    return space == Space::global || shared_.follows_values_;
  }

  void on_step(const Site& site) override {
    ++steps_;
    if (!shared_.follows_values_) return;
    finish_writes();
    const Op& op = *site.op;
    WarpValues& warp = values_of(site);
    const std::size_t steering = steering_[site.warp->pc(op)];
    carried_ = op.guard ? warp.origin_of(*op.guard, site.lanes) : 0;
    if (carried_ != 0 && (steering > 0 || !op.falls_through || !op.targets.empty())) refuse(site);
    const LaneMask lanes = carried_ != 0 ? site.lanes : site.warp->active();
    if (lanes == 0) return;

    std::size_t read = 0;
    for (const Arg& arg : op.args) {
      const Origin origin = arg.read ? warp.origin_of(arg, lanes) : 0;
      if (origin != 0) carried_ = origin;
      if (origin != 0 && read < steering) refuse(site);
      read += arg.read ? 1 : 0;
    }
    if (steering > 0 && (has_modifier(op, ".local") || has_modifier(op, ".param"))) {
      Origin& frame = has_modifier(op, ".local") ? warp.in_local : warp.in_arguments;
      carried_ = frame = std::max(frame, carried_);
    }
    warp.set_results(op, lanes, carried_);
  }

  void on_access(const Access& access) override {
    const bool is_global = access.ranges.front().space == Space::global;
    if (is_global && is_sampled_) note_footprint(access);
    if (!shared_.follows_values_) return;
    if (access.kind != Access::Kind::read)
      writes_.insert(writes_.end(), access.ranges.begin(), access.ranges.end());
    if (access.kind == Access::Kind::write) return;
    for (const Range& range : access.ranges) {
      const Origin origin = origin_of(range);
      if (origin == 0) continue;
      carried_ = origin;
      if (access.view.role == Role::tensor_map) refuse(access.site);
      values_of(access.site)
          .set_results(*access.site.op,
                       range.threads != 0 && access.site.op->convergence == Convergence::none
                           ? range.threads
                           : kAllLanes,
                       origin);
    }
  }

  void on_cta_exit(const Cta& /*cta*/) override {
    const std::scoped_lock lock(shared_.mutex_);
    shared_.progress_.steps += std::exchange(steps_, 0);
    ++shared_.progress_.exited_ctas;
  }

 private:
  struct WarpValues {
    struct Slot {
      LaneMask lanes = 0;
      Origin origin = 0;
    };

    [[nodiscard]] Origin origin_of(const Arg& arg, LaneMask among) const {
      return arg.slot < slots.size() && (slots[arg.slot].lanes & among) != 0
                 ? slots[arg.slot].origin
                 : 0;
    }

    void set_results(const Op& op, LaneMask lanes, Origin origin) {
      for (const Arg& arg : op.args) {
        if (!arg.written || arg.fixed || (origin == 0 && arg.slot >= slots.size())) continue;
        slots.resize(std::max<std::size_t>(slots.size(), arg.slot + 1));
        Slot& slot = slots[arg.slot];
        slot = origin == 0 ? Slot{.lanes = slot.lanes & ~lanes, .origin = slot.origin}
                           : Slot{.lanes = slot.lanes | lanes, .origin = origin};
      }
    }

    std::vector<Slot> slots;
    // The machine does not list these accesses, so one origin stands for all of each.
    Origin in_local = 0;
    Origin in_arguments = 0;
  };

  WarpValues& values_of(const Site& site) { return warps_[site.cta()][site.warp->index()]; }

  void refuse(const Site& site) {
    cluster_.report_fault(shared_.refusal("a branch or an address depends on", carried_), site,
                          false);
  }

  // Calls `act` with each run of addresses that stands for the range in `on_chip_`.
  static void for_each_run(const Range& range, const auto& act) {
    const int last = range.space == Space::tensor ? (range.lane_end - 1) / kWarpLanes + 1 : 0;
    const int first = range.space == Space::tensor ? range.lane_begin / kWarpLanes + 1 : 0;
    for (int part = first; part <= last; ++part) {
      const std::uint64_t base = (std::uint64_t(range.cta) << 8 | part) << 32;
      act(base + range.begin, base + range.end);
    }
  }

  Origin origin_of(const Range& range) {
    if (range.space == Space::global) {
      const std::scoped_lock lock(shared_.mutex_);
      return shared_.origins_.of(range.begin, range.end);
    }
    Origin found = 0;
    for_each_run(range,
                 [&](auto begin, auto end) { found = std::max(found, on_chip_.of(begin, end)); });
    return found;
  }

  // Only once an op has listed all that it reads is it known what it writes.
  void finish_writes() {
    for (const Range& range : writes_) {
      if (range.space != Space::global) {
        for_each_run(range, [&](auto begin, auto end) { on_chip_.set(begin, end, carried_); });
        continue;
      }
      const std::scoped_lock lock(shared_.mutex_);
      shared_.origins_.set(range.begin, range.end, carried_);
    }
    writes_.clear();
  }

  // Other CTAs may add to what an atomic has written, so that is not complete.
  void note_footprint(const Access& access) {
    const auto* allocation = cluster_.launch().memory->find(access.ranges.front().begin, 1);
    if (allocation == nullptr) return;
    const std::scoped_lock lock(shared_.mutex_);
    Progress& progress = shared_.progress_;
    if (access.kind == Access::Kind::read) return void(progress.read.insert(allocation->begin));
    if (writes_integers(access)) shared_.with_integers_.insert(allocation->begin);
    progress.wrote_integers[allocation->begin] = shared_.with_integers_.contains(allocation->begin);
    if (access.kind == Access::Kind::update) return;
    for (const Range& range : access.ranges) progress.written.set(range.begin, range.end, 1);
  }

  IncompleteMemory& shared_;
  Cluster& cluster_;
  bool is_sampled_;
  std::vector<std::size_t> steering_;  // By op.
  std::vector<std::vector<WarpValues>> warps_;
  Origins on_chip_;            // In shared and tensor memory.
  Origin carried_ = 0;         // By the op that is running,
  std::vector<Range> writes_;  // and what it writes.
  std::uint64_t steps_ = 0;
};

Unsupported IncompleteMemory::refusal(std::string_view what, Origin origin) const {
  return Unsupported(fmt::format(
      "no time can be given, since {} the output of kernel {}, which --sample has left incomplete; "
      "make that data on the host, or leave --sample out",
      what, samples_[origin].kernel));
}

void IncompleteMemory::begin_launch() {
  if (read_by_host_ != 0)
    throw refusal("later launches may depend on the host's reading of integers in", read_by_host_);
  progress_ = {};
  follows_values_ = !origins_.empty();
}

Observers IncompleteMemory::observe(Cluster& cluster) {
  Observers observers;
  const std::vector<std::uint64_t>& sample = cluster.launch().sample;
  if (follows_values_ || std::ranges::binary_search(sample, cluster.index()))
    observers.push_back(std::make_unique<ClusterObserver>(*this, cluster));
  return observers;
}

bool IncompleteMemory::is_worth_completing(const Launch& launch) const {
  const std::uint64_t sampled = launch.sample.size();
  return progress_.exited_ctas >= sampled * volume(launch.cluster) &&
         std::ranges::any_of(progress_.wrote_integers,
                             [](const auto& each) { return each.second; }) &&
         progress_.steps / sampled * volume(launch.clusters()) <= kMostStepsToComplete;
}

// The other CTAs may write the allocations that the sample has written, and those that the
// parameters point to but that it has not touched.
void IncompleteMemory::note_sample(const Launch& launch, const std::string& kernel) {
  std::map<std::uint64_t, bool> outputs = progress_.wrote_integers;
  for (std::size_t at = 0; at + sizeof(void*) <= launch.parameters.size(); at += sizeof(void*)) {
    std::uint64_t address = 0;
    std::memcpy(&address, &launch.parameters[at], sizeof address);
    const auto* allocation = launch.memory->find(address, 1);
    if (allocation != nullptr && !progress_.read.contains(allocation->begin))
      outputs.try_emplace(allocation->begin, false);
  }
  for (const auto& [start, holds_integers] : outputs) {
    const GlobalMemory::Allocation& allocation = launch.memory->require(start, 1);
    const auto origin = static_cast<Origin>(samples_.size());
    samples_.push_back({.kernel = kernel, .holds_integers = holds_integers});
    origins_.set_except(start, start + allocation.size, origin, progress_.written);
    if (holds_integers && allocation.is_host_visible()) read_by_host_ = origin;
  }
}

void IncompleteMemory::note_transfer(std::span<const Bytes> reads, std::span<const Bytes> writes,
                                     const GlobalMemory& memory) {
  Origin origin = 0;
  for (const auto& [begin, end] : reads) origin = std::max(origin, origins_.of(begin, end));
  for (const auto& [begin, end] : writes) origins_.set(begin, end, origin);
  const bool reaches_host =
      writes.empty() || memory.require(writes.front().first, 1).is_host_visible();
  if (reaches_host && samples_[origin].holds_integers) read_by_host_ = origin;
}

void IncompleteMemory::note_allocation(const void* start, std::uint64_t bytes) {
  const auto begin = reinterpret_cast<std::uint64_t>(start);
  origins_.set(begin, begin + bytes, 0);
  with_integers_.erase(begin);
}

}  // namespace sim
