#pragma once

#include "backward/pass.hpp"
#include "problem/call.hpp"
#include "schedule/bias_blocks.hpp"

namespace fmha::detail::backward {

/// What the host decides about a validated call, and how it shares out the workspace.
struct Plan {
  Status status;
  Problem problem;
  BiasBlocks bias_blocks;
  bool is_fused;
  int key_splits;
  /// Where the passes over keys write: the caller's tensors, or if split, the workspace.
  Target dk;
  Target dv;
  std::size_t workspace_bytes;
};

/// `gradients` is null for the forward pass with dropout. Without a workspace it only counts.
Plan make_plan(const Call& call, const Gradients* gradients, const Dropout& dropout);

/// For a pass that has tiles.
TileOrder tile_order(const Problem& problem, Pass pass, int sms);

}  // namespace fmha::detail::backward
