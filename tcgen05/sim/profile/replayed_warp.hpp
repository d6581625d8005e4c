#pragma once

#include <limits>

#include "sim/profile/access_costs.hpp"
#include "sim/profile/replay.hpp"
#include "sim/profile/sm.hpp"

namespace sim::profile {

inline constexpr Cycles kNever = std::numeric_limits<Cycles>::infinity();

class ReplayedWarp;

/// What the warps of one cluster share during a replay.
struct ReplayedCluster {
  struct Phase {
    std::uint32_t signals = 0;  // So far.
    Cycles end = 0;
    Trigger trigger{};  // The signal that lands last.
    std::vector<ReplayedWarp*> waiters{};
  };

  MachineCode& kernel;
  const Setting& setting;
  const ClusterTrace& trace;
  std::span<Sm> sms;
  double active_sms;
  History& history;
  std::vector<Phase> phases;
  std::vector<ReplayedWarp*> woken{};  // Their phases have all their signals now.
};

/// One warp on its way along its path. Once an instruction has issued, the times of all that it
/// starts are known at once, so a warp blocks only until other warps have issued their signals.
class ReplayedWarp {
 public:
  /// `id` is its place in the history's warps.
  ReplayedWarp(ReplayedCluster& cluster, std::uint32_t id, int scheduler);

  /// The earliest time for its next instruction; kNever while it is blocked, or has exited.
  [[nodiscard]] Cycles ready_at() const {
    if (state_ != State::ready) return kNever;
    Cycles time = pipe_ == nullptr ? clock_ : std::max(clock_, pipe_->free_at - queue_depth_);
    // ptxas's stall counts do not allow for conflicts at the register banks.
    for (int bank = 0; bank < kRegisterBanks; ++bank) {
      if (reads_[bank] > 0)
        time = std::max(time, banks_[bank].free_at - (kOperandWindow - reads_[bank]));
    }
    return time;
  }
  [[nodiscard]] bool has_exited() const { return state_ == State::exited; }
  [[nodiscard]] bool has_yielded() const { return has_yielded_; }
  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] Cycles clock() const { return clock_; }
  /// That its next instruction takes.
  [[nodiscard]] Cycles issue_slots() const { return issue_slots_; }
  /// On its whole path.
  [[nodiscard]] double instructions() const;
  [[nodiscard]] int scheduler() const { return scheduler_; }

  /// `follows_itself` says that no other warp has issued on its scheduler since it last did.
  void issue(Cycles now, bool follows_itself);
  /// Carries out its events up to its next instruction, as far as other warps allow.
  void advance();

 private:
  enum class State : std::uint8_t { ready, blocked, exited };

  /// When a scoreboard is free, or an operation done.
  struct Result {
    Cycles time = 0;
    Cause cause{};
    Trigger trigger{};
  };
  /// When the last few instructions that held one scoreboard finish.
  struct Recent {
    std::array<Cycles, 16> times{};
    std::size_t count = 0;
  };
  /// A try_wait, which holds a warp up only once the warp needs its answer.
  struct Poll {
    int scoreboard;
    const TracedEvent* event;
  };

  WarpHistory& history() { return cluster_.history.warps[id_]; }
  [[nodiscard]] Transfer transfer_of(std::uint64_t allocation) const;
  [[nodiscard]] Request request_of(const TracedRequest& traced, std::span<const TracedLine> lines);
  Result access_through_l1(const Request& request, Cycles wavefronts, int registers, bool returns,
                           Cycles now, Result result);
  Result access_local(const Sass& instruction, const Cost& cost, Cycles now, Result result);
  Result execute(const Sass& instruction, const Cost& cost, Cycles now);
  Result access_memory(const Sass& instruction, const Cost& cost, Cycles now, Result result);
  [[nodiscard]] bool turns_to_other_lanes(const Sass& instruction) const;
  Cycles queue_access(Cycles now, int registers, Cycles wavefronts, Cycles served) {
    return sm_.accesses[scheduler_].add(now, registers, wavefronts, served, own_accesses_);
  }
  void fetch(bool by_jump);
  void await_count(const Sass& instruction);
  void hold_until(const Result& result);
  bool await_phase(const TracedEvent& event);
  bool await_deferred();
  bool await_scoreboards(std::uint8_t mask);
  void signal(std::uint32_t phase, Cycles time, Reason through);
  Timing time_operation(const TracedEvent& event, const TracedOperation& operation);
  void start_operation(const TracedEvent& event);
  bool carry_out(const TracedEvent& event, bool is_exact);

  ReplayedCluster& cluster_;
  std::uint32_t id_;
  int scheduler_;
  const WarpTrace& trace_;
  Sm& sm_;
  const std::array<Server, kRegisterBanks>& banks_;
  WarpTotals& totals_;
  std::shared_ptr<const Path> path_;
  std::unordered_map<int, AccessCost> access_costs_;

  State state_ = State::blocked;
  std::size_t stretch_ = 0;
  std::uint32_t offset_ = 0;  // In that stretch.
  std::uint64_t issued_ = 0;
  std::size_t next_event_ = 0;
  const Sass* last_ = nullptr;
  bool has_yielded_ = false;
  Cycles clock_;                  // Nothing of its own stops it from issuing at this time.
  Cycles event_time_;             // Of its last issue, or of the end of a wait since.
  const Server* pipe_ = nullptr;  // Of its next instruction.
  Cycles queue_depth_ = 0;
  Cycles issue_slots_ = 1;
  BankReads reads_{};
  std::array<Result, kScoreboards> scoreboards_{};
  std::array<Recent, kScoreboards> recent_{};
  Server own_accesses_;
  Result last_global_load_{};
  bool has_stored_ = false;  // Since its last fence.
  Result last_wgmma_{};
  /// A barrier at which it has arrived. Arithmetic goes on meanwhile.
  const TracedEvent* deferred_wait_ = nullptr;
  AccessCost::Requests requests_;  // Of the instruction that it is issuing,
  std::vector<TracedLine> lines_;  // and their lines.
  std::vector<Poll> polls_;
  std::vector<Result> operations_;
  std::array<Cycles, kUnitCount> unit_done_at_{};
};

}  // namespace sim::profile
