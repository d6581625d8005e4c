#pragma once

#include "mla/sm100/storage.cuh"

namespace fmha::detail::mla::sm100 {

/// Waits for the producers' copies, and lets the tensor core see them. In a pair, one thread of the
/// second CTA does the same and tells the first.
template <class K>
class Arrivals {
 public:
  TCGEN05_DEVICE explicit Arrivals(Storage<K>& storage) : storage_(storage) {}

  /// The place means nothing if the entry is a tile's queries. It is copied before the first CTA
  /// hears of the entry, after which the header may change.
  TCGEN05_DEVICE BlockPlace wait_entry(bool is_block) {
    const auto at = entry_;
    ++entry_;
    storage_.queue.wait_loaded(at);
    const BlockPlace place = is_block ? storage_.queue.headers[at.stage()].place : BlockPlace{};
    join(storage_.peer_loaded[at.stage()], at.phase());
    return place;
  }

  TCGEN05_DEVICE auto wait_rope() {
    const auto at = rope_;
    ++rope_;
    storage_.rope_ring.wait_full(at);
    join(storage_.peer_rope_loaded[at.stage()], at.phase());
    return at;
  }

  /// The second CTA's whole part: the same waits as MmaIssuer's.
  TCGEN05_DEVICE void relay(const Problem& problem) {
    for (bool begins_tile = true, ends_share = false; !ends_share;) {
      if (begins_tile) wait_entry(false);
      const BlockPlace place = wait_entry(true);
      if (problem.has_rope && begins_tile) wait_rope();
      if (problem.has_rope) wait_rope();
      begins_tile = place.ends_tile();
      ends_share = place.ends_share();
    }
  }

 private:
  TCGEN05_DEVICE void join(tcgen05::Mbarrier& peer_is_ready, std::uint32_t phase) {
    tcgen05::fence_proxy_async();
    if (K::rank() == 1) {
      tcgen05::fence_release_shared();
      peer_is_ready.in_cta(0).arrive_relaxed();
    } else if (K::kIsPair) {
      peer_is_ready.template wait<K::kScope>(phase);
    }
  }

  Storage<K>& storage_;
  typename Queue<K>::EntryCursor entry_;
  typename Storage<K>::TailCursors rope_;
};

/// The one thread that drives the tensor core. It issues a block's Q K^T before the previous
/// block's P V, so that the softmax runs beside both.
template <class K>
class MmaIssuer {
 public:
  TCGEN05_DEVICE MmaIssuer(const Params& params, Storage<K>& storage)
      : problem_(params.problem), storage_(storage), arrivals_(storage) {}

  TCGEN05_DEVICE void run() {
    while (run_tile()) {
    }
  }

 private:
  using Element = typename K::Element;
  using SlotCursor = typename Queue<K>::SlotCursor;
  static constexpr int kLanes = tcgen05::kTmemLanes;
  static constexpr int kRopeHalf = Storage<K>::kRopeHalf;
  static constexpr int kParts = K::kQueryPanels / 2;  // Of Q K^T: a panel for either half of TMEM.

  // Returns whether there is another.
  TCGEN05_DEVICE bool run_tile() {
    copy_queries();
    SlotCursor values = slot_;
    for (int block = 0;; ++block) {
      const BlockPlace place = arrivals_.wait_entry(true);
      issue_scores(block == 0);
      if (block > 0) issue_output(values, block > 1);
      if (!place.ends_tile()) continue;
      issue_output(values, block > 0);
      return !place.ends_share();
    }
  }

  TCGEN05_DEVICE static void commit(tcgen05::Mbarrier& done) {
    if constexpr (K::kIsPair) {
      tcgen05::commit<K::kGroup>(done, tcgen05::CtaMask{0b11});
    } else {
      tcgen05::commit(done);
    }
  }

  // Two panels, one after the other, are also one panel of 128 rows.
  template <int kRows>
  TCGEN05_DEVICE auto& rows_at(SlotCursor slot, int panel) const {
    return *static_cast<const Rows<Element, kRows, kPanelChannels>*>(
        storage_.slots[slot.stage()].panel(panel));
  }

  // The previous tile's last P V has been issued, so its last Q K^T is done.
  TCGEN05_DEVICE void copy_queries() {
    arrivals_.wait_entry(false);
    tcgen05::fence_after_thread_sync();
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      layout::copy(Tmem<K>::template queries<kLanes, kPanelChannels>(part),
                   rows_at<kLanes>(slot_, part % 2 * 2));
      if (part % 2 == 0) continue;
      commit(storage_.queue.slot_empty[slot_.stage()]);
      ++slot_;
    }
  }

  TCGEN05_DEVICE void issue_scores(bool is_first) {
    if (problem_.has_rope && is_first) {
      const auto at = arrivals_.wait_rope();
      layout::copy(Tmem<K>::template queries<kLanes, kRopeHalf>(kParts),
                   storage_.ropes[at.stage()]);
      commit(storage_.rope_ring.empty(at));
    }
    storage_.score_ring.template wait_empty<K::kScope>(scores_);
    tcgen05::fence_after_thread_sync();
    constexpr int kRows = kLanes / K::kCtas;
    constexpr int kPartPanels = 2 / K::kCtas;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      mma(Tmem<K>::scores(), Tmem<K>::template queries<kTileRows, kPanelChannels>(part),
          rows_at<kRows>(slot_, part * kPartPanels % K::kSlotPanels), layout::Accumulate{part > 0});
      if ((part + 1) * kPartPanels % K::kSlotPanels == 0) ++slot_;
    }
    if (problem_.has_rope) {
      const auto at = arrivals_.wait_rope();
      mma(Tmem<K>::scores(), Tmem<K>::template queries<kTileRows, kRopeHalf>(kParts),
          layout::sub_tile<kRows, kRopeHalf>(storage_.ropes[at.stage()], 0, 0),
          layout::Accumulate::yes);
      commit(storage_.rope_ring.empty(at));
    }
    commit(storage_.score_ring.full(scores_));
    ++scores_;
  }

  // The slots that were read as K are read again, transposed, as V.
  TCGEN05_DEVICE void issue_output(SlotCursor& values, bool accumulate) {
    constexpr int kPanels = K::kSlotPanels / K::kCtas;
    storage_.weight_ring.template wait_full<K::kScope>(weights_);
    tcgen05::fence_after_thread_sync();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const void* first = storage_.slots[values.stage()].panel(i * kPanels % K::kSlotPanels);
      mma(Tmem<K>::output(i), storage_.weights,
          layout::transposed(*static_cast<const Panels<Element, kPanels>*>(first)),
          layout::Accumulate{accumulate});
      if ((i + 1) * kPanels % K::kSlotPanels != 0) continue;
      commit(storage_.queue.slot_empty[values.stage()]);
      ++values;
    }
    // Commits arrive in order. This one is awaited, so no other can come after the CTAs' exit.
    commit(storage_.weight_ring.empty(weights_));
    ++weights_;
  }

  const Problem& problem_;
  Storage<K>& storage_;
  Arrivals<K> arrivals_;
  SlotCursor slot_;
  tcgen05::RingCursor<1> scores_;
  tcgen05::RingCursor<1> weights_;
};

}  // namespace fmha::detail::mla::sm100
