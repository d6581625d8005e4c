#include "sim/machine/grid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <set>

#include "sim/machine/cluster.hpp"
#include "sim/machine/hang.hpp"
#include "sim/machine/worker_pool.hpp"

namespace sim {
namespace {

// A loop may neither end nor repeat itself. The simulator gives up after this many instructions
// with no store, arrival or exit, counting some more for each cluster's round: a minute or two of
// work.
constexpr std::uint64_t kMaxStalledWork = 2'000'000'000;
constexpr std::uint64_t kWorkOfARound = 100;
// After this many rounds in which no cluster ends, the resident ones may be waiting for the others.
constexpr std::uint64_t kRoundsUntilMoreStart = 256;

class Grid {
 public:
  explicit Grid(const Launch& launch)
      : launch_(launch),
        queue_(launch),
        capacity_(launch.grid_workspace != 0 ? volume(launch.clusters()) : one_cta_per_sm()),
        workers_(std::clamp<std::size_t>(
            std::thread::hardware_concurrency(), 1,
            launch.needs_all_clusters ? volume(launch.clusters()) : capacity_)),
        random_(launch.options.seed) {}

  Outcome run() && {
    for (admit(); !resident_.empty() && outcome_.stopped_by.empty(); admit()) {
      run_round();
      const bool progressed = collect();
      const bool one_ended =
          std::erase_if(resident_, [](const auto& cluster) { return cluster->finished(); }) > 0;
      if (!outcome_.stopped_by.empty()) break;
      if (queue_.is_a_sample() && launch_.needs_all_clusters && launch_.needs_all_clusters()) {
        queue_.add_the_rest();
        capacity_ = one_cta_per_sm();
        if (!resident_.empty()) let_the_rest_catch_up();
        continue;
      }
      if (one_ended) rounds_since_an_end_ = 0;
      if (++rounds_since_an_end_ % kRoundsUntilMoreStart == 0) grow_to(2 * capacity_);
      progressed || one_ended ? end_stall() : examine_stall();
    }
    return std::move(outcome_);
  }

 private:
  [[nodiscard]] std::uint64_t one_cta_per_sm() const {
    const std::uint64_t all = volume(launch_.clusters());
    const auto room =
        std::clamp<std::uint64_t>(launch_.options.sms / volume(launch_.cluster), 1, all);
    if (!queue_.is_a_sample()) return room;
    // Only the sample's share of the first wave starts, since it may take the others' work over.
    return std::ranges::count_if(launch_.sample, [&](std::uint64_t index) { return index < room; });
  }

  void admit() {
    while (resident_.size() < capacity_) {
      const auto index = queue_.take();
      if (!index) return;
      resident_.push_back(std::make_unique<Cluster>(launch_, *index));
    }
  }

  // With a head start, the sample's clusters would take more than their share of any work.
  void let_the_rest_catch_up() {
    auto sample = std::exchange(resident_, {});
    const std::uint64_t head_start = rounds_;
    admit();
    for (std::uint64_t round = 0; round < head_start && outcome_.stopped_by.empty(); ++round) {
      run_round();
      collect();
      std::erase_if(resident_, [](const auto& cluster) { return cluster->finished(); });
    }
    std::ranges::move(sample, std::inserter(resident_, resident_.begin()));
  }

  void run_round() {
    ++rounds_;
    if (resident_.size() > 1) {
      for (const auto& cluster : resident_) cluster->stores().open();
    }
    workers_.for_each(resident_.size(), [&](std::size_t i) { resident_[i]->run_round(); });
    for (LaunchObserver* observer : launch_.observers) observer->on_round_end();
    if (launch_.options.seed != 0) std::ranges::shuffle(resident_, random_);
    for (const auto& cluster : resident_) cluster->stores().commit();
    for (const auto& cluster : resident_) cluster->run_deferred(queue_);
  }

  // Returns whether any cluster has stored, arrived or exited.
  bool collect() {
    bool progressed = false;
    for (const auto& cluster : resident_) {
      Cluster::Round round = cluster->take_round();
      outcome_.warp_instructions += round.instructions;
      stalled_work_ += round.instructions + kWorkOfARound;
      progressed |= round.progressed;
      if (!outcome_.stopped_by.empty()) continue;
      for (Finding& finding : round.findings) {
        if (reported_.insert(finding.identity()).second)
          outcome_.findings.push_back(std::move(finding));
      }
      outcome_.stopped_by = round.stopped_by;
    }
    return progressed;
  }

  // The CTAs of an SM also share its tensor memory, and one that gets none waits.
  [[nodiscard]] std::uint64_t most_resident() const {
    std::uint64_t most = launch_.max_resident_clusters ? launch_.max_resident_clusters() : 0;
    for (const auto& cluster : resident_) {
      for (Cta& cta : cluster->ctas()) {
        if (const std::uint64_t columns = cta.tmem().allocated_columns(); columns > 0)
          most = std::min(most, kTmemColumns / columns * one_cta_per_sm());
      }
    }
    return most;
  }

  // Returns whether more clusters will start.
  bool grow_to(std::uint64_t wanted) {
    if (queue_.size() == 0 || queue_.is_a_sample()) return false;
    const std::uint64_t allowed = std::min(wanted, most_resident());
    if (allowed <= capacity_) return false;
    capacity_ = allowed;
    return true;
  }

  void end_stall() {
    stalled_work_ = 0;
    for (const auto& cluster : resident_) cluster->spin_detector().reset();
  }

  void examine_stall() {
    using Verdict = SpinDetector::Verdict;
    Verdict verdict = Verdict::spinning;
    for (const auto& cluster : resident_)
      verdict = std::min(verdict, cluster->spin_detector().examine(*cluster));
    if (verdict != Verdict::working && grow_to(UINT64_MAX)) return end_stall();
    if (verdict == Verdict::spinning) return stop_at_hang();
    if (verdict == Verdict::reads_clock) {
      for (const auto& cluster : resident_) cluster->advance_clock();
    }
    if (stalled_work_ > kMaxStalledWork) give_up();
  }

  void stop_at_hang() {
    Finding finding = describe_hang(*resident_.front(),
                                    "the kernel spins without a store, an arrival or an exit");
    if (queue_.size() > 0) {
      const std::uint64_t size = volume(launch_.cluster);
      finding.message += fmt::format("; {} CTAs have not started, since the GPU holds only {}",
                                     queue_.size() * size, resident_.size() * size);
      finding.fix = "if CTAs wait for each other, launch no more than the occupancy API says fit";
    }
    outcome_.findings.push_back(std::move(finding));
    outcome_.stopped_by = "hang";
  }

  void give_up() {
    Finding finding = describe_hang(*resident_.front(),
                                    "a loop has run for so long without a store, an arrival or an "
                                    "exit that the simulator gives up; it may never end");
    finding.rule = kUnsupportedRule;
    outcome_.findings.push_back(std::move(finding));
    outcome_.stopped_by = kUnsupportedRule;
  }

  const Launch& launch_;
  ClusterQueue queue_;
  std::uint64_t capacity_;
  WorkerPool workers_;
  std::mt19937_64 random_;
  std::vector<std::unique_ptr<Cluster>> resident_;
  Outcome outcome_;
  std::set<std::string> reported_;
  std::uint64_t rounds_ = 0;
  std::uint64_t rounds_since_an_end_ = 0;
  std::uint64_t stalled_work_ = 0;
};

}  // namespace

Outcome run(const Launch& launch) { return Grid(launch).run(); }

}  // namespace sim
