#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <random>
#include <set>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sim/machine/async_engine.hpp"
#include "sim/machine/barrier.hpp"
#include "sim/machine/launch.hpp"
#include "sim/machine/spin_detector.hpp"
#include "sim/machine/warp.hpp"
#include "sim/memory/store_buffer.hpp"
#include "sim/memory/tensor_memory.hpp"

namespace sim {

inline constexpr std::uint32_t kBarriersPerCta = 16;

/// A shared address has its CTA's rank from this bit up.
inline constexpr int kRankShift = 24;

class Cta {
 public:
  Cta(Cluster& cluster, int rank);
  Cta(const Cta&) = delete;
  Cta& operator=(const Cta&) = delete;

  [[nodiscard]] Cluster& cluster() const { return cluster_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Extents& index() const { return index_; }
  [[nodiscard]] bool exited() const;

  std::vector<Warp>& warps() { return warps_; }
  TensorMemory& tmem() { return tmem_; }
  Barrier& barrier(std::uint32_t id);

  /// Throws a Fault unless the CTA has these bytes of shared memory.
  std::byte* shared(std::uint64_t offset, std::uint64_t bytes) {
    if (offset < kReservedSharedBytes || offset + bytes > shared_.size())
      refuse_shared(offset, bytes);
    return &shared_[offset];
  }

  [[nodiscard]] std::span<const std::byte> all_shared() const { return shared_; }

  void arrive(const Site& site, std::uint32_t barrier_id, LaneMask lanes);
  void on_exit(const Site& site);

  /// What reports need to know of an mbarrier beyond its eight bytes.
  struct MbarrierDebugInfo {
    Site init;
    std::uint32_t phases = 0;
  };
  std::unordered_map<std::uint64_t, MbarrierDebugInfo> mbarriers;  // By address.
  std::uint32_t spare_registers = 0;  // For each lane: what setmaxnreg has freed.
  /// Counts of its `cta_group::2` allocations and frees, to match them with its peer's.
  std::uint32_t paired_requests_begun = 0;
  std::uint32_t paired_requests_ended = 0;
  int passes_until_start = 0;

 private:
  [[noreturn]] void refuse_shared(std::uint64_t offset, std::uint64_t bytes) const;

  Cluster& cluster_;
  int rank_;
  Extents index_;
  std::vector<std::byte> shared_;
  TensorMemory tmem_;
  std::vector<Barrier> barriers_;
  std::vector<Warp> warps_;
};

/// CTAs that run together, on one host thread.
class Cluster {
 public:
  /// What happened since the grid last asked.
  struct Round {
    std::vector<Finding> findings;
    std::uint64_t instructions = 0;
    bool progressed = false;
    std::string_view stopped_by;  // A rule.
  };

  Cluster(const Launch& launch, std::uint64_t index);

  ~Cluster();

  void run_round();
  void run_deferred(ClusterQueue& queue);
  Round take_round() { return std::exchange(round_, {}); }
  [[nodiscard]] bool finished() const;

  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] const Program& program() const { return *launch_.program; }
  [[nodiscard]] std::uint64_t index() const { return index_; }
  std::deque<Cta>& ctas() { return ctas_; }
  /// Throws a Fault if there is no such rank.
  Cta& cta(std::uint64_t rank);
  AsyncEngine& async() { return async_; }
  StoreBuffer& stores() { return stores_; }
  SpinDetector& spin_detector() { return spin_detector_; }
  Barrier& barrier() { return barrier_; }
  void arrive(const Site& site, LaneMask lanes, MemoryOrder order);

  /// The queue of unstarted clusters; null except between rounds.
  [[nodiscard]] ClusterQueue* between_rounds() const { return queue_; }

  /// Keeps a change that other clusters may see until the round ends.
  void defer(std::function<void()> change) {
    queue_ != nullptr ? change() : deferred_changes_.push_back(std::move(change));
  }
  [[nodiscard]] bool has_deferred_changes() const { return !deferred_changes_.empty(); }

  /// Changes whenever a blocked op might now succeed.
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }
  /// Whether nothing else can happen, so that a `try_wait` should give up.
  [[nodiscard]] bool waits_time_out() const { return timeout_epoch_ == epoch_; }
  /// Whether that has gone on for so long that a wait for anything but an mbarrier is hopeless.
  [[nodiscard]] bool is_stuck() const;
  void note_progress() {
    round_.progressed = true;
    timeouts_in_a_row_ = 0;
  }
  void retry_blocked() { ++epoch_; }
  void wake() {
    retry_blocked();
    note_progress();
  }
  /// Rises with the work done, and leaps at each time-out. It is no measure of a GPU's time.
  [[nodiscard]] std::uint64_t clock() const { return clock_; }
  void advance_clock();

  /// Seed 0 runs warps in order and completes operations late; any other varies both.
  [[nodiscard]] bool is_shuffled() const { return launch_.options.seed != 0; }
  std::uint64_t random(std::uint64_t bound) { return random_() % bound; }

  /// True the first time that a rule is broken at these ops. Callers skip formatting a repeat.
  bool is_first(std::string_view rule, const Op* op, const Op* other = nullptr) {
    return broken_rules_.emplace(rule, op, other).second;
  }
  void report(Finding finding) { round_.findings.push_back(std::move(finding)); }
  /// The instruction is skipped if the fault allows, so that later ones are checked too. Otherwise
  /// this ends the round, by throwing.
  void report_fault(const Fault& fault, const Site& site, bool can_skip);

  [[nodiscard]] bool is_watched(Space space) const {
    return (watched_spaces_ >> static_cast<int>(space) & 1) != 0;
  }

  template <class Method, class... Arguments>
  void notify(Method method, const Arguments&... arguments) {
    for (const auto& observer : observers_) (observer.get()->*method)(arguments...);
  }

 private:
  void start();
  bool run_pass();
  void stop_at_hang();
  bool resolve_idleness();
  void catching_faults(const std::function<void()>& work);

  const Launch& launch_;
  std::uint64_t index_;
  std::mt19937_64 random_;
  std::deque<Cta> ctas_;
  std::vector<Warp*> schedule_;
  AsyncEngine async_{*this};
  StoreBuffer stores_;
  SpinDetector spin_detector_;
  Barrier barrier_;
  std::vector<std::unique_ptr<Observer>> observers_;
  std::uint32_t watched_spaces_ = 0;
  ClusterQueue* queue_ = nullptr;
  std::vector<std::function<void()>> deferred_changes_;
  Round round_;
  std::set<std::tuple<std::string_view, const Op*, const Op*>> broken_rules_;
  int skipped_faults_ = 0;
  std::uint64_t epoch_ = 1;
  std::uint64_t timeout_epoch_ = 0;
  int timeouts_in_a_row_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace sim
