#pragma once

#include <tcgen05/threads.cuh>

#include "schedule/batch.hpp"
#include "schedule/key_blocks.hpp"
#include "schedule/visible_blocks.cuh"

// From the index of a work tile, or of a split row, to its place in the batch.
namespace fmha::detail {

struct FoundSequence {
  int index;
  Sequence sequence;
};

/// The sequence into which `value` of a running sum falls, or one without queries if it lies beyond
/// them all. `each` is a uniform batch's step. Called by a whole warp, which searches 32 ways at a
/// time.
template <int Sequence::* kSum>
TCGEN05_DEVICE FoundSequence find_sequence(const Batch& batch, const Divisor& each, int value) {
  if (batch.planned == nullptr) {
    FoundSequence found{.index = each.divide(value).quotient, .sequence = batch.uniform};
    if (found.index >= batch.given.count) found.sequence.queries = 0;
    found.sequence.first_work_tile *= found.index;
    found.sequence.first_split_row *= found.index;
    found.sequence.first_partial *= found.index;
    return found;
  }
  int first = 0;
  for (int count = batch.last_entry() + 1; count > 1;) {
    const int step = cuda::ceil_div(count, tcgen05::kWarpThreads);
    const int probe = tcgen05::lane_index() * step;
    const bool is_at_or_before = probe < count && batch.planned[first + probe].*kSum <= value;
    const int skipped = (__popc(__ballot_sync(~0U, is_at_or_before)) - 1) * step;
    first += skipped;
    count = std::min(step, count - skipped);
  }
  return {.index = first, .sequence = batch.planned[first]};
}

/// Some query tiles of one sequence and KV head, against some of its key blocks and one slice of V.
struct VarlenTile {
  static constexpr int kMaxTiles = 2;

  int queries;  // Of the sequence. 0 marks the end of a CTA's work.
  MaskBounds bounds;
  KeyBlocks blocks;
  KeyRange seen;  // No row sees a key outside it.
  int first_value;
  int kv_head;
  int first_head;  // Of its group.
  int first_token[kMaxTiles];
  int last_token[kMaxTiles];
  int first_head_in_group[kMaxTiles];
  /// The key blocks that a query tile sees whole. Every step asks, so this makes it one load.
  struct alignas(8) {
    int first;
    unsigned count;
  } unmasked[kMaxTiles];

  int sequence;
  int batch;  // Of q.
  int first_query;
  int first_key;
  int extra_keys;  // The sequence's keys less its queries.
  int own_key;     // Of its first query.
  int split;
  int splits;
  int first_partial;    // Of this split.
  bool is_sole_reader;  // Of its keys and values.
  bool is_faulty;

  [[nodiscard]] TCGEN05_DEVICE bool needs_mask(int tile, int block) const {
    const auto [first, count] = unmasked[tile];
    return static_cast<unsigned>(block - first) >= count;
  }
};

/// Covers the rows of all of a work tile's query tiles.
template <int kTiles>
TCGEN05_DEVICE RowBox rows_of(const VarlenTile& work, const GqaPacking& packing) {
  constexpr int kLast = kTiles - 1;
  const bool has_one_token_block = work.first_token[0] == work.first_token[kLast];
  const int first_head = has_one_token_block ? work.first_head_in_group[0] : 0;
  const int end_head =
      has_one_token_block
          ? min(work.first_head_in_group[kLast] + packing.heads.value(), packing.group)
          : packing.group;
  return {.first = {.batch = work.batch,
                    .token = work.first_query + work.first_token[0],
                    .head = work.first_head + first_head},
          .tokens = work.last_token[kLast] - work.first_token[0] + 1,
          .heads = end_head - first_head};
}

/// Within a sequence, the work tiles of a few KV heads (or slices) are interleaved, longest first.
/// So CTAs that run together share their keys in L2, and the sequence ends on many short work
/// tiles. This fills in all that choose_blocks() does not.
template <Tiling kTiling>
TCGEN05_DEVICE void place_tile(const Batch& batch, const Problem& problem,
                               const FoundSequence& found, int index, VarlenTile& work) {
  static_assert(kTiling.tiles <= VarlenTile::kMaxTiles);
  const Sequence& sequence = found.sequence;
  const GqaPacking& packing = batch.packing;

  // The index is a number with four digits: split, group of slices, queries, slice in the group.
  const auto [rest, slice_in_group] = batch.interleaved.divide(index - sequence.first_work_tile);
  const auto along_queries = static_cast<unsigned>(batch.query_work_tiles(sequence.queries));
  const unsigned upper = along_queries == 1 ? rest : rest / along_queries;
  const auto first_tile = static_cast<int>((upper + 1) * along_queries - 1 - rest) * kTiling.tiles;
  const auto [split, group] = batch.kv_groups.divide(static_cast<int>(upper));
  const auto [head_group, slice] =
      batch.value_slices.divide(group * batch.interleaved.value() + slice_in_group);

  work.first_value = slice * kTiling.value_slice;
  work.kv_head = packing.groups_per_kv_head.divide(head_group).quotient;
  work.first_head = head_group * packing.group;
#pragma unroll
  for (int tile = 0; tile < kTiling.tiles; ++tile) {
    const auto [token_block, tile_in_group] = packing.tiles_per_group.divide(first_tile + tile);
    work.first_token[tile] = token_block * packing.tokens.value();
    work.last_token[tile] =
        std::min(work.first_token[tile] + packing.tokens.value(), sequence.queries) - 1;
    work.first_head_in_group[tile] = tile_in_group * packing.heads.value();
  }

  work.queries = sequence.queries;
  work.sequence = found.index;
  work.batch = batch.given.query_offsets == nullptr ? found.index : 0;
  work.first_query = sequence.first_query;
  work.first_key = sequence.first_key;
  work.extra_keys = sequence.keys - sequence.queries;
  work.own_key = problem.mask.is_top_left ? 0 : work.extra_keys;
  work.bounds = problem.mask.bounds(sequence.queries, sequence.keys);
  work.split = split;
  work.splits = sequence.splits;
  work.first_partial = sequence.first_partial + split;
  work.is_sole_reader = along_queries == 1 && batch.value_slices.value() == 1;
  work.is_faulty = sequence.is_faulty;
}

/// Finds the key blocks of one of a work tile's segments, and those among them that need no mask.
template <Tiling kTiling, int kSegmentBlocks>
TCGEN05_DEVICE void choose_blocks(const MaskArrays& masks, const RangesOfRows& ranges, int segment,
                                  VarlenTile& work) {
  MaskBounds bounds = work.bounds;
  KeyRange seen{max(bounds.first_key(0), ranges.any.begin), min(bounds.keys, ranges.any.end)};
  const int first_key = max(bounds.first_key(work.first_token[0]), seen.begin);
  const int last_key = min(bounds.last_key(work.last_token[kTiling.tiles - 1]), seen.end - 1);
  const int first_block = first_key <= last_key ? first_key / kTiling.keys : 0;
  const auto count =
      static_cast<unsigned>(first_key <= last_key ? last_key / kTiling.keys + 1 - first_block : 0);
  const auto start_of = [&](unsigned part) {
    return first_block + static_cast<int>(count * part / work.splits);
  };
  KeyBlocks blocks{.first = start_of(work.split), .last = start_of(work.split + 1) - 1};
  if (blocks.last < blocks.first) {
    // With no block of its own, it gets one whose keys are all masked.
    blocks.last = blocks.first;
    bounds.keys = seen.end = 0;
  }
  constexpr int kListed = std::min(kSegmentBlocks, BlockList::kCapacity);
  work.blocks = masks.blocks.is_given() ? blocks.segment<kListed>(segment)
                                        : blocks.segment<kSegmentBlocks>(segment);
  work.bounds = bounds;
  work.seen = seen;

  // The keys that the arrays leave as they are in all rows, apart from what a block mask says.
  KeyRange plain{min(ranges.all.begin, bounds.keys), max(ranges.all.end, 0)};
  if (masks.tree.is_given()) plain.end = min(max(work.extra_keys, 0), plain.end);
  if (masks.slopes.is_given() || (masks.bias.is_given() && !masks.blocks.is_given())) plain.end = 0;
#pragma unroll
  for (int tile = 0; tile < kTiling.tiles; ++tile) {
    const int first =
        cuda::ceil_div(max(bounds.first_key(work.last_token[tile]), plain.begin), kTiling.keys);
    const int end = min(bounds.last_key(work.first_token[tile]) + 1, plain.end) / kTiling.keys;
    work.unmasked[tile] = {first, static_cast<unsigned>(std::max(end - first, 0))};
  }
}

/// An entry of a CTA's queue.
struct QueuedTile {
  VarlenTile tile;
  BlockList list;  // Only under a block mask.

  /// Replaces the tile's blocks by steps through those that the block mask leaves. With
  /// `keeps_order` they come in the order of their keys, whatever the other rows see. Called by a
  /// whole warp.
  template <Tiling kTiling>
  TCGEN05_DEVICE void list_blocks(const Batch& batch, bool keeps_order) {
    const RowBox rows = rows_of<kTiling.tiles>(tile, batch.packing);
    const int2 steps = list.fill(tile.blocks.first, tile.blocks.last, [&](int block) {
      BlockStates states =
          states_of(batch.masks, rows,
                    {block * kTiling.keys, min((block + 1) * kTiling.keys, tile.seen.end)});
#pragma unroll
      for (int i = 0; i < kTiling.tiles; ++i)
        states.is_whole &= !keeps_order && !tile.needs_mask(i, block);
      return states;
    });
    __syncwarp();
    if (tcgen05::lane_index() != 0) return;
    tile.blocks.first = steps.x;
    tile.blocks.last = steps.y;
#pragma unroll
    for (int i = 0; i < kTiling.tiles; ++i) tile.unmasked[i] = {0, BlockList::kMiddle};
  }
};

}  // namespace fmha::detail
