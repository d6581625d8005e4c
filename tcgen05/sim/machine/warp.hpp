#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <type_traits>
#include <vector>

#include "sim/events/events.hpp"
#include "sim/memory/global_memory.hpp"

namespace sim {

class Cluster;
class Cta;

/// What holds one lane's value of type T. A narrow value leaves the upper bits unspecified.
template <class T>
using Cell = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

template <class T>
constexpr T from_cell(Cell<T> cell) {
  if constexpr (std::is_same_v<T, bool>) {
    return (cell & 1) != 0;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(cell);
  } else {
    return std::bit_cast<T>(cell);
  }
}

template <class T>
constexpr Cell<T> to_cell(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Cell<T>>(value);
  } else {
    return std::bit_cast<Cell<T>>(value);
  }
}

/// 32 threads. Lanes that are at the same op form a path, and run it together.
class Warp {
 public:
  struct Path {
    enum class State : std::uint8_t { ready, blocked, converging, deferred };

    std::uint32_t pc = 0;
    LaneMask lanes = 0;
    State state = State::ready;
    bool yielded = false;
    bool runs_diverged =
        false;  // Its next op has been reported as divergent, and runs all the same.
    std::uint64_t blocked_in = 0;  // The cluster's epoch when it blocked.
  };

  /// A thread's commit groups on one unit. Each is known by the id of its last operation.
  struct Groups {
    AsyncId last_issued = 0;
    AsyncId last_awaited = 0;
    std::deque<AsyncId> committed{};

    /// The last operation in all but the newest `open` groups.
    [[nodiscard]] AsyncId last_before(std::size_t open) const {
      return committed.size() > open ? committed[committed.size() - open - 1] : 0;
    }
  };

  Warp(Cta& cta, int index);

  [[nodiscard]] Cta& cta() const { return *cta_; }
  [[nodiscard]] Cluster& cluster() const { return *cluster_; }
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] LaneMask live() const { return live_; }
  [[nodiscard]] const std::vector<Path>& paths() const { return paths_; }

  /// Runs up to `budget` ops, and returns how many it ran; a blocked attempt does not count.
  std::uint32_t run(std::uint32_t budget);
  /// Runs the ops that asked to run between rounds.
  void run_deferred();
  [[nodiscard]] bool has_deferred() const;

  /// For a cluster that cannot go on: reports the lanes that wait at a warp-wide op for lanes that
  /// will never come, and lets them run it. Returns whether there were any.
  bool release_divergent();

  // The rest is for the action of the op that is running.

  [[nodiscard]] LaneMask active() const { return active_; }
  [[nodiscard]] SetBits lanes() const { return SetBits(active_); }
  [[nodiscard]] Site site(const Op& op) { return {.warp = this, .op = &op, .lanes = active_}; }
  [[nodiscard]] Site site(const Op& op, int lane) {
    return {.warp = this, .op = &op, .lanes = lane_bit(lane)};
  }
  [[nodiscard]] std::uint32_t pc(const Op& op) const {
    return static_cast<std::uint32_t>(&op - ops_);
  }

  /// Sends some of the active lanes to an op. The op then returns Flow::moved.
  void send(LaneMask lanes, std::uint32_t pc);
  Flow exit(const Op& op);
  /// Lets the `ready` lanes go on, and blocks the other active ones.
  Flow proceed(const Op& op, LaneMask ready);
  /// `bar.warp.sync`. Lanes may synchronise from different copies of the instruction.
  Flow rendezvous(const Op& op, const Arg& members);

  template <class T>
  [[nodiscard]] Cell<T>* cells(const Arg& arg) {
    return reinterpret_cast<Cell<T>*>(slots_[arg.slot].cells);
  }

  template <class T = std::uint32_t>
  [[nodiscard]] T get(const Arg& arg, int lane) {
    return from_cell<T>(cells<T>(arg)[lane]);
  }

  /// The first active lane's value of an operand that is the same in all of them.
  template <class T = std::uint32_t>
  [[nodiscard]] T uniform(const Arg& arg) {
    return get<T>(arg, first_lane(active_));
  }

  /// A register of 32 or 64 bits, whichever it is. The halves of a 128-bit one are at lane and lane
  /// + 32.
  [[nodiscard]] std::uint64_t bits(const Arg& arg, int lane) {
    return arg.slots == 1 ? get(arg, lane) : get<std::uint64_t>(arg, lane);
  }

  void set_bits(const Arg& arg, int lane, std::uint64_t value) {
    if (arg.slots == 1) {
      cells<std::uint32_t>(arg)[lane] = static_cast<std::uint32_t>(value);
    } else {
      cells<std::uint64_t>(arg)[lane] = value;
    }
  }

  /// Writes the active lanes.
  template <class C>
  void set(const Arg& arg, const std::array<C, kWarpLanes>& values) {
    C* destination = cells<C>(arg);
    if (active_ == kAllLanes) {
      for (int lane = 0; lane < kWarpLanes; ++lane) destination[lane] = values[lane];
    } else {
      for (const int lane : lanes()) destination[lane] = values[lane];
    }
  }

  [[nodiscard]] LaneMask true_lanes(const Arg& predicate);
  /// The active lanes in which a register has the value that it has in `lane`.
  [[nodiscard]] LaneMask lanes_like(int lane, const Arg& arg);

  /// Records that an operation will write the op's result registers, so that using one completes
  /// it.
  void mark_results_pending(const Operation& operation);

  /// Issues an operation, and counts it in the open group of each of its threads.
  Operation issue(const Site& site, Unit unit, std::function<void(const Operation&)> effect);
  void commit_group(Unit unit);
  /// Completes all but the newest `open` groups of each active thread. A wait for bulk stores
  /// covers their reads, and their writes only if it says so.
  void wait_groups(const Op& op, Unit unit, std::size_t open, bool awaits_writes = false);
  /// Completes the operations of `issuer`, which is this warp or another of its warpgroup.
  void wait_for(const Op& op, Unit unit, AsyncId last, Warp& issuer);
  Groups& groups(Unit unit, int lane);
  /// Tells the observers that the active lanes synchronise.
  void announce(const Op& op, Sync::Kind kind, std::uint64_t object = 0, MemoryOrder order = {});

  [[nodiscard]] std::byte* local_memory(int lane) { return local_.data() + lane * local_bytes_; }

  GlobalMemory::Allocation last_allocation;  // Saves most global accesses a search.
  std::deque<AsyncId> recent_wgmmas;         // The last of `wgmma_count`.
  std::uint64_t wgmma_count = 0;
  std::uint32_t register_limit = 0;  // What setmaxnreg has left it; 0 before the first.
  int step_observers = 0;            // How many observers want on_step().
  LaneMask carry = 0;                // The flag of add.cc and its kin.
  std::vector<Range> ranges;         // Scratch, for an op's Access event.

 private:
  struct alignas(32) Slot {
    std::uint32_t cells[kWarpLanes];
  };

  bool take_path(Path& path);
  void put_path(Path path);
  std::uint32_t run_path(Path path, std::uint32_t budget);
  Flow execute(const Op& op);
  [[nodiscard]] LaneMask missing_lanes(const Op& op);
  void complete_pending_results(const Op& op);
  void complete(const Sync& wait);
  void check_breakpoint(const Op& op, LaneMask lanes);
  void report_divergence(const Op& op, LaneMask lanes);

  Cta* cta_;
  Cluster* cluster_;
  const Op* ops_;
  int index_;
  bool has_breakpoints_;
  LaneMask launched_;
  LaneMask live_;
  LaneMask active_ = 0;
  bool is_last_of_turn_ = false;  // The running op is the last that its path may run for now.
  LaneMask at_rendezvous_ = 0;
  LaneMask past_rendezvous_ = 0;
  std::vector<Path> paths_;
  std::vector<Slot> slots_;
  std::vector<AsyncId> pending_writer_;  // For each slot.
  Operation last_pending_;
  AsyncId last_awaited_ = 0;  // Operations up to this one have written their results.
  std::size_t local_bytes_;
  std::vector<std::byte> local_;
  std::array<std::vector<Groups>, kUnitCount> groups_;
};

}  // namespace sim
