#pragma once

#include <bit>

#include "problem/call.hpp"
#include "problem/config.cuh"
#include "problem/launch.cuh"
#include "problem/rows.hpp"
#include "schedule/static_schedule.hpp"

namespace fmha::detail {

/// The scheduler for sequences of one length, which the host knows. A query tile is consecutive
/// tokens of one head, and everything follows by arithmetic. kernel/concepts.cuh explains the
/// members.
template <class Config>
class StaticScheduler {
 public:
  static constexpr int kThreads = 1;
  static constexpr int kRegisters = 24;

  struct Storage {
    TCGEN05_DEVICE void init(int /*readers*/) {}
  };

  class WorkTile {
   public:
    static constexpr bool kIsRagged = false;
    static constexpr bool kTakesMaskArrays = false;

    TCGEN05_DEVICE WorkTile(const Problem& problem, const DenseTile& tile)
        : problem_(&problem), tile_(tile) {}

    [[nodiscard]] TCGEN05_DEVICE KeyBlocks blocks() const { return tile_.blocks; }
    [[nodiscard]] TCGEN05_DEVICE int key_block(int block) const { return block; }
    [[nodiscard]] TCGEN05_DEVICE MaskBounds bounds() const { return problem_->bounds; }
    [[nodiscard]] TCGEN05_DEVICE int sequence() const { return tile_.batch; }
    [[nodiscard]] TCGEN05_DEVICE int kv_head() const { return tile_.kv_head; }
    [[nodiscard]] TCGEN05_DEVICE int first_value() const { return Config::first_column(); }
    [[nodiscard]] TCGEN05_DEVICE bool is_split() const { return false; }
    [[nodiscard]] TCGEN05_DEVICE bool should_have_keys(int token) const {
      return bounds().sees_keys(token);
    }

    [[nodiscard]] TCGEN05_DEVICE int first_token(int tile) const {
      return tile_.first_token +
             (Config::pair_rank() * Config::kQueryTiles + tile) * Config::kTileRows;
    }
    [[nodiscard]] TCGEN05_DEVICE int last_token(int tile) const {
      return first_token(tile) + Config::kTileRows - 1;
    }
    [[nodiscard]] TCGEN05_DEVICE bool needs_mask(int tile, int block) const {
      // The blocks that every row sees whole. A shift rounds down below zero too.
      const int end = (bounds().last_key(first_token(tile)) + 1) >> kLog2KeyTile;
      const int begin =
          (last_token(tile) + bounds().first_offset + Config::kKeyTile - 1) >> kLog2KeyTile;
      return block >= end || block < begin;
    }
    [[nodiscard]] TCGEN05_DEVICE QueryRow row(int tile, int index) const {
      const int token = first_token(tile) + index;
      return {.token = token, .head = tile_.head, .exists = token < problem_->queries};
    }
    [[nodiscard]] TCGEN05_DEVICE TensorRow in_tensor(QueryRow row) const {
      return {.batch = tile_.batch, .token = row.token, .head = row.head};
    }

   private:
    static constexpr int kLog2KeyTile = std::countr_zero(unsigned{Config::kKeyTile});
    static_assert(1 << kLog2KeyTile == Config::kKeyTile);

    const Problem* problem_;
    DenseTile tile_;
  };

  /// It holds only a position, so that ptxas can work a tile out in the shadow of the next step.
  class Cursor {
   public:
    TCGEN05_DEVICE Cursor(const StaticScheduler& scheduler, const Problem& problem,
                          Storage& /*storage*/)
        : schedule_(scheduler.schedule_), problem_(problem), at_{.rank = Config::cluster_index()} {}

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return schedule_.has(at_); }
    [[nodiscard]] TCGEN05_DEVICE bool has_next() const {
      return schedule_.has(schedule_.after(at_)) || continues();
    }
    TCGEN05_DEVICE WorkTile operator*() const {
      DenseTile tile = schedule_.template tile<Config::kTiling>(at_, problem_);
      tile.blocks = tile.blocks.template segment<Config::kSegmentBlocks>(segment_);
      return {problem_, tile};
    }
    TCGEN05_DEVICE void operator++() {
      segment_ = continues() ? segment_ + 1 : 0;
      if (segment_ == 0) at_ = schedule_.after(at_);
    }
    TCGEN05_DEVICE void report_loading(const KeyBlocks& /*blocks*/, int /*block*/) const {}

   private:
    [[nodiscard]] TCGEN05_DEVICE bool continues() const {
      return problem_.bounds.keys > Config::kSegmentBlocks * Config::kKeyTile &&
             (**this).blocks().continues();
    }

    const StaticSchedule& schedule_;
    const Problem& problem_;
    StaticSchedule::Position at_;
    int segment_ = 0;
  };

  Status plan(const Call& call, WorkspaceArena& /*workspace*/) {
    return schedule_.plan(call.problem, Config::kTiling, call.device.sms);
  }
  Status prepare(const Call& /*call*/) { return {}; }
  [[nodiscard]] int clusters() const { return schedule_.ctas(); }

  [[nodiscard]] TCGEN05_HOST_DEVICE QueryBox query_box() const {
    return {.heads = 1, .tokens = Config::kTileRows};
  }

  TCGEN05_DEVICE void set_up(const Problem& /*problem*/, Storage& /*storage*/) const {}

  TCGEN05_DEVICE void run(const Problem& problem, Storage& storage, const auto& start) const {
    wait_for_previous_kernel();
    for (Cursor cursor(*this, problem, storage); cursor.valid(); ++cursor) start(*cursor);
  }

 protected:
  [[nodiscard]] DenseTile first_tile(int cluster, const Problem& problem) const {
    return schedule_.template tile<Config::kTiling>({.rank = cluster}, problem);
  }

 private:
  StaticSchedule schedule_;
};

}  // namespace fmha::detail
