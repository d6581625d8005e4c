#pragma once

#include <tcgen05/threads.cuh>

#include "schedule/batch.hpp"

// From the index of a unit of work, or of a split row, to its place in the batch.
namespace fmha::detail {

struct Found {
  int index;
  Sequence sequence;
};

/// The sequence into which a running sum falls, or one without queries if it lies beyond them all.
/// Called by a whole warp, whose lanes each probe a place.
template <int Sequence::* kSum>
TCGEN05_DEVICE Found find_sequence(const Batch& batch, int value) {
  if (batch.planned == nullptr) {
    Found found{.index = value / (batch.uniform.*kSum), .sequence = batch.uniform};
    if (found.index >= batch.given.count) found.sequence.queries = 0;
    found.sequence.first_unit *= found.index;
    found.sequence.first_row *= found.index;
    found.sequence.first_part *= found.index;
    return found;
  }
  int first = 0;
  for (int count = batch.last_entry() + 1; count > 1;) {
    const int step = divide_up(count, tcgen05::kWarpThreads);
    const int probe = tcgen05::lane_index() * step;
    const int skipped =
        (__popc(__ballot_sync(~0U, probe < count && batch.planned[first + probe].*kSum <= value)) -
         1) *
        step;
    first += skipped;
    count = least(step, count - skipped);
  }
  return {.index = first, .sequence = batch.planned[first]};
}

/// Some boxes of one sequence and KV head, against some of its key blocks and one slice of V. It
/// has at least one block, so that every role goes through the same handshakes even if no key is
/// visible.
struct Unit {
  static constexpr int kMaxTiles = 2;

  int queries;  // Of the sequence. 0 marks the end of a CTA's work.
  Band band;
  int first_block;
  int last_block;
  int first_value;
  int kv_head;
  int first_token[kMaxTiles];
  int first_member[kMaxTiles];  // Of the KV head's group.

  int sequence;
  int batch;  // Of q.
  int first_query;
  int first_key;
  int splits;
  int first_part;       // Of this split.
  bool is_sole_reader;  // Of its keys and values.
};

/// Within a sequence a few streams (KV heads, or slices of one) go abreast, longest unit first. So
/// neighbours share their keys, and the sequence ends on many short units.
template <Tiling kTiling>
TCGEN05_DEVICE Unit make_unit(const Batch& batch, const Problem& problem, const Found& found,
                              int index) {
  static_assert(kTiling.tiles <= Unit::kMaxTiles);
  constexpr int kMostAbreast = 8;
  const Sequence& sequence = found.sequence;
  const Packing& packing = batch.packing;
  auto rest = static_cast<unsigned>(index - sequence.first_unit);
  const auto take = [&](unsigned count) {
    const unsigned digit = rest % count;
    rest /= count;
    return static_cast<int>(digit);
  };
  const int groups = batch.tile_groups(sequence.queries);
  const int streams = batch.units_per_tile_group;
  const int abreast = least(streams & -streams, kMostAbreast);
  const int neighbour = take(abreast);
  const int first_box = (groups - 1 - take(groups)) * kTiling.tiles;
  const int stream = take(streams / abreast) * abreast + neighbour;
  const int slices = divide_up(problem.value_dim, kTiling.value_slice);

  Unit unit{};
  unit.first_value = stream % slices * kTiling.value_slice;
  unit.kv_head = stream / slices;
  const auto split = static_cast<int>(rest);
#pragma unroll
  for (int tile = 0; tile < kTiling.tiles; ++tile) {
    const auto [token_block, part_of_group] = packing.boxes_per_group.divide(first_box + tile);
    unit.first_token[tile] = token_block * packing.tokens;
    unit.first_member[tile] = part_of_group * packing.heads.value();
  }

  unit.band = problem.masking.band(sequence.queries, sequence.keys);
  const int end_token =
      least(unit.first_token[kTiling.tiles - 1] + packing.tokens, sequence.queries);
  const int first_key = unit.band.first_key(unit.first_token[0]);
  const int first_block = first_key / kTiling.keys;
  const auto blocks = static_cast<unsigned>(
      most(unit.band.last_key(end_token - 1), first_key) / kTiling.keys + 1 - first_block);
  const auto start_of = [&](unsigned part) {
    return first_block + static_cast<int>(blocks * part / sequence.splits);
  };
  unit.first_block = start_of(split);
  unit.last_block = start_of(split + 1) - 1;
  if (unit.last_block < unit.first_block) {
    unit.last_block = unit.first_block;
    unit.band.keys = 0;
  }

  unit.queries = sequence.queries;
  unit.sequence = found.index;
  unit.batch = batch.given.query_offsets == nullptr ? found.index : 0;
  unit.first_query = sequence.first_query;
  unit.first_key = sequence.first_key;
  unit.splits = sequence.splits;
  unit.first_part = sequence.first_part + split;
  unit.is_sole_reader = groups == 1 && slices == 1;
  return unit;
}

}  // namespace fmha::detail
