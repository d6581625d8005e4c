#include "sim/machine/grid.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "sim/machine/cluster.hpp"
#include "sim/machine/hang.hpp"
#include "sim/machine/worker_pool.hpp"

namespace sim {
namespace {

// A grid that goes this long without a store, an arrival or an exit is taken to be spinning.
constexpr std::uint64_t kMaxStalledRounds = 20'000;
constexpr std::uint64_t kMaxStalledInstructions = 2'000'000'000;

class Grid {
 public:
  explicit Grid(const Launch& launch)
      : launch_(launch),
        queue_(volume(launch.clusters())),
        capacity_(std::clamp<std::uint64_t>(launch.options.sms / volume(launch.cluster), 1,
                                            volume(launch.clusters()))),
        workers_(std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, capacity_)),
        random_(launch.options.seed) {}

  Outcome run() && {
    for (admit(); !resident_.empty() && outcome_.stopped_by.empty(); admit()) {
      workers_.for_each(resident_.size(), [&](std::size_t i) { resident_[i]->run_round(); });
      for (LaunchObserver* observer : launch_.observers) observer->on_round_end();
      if (launch_.options.seed != 0) std::ranges::shuffle(resident_, random_);
      for (const auto& cluster : resident_) cluster->run_deferred(queue_);
      collect();
      std::erase_if(resident_, [](const auto& cluster) { return cluster->finished(); });
    }
    return std::move(outcome_);
  }

 private:
  void admit() {
    while (resident_.size() < capacity_) {
      const auto index = queue_.take();
      if (!index) return;
      resident_.push_back(std::make_unique<Cluster>(launch_, *index));
    }
  }

  void collect() {
    ++stalled_rounds_;
    for (const auto& cluster : resident_) {
      Cluster::Round round = cluster->take_round();
      outcome_.warp_instructions += round.instructions;
      if (round.progressed) {
        stalled_rounds_ = 0;
        instructions_at_progress_ = outcome_.warp_instructions;
      }
      if (!outcome_.stopped_by.empty()) continue;
      for (Finding& finding : round.findings) {
        if (reported_.insert(finding.identity()).second)
          outcome_.findings.push_back(std::move(finding));
      }
      outcome_.stopped_by = round.stopped_by;
    }
    if (stalled_rounds_ > kMaxStalledRounds ||
        outcome_.warp_instructions - instructions_at_progress_ > kMaxStalledInstructions) {
      outcome_.findings.push_back(describe_hang(
          *resident_.front(), "the kernel spins without a store, an arrival or an exit"));
      outcome_.stopped_by = "hang";
    }
  }

  const Launch& launch_;
  ClusterQueue queue_;
  std::size_t capacity_;
  WorkerPool workers_;
  std::mt19937_64 random_;
  std::vector<std::unique_ptr<Cluster>> resident_;
  Outcome outcome_;
  std::set<std::string> reported_;
  std::uint64_t stalled_rounds_ = 0;
  std::uint64_t instructions_at_progress_ = 0;
};

}  // namespace

Outcome run(const Launch& launch) { return Grid(launch).run(); }

}  // namespace sim
