#pragma once

#include <cstddef>
#include <cstdint>

#include "problem/divisor.hpp"
#include "problem/problem.hpp"

// How the general kernel cuts a batch into units of work.
namespace fmha::detail {

inline constexpr int kMaxSplits = 128;

/// A *box* fills one query tile with some tokens of some of the heads that share a KV head.
struct Packing {
  int group;  // Those heads.
  Divisor heads;
  int tokens;
  Divisor boxes_per_group;
};

/// A sequence, with lengths that can be trusted.
struct Sequence {
  int first_query;  // Within its entry of q's batch.
  int queries;
  int first_key;
  int keys;
  int splits;
  // Sums over the sequences before it. A row is one head of one token, and only split ones count.
  int first_unit;
  int first_row;
  int first_part;
};

/// One row's result for one split. Its log2 of the sum of weights is anchor * scale + rest, in two
/// terms so that huge scores cost no precision.
struct PartTotal {
  float anchor;
  float rest;
};

/// What the CTAs of a call share; meeting.cuh explains it.
struct Meeting {
  std::uint64_t claimed;
  std::uint64_t opened;
  std::uint64_t attendance;
  int early_leavers;
  int units_taken;
};

struct Batch {
  Tiling tiling;
  Packing packing;
  int units_per_tile_group;  // KV heads times slices of V.
  Sequences given;           // With its count and stride filled in.
  int key_capacity;          // Of one sequence, or of all if they are packed.

  int most_splits;
  int target_units;  // 0 if the caller has chosen the splits.
  // Bounds, or for a uniform batch the very numbers.
  int most_units;
  int most_parts;

  /// Each sequence of a uniform batch. Its sums are those of one sequence.
  Sequence uniform;

  // In the workspace. After the caller's sequences come the tokens before and after them, and then
  // the sums over all.
  static constexpr int kExtraSequences = 3;
  Sequence* planned;
  Meeting* meeting;  // Null if nothing is planned or split.
  PartTotal* part_totals;
  float* part_outputs;

  [[nodiscard]] TCGEN05_HOST_DEVICE int last_entry() const {
    return static_cast<int>(given.count) + kExtraSequences - 1;
  }

  /// A unit has as many boxes as a CTA has query tiles.
  [[nodiscard]] TCGEN05_HOST_DEVICE int tile_groups(int queries) const {
    return divide_up(divide_up(queries, packing.tokens) * packing.boxes_per_group.value(),
                     tiling.tiles);
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE int unsplit_units(int queries) const {
    return tile_groups(queries) * units_per_tile_group;
  }

  /// The key blocks that its last query sees.
  [[nodiscard]] TCGEN05_HOST_DEVICE int blocks(const Sequence& sequence,
                                               const Masking& masking) const {
    const Band band = masking.band(sequence.queries, sequence.keys);
    return most(divide_up(band.keys - band.first_key(sequence.queries - 1), tiling.keys), 1);
  }

  /// Rounds down, so that the units of split sequences never exceed `target_units`.
  [[nodiscard]] TCGEN05_HOST_DEVICE int splits(int own_blocks, std::int64_t all_blocks) const {
    constexpr int kFewestBlocks = 4;  // Fewer would not pay for a unit's start and its part.
    if (target_units == 0) return least(most_splits, own_blocks);
    const auto fair =
        least<std::int64_t>(std::int64_t{own_blocks} * target_units / all_blocks, most_splits);
    return most(least(static_cast<int>(fair), own_blocks / kFewestBlocks), 1);
  }
};

inline bool is_uniform(const Sequences& sequences) {
  return sequences.query_offsets == nullptr && sequences.key_offsets == nullptr &&
         sequences.key_lengths == nullptr;
}

/// Fills in all but the workspace. Fails if the units or the parts are more than an int can count.
Status describe_batch(const Arguments& arguments, const Problem& problem, const Tiling& tiling,
                      int sms, bool may_split, Batch& batch);

/// Points the batch into a workspace, which may be null, and returns the bytes that it takes.
std::size_t place_in_workspace(Batch& batch, const Problem& problem, void* workspace);

}  // namespace fmha::detail
