#pragma once

#include <tcgen05/threads.cuh>

#include "schedule/batch.hpp"
#include "schedule/key_blocks.hpp"

// From the index of a work tile, or of a split row, to its place in the batch.
namespace fmha::detail {

struct FoundSequence {
  int index;
  Sequence sequence;
};

/// The sequence into which `value` of a running sum falls, or one without queries if it lies beyond
/// them all. Called by a whole warp, which searches 32 ways at a time.
template <int Sequence::* kSum>
TCGEN05_DEVICE FoundSequence find_sequence(const Batch& batch, int value) {
  if (batch.planned == nullptr) {
    FoundSequence found{.index = value / (batch.uniform.*kSum), .sequence = batch.uniform};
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
  int first_value;
  int kv_head;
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
  int splits;
  int first_partial;    // Of this split.
  bool is_sole_reader;  // Of its keys and values.
  bool is_faulty;
};

/// Within a sequence, the work tiles of a few KV heads (or slices) are interleaved, longest first.
/// So CTAs that run together share their keys in L2, and the sequence ends on many short work
/// tiles.
template <Tiling kTiling>
TCGEN05_DEVICE VarlenTile make_varlen_tile(const Batch& batch, const Problem& problem,
                                           const FoundSequence& found, int index) {
  static_assert(kTiling.tiles <= VarlenTile::kMaxTiles);
  constexpr int kMaxInterleaved = 8;
  const Sequence& sequence = found.sequence;
  const GqaPacking& packing = batch.packing;

  // The index is a number with four digits: split, group of slices, queries, slice in the group.
  auto rest = static_cast<unsigned>(index - sequence.first_work_tile);
  const auto take_digit = [&](unsigned base) {
    const unsigned digit = rest % base;
    rest /= base;
    return static_cast<int>(digit);
  };
  const int along_queries = batch.query_work_tiles(sequence.queries);
  const int interleaved = min(batch.kv_slices & -batch.kv_slices, kMaxInterleaved);
  const int slice_in_group = take_digit(interleaved);
  const int first_tile = (along_queries - 1 - take_digit(along_queries)) * kTiling.tiles;
  const int kv_slice = take_digit(batch.kv_slices / interleaved) * interleaved + slice_in_group;
  const auto split = static_cast<int>(rest);
  const int slices = cuda::ceil_div(problem.value_dim, kTiling.value_slice);

  VarlenTile work{};
  work.first_value = kv_slice % slices * kTiling.value_slice;
  work.kv_head = kv_slice / slices;
#pragma unroll
  for (int tile = 0; tile < kTiling.tiles; ++tile) {
    const auto [token_block, tile_in_group] = packing.tiles_per_group.divide(first_tile + tile);
    work.first_token[tile] = token_block * packing.tokens;
    work.last_token[tile] = std::min(work.first_token[tile] + packing.tokens, sequence.queries) - 1;
    work.first_head_in_group[tile] = tile_in_group * packing.heads.value();
  }

  work.bounds = problem.mask.bounds(sequence.queries, sequence.keys);
  const int first_key = work.bounds.first_key(work.first_token[0]);
  const int last_key =
      std::max(work.bounds.last_key(work.last_token[kTiling.tiles - 1]), first_key);
  const int first_block = first_key / kTiling.keys;
  const auto blocks = static_cast<unsigned>(last_key / kTiling.keys + 1 - first_block);
  const auto start_of = [&](unsigned part) {
    return first_block + static_cast<int>(blocks * part / sequence.splits);
  };
  work.blocks = {.first = start_of(split), .last = start_of(split + 1) - 1};
  if (work.blocks.last < work.blocks.first) {
    // A split with no block of its own gets one whose keys are all masked.
    work.blocks.last = work.blocks.first;
    work.bounds.keys = 0;
  }
#pragma unroll
  for (int tile = 0; tile < kTiling.tiles; ++tile) {
    const int first = cuda::ceil_div(work.bounds.first_key(work.last_token[tile]), kTiling.keys);
    const int end = (work.bounds.last_key(work.first_token[tile]) + 1) / kTiling.keys;
    work.unmasked[tile] = {first, static_cast<unsigned>(std::max(end - first, 0))};
  }

  work.queries = sequence.queries;
  work.sequence = found.index;
  work.batch = batch.given.query_offsets == nullptr ? found.index : 0;
  work.first_query = sequence.first_query;
  work.first_key = sequence.first_key;
  work.splits = sequence.splits;
  work.first_partial = sequence.first_partial + split;
  work.is_sole_reader = along_queries == 1 && slices == 1;
  work.is_faulty = sequence.is_faulty;
  return work;
}

}  // namespace fmha::detail
