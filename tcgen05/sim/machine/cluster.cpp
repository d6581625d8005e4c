#include "sim/machine/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/machine/hang.hpp"

namespace sim {
namespace {

constexpr std::uint32_t kTurnInstructions = 512;
constexpr std::uint64_t kRoundInstructions = 50'000;
constexpr int kRoundPasses = 256;
// A kernel may go on after a try_wait times out, so only many time-outs in a row are a hang.
constexpr int kMaxTimeoutsInARow = 200;
constexpr int kTimeoutsUntilStuck = 8;
// Values from skipped instructions may keep a kernel going for ever.
constexpr int kMaxSkippedFaults = 1000;
constexpr int kMaxStartDelay = 256;
constexpr std::uint64_t kTimeoutTicks = 100'000'000;

struct Stop {};

std::size_t warps_per_cta(const Launch& launch) {
  return (volume(launch.block) + kWarpLanes - 1) / kWarpLanes;
}

}  // namespace

Cta::Cta(Cluster& cluster, int rank)
    : cluster_(cluster),
      rank_(rank),
      index_(cluster.launch().cta_index(cluster.index(), rank)),
      shared_(cluster.launch().dynamic_shared_bytes == 0
                  ? cluster.program().static_shared_end
                  : cluster.program().dynamic_shared_start + cluster.launch().dynamic_shared_bytes,
              kPoison),
      barriers_(kBarriersPerCta, Barrier(warps_per_cta(cluster.launch()))) {
  const auto count = static_cast<int>(warps_per_cta(cluster.launch()));
  warps_.reserve(count);
  for (int index = 0; index < count; ++index) warps_.emplace_back(*this, index);
}

bool Cta::exited() const {
  return std::ranges::all_of(warps_, [](const Warp& warp) { return warp.live() == 0; });
}

Barrier& Cta::barrier(std::uint32_t id) {
  if (id >= kBarriersPerCta)
    throw Fault("illegal-operand", fmt::format("barrier {} does not exist; a CTA has 16", id));
  return barriers_[id];
}

void Cta::refuse_shared(std::uint64_t offset, std::uint64_t bytes) const {
  throw Fault(
      "shared-out-of-bounds",
      fmt::format(
          "{} bytes at shared address {} lie outside the CTA's shared memory, which is {}..{}",
          bytes, offset, kReservedSharedBytes, shared_.size()));
}

void Cta::arrive(const Site& site, std::uint32_t barrier_id, LaneMask lanes) {
  Sync sync{.site = site,
            .kind = Sync::Kind::barrier_arrive,
            .cta = rank_,
            .object = barrier_id,
            .count = barrier(barrier_id).expected() * kWarpLanes,
            .order = MemoryOrder::release(Scope::cta)};
  if (lanes != 0) cluster_.notify(&Observer::on_sync, sync);
  if (!barrier(barrier_id).arrive(site.warp->index(), lanes, site.warp->live())) return;
  sync.kind = Sync::Kind::barrier_phase_end;
  cluster_.notify(&Observer::on_sync, sync);
  cluster_.wake();
}

void Cta::on_exit(const Site& site) {
  cluster_.notify(&Observer::on_sync, Sync{.site = site, .kind = Sync::Kind::exit, .cta = rank_});
  for (std::uint32_t id = 0; id < kBarriersPerCta; ++id) arrive(site, id, 0);
  cluster_.arrive(site, 0, {});
  cluster_.wake();
  if (exited()) cluster_.notify(&Observer::on_cta_exit, *this);
}

Cluster::Cluster(const Launch& launch, std::uint64_t index)
    : launch_(launch),
      index_(index),
      random_(launch.options.seed * 0x9E3779B97F4A7C15 + index),
      barrier_(volume(launch.cluster) * warps_per_cta(launch)) {}

// The observers go first, since they refer to the warps.
Cluster::~Cluster() { observers_.clear(); }

// Not in the constructor, so that it runs on the worker threads.
void Cluster::start() {
  for (int rank = 0; std::cmp_less(rank, volume(launch_.cluster)); ++rank) {
    for (Warp& warp : ctas_.emplace_back(*this, rank).warps()) schedule_.push_back(&warp);
    if (is_shuffled() && volume(launch_.cluster) > 1)
      ctas_.back().passes_until_start = static_cast<int>(random(kMaxStartDelay >> random(8)));
  }
  for (LaunchObserver* observer : launch_.observers)
    std::ranges::move(observer->observe(*this), std::back_inserter(observers_));
  for (const Space space : {Space::global, Space::shared, Space::tensor}) {
    if (std::ranges::any_of(observers_,
                            [&](const auto& observer) { return observer->watches(space); })) {
      watched_spaces_ |= 1U << static_cast<int>(space);
    }
  }
}

Cta& Cluster::cta(std::uint64_t rank) {
  if (rank >= ctas_.size())
    throw Fault("illegal-operand",
                fmt::format("there is no rank {} in a cluster of {}", rank, ctas_.size()));
  return ctas_[rank];
}

void Cluster::arrive(const Site& site, LaneMask lanes, MemoryOrder order) {
  Sync sync{.site = site,
            .kind = Sync::Kind::barrier_arrive,
            .object = Sync::kClusterBarrier,
            .order = order};
  if (lanes != 0) notify(&Observer::on_sync, sync);
  const std::size_t member = site.cta() * warps_per_cta(launch_) + site.warp->index();
  if (!barrier_.arrive(member, lanes, site.warp->live())) return;
  sync.kind = Sync::Kind::barrier_phase_end;
  notify(&Observer::on_sync, sync);
  wake();
}

bool Cluster::is_stuck() const {
  return waits_time_out() && timeouts_in_a_row_ >= kTimeoutsUntilStuck;
}

void Cluster::advance_clock() { clock_ += kTimeoutTicks; }

bool Cluster::finished() const { return async_.idle() && std::ranges::all_of(ctas_, &Cta::exited); }

void Cluster::report_fault(const Fault& fault, const Site& site, bool can_skip) {
  if (is_first(fault.rule(), site.op)) report(fault.finding({site.party()}));
  if (can_skip && !is_fatal(fault.rule()) && ++skipped_faults_ < kMaxSkippedFaults) return;
  round_.stopped_by = fault.rule();
  throw Stop{};
}

void Cluster::catching_faults(const std::function<void()>& work) {
  try {
    if (round_.stopped_by.empty()) work();
  } catch (const Stop&) {  // NOLINT(bugprone-empty-catch): the round records why
  }
}

void Cluster::run_round() {
  catching_faults([&] {
    if (ctas_.empty()) start();
    for (int pass = 0; pass < kRoundPasses && round_.instructions < kRoundInstructions; ++pass) {
      if (!run_pass() && !resolve_idleness()) return;
    }
  });
}

void Cluster::run_deferred(ClusterQueue& queue) {
  queue_ = &queue;
  catching_faults([&] {
    for (const auto& change : std::exchange(deferred_changes_, {})) change();
    for (Warp* warp : schedule_) warp->run_deferred();
  });
  queue_ = nullptr;
}

// Gives each warp a turn, and returns whether anything may run in another pass.
bool Cluster::run_pass() {
  const std::uint64_t epoch_before = epoch_;
  std::uint64_t ran = 0;
  if (is_shuffled()) std::ranges::shuffle(schedule_, random_);
  bool awaits_start = false;
  for (Cta& cta : ctas_) {
    cta.passes_until_start = std::max(cta.passes_until_start - 1, 0);
    awaits_start |= cta.passes_until_start > 0;
  }
  for (Warp* warp : schedule_) {
    if (warp->cta().passes_until_start > 0) continue;
    ran += warp->run(is_shuffled() ? 4 * kTurnInstructions >> random(9) : kTurnInstructions);
  }
  round_.instructions += ran;
  clock_ += ran;
  async_.tick();
  return ran > 0 || epoch_ != epoch_before || awaits_start;
}

// A skipped instruction most likely caused a hang that follows it, and has been reported already.
void Cluster::stop_at_hang() {
  if (skipped_faults_ == 0)
    report(describe_hang(*this, "every remaining warp waits, and nothing is in flight"));
  round_.stopped_by = "hang";
}

// No warp can run. Returns whether the round can go on.
bool Cluster::resolve_idleness() {
  if (std::ranges::any_of(schedule_, &Warp::has_deferred)) return false;
  if (async_.skip_ahead()) return true;
  if (finished()) return false;
  if (++timeouts_in_a_row_ > kMaxTimeoutsInARow) {
    stop_at_hang();
    return false;
  }
  if (timeouts_in_a_row_ >= kTimeoutsUntilStuck &&
      std::ranges::any_of(schedule_, &Warp::release_divergent)) {
    timeouts_in_a_row_ = 0;
    return true;
  }
  timeout_epoch_ = ++epoch_;
  advance_clock();
  run_pass();
  timeout_epoch_ = 0;
  return true;
}

}  // namespace sim
