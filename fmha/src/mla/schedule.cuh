#pragma once

#include <algorithm>
#include <climits>

#include <tcgen05/launch.cuh>
#include <tcgen05/threads.cuh>

#include "mla/problem.hpp"

// Which blocks of which items a CTA takes.
namespace fmha::detail::mla {

TCGEN05_DEVICE int own_share(const Schedule& schedule) {
  return schedule.row_tiles.divide(static_cast<int>(blockIdx.x)).quotient;
}

/// The first of this CTA's rows in each item.
TCGEN05_DEVICE int first_row(const Schedule& schedule) {
  return schedule.row_tiles.divide(static_cast<int>(blockIdx.x)).remainder * kTileRows;
}

TCGEN05_DEVICE const std::int32_t* of_item(const Problem& problem,
                                           const fmha::mla::PerQuery& integers, int item) {
  const auto [batch, token] = problem.items_per_batch.divide(item);
  // Unsigned products take fewer instructions.
  const auto times = [](unsigned index, std::uint64_t stride) { return index * stride; };
  return integers.data + times(batch, integers.batch_stride) + times(token, integers.seq_stride);
}

TCGEN05_DEVICE int blocks_of(int keys) {
  return static_cast<int>((static_cast<unsigned>(keys) + kBlockKeys - 1) / kBlockKeys);
}

/// How many keys an item has in each source. The second's begin with a new block.
struct ItemKeys {
  int first;  // kBadLength if either length is out of range. The item then has no keys.
  int second;

  static constexpr int kBadLength = -1;

  TCGEN05_DEVICE static ItemKeys read(const Problem& problem, int item) {
    const auto length = [&](const KeySource& source) {
      return source.lengths.data == nullptr ? source.width
                                            : *of_item(problem, source.lengths, item);
    };
    const ItemKeys keys{length(problem.sources[0]), length(problem.sources[1])};
    const bool is_good = keys.first >= 0 && keys.first <= problem.sources[0].width &&
                         keys.second >= 0 && keys.second <= problem.sources[1].width;
    return is_good ? keys : ItemKeys{kBadLength, 0};
  }

  /// There is always one, so that an item with no keys takes the same way as the others.
  [[nodiscard]] TCGEN05_DEVICE int blocks() const {
    return std::max(blocks_of(first) + blocks_of(second), 1);
  }
};

struct Position {
  int item;
  int block;
};

/// A CTA's share, in shared memory: the blocks from `begin` up to `end`.
struct Share {
  Position begin;
  Position end;

  [[nodiscard]] TCGEN05_DEVICE bool is_empty() const {
    return begin.item > end.item || (begin.item == end.item && begin.block >= end.block);
  }
};

/// Finds the CTA's share. Every CTA adds up all the items' costs for itself, which takes less time
/// than to hear of the result from another.
template <int kThreads>
struct Planner {
  static constexpr int kWarps = kThreads / tcgen05::kWarpThreads;

  Share share;
  int warp_costs[kWarps];

  /// What a thread has found for Schedule::splits, if anything.
  struct Report {
    int index = -1;
    Split split{};

    /// After wait_for_previous_kernel().
    TCGEN05_DEVICE void write(const Schedule& schedule) const {
      if (index >= 0 && first_row(schedule) == 0) schedule.splits[index] = split;
    }
  };

  /// Called by the whole CTA, which then needs a barrier before it reads `share`. Unless it has
  /// lengths to read, it runs beside the previous kernel.
  [[nodiscard]] TCGEN05_DEVICE Report plan(const Params& params) {
    const auto& [problem, schedule] = params;
    const int own = own_share(schedule);
    if (threadIdx.x == 0) {
      const int first = schedule.splits_items ? problem.items : own;
      share = Share{.begin = {first, 0}, .end = {problem.items, 0}};
    }
    if (!schedule.splits_items) return {};
    if (problem.has_lengths()) tcgen05::griddep_wait();

    const int each = (problem.items + kThreads - 1) / kThreads;
    const int first = static_cast<int>(threadIdx.x) * each;
    const int last = std::min(first + each, problem.items);
    const auto cost_of = [&](int item) {
      return schedule.tile_cost + ItemKeys::read(problem, item).blocks();
    };
    int cost = 0;
#pragma unroll 1
    for (int item = first; item < last; ++item) cost += cost_of(item);
    int total = 0;
    int start = scan(cost, total);

    const int length = schedule.shares.divide(total + schedule.shares.value() - 1).quotient;
    const int begin = own * length;
    const int end = begin + length;
    Report report;
    // No item holds the end of the last shares, so their entries say that nothing is split there.
    if (!schedule.lists_items && threadIdx.x == 0 && end >= total) report.index = own;
    if (start > end || start + cost <= begin) return report;
    // An item's own cost comes before its blocks. A cut there leaves the item whole.
#pragma unroll 1
    for (int item = first; item < last; ++item) {
      const int blocks_start = start + schedule.tile_cost;
      const int next = start + (each == 1 ? cost : cost_of(item));
      const bool begins_here = begin <= blocks_start && blocks_start < end;
      const bool holds_end = start <= end && end < next;
      if (start <= begin && begin < next) share.begin = {item, std::max(begin - blocks_start, 0)};
      if (holds_end) share.end = {item, std::max(end - blocks_start, 0)};
      // A thread has only one item if they are listed.
      if (schedule.lists_items ? begins_here : holds_end) {
        const int last_share = static_cast<int>(static_cast<unsigned>(next - 1) / length);
        report = {.index = schedule.lists_items ? item : own,
                  .split = {item, own, begins_here ? last_share - own + 1 : 0}};
      }
      start = next;
    }
    return report;
  }

 private:
  // The sum over the earlier threads, and that over all.
  TCGEN05_DEVICE int scan(int cost, int& total) {
    const int lane = tcgen05::lane_index();
    int sum = cost;
#pragma unroll
    for (int distance = 1; distance < tcgen05::kWarpThreads; distance *= 2) {
      const int earlier = __shfl_up_sync(~0U, sum, distance);
      if (lane >= distance) sum += earlier;
    }
    const int own = tcgen05::warp_index();
    if (lane == tcgen05::kWarpThreads - 1) warp_costs[own] = sum;
    __syncthreads();
    const int warp_cost = lane < kWarps ? warp_costs[lane] : 0;
    total = __reduce_add_sync(~0U, warp_cost);
    return __reduce_add_sync(~0U, lane < own ? warp_cost : 0) + sum - cost;
  }
};

/// The blocks of one item that a CTA sums in one accumulator, and where the result goes. A *piece*
/// is what a share has of an item, and has a tile for each of its segments.
struct Tile {
  /// The item began in another share. It says which of the CTA's two partials is the item's.
  static constexpr unsigned kBeganEarlier = 1;
  /// That partial holds earlier segments, which must be added.
  static constexpr unsigned kResumes = 2;
  /// The result goes there too, and not to the output.
  static constexpr unsigned kIsPartial = 4;
  static constexpr unsigned kEndsPiece = 8;
  static constexpr unsigned kEndsShare = 16;

  int item;
  unsigned flags;

  [[nodiscard]] TCGEN05_DEVICE bool has(unsigned flag) const { return (flags & flag) != 0; }
};

/// Shows the compiler that a value is the same in every lane. It then costs no ordinary register,
/// and branches on it keep the warp together. Called by a whole warp.
TCGEN05_DEVICE int uniform(int value) { return __shfl_sync(~0U, value, 0); }
TCGEN05_DEVICE Tile uniform(Tile tile) {
  return {uniform(tile.item), __shfl_sync(~0U, tile.flags, 0)};
}

/// What is known of a block before its keys are looked up.
struct alignas(16) BlockPlace {
  Tile tile;
  int keys_left;    // The item's keys in the block's source, from the block's first on.
  int blocks_left;  // In the tile, with this one.

  [[nodiscard]] TCGEN05_DEVICE bool ends_tile() const { return blocks_left == 1; }
  [[nodiscard]] TCGEN05_DEVICE bool ends_share() const {
    return ends_tile() && tile.has(Tile::kEndsShare);
  }
};

/// Goes through the blocks of a share that is not empty. A whole warp makes each call.
class BlockWalk {
 public:
  /// It stands before the first block.
  TCGEN05_DEVICE BlockWalk(const Params& params, const Share& share)
      : params_(params),
        share_(share),
        place_{.tile = {uniform(share.begin.item), 0}, .keys_left = 0, .blocks_left = 1},
        run_end_(uniform(share.begin.block)) {}

  [[nodiscard]] TCGEN05_DEVICE const BlockPlace& place() const { return place_; }
  /// The index of the block's KeySource.
  [[nodiscard]] TCGEN05_DEVICE int source() const { return source_; }
  /// The block's first key, among the item's in that source.
  [[nodiscard]] TCGEN05_DEVICE int first_key() const { return first_key_; }
  /// The item's list, or its row of pages, in that source.
  [[nodiscard]] TCGEN05_DEVICE const std::int32_t* entries() const { return entries_; }
  [[nodiscard]] TCGEN05_DEVICE bool has_bad_length() const { return place_.keys_left < 0; }

  /// Not from the block that ends the share.
  TCGEN05_DEVICE void advance() {
    first_key_ += kBlockKeys;
    place_.keys_left -= kBlockKeys;
    if (--place_.blocks_left == 0 || place_.keys_left <= 0) [[unlikely]]
      begin_run();
  }

 private:
  // A run is what a tile has of one source.
  TCGEN05_DEVICE void begin_run() {
    const auto& [problem, schedule] = params_;
    Tile& tile = place_.tile;
    const int item_step = schedule.splits_items ? 1 : schedule.shares.value();
    const bool begins_item = place_.blocks_left == 0 && tile.has(Tile::kEndsPiece);
    if (begins_item) tile.item += item_step;
    const int block = begins_item ? 0 : run_end_;
    const ItemKeys read = ItemKeys::read(problem, tile.item);
    const ItemKeys keys{uniform(read.first), uniform(read.second)};

    if (place_.blocks_left == 0) {
      const Share rest{.begin = {tile.item + item_step, 0},
                       .end = {uniform(share_.end.item), uniform(share_.end.block)}};
      const int piece_end = tile.item == rest.end.item ? rest.end.block : keys.blocks();
      const int tile_end = std::min(piece_end, block + schedule.segment_blocks);
      // Only the walk's start has no flags: a tile is partial, or else ends its piece.
      const bool resumes = !begins_item && tile.flags != 0;
      const bool began_earlier = resumes ? tile.has(Tile::kBeganEarlier) : block > 0;
      const unsigned ends = Tile::kEndsPiece | (rest.is_empty() ? Tile::kEndsShare : 0);
      tile.flags = (began_earlier ? Tile::kBeganEarlier : 0) | (resumes ? Tile::kResumes : 0) |
                   (began_earlier || tile_end < keys.blocks() ? Tile::kIsPartial : 0) |
                   (tile_end == piece_end ? ends : 0);
      place_.blocks_left = tile_end - block;
    }
    source_ = keys.second > 0 && block >= blocks_of(keys.first) ? 1 : 0;
    first_key_ = (block - source_ * blocks_of(keys.first)) * kBlockKeys;
    place_.keys_left = (source_ == 0 ? keys.first : keys.second) - first_key_;
    entries_ = of_item(problem, problem.sources[source_].entries, tile.item);
    run_end_ = block + std::min(place_.blocks_left, blocks_of(place_.keys_left));
  }

  const Params& params_;
  const Share& share_;
  BlockPlace place_;
  int run_end_;  // The next run's first block, unless that begins an item.
  int source_ = 0;
  int first_key_ = 0;
  const std::int32_t* entries_ = nullptr;
};

}  // namespace fmha::detail::mla
