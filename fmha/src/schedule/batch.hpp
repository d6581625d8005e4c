#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda/cmath>

#include "problem/divisor.hpp"
#include "problem/masks.hpp"
#include "problem/problem.hpp"
#include "problem/tiling.hpp"

// How a batch of any lengths is cut into work tiles. The host finds bounds, and for a uniform batch
// the exact numbers. For any other, planner.cuh finds those on the device.
namespace fmha::detail {

/// Packed GQA: a query tile holds some tokens of several heads that share a KV head, so that their
/// keys are loaded once.
struct GqaPacking {
  int group;       // The heads that may share a tile: those of a KV head, or 1.
  Divisor heads;   // Those in one tile.
  Divisor tokens;  // In one tile.
  Divisor tiles_per_group;
  Divisor groups_per_kv_head;
};

/// A sequence whose offsets and lengths have been checked.
struct Sequence {
  int first_query;  // Within its entry of q's batch.
  int queries;
  int first_key;
  int keys;
  int splits;
  // Sums over the sequences before it. A row is one head of one token.
  int first_work_tile;
  int first_split_row;
  int first_partial;
  bool is_faulty;  // An offset or length was bad. It then has no keys, and its rows become NaN.
};

struct Batch {
  /// After the caller's sequences come the tokens before them, the tokens after them, and an entry
  /// that holds only the sums over all.
  static constexpr int kExtraSequences = 3;

  Tiling tiling;
  GqaPacking packing;
  int kv_slices;  // Groups of heads times slices of V.
  // DRAM idles until a CTA has found its first work tile, so the host prepares the divisions.
  Divisor value_slices;
  Divisor interleaved;  // The KV slices whose work tiles alternate,
  Divisor kv_groups;    // and how many such groups there are.
  Sequences given;      // With its count and stride filled in.
  int key_capacity;     // Of one sequence, or of all if they are packed.
  MaskArrays masks;

  int max_splits;
  int target_work_tiles;  // What splitting aims at. 0 if the caller has chosen the splits.
  int max_work_tiles;
  int max_partials;

  /// Each sequence of a uniform batch. Its sums are those of one sequence.
  Sequence uniform;
  Divisor uniform_work_tiles;  // Two of those sums.
  Divisor uniform_split_rows;
  /// The sequences of any other batch, in the workspace.
  Sequence* planned;

  [[nodiscard]] TCGEN05_HOST_DEVICE int last_entry() const {
    return static_cast<int>(given.count) + kExtraSequences - 1;
  }

  /// The work tiles that cover a sequence's queries, for one KV head, slice and split.
  [[nodiscard]] TCGEN05_HOST_DEVICE int query_work_tiles(int queries) const {
    const int token_blocks = packing.tokens.divide(queries + packing.tokens.value() - 1).quotient;
    // A work tile has one query tile or two.
    return (token_blocks * packing.tiles_per_group.value() + tiling.tiles - 1) >>
           (tiling.tiles - 1);
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE int unsplit_work_tiles(int queries) const {
    return query_work_tiles(queries) * kv_slices;
  }

  /// The key blocks that a sequence's last query sees, and at least 1.
  [[nodiscard]] TCGEN05_HOST_DEVICE int blocks(const Sequence& sequence,
                                               const MaskRule& mask) const {
    const MaskBounds bounds = mask.bounds(sequence.queries, sequence.keys);
    return cuda::ceil_div(std::max(bounds.keys - bounds.first_key(sequence.queries - 1), 1),
                          tiling.keys);
  }

  /// A sequence's splits, in proportion to its share of all key blocks. This rounds down, so that
  /// the split sequences never have more than `target_work_tiles` between them.
  [[nodiscard]] TCGEN05_HOST_DEVICE int splits(int own_blocks, std::int64_t all_blocks) const {
    constexpr int kFewestBlocks = 4;  // Fewer would not pay for a work tile's start and end.
    if (target_work_tiles == 0) return std::min(max_splits, own_blocks);
    const auto share = std::min<std::int64_t>(
        std::int64_t{own_blocks} * target_work_tiles / all_blocks, max_splits);
    return std::max(std::min(static_cast<int>(share), own_blocks / kFewestBlocks), 1);
  }
};

/// Fills in all but `masks` and `planned`, for a grid of up to `clusters`. Fails if the work tiles
/// or the partial results are more than an int can count.
Status describe_batch(const Arguments& arguments, const Problem& problem, const Tiling& tiling,
                      int clusters, bool may_split, Batch& batch);

}  // namespace fmha::detail
