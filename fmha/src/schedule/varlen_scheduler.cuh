#pragma once

#include <tcgen05/ring.cuh>

#include "problem/config.cuh"
#include "problem/launch.cuh"
#include "schedule/bias_blocks.hpp"
#include "schedule/cluster_broadcast.cuh"
#include "schedule/grid_sync.cuh"
#include "schedule/planner.cuh"
#include "schedule/varlen_work_tile.cuh"

namespace fmha::detail {

/// The scheduler for lengths on the device, packed GQA and splits. One warp finds each work tile,
/// and puts it in a queue in shared memory for the other roles. kernel/concepts.cuh explains the
/// members.
template <class Config>
class VarlenScheduler {
  static constexpr int kQueueDepth = 4;
  using QueueCursor = tcgen05::RingCursor<kQueueDepth>;

 public:
  static constexpr int kThreads = tcgen05::kWarpThreads;
  static constexpr int kRegisters = 40;
  using WorkTile = VarlenWorkTile<Config>;

  struct Storage {
    QueuedTile queue[kQueueDepth];
    tcgen05::Ring<kQueueDepth> ring;
    /// K's loader nears the end of a work tile. A CTA takes its next ticket no sooner, so that the
    /// work goes to whichever CTA is free first.
    tcgen05::Mbarrier next_is_due;
    ClusterBroadcast broadcast;
    Planner<Config::kThreads> planner;

    TCGEN05_DEVICE void init(int readers) {
      ring.init(1, readers);
      next_is_due.init(1);
      if constexpr (Config::kCtas > 1) broadcast.init();
    }
  };

  class Cursor {
   public:
    TCGEN05_DEVICE Cursor(const VarlenScheduler& scheduler, const Problem& /*problem*/,
                          Storage& storage)
        : scheduler_(scheduler), storage_(storage) {
      storage_.ring.wait_full(at_);
    }

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return is_work(at_); }
    [[nodiscard]] TCGEN05_DEVICE bool has_next() const {
      QueueCursor next = at_;
      storage_.ring.wait_full(++next);
      return __all_sync(~0U, is_work(next)) != 0;  // The vote shows ptxas that it is uniform.
    }
    TCGEN05_DEVICE WorkTile operator*() const {
      return {scheduler_.batch_, storage_.queue[at_.stage()]};
    }
    TCGEN05_DEVICE void operator++() {
      // The previous slot is a lap less one ahead, which spares a register to remember it.
      QueueCursor previous = at_;
      for (int i = 1; i < kQueueDepth; ++i) ++previous;
      storage_.ring.empty(previous).arrive_if(has_previous_);
      has_previous_ = true;
      storage_.ring.wait_full(++at_);
    }

    TCGEN05_DEVICE void report_loading(const KeyBlocks& blocks, int block) const {
      constexpr int kBlocksOfNotice = 3;
      storage_.next_is_due.arrive_if(block == min(blocks.first + kBlocksOfNotice, blocks.last) &&
                                     scheduler_.takes_tickets_ && tcgen05::lane_index() == 0);
    }

   private:
    [[nodiscard]] TCGEN05_DEVICE bool is_work(QueueCursor at) const {
      return storage_.queue[at.stage()].tile.queries > 0;
    }

    const VarlenScheduler& scheduler_;
    Storage& storage_;
    QueueCursor at_;
    bool has_previous_ = false;
  };

  Status plan(const Call& call, WorkspaceArena& workspace) {
    const Arguments& arguments = call.arguments;
    const bool needs_plan = !is_uniform(arguments.sequences);
    const bool may_split =
        !arguments.batch_invariant && (call.has_workspace || arguments.splits || needs_plan);
    clusters_ = std::max(call.device.sms * Config::kTiling.ctas_per_sm / Config::kCtas, 1);
    if (Status status =
            describe_batch(arguments, call.problem, Config::kTiling, clusters_, may_split, batch_);
        !status.ok())
      return status;
    clusters_ = std::min(clusters_, batch_.max_work_tiles);
    batch_.masks = make_mask_arrays(arguments.masks);
    bias_blocks_.plan(call, Config::kTiling, workspace, batch_.masks);
    // Masks that skip blocks make the work tiles' lengths differ in ways that the host cannot see.
    const bool skips_blocks = batch_.masks.ranges.is_given() || batch_.masks.blocks.is_given();
    const int waves_without_tickets = skips_blocks ? 1 : Config::kMostFixedWaves;
    takes_tickets_ =
        needs_plan || (call.has_workspace &&
                       batch_.max_work_tiles > std::int64_t{waves_without_tickets} * clusters_);
    batch_.planned = workspace.take<Sequence>(needs_plan ? batch_.last_entry() + 1 : 0);
    sync_.reserve(workspace, takes_tickets_ || batch_.max_partials > 0);
    return {};
  }
  Status prepare(const Call& call) {
    if (Status status = bias_blocks_.launch(call, batch_.masks); !status.ok()) return status;
    return sync_.prepare(call.arguments.workspace.data, call.stream);
  }
  [[nodiscard]] int clusters() const { return clusters_; }

  [[nodiscard]] TCGEN05_HOST_DEVICE const Batch& batch() const { return batch_; }
  [[nodiscard]] TCGEN05_DEVICE const GridSync& sync() const { return sync_; }
  [[nodiscard]] TCGEN05_HOST_DEVICE QueryBox query_box() const {
    return {.heads = batch_.packing.heads.value(), .tokens = batch_.packing.tokens.value()};
  }

  /// The first CTA to start plans the batch, and the others wait for it.
  TCGEN05_DEVICE void set_up(const Problem& problem, Storage& storage) const {
    if (batch_.planned == nullptr) return;
    wait_for_previous_kernel();
    const bool is_first = __syncthreads_or(threadIdx.x == 0 && sync_.claim() ? 1 : 0) != 0;
    if (is_first) storage.planner.plan(batch_, problem);
    if (threadIdx.x == 0) sync_.enter(is_first);
    __syncthreads();
  }

  TCGEN05_DEVICE void run(const Problem& problem, Storage& storage, const auto& start) const {
    QueueCursor at;
    ClusterBroadcast::Cursor broadcast_at;
    std::uint32_t queued = 0;
    // Otherwise a uniform batch's first work tile is found while the previous kernel still runs.
    if (batch_.masks.is_given) wait_for_previous_kernel();
    for (int wave = 0;; ++wave) {
      const int index = take_index(wave, storage, broadcast_at);
      const FoundSequence found =
          find_sequence<&Sequence::first_work_tile>(batch_, batch_.uniform_work_tiles, index);
      if (found.sequence.queries == 0) break;
      for (int segment = 0, after = 1; after > 0; ++segment, ++queued, ++at) {
        after = fill(storage, at, problem, found, index, segment);
        if (tcgen05::lane_index() == 0) {
          storage.ring.full(at).arrive();
          if (queued == 0) wait_for_previous_kernel();
          start(WorkTile(batch_, storage.queue[at.stage()]));
          // With equal lengths the host has made the plan, so Q is loaded before the grid sync.
          if (queued == 0 && batch_.planned == nullptr && sync_.is_in_use())
            sync_.enter(sync_.claim());
          if (takes_tickets_) storage.next_is_due.wait(queued % 2);
        }
        __syncwarp();
      }
    }
    if (tcgen05::lane_index() == 0) {
      storage.ring.wait_empty(at);
      storage.queue[at.stage()].tile.queries = 0;
      storage.ring.full(at).arrive();
      if (Config::kCtas > 1 && Config::cta_rank() == 0) storage.broadcast.drain(broadcast_at);
    }
    __syncwarp();
  }

 private:
  // Writes a segment of a work tile into the queue, and returns how many segments follow it. Called
  // by a whole warp.
  TCGEN05_DEVICE int fill(Storage& storage, QueueCursor at, const Problem& problem,
                          const FoundSequence& found, int index, int segment) const {
    const MaskArrays& masks = batch_.masks;
    const bool leads = tcgen05::lane_index() == 0;
    QueuedTile& slot = storage.queue[at.stage()];
    VarlenTile& tile = slot.tile;
    if (leads) {
      storage.ring.wait_empty(at);
      place_tile<Config::kTiling>(batch_, problem, found, index, tile);
    }
    RangesOfRows ranges;
    if (masks.ranges.is_given()) {
      __syncwarp();
      ranges = ranges_of(masks.ranges, rows_of<Config::kQueryTiles>(tile, batch_.packing));
      __syncwarp();
    }
    if (leads) choose_blocks<Config::kTiling, Config::kSegmentBlocks>(masks, ranges, segment, tile);
    __syncwarp();
    if (masks.blocks.is_given()) slot.list_blocks<Config::kTiling>(batch_, problem.needs_maxima);
    return tile.blocks.segments_after;
  }

  // The waves of a uniform batch run left to right and then right to left. With tickets, the work
  // tiles after the first wave go to whoever asks first.
  TCGEN05_DEVICE int take_index(int wave, Storage& storage,
                                ClusterBroadcast::Cursor& broadcast_at) const {
    const int own = Config::cluster_index();
    if (wave == 0 || !takes_tickets_)
      return wave * clusters_ + (wave % 2 == 0 ? own : clusters_ - 1 - own);
    int ticket = 0;
    if (tcgen05::lane_index() == 0) {
      if (Config::cta_rank() == 0) {
        ticket = sync_.take_ticket();
        if constexpr (Config::kCtas > 1) storage.broadcast.send(ticket, broadcast_at);
      } else {
        ticket = storage.broadcast.receive(broadcast_at);
      }
      ++broadcast_at;
    }
    return clusters_ + __shfl_sync(~0U, ticket, 0);
  }

  Batch batch_;
  GridSync sync_;
  BiasBlocks bias_blocks_;
  int clusters_ = 0;
  bool takes_tickets_ = false;
};

}  // namespace fmha::detail
