#pragma once

#include "mla/boxes.cuh"
#include "mla/rows.cuh"
#include "mla/widener.cuh"

namespace fmha::detail::mla {

/// The warps that fill the Queue. Each has its own few rows of every entry.
///
/// `K` says which channels go into which slots. `Storage` has the `queue` and its `slots`, and
/// places the channels that bypass them: the queries' tail, and the keys' RoPE channels.
template <class K, class Storage>
class Producer {
 public:
  /// `keys` may be null if K::kUsesTma is false.
  TCGEN05_DEVICE Producer(const Params& params, const KeyMap* keys, Storage& storage, int warp)
      : params_(params),
        keys_(keys),
        storage_(storage),
        warp_(warp),
        locator_(params, storage.planner.share, storage.queue, warp) {}

  TCGEN05_DEVICE void run() {
    if constexpr (K::kWidens) {
      widen_blocks();
    } else {
      copy_blocks();
    }
    // A CTA must outlive its copies, and the arrivals by which the other gives its slots back.
    if constexpr (K::kSharesSlots) {
#pragma unroll 1
      for (int i = 0; i < K::kSlots; ++i) acquire_slot();
    }
    tcgen05::cp_async_commit_group();
    tcgen05::cp_async_wait_group();
  }

 private:
  using Rows = Gather<K::kProducerWarps>;
  using PlainRows = typename Rows::Plain;
  static constexpr int kLastSlotPanel = K::kBlockPanels - K::kSlotPanels;

  /// The panels of a block that make one entry.
  struct Part {
    int begin;
    int end;
    bool has_rope;
  };

  [[nodiscard]] TCGEN05_DEVICE const Problem& problem() const { return params_.problem; }
  [[nodiscard]] TCGEN05_DEVICE const KeySource& source_of(const Block& block) const {
    return problem().sources[block.source];
  }
  [[nodiscard]] TCGEN05_DEVICE PlainRows rows_of(const Block& block) const {
    return {Rows(warp_), source_of(block).data, block.chunk};
  }

  TCGEN05_DEVICE auto& acquire_slot() { return storage_.slots[storage_.queue.acquire(slot_)]; }

  TCGEN05_DEVICE void copy_blocks() {
    for (bool ends_share = false; !ends_share;) {
      const Block block = locator_.next();
      if (block.begins_tile) load_queries(block.item);
#pragma unroll 1
      for (int entry = 0; entry < K::kBlockEntries; ++entry) {
        const bool is_last = entry == K::kBlockEntries - 1;
        copy_part(block, {.begin = entry == 0 ? 0 : kLastSlotPanel,
                          .end = is_last ? K::kBlockPanels : kLastSlotPanel,
                          .has_rope = K::kRopeJoinsEntry && is_last && problem().has_rope});
        if (entry == 0 && block.begins_tile) load_query_tail(block.item);
      }
      if (!K::kRopeJoinsEntry) load_rope(block, rows_of(block));
      ends_share = block.ends_share;
    }
  }

  TCGEN05_DEVICE void copy_part(const Block& block, Part part) {
    if constexpr (K::kUsesTma) {
      // TMA cannot leave out the keys past a sequence's end, which may hold NaN.
      if (keys_->exists && __all_sync(~0U, block.chunk != kNoRow) != 0)
        return copy_boxes(block, part);
    }
    copy_panels(rows_of(block), part);
    publish_copies();
  }

  TCGEN05_DEVICE void copy_boxes(const Block& block, Part part) {
    const Boxes<K> boxes{.map = keys_->map,
                         .loaded = storage_.queue.loaded[entry_.stage()],
                         .first_row = warp_ * Rows::kWarpRows,
                         .token = uniform(block.token),
                         .page = uniform(block.page)};
    publish((part.end - part.begin + (part.has_rope ? 1 : 0)) * boxes.kBytes);
    // The last slot is free only just before it is needed. With several row tiles the MMAs set the
    // pace, and its bytes should be in L2 by then. With one, a prefetch would only slow DRAM.
    if (params_.schedule.row_tiles.value() > 1 && part.begin == 0)
      boxes.prefetch(kLastSlotPanel * kPanelChannels, source_of(block).layout.format.dim);
    copy_panels(boxes, part);
  }

  TCGEN05_DEVICE void copy_panels(const auto& rows, Part part) {
    if constexpr (K::kRopeJoinsEntry) {
      if (part.has_rope) storage_.load_rope(rows, 2 * kValueDim, tail_);
    }
#pragma unroll 1
    for (int first = part.begin; first < part.end; first += K::kSlotPanels) {
      const auto rest = rows.from(2 * (K::first_channel() + first * kPanelChannels));
      rest.copy(0, acquire_slot(), 0, K::kSlotPanels);
    }
  }

  // While one block is widened, the next one's codes are copied. So the loop goes round once before
  // the first block, with nothing to widen.
  TCGEN05_DEVICE void widen_blocks() {
    Widener<K, Storage> widener(storage_, slot_, warp_);
    Block block{};
#pragma unroll 1
    for (int index = -1;; ++index) {
      if (block.begins_tile) load_queries(block.item);
      // After the last block comes one like it, with no keys.
      Block next = block;
      next.chunk = kNoRow;
      if (!block.ends_share) next = locator_.next();
      widener.open(source_of(next), next);
      const Format& format = source_of(block).layout.format;
      if (index >= 0 && format.codec != Codec::none) [[likely]] {
        widener.fill(format);
        publish(0);
      } else {
        if (index >= 0) {  // One of two pools may be plain.
          copy_panels(rows_of(block), {.begin = 0, .end = K::kBlockPanels, .has_rope = false});
          publish_copies();
        }
        widener.skip();
      }
      if constexpr (K::kRopeJoinsEntry) {
        if (!block.ends_share) load_rope(next, widener);
      }
      widener.finish(source_of(next).layout.format);
      // The previous tile's last Q K^T reads the queries' tail, so only the first tile can load its
      // own before its first block without holding that up.
      if (index < 0 || (block.begins_tile && index > 0))
        load_query_tail(index < 0 ? next.item : block.item);
      if (!K::kRopeJoinsEntry && index >= 0) load_rope(block, rows_of(block));
      if (block.ends_share) return;
      block = next;
    }
  }

  // Returns the entry's barrier, and moves on to the next entry.
  TCGEN05_DEVICE tcgen05::Mbarrier& end_entry() {
    tcgen05::Mbarrier& loaded = storage_.queue.loaded[entry_.stage()];
    ++entry_;
    // The other CTA waits for this arrival. Otherwise it could give the entry's slots back while
    // their barriers here are still in the previous phase.
    if constexpr (K::kSharesSlots) {
      const tcgen05::RemoteMbarrier peers = loaded.in_cta(K::rank() ^ 1);
      if (warp_ == 0 && tcgen05::lane_index() == 0) peers.arrive_relaxed();
    }
    return loaded;
  }

  // Ends the warp's part of an entry, once its `cp.async`s are complete.
  TCGEN05_DEVICE void publish_copies() {
    tcgen05::Mbarrier& loaded = end_entry();
    tcgen05::cp_async_arrive(loaded);
    __syncwarp();
    arrive_once(loaded);
  }

  // The same without those, but with `bytes` from TMA.
  TCGEN05_DEVICE void publish(int bytes) {
    tcgen05::Mbarrier& loaded = end_entry();
    __syncwarp();
    if (tcgen05::elect_one()) {
      if constexpr (K::kUsesTma) loaded.expect(bytes);
      loaded.arrive(Queue<K>::kWarpArrivals);
    }
    __syncwarp();
  }

  [[nodiscard]] TCGEN05_DEVICE PlainRows query_rows(int item) const {
    constexpr int kChunkElements = kChunkBytes / 2;
    const Rows rows(warp_);
    const int row = first_row(params_.schedule) + rows.own_row();
    const auto [batch, token, head] = tensor_row(problem(), item, row);
    const auto chunk = offset_of(problem().q_strides, {0, token, head}) / kChunkElements;
    return {rows, problem().q + 2 * batch * problem().q_strides.batch,
            row < problem().item_rows ? static_cast<std::uint32_t>(chunk) : kNoRow};
  }

  TCGEN05_DEVICE void load_queries(int item) {
    const PlainRows rows = query_rows(item);
#pragma unroll 1
    for (int first = 0; first < K::kQueryPanels; first += K::kSlotPanels) {
      auto& slot = acquire_slot();
      const PlainRows rest = rows.from(2 * K::query_channel(first));
#pragma unroll
      for (int panel = 0; panel < K::kSlotPanels; ++panel)
        rest.copy(2 * K::query_channel(panel), slot, panel);
    }
    publish_copies();
  }

  TCGEN05_DEVICE void load_query_tail(int item) {
    storage_.load_query_tail(query_rows(item), problem(), tail_);
  }

  TCGEN05_DEVICE void load_rope(const Block& block, const auto& rows) {
    if (problem().has_rope) storage_.load_rope(rows, source_of(block).layout.rope_at, tail_);
  }

  const Params& params_;
  const KeyMap* keys_;
  Storage& storage_;
  int warp_;
  Locator<K> locator_;
  typename Queue<K>::EntryCursor entry_;
  typename Queue<K>::SlotCursor slot_;
  typename Storage::TailCursors tail_;
};

}  // namespace fmha::detail::mla
