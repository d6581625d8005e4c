#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "sim/events/events.hpp"

// What each warp of a cluster did, as plain values, for a model that replays it without the
// machine.
namespace sim {

/// Ops that lanes went through one after another, without a jump.
struct TracedRun {
  std::uint32_t first_op = 0;
  std::uint32_t ops = 0;
  LaneMask lanes = 0;
};

/// Something by which a warp holds up another warp, or is held up.
struct TracedEvent {
  enum class Kind : std::uint8_t {
    mbarrier_arrive,
    mbarrier_wait,
    barrier_arrive,
    barrier_wait,
    operation,
    operation_wait,
  };
  /// The index of a wait that had nothing to wait for, such as one for a ring's first empty stage.
  static constexpr std::uint32_t kNothing = UINT32_MAX;

  std::uint64_t step = 0;  // How many ops of the warp's path precede it.
  Kind kind = Kind::operation;
  std::uint32_t op = 0;
  std::uint32_t index = 0;  // Of one of the cluster's phases, or of the warp's operations.
};

/// One phase of an mbarrier or a hardware barrier.
struct TracedPhase {
  std::uint64_t object = 0;   // The barrier's shared address, or its number.
  int cta = 0;                // The rank of its owner.
  std::uint32_t signals = 0;  // How many arrivals and operations end it.
};

/// The asynchronous work that one instruction starts, over all its lanes.
struct TracedOperation {
  Unit unit = Unit::bulk_load;
  LaneMask lanes = 0;
  std::uint32_t ctas = 0;  // A bit for each CTA whose shared or tensor memory it uses.

  // An MMA's share for one CTA. A wgmma's is that of its whole warpgroup.
  std::uint32_t accumulator_columns = 0;
  std::uint32_t a_bytes = 0;  // In shared memory.
  std::uint32_t b_bytes = 0;

  std::uint32_t shared_bytes = 0;  // That a copy moves, in all CTAs together.
  std::uint32_t wavefronts = 0;    // Of a cp.async, by its banks in shared memory or L1.
  std::uint32_t conflicts = 0;     // Those of them that it loses to bank conflicts.
  std::uint32_t global_bytes = 0;
  std::uint32_t lines = 0;        // Of 128 bytes in global memory, counting each row's anew.
  std::uint64_t allocation = 0;   // The start of the one that it reads or writes.
  std::uint64_t last_stored = 0;  // Where its latest lane's store begins.
  std::optional<std::uint32_t> request{};  // Of a cp.async that goes through L1.
  std::vector<std::uint32_t> signalled_phases{};
};

/// The sum over a warp's runs of one load, store or atomic.
struct TracedAccesses {
  std::uint64_t count = 0;
  std::uint64_t wavefronts = 0;        // The cycles that shared memory or L1 spends on them.
  std::uint64_t least_wavefronts = 0;  // The same with no bank conflict.
};

/// What one access touches of a line of 128 bytes, with a bit for each sector of 32.
struct TracedLine {
  std::uint64_t number : 56;
  std::uint64_t sectors : 4;
  std::uint64_t whole_sectors : 4;
};

/// One run of a load, store or atomic in global memory, or of a cp.async that goes through L1.
struct TracedRequest {
  std::uint64_t allocation = 0;
  int ptx_line = 0;
  std::uint32_t first_line = 0;  // Among the warp's.
  std::uint8_t lines = 0;
  Access::Kind kind = Access::Kind::read;
  std::uint8_t fetched_sectors = 2;  // That a miss in L2 brings in together.
  std::uint8_t repeats = 1;          // An atomic's most lanes at one address.
  bool may_hit = true;               // In L1.
  bool is_scattered = false;
  bool is_received = false;  // It reads what other CTAs have just written.
};

struct WarpTrace {
  std::vector<TracedRun> path;
  std::vector<TracedEvent> events;
  std::vector<TracedOperation> operations;
  std::map<int, TracedAccesses> accesses;  // By line of PTX.
  std::vector<TracedRequest> requests;
  std::vector<TracedLine> lines;

  [[nodiscard]] std::span<const TracedLine> lines_of(const TracedRequest& request) const {
    return std::span(lines).subspan(request.first_line, request.lines);
  }
};

/// A cluster's use of one allocation.
struct TracedTraffic {
  std::uint64_t allocated_bytes = 0;
  std::uint64_t read_bytes = 0;  // By the copies that do not go through L1.
  std::uint64_t written_bytes = 0;
  std::uint64_t lowest = UINT64_MAX;  // The addresses that it spans.
  std::uint64_t highest = 0;
};

struct ClusterTrace {
  std::vector<std::vector<WarpTrace>> warps;  // By the CTA's rank, and then by warp.
  std::vector<TracedPhase> phases;
  std::map<std::uint64_t, TracedTraffic> traffic;  // By the allocation's start.
  std::uint32_t tmem_columns = 0;                  // The most that one of its CTAs held.
};

/// By the cluster's index in the grid. A cluster whose work another took over has no warps.
using Trace = std::map<std::uint64_t, ClusterTrace>;

}  // namespace sim
