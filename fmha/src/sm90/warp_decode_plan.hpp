#pragma once

#include "problem/call.hpp"
#include "problem/divisor.hpp"
#include "problem/types.hpp"

namespace fmha::detail::sm90 {

/// How warp_decode.cuh shares a dense batch out.
struct WarpDecodePlan {
  static constexpr int kRows = 16;  // The most that a cluster takes.
  static constexpr int kKeys = 32;  // Of a block.
  static constexpr int kFewWarps = 4;
  static constexpr int kMaxHeadWarps = 8;
  static constexpr int kPortableSplits = 8;  // The largest cluster that every card runs.
  static constexpr int kMaxSplits = 16;
  /// A warp's keys must fit in one segment, whatever the splits.
  static constexpr int kMaxKeys = kFewWarps * Fp16::kSegmentKeys;

  Divisor splits;  // The CTAs of a cluster.
  Divisor slices;  // Of V's columns.
  Divisor row_tiles;
  Divisor head_sets;   // Of a sequence. A cluster takes one.
  Divisor head_warps;  // Those of a CTA that share a KV head.
  Divisor group;
  Divisor share;  // The pieces of the output that each CTA of a cluster joins.
  int tile_rows = 0;
  int blocks = 0;
  int heads = 0;  // The KV heads of a set. With splits it is 1.
  int ctas = 0;

  [[nodiscard]] TCGEN05_HOST_DEVICE int warps() const { return heads * head_warps.value(); }
  /// As many as have room in an SM.
  static constexpr int most_warps(int dim) { return dim <= 128 ? 12 : 8; }
  /// The registers hold no wider output beside Q.
  static constexpr int value_slice(int dim) { return dim <= 128 ? dim : 128; }

  static bool serves(const Call& call);
  static WarpDecodePlan of(const Call& call, int dim, int most_splits);
  /// Whether it keeps enough SMs loading. If not, splitting the keys over the grid is worth its
  /// cost.
  static bool is_balanced(const Call& call, int dim);
};

}  // namespace fmha::detail::sm90
