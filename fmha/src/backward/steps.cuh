#pragma once

#include <cuda/cmath>

#include "backward/pass.hpp"
#include "schedule/visible_blocks.cuh"

// Which streamed blocks a stationary tile meets, and what each meeting needs.
namespace fmha::detail::backward {

/// A stationary tile of one head.
struct WorkTile : Tile {
  int id;  // Counts the tiles of all heads.
  int head;
  int split;
  bool is_reversed;  // It follows the tile after it, and takes the queries from the first on.
  bool has_steps;

  [[nodiscard]] TCGEN05_DEVICE int first_row() const { return index * kTileRows; }
};

TCGEN05_DEVICE WorkTile work_tile(const Side& side, int id, int split = 0) {
  return {side.tiles[id % side.tile_count], id, id / side.tile_count, split, false, false};
}

/// Within a section the longest causal tiles come first, so that the CTAs end together.
///
/// But in the fused pass each tile waits for the one before at every block, and short tiles would
/// do little else. A reversed sequence has its shortest tile first, and each begins at its own
/// diagonal, which keeps it two blocks behind the one before. Only the last few are left as they
/// are.
template <bool kByKeys>
TCGEN05_DEVICE WorkTile work_tile(const PassParams& params, int ticket) {
  const Side& side = kByKeys ? params.problem.keys : params.problem.queries;
  const int split = ticket % params.splits;
  int whole = ticket / params.splits;
  if (const int* listed = params.problem.lists[static_cast<int>(params.launch)].ids)
    return work_tile(side, listed[whole], split);

  const auto [tiles, section, odd, first_tail_tile] = params.order;
  const bool is_in_last_section = whole >= side.tile_count * side.heads - section * tiles;
  const bool is_odd = whole < odd * tiles;
  const int streams = is_odd ? odd : section;
  whole -= is_odd ? 0 : odd * tiles;
  const int stream = (is_odd ? 0 : odd) + whole / streams / tiles * streams + whole % streams;
  const int tile = kByKeys ? whole / streams % tiles : tiles - 1 - whole / streams % tiles;
  const int id = stream % side.heads * side.tile_count + stream / side.heads * tiles + tile;
  WorkTile work = work_tile(side, id, split);
  if (!kByKeys || first_tail_tile < 0) return work;
  const int later = cuda::ceil_div(work.keys.length, kTileRows) - 1 - work.index;
  if (later < 0 || (is_in_last_section && tile + later >= first_tail_tile)) return work;
  work = work_tile(side, id - work.index + later, split);
  work.is_reversed = true;
  return work;
}

TCGEN05_DEVICE void add_to_list(const Problem& problem, Launch launch, int id) {
  const TileList& list = problem.lists[static_cast<int>(launch)];
  if (atomicExch(&list.is_listed[id], 1) == 0)
    list.ids[atomicAdd(&problem.control->listed[static_cast<int>(launch)], 1)] = id;
}

enum class StepKind : unsigned {  // NOLINT(performance-enum-size): it shares a word
  plain,                          // Every query sees every key.
  masked,                         // The rows' ranges of keys say which.
  featured,                       // It needs features.cuh.
  hidden
};

/// Shared memory has little room left at a width of 256, so this is packed.
struct alignas(8) Step {
  int first;      // Its first streamed row, within the sequence.
  int head : 27;  // Of q.
  StepKind kind : 2;
  bool has_huge_rows : 1;
  bool needs_scrubbing : 1;
  bool is_last : 1;
};

/// Some steps of one work tile. One without any ends the kernel.
struct StepList {
  Step steps[tcgen05::kWarpThreads];
  int count;
  Span span;    // Of the streamed rows.
  int kv_head;  // If those are keys.
  int tile;     // The stationary one, within its sequence.
  bool is_reversed;
};

/// Finds a work tile's steps of `kRows` streamed rows. A whole warp makes each call.
template <bool kByKeys, int kRows>
class Steps {
 public:
  TCGEN05_DEVICE Steps(const PassParams& params, const WorkTile& work)
      : problem_(params.problem), work_(work), splits_(params.splits) {
    const KeyRange rows = kByKeys ? queries_of_tile() : summary(work.head, work.first_row()).any;
    if (rows.begin >= rows.end) return;
    const int first = rows.begin / kRows;
    const int end = cuda::ceil_div(rows.end, kRows);
    start_ = kByKeys && !work.is_reversed ? end - 1 : first;
    next_ = work.split;
    end_ = (end - first) * (kByKeys ? problem_.group() : 1);
  }

  /// Gives each lane a candidate, and returns the lanes whose own is not hidden: 0 after the last.
  TCGEN05_DEVICE unsigned next(Step& own) {
    unsigned lanes = 0;
    for (; lanes == 0 && next_ < end_; next_ += tcgen05::kWarpThreads * splits_) {
      const int candidate = next_ + tcgen05::lane_index() * splits_;
      own = candidate < end_ ? classify(candidate) : Step{.kind = StepKind::hidden};
      lanes = __ballot_sync(~0U, own.kind != StepKind::hidden);
    }
    return lanes;
  }

 private:
  static constexpr int kQueries = kByKeys ? kRows : kTileRows;
  static constexpr int kKeys = kByKeys ? kTileRows : kRows;

  // The queries that the mask and the window let see a key of the tile.
  [[nodiscard]] TCGEN05_DEVICE KeyRange queries_of_tile() const {
    const MaskBounds bounds = problem_.mask.bounds(work_.queries.length, work_.keys.length);
    const int end_key = min(work_.first_row() + kTileRows, bounds.keys);
    if (end_key <= work_.first_row()) return {0, 0};
    return {max(work_.first_row() - bounds.last_offset, 0),
            min(end_key - bounds.first_offset, work_.queries.length)};
  }

  [[nodiscard]] TCGEN05_DEVICE BlockSummary summary(int head, int first_query) const {
    const BlockSummary* blocks =
        problem_.summaries + problem_.queries.block(work_.queries, head, first_query / kBlockRows);
    const BlockSummary a = blocks[0];
    const BlockSummary b = blocks[kQueries / kBlockRows - 1];
    return {.any = {min(a.any.begin, b.any.begin), max(a.any.end, b.any.end)},
            .all = {max(a.all.begin, b.all.begin), min(a.all.end, b.all.end)},
            .has_huge_rows = a.has_huge_rows || b.has_huge_rows,
            .needs_scrubbing = a.needs_scrubbing || b.needs_scrubbing};
  }

  // Queries go from the last to the first, each for all its heads. Under a causal mask every tile
  // then takes the same ones in the same order, so it finds them in L2, and its turn at dQ has
  // come.
  [[nodiscard]] TCGEN05_DEVICE Step classify(int candidate) const {
    Step step{.first = (start_ + candidate) * kRows, .head = work_.head, .kind = StepKind::hidden};
    if constexpr (kByKeys) {
      step.first = (start_ + candidate / problem_.group() * (work_.is_reversed ? 1 : -1)) * kRows;
      step.head = work_.head * problem_.group() + candidate % problem_.group();
    }
    const int first_query = kByKeys ? step.first : work_.first_row();
    const int first_key = kByKeys ? work_.first_row() : step.first;
    const BlockSummary rows = summary(step.head, first_query);
    const KeyRange seen{max(first_key, rows.any.begin), min(first_key + kKeys, rows.any.end)};
    if (seen.begin >= seen.end) return step;

    step.has_huge_rows = rows.has_huge_rows;
    bool is_featured = problem_.has_features_everywhere || rows.has_huge_rows;
    if (problem_.masks.blocks.is_given()) {
      const RowBox box{.first = {.batch = work_.queries.batch,
                                 .token = work_.queries.first + first_query,
                                 .head = step.head},
                       .tokens = min(kQueries, work_.queries.length - first_query),
                       .heads = 1};
      const BlockStates states = states_of(problem_.masks, box, seen);
      if (!states.is_seen) return step;
      is_featured |= !states.is_whole;
    }
    const bool is_whole = rows.all.begin <= first_key && first_key + kKeys <= rows.all.end;
    step.kind = is_featured ? StepKind::featured : (is_whole ? StepKind::plain : StepKind::masked);
    if constexpr (kByKeys) {
      step.needs_scrubbing = rows.needs_scrubbing;
    } else {
      const bool* flags =
          problem_.keys_need_scrubbing +
          problem_.keys.block(work_.keys, step.head / problem_.group(), first_key / kBlockRows);
      step.needs_scrubbing = flags[0] || flags[kRows / kBlockRows - 1];
    }
    return step;
  }

  const Problem& problem_;
  const WorkTile& work_;
  int splits_;     // They take the candidates in turn.
  int start_ = 0;  // The first candidate's place among the sequence's steps.
  int next_ = 0;
  int end_ = 0;
};

}  // namespace fmha::detail::backward
