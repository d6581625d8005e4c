#pragma once

#include <cstdint>
#include <map>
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

/// The issue of an asynchronous operation.
struct TracedOperation {
  std::uint64_t step = 0;  // How many ops of the warp's path precede it.
  Unit unit = Unit::bulk_load;
  AsyncId id = 0;
  std::uint64_t shared_bytes = 0;  // That it reads or writes.
  std::uint64_t global_bytes = 0;
  std::uint64_t tensor_cells = 0;
};

/// An arrival, a fence, or a wait that passed. The fields after `step` are those of Sync.
struct TracedSync {
  std::uint64_t step = 0;  // For an operation's signal, that of its issue.
  Sync::Kind kind = Sync::Kind::exit;
  int cta = 0;
  std::uint64_t object = 0;
  AsyncId operation = 0;
  std::uint32_t count = 0;
};

struct WarpTrace {
  std::vector<TracedRun> path;
  std::vector<TracedOperation> operations;
  std::vector<TracedSync> syncs;
};

struct ClusterTrace {
  std::vector<std::vector<WarpTrace>> warps;  // By the CTA's rank, and then by warp.
};

/// By the cluster's index in the grid.
using Trace = std::map<std::uint64_t, ClusterTrace>;

}  // namespace sim
