#include "sim/check/checks.hpp"

#include <atomic>
#include <mutex>
#include <unordered_set>

#include "sim/check/global/footprint_builder.hpp"
#include "sim/check/global/global_log.hpp"
#include "sim/check/global/global_shadow.hpp"
#include "sim/check/rules/rules.hpp"

namespace sim {
namespace {

// A chain of dependent kernels must be resident all at once to overlap, which bounds its length.
constexpr std::size_t kMaxOverlappingKernels = 8;
constexpr std::uint64_t kRegionBytes = 4096;
constexpr std::uint32_t kLaunchesThatFlagsLast = 64;

}  // namespace

/// Gives each cluster its checks, and merges the clusters' accesses to global memory.
class Checker::LaunchChecks final : public LaunchObserver, private GlobalLog::Sink {
 public:
  explicit LaunchChecks(Checker& checker) : checker_(checker) {}

  Observers observe(Cluster& cluster) override {
    auto ordering = std::make_unique<Ordering>(cluster, checker_.flags_);
    auto shadow = std::make_unique<ShadowMemory>(cluster, *ordering);
    shadow->add(make_race_check(cluster, *ordering));
    shadow->add(make_operand_format_check(cluster));
    auto unwritten_reads = make_unwritten_read_check(cluster, *shadow, checker_.written_);

    Observers observers;
    if (auto inspector = checker_.inspection_.observer_for(cluster, *shadow))
      observers.push_back(std::move(inspector));
    observers.push_back(make_tmem_ownership_check(cluster, *ordering));
    observers.push_back(make_barrier_use_check(cluster));
    observers.push_back(make_wgmma_result_check(cluster));
    observers.push_back(make_cta_lifetime_check(cluster, *ordering));
    observers.push_back(make_mbarrier_phase_check(cluster, *ordering));
    observers.push_back(make_tensor_map_check(cluster, *ordering));
    observers.push_back(std::move(shadow));
    observers.push_back(std::move(unwritten_reads));
    observers.push_back(std::make_unique<GlobalLog>(cluster, *ordering, static_cast<Sink&>(*this)));
    observers.push_back(std::move(ordering));
    return observers;
  }

  void on_round_end() override {
    for (const auto& [cluster, log] : logs_) log->flush();
  }

  Footprint take_footprint() {
    shadow_.for_each([&](const GlobalRecord& record, std::uint64_t granule, ByteMask bytes) {
      if (!record.precedes_wait) footprint_.add(record, granule, bytes);
    });
    return std::move(footprint_).build(checker_.launches_);
  }

  /// Whether the next kernel cannot start before the previous one has ended.
  [[nodiscard]] bool triggers_after_wait() const { return triggers_after_wait_; }

 private:
  void attach(std::uint64_t cluster, GlobalLog* log) override {
    const std::scoped_lock lock(mutex_);
    logs_[cluster] = log;
  }
  void detach(std::uint64_t cluster) override {
    const std::scoped_lock lock(mutex_);
    logs_.erase(cluster);
  }
  std::uint64_t next_serial() override { return ++serial_; }
  [[nodiscard]] bool has_written_near(std::uint64_t address) const override {
    return written_regions_.contains(address / kRegionBytes);
  }
  void note_trigger_after_wait() override { triggers_after_wait_ = true; }

  void apply(Cluster& cluster, const GlobalAccess& access, const Piece& piece,
             const std::byte* values) override {
    shadow_.apply(access, piece, values, [&](const GlobalConflict& conflict) {
      check_global_conflict(cluster, access, conflict);
    });
    // The shadow may forget an early access in favour of a later one.
    if (access.record->precedes_wait) footprint_.add(*access.record, piece.granule, piece.mask);
    if (!access.record->writes()) return;
    const std::uint64_t region = piece.granule / kRegionBytes;
    if (std::exchange(last_written_region_, region) != region) written_regions_.insert(region);
    // An atomic has just run, so its result is in memory.
    if (access.record->is_strong && !access.record->interval.completion)
      values = GlobalMemory::storage(piece.granule);
    checker_.written_.note_write(piece, values);
  }

  Checker& checker_;
  std::mutex mutex_;
  std::map<std::uint64_t, GlobalLog*> logs_;  // By cluster.
  GlobalShadow shadow_;
  std::unordered_set<std::uint64_t> written_regions_;
  std::uint64_t last_written_region_ = 0;
  FootprintBuilder footprint_;
  std::uint64_t serial_ = 0;
  std::atomic<bool> triggers_after_wait_ = false;
};

CheckedOutcome Checker::run(Launch launch) {
  launch.breakpoints = inspection_.breakpoints_in(*launch.program);
  if (!launch.options.checks) return {sim::run(launch)};

  ++launches_;
  LaunchChecks checks(*this);
  launch.observers.push_back(&checks);
  CheckedOutcome outcome{sim::run(launch)};
  outcome.footprint = std::make_shared<const Footprint>(checks.take_footprint());
  retire_flags();

  auto& running = running_[launch.stream];
  if (!launch.is_dependent) running.clear();
  std::ranges::move(check_dependent_launch(launch, *outcome.footprint, running),
                    std::back_inserter(outcome.findings));
  if (checks.triggers_after_wait()) running.clear();
  if (running.size() == kMaxOverlappingKernels) running.erase(running.begin());
  running.push_back(outcome.footprint);
  return outcome;
}

void Checker::retire_flags() {
  std::exchange(flags_.of_this_launch, {})
      .for_each(0, UINT64_MAX, [&](std::uint64_t address, const GridClock&) {
        flags_.of_earlier_launches[address] = launches_;
      });
  std::erase_if(flags_.of_earlier_launches,
                [&](const auto& flag) { return launches_ - flag.second > kLaunchesThatFlagsLast; });
}

void Checker::note_allocation(const void* start, std::uint64_t bytes) {
  written_.note_allocation(reinterpret_cast<std::uint64_t>(start), bytes);
}

void Checker::note_write(const void* start, std::uint64_t bytes) {
  const auto begin = reinterpret_cast<std::uint64_t>(start);
  written_.note_write(begin, std::span(static_cast<const std::byte*>(start), bytes));
  forget_flags(begin, bytes);
}

// Zeroes do not look like poison, so they are known to be written.
void Checker::note_zeroes(const void* start, std::uint64_t bytes) {
  forget_flags(reinterpret_cast<std::uint64_t>(start), bytes);
}

void Checker::forget_flags(std::uint64_t begin, std::uint64_t bytes) {
  std::erase_if(flags_.of_earlier_launches,
                [&](const auto& flag) { return flag.first - begin < bytes; });
}

}  // namespace sim
