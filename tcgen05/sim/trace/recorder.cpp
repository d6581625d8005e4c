#include "sim/trace/recorder.hpp"

#include <algorithm>
#include <bit>

#include "sim/machine/cluster.hpp"
#include "sim/trace/communication.hpp"
#include "sim/trace/opcodes.hpp"
#include "sim/trace/wavefronts.hpp"

namespace sim {
namespace {

using Event = TracedEvent::Kind;

// The machine code's own scoreboards say when a load or store of tensor memory is awaited.
bool is_traced(Unit unit) { return unit != Unit::tmem_load && unit != Unit::tmem_store; }

std::uint32_t bytes_of(std::span<const Range> ranges) {
  std::uint64_t bytes = 0;
  for (const Range& range : ranges) bytes += range.end - range.begin;
  return static_cast<std::uint32_t>(bytes);
}

// On a miss in L2.
std::uint8_t sectors_fetched_by(const Op& op) {
  return has_modifier(op, "L2::256B") ? 8 : has_modifier(op, "L2::128B") ? 4 : 2;
}

bool is_on_floats(const Op& op) { return has_modifier(op, ".f") || has_modifier(op, ".bf"); }

// An atomic's lanes at one address take turns. ptxas joins them if they are integers and it sees
// that all have the same address, which we take it to do.
std::uint32_t turns_of(const Access& access) {
  const bool is_joined = access.ranges.size() == 1 && !is_on_floats(*access.site.op);
  return is_joined ? 1 : most_lanes_at_an_address(access.ranges);
}

Wavefronts wavefronts_in_shared(const Access& access) {
  // "add_in_shared": an atomic on floats is a loop, which runs once for each turn.
  constexpr std::uint32_t kLoop = 6;
  const Wavefronts once = shared_wavefronts(access.ranges);
  if (access.kind != Access::Kind::update) return once;
  const std::uint32_t turns = turns_of(access) * (is_on_floats(*access.site.op) ? kLoop : 1);
  return {.count = once.count + turns - 1, .least = once.least + turns - 1};
}

class ClusterRecorder final : public Observer {
 public:
  ClusterRecorder(Cluster& cluster, ClusterTrace& trace, std::atomic<bool>& has_communicated)
      : memory_(*cluster.launch().memory),
        trace_(trace),
        communicating_ops_(communicating_ops(*cluster.launch().program)),
        has_communicated_(has_communicated) {
    for (Cta& cta : cluster.ctas()) {
      trace.warps.emplace_back(cta.warps().size());
      progress_.emplace_back(cta.warps().size());
      for (Warp& warp : cta.warps()) ++warp.step_observers;
    }
  }

  [[nodiscard]] bool watches(Space /*space*/) const override { return true; }

  void on_step(const Site& site) override {
    Progress& progress = progress_of(site);
    const std::uint32_t op = site.warp->pc(*site.op);
    const bool is_retry =
        progress.last_op[first_lane(site.lanes)] == site.op && site.op->targets.empty();
    if (is_retry) return;
    for (const int lane : SetBits(site.lanes)) progress.last_op[lane] = site.op;
    if (site.warp->active() == 0 && is_guarded_access(*site.op)) return;
    ++progress.steps;

    std::vector<TracedRun>& path = of(site).path;
    if (path.empty() || path.back().first_op + path.back().ops != op ||
        path.back().lanes != site.lanes)
      path.push_back({.first_op = op, .lanes = site.lanes});
    ++path.back().ops;
  }

  void on_issue(const Operation& operation) override {
    const Site& site = operation.site;
    std::vector<TracedOperation>& operations = of(site).operations;
    index_by_id_.resize(operation.id + 1, TracedEvent::kNothing);
    if (!is_traced(operation.unit)) return;
    if (!is_at_event(site, Event::operation)) {
      add_event(site, Event::operation, static_cast<std::uint32_t>(operations.size()));
      operations.push_back({.unit = operation.unit});
    }
    operations.back().lanes |= site.lanes;
    index_by_id_[operation.id] = static_cast<std::uint32_t>(operations.size() - 1);
  }

  void on_access(const Access& access) override {
    if (access.view.role == Role::tensor_map || access.view.role == Role::barrier_init) return;
    if (access.operation == 0) return note_load_or_store(access);
    if (const std::uint32_t index = index_by_id_[access.operation]; index != TracedEvent::kNothing)
      note_operands(access, of(access.site).operations[index]);
  }

  void on_tmem_request(const TmemRequest& request) override {
    const auto held =
        static_cast<std::uint32_t>(request.site.warp->cta().tmem().allocated_columns());
    trace_.tmem_columns = std::max(trace_.tmem_columns, held);
  }

  void on_sync(const Sync& sync) override {
    switch (sync.kind) {
      case Sync::Kind::mbarrier_init: phases_of(sync) = {}; return;
      case Sync::Kind::mbarrier_arrive:
      case Sync::Kind::mbarrier_complete_bytes: return signal(sync, Event::mbarrier_arrive);
      case Sync::Kind::barrier_arrive: return signal(sync, Event::barrier_arrive);
      case Sync::Kind::mbarrier_phase_end:
      case Sync::Kind::barrier_phase_end: phases_of(sync) = {.ended = phases_of(sync).open}; return;
      case Sync::Kind::mbarrier_wait:
        return add_event(sync.site, Event::mbarrier_wait, phases_of(sync).ended);
      case Sync::Kind::barrier_wait:
        return add_event(sync.site, Event::barrier_wait,
                         progress_of(sync.site).barrier_phase[sync.object]);
      case Sync::Kind::unit_wait:
        if (sync.issuer == sync.site.warp && is_traced(static_cast<Unit>(sync.object)))
          add_event(sync.site, Event::operation_wait, index_by_id_[sync.operation]);
        return;
      default: return;
    }
  }

 private:
  struct Progress {
    Progress() { barrier_phase.fill(TracedEvent::kNothing); }

    std::uint64_t steps = 0;
    std::array<const Op*, kWarpLanes> last_op{};
    /// The phase of each hardware barrier in which the warp last arrived.
    std::array<std::uint32_t, Sync::kClusterBarrier + 1> barrier_phase{};
  };

  struct Phases {
    std::uint32_t open = TracedEvent::kNothing;
    std::uint32_t ended = TracedEvent::kNothing;
  };

  WarpTrace& of(const Site& site) { return trace_.warps[site.cta()][site.warp->index()]; }
  Progress& progress_of(const Site& site) { return progress_[site.cta()][site.warp->index()]; }
  // No mbarrier's address is as low as a hardware barrier's number.
  Phases& phases_of(const Sync& sync) { return phases_[{sync.cta, sync.object}]; }

  bool is_at_event(const Site& site, Event kind) {
    const std::vector<TracedEvent>& events = of(site).events;
    return !events.empty() && events.back().kind == kind &&
           events.back().op == site.warp->pc(*site.op) &&
           events.back().step == progress_of(site).steps - 1;
  }

  void add_event(const Site& site, Event kind, std::uint32_t index) {
    of(site).events.push_back({.step = progress_of(site).steps - 1,
                               .kind = kind,
                               .op = site.warp->pc(*site.op),
                               .index = index});
  }

  // The lanes of one instruction count as one signal.
  void signal(const Sync& sync, Event kind) {
    std::uint32_t& phase = phases_of(sync).open;
    if (phase == TracedEvent::kNothing) {
      phase = static_cast<std::uint32_t>(trace_.phases.size());
      trace_.phases.push_back({.object = sync.object, .cta = sync.cta});
    }
    WarpTrace& warp = of(sync.site);
    if (sync.operation != 0) {
      std::vector<std::uint32_t>& signalled =
          warp.operations[index_by_id_[sync.operation]].signalled_phases;
      if (std::ranges::count(signalled, phase) > 0) return;
      signalled.push_back(phase);
    } else {
      if (is_at_event(sync.site, kind) && warp.events.back().index == phase) return;
      add_event(sync.site, kind, phase);
      if (kind == Event::barrier_arrive) progress_of(sync.site).barrier_phase[sync.object] = phase;
    }
    ++trace_.phases[phase].signals;
  }

  // Returns the allocation's start.
  std::uint64_t note_traffic(const Access& access, std::uint64_t bytes) {
    const Range& first = access.ranges.front();
    const GlobalMemory::Allocation* allocation = memory_.find(first.begin, 1);
    if (allocation == nullptr) return 0;
    TracedTraffic& traffic = trace_.traffic[allocation->begin];
    traffic.allocated_bytes = allocation->size;
    (access.kind == Access::Kind::write ? traffic.written_bytes : traffic.read_bytes) += bytes;
    for (const Range& range : access.ranges) {
      traffic.lowest = std::min(traffic.lowest, range.begin);
      traffic.highest = std::max(traffic.highest, range.end);
    }
    return allocation->begin;
  }

  void note_operands(const Access& access, TracedOperation& operation) {
    const Range& first = access.ranges.front();
    if (first.space == Space::global) {
      // Where a warp's lanes ask for the same bulk store, ptxas issues it once. Not so a reduction.
      const bool is_store =
          operation.unit == Unit::bulk_store && access.kind == Access::Kind::write;
      if (is_store && std::exchange(operation.last_stored, first.begin) == first.begin) return;
      const bool is_bulk = operation.unit != Unit::copy;
      if (!is_bulk && access.view.caching != Caching::l2) {
        operation.request = static_cast<std::uint32_t>(of(access.site).requests.size());
        operation.wavefronts = l1_wavefronts(access.ranges, false);
        return note_request(access);
      }
      const auto bytes = static_cast<std::uint32_t>(
          is_bulk ? bytes_of(access.ranges)
                  : kSectorBytes * blocks_of(access.ranges, kSectorBytes).size());
      operation.global_bytes += bytes;
      operation.lines += blocks_of(access.ranges, kLineBytes).size();
      operation.allocation = note_traffic(access, bytes);
      return;
    }
    for (const Range& range : access.ranges) operation.ctas |= 1U << range.cta;
    if (access.view.role == Role::accumulator) {
      operation.accumulator_columns = static_cast<std::uint32_t>(first.end - first.begin);
    } else if (first.space == Space::shared && access.view.role != Role::operand) {
      operation.shared_bytes += bytes_of(access.ranges);
      if (operation.unit == Unit::copy) {
        const Wavefronts wavefronts = shared_wavefronts(access.ranges);
        operation.wavefronts = std::max(operation.wavefronts, wavefronts.count);
        operation.conflicts += wavefronts.count - wavefronts.least;
      }
    } else if (first.space == Space::shared && first.cta == access.site.cta()) {
      // B comes last, and each warp of a wgmma reads a quarter of A.
      operation.a_bytes = operation.b_bytes * (operation.unit == Unit::wgmma ? 4 : 1);
      operation.b_bytes = bytes_of(access.ranges);
    }
  }

  void note_load_or_store(const Access& access) {
    const Space space = access.ranges.front().space;
    if (space == Space::tensor) return;
    TracedAccesses& sum = of(access.site).accesses[access.site.op->ptx_line];
    ++sum.count;
    if (space == Space::shared) {
      const Wavefronts wavefronts = wavefronts_in_shared(access);
      sum.wavefronts += wavefronts.count;
      sum.least_wavefronts += wavefronts.least;
      return;
    }
    const std::uint32_t wavefronts = l1_wavefronts(access.ranges, true);
    sum.wavefronts += wavefronts;
    sum.least_wavefronts += wavefronts;
    if (access.view.is_strong && communicating_ops_[access.site.warp->pc(*access.site.op)]) {
      has_communicated_ = true;
      has_synchronised_ = true;
    }
    note_request(access);
  }

  void note_request(const Access& access) {
    WarpTrace& warp = of(access.site);
    const std::vector<TracedLine> lines = lines_of(access.ranges);
    const std::vector<std::uint64_t> sectors = blocks_of(access.ranges, kSectorBytes);
    const std::uint64_t allocation = note_traffic(access, 0);
    const bool reads = access.kind == Access::Kind::read;
    if (!reads && allocation != 0)
      trace_.traffic[allocation].written_bytes += sectors.size() * kSectorBytes;
    warp.requests.push_back(
        {.allocation = allocation,
         .ptx_line = access.operation == 0 ? access.site.op->ptx_line : 0,
         .first_line = static_cast<std::uint32_t>(warp.lines.size()),
         .lines = static_cast<std::uint8_t>(lines.size()),
         .kind = access.kind,
         .fetched_sectors = sectors_fetched_by(*access.site.op),
         .repeats =
             static_cast<std::uint8_t>(access.kind == Access::Kind::update ? turns_of(access) : 1),
         .may_hit = reads && access.view.caching != Caching::l2,
         .is_scattered = are_scattered(sectors),
         // CTAs that write an allocation, synchronise and read it are exchanging their results.
         .is_received = reads && has_synchronised_ && allocation != 0 &&
                        trace_.traffic[allocation].written_bytes > 0});
    warp.lines.insert(warp.lines.end(), lines.begin(), lines.end());
  }

  const GlobalMemory& memory_;
  ClusterTrace& trace_;
  std::vector<bool> communicating_ops_;
  std::atomic<bool>& has_communicated_;
  bool has_synchronised_ = false;  // With other clusters.
  std::vector<std::vector<Progress>> progress_;
  std::map<std::pair<int, std::uint64_t>, Phases> phases_;  // By the barrier's CTA and object.
  /// Each operation's place among its own warp's.
  std::vector<std::uint32_t> index_by_id_{TracedEvent::kNothing};
};

}  // namespace

// Every entry exists from the start, since clusters record on several threads.
TraceRecorder::TraceRecorder(std::span<const std::uint64_t> clusters) {
  for (const std::uint64_t index : clusters) trace_[index];
}

Observers TraceRecorder::observe(Cluster& cluster) {
  Observers observers;
  if (const auto wanted = trace_.find(cluster.index()); wanted != trace_.end())
    observers.push_back(
        std::make_unique<ClusterRecorder>(cluster, wanted->second, has_communicated_));
  return observers;
}

}  // namespace sim
