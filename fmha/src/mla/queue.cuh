#pragma once

#include <cstdint>

#include <layout/smem_tile.cuh>
#include <tcgen05/fence.cuh>
#include <tcgen05/ld_st.cuh>
#include <tcgen05/ring.cuh>

#include "mla/schedule.cuh"

// What the producer hands to the other roles, in shared memory.
namespace fmha::detail::mla {

template <class Element, int kPanels>
using Panels =
    layout::SmemTile<Element, layout::smem_tile<Element>(kBlockKeys, kPanels* kPanelChannels,
                                                         layout::Major::k)>;

/// All that the other roles know of a block, and so of the schedule.
struct alignas(16) BlockHeader {
  std::uint64_t listed;  // A bit for each key that is neither a hole nor past the end.
  std::uint64_t faulty;  // Any bit makes the tile's rows NaN.
  BlockPlace place;

  /// Whether every row sees every key. Called by a whole warp.
  [[nodiscard]] TCGEN05_DEVICE bool is_whole(const Problem& problem) const {
    const int needed = problem.is_causal ? kBlockKeys + problem.queries - 1 : 0;
    const bool has_all = listed == ~std::uint64_t{0};
    // The vote shows ptxas that the whole warp goes the same way.
    return __all_sync(~0U, place.keys_left >= needed ? has_all : false) != 0;
  }

  /// The keys that a row of the item sees.
  [[nodiscard]] TCGEN05_DEVICE std::uint64_t visible(const Problem& problem, int row) const {
    if (!problem.is_causal) return listed;
    const int later_tokens = problem.queries - 1 - problem.heads.divide(row).quotient;
    const int keys = std::max(place.keys_left - later_tokens, 0);
    return keys >= kBlockKeys ? listed : listed & ((std::uint64_t{1} << keys) - 1);
  }
};

/// A RingCursor would divide by the number of stages at each use, between two MMAs.
template <int kStages>
class StageCursor {
 public:
  [[nodiscard]] TCGEN05_DEVICE int stage() const { return stage_; }
  [[nodiscard]] TCGEN05_DEVICE std::uint32_t phase() const { return phase_; }
  TCGEN05_DEVICE StageCursor& operator++() {
    const bool wraps = stage_ == kStages - 1;
    stage_ = wraps ? 0 : stage_ + 1;
    phase_ ^= wraps ? 1 : 0;
    return *this;
  }

 private:
  int stage_ = 0;
  std::uint32_t phase_ = 0;
};

/// Hides a value's origin from the compiler. It would otherwise compute all that follows from it
/// before the kernel's loops, and keep each result in a register.
template <class Word>
TCGEN05_DEVICE Word opaque(Word value) {
  tcgen05::detail::pin(value);
  return value;
}

/// Called by one thread. With a lane for each barrier, ptxas would make a loop over the lanes with
/// a fence in it, and a CTA would start a microsecond later.
template <int kCount>
TCGEN05_DEVICE void init_each(tcgen05::Mbarrier (&barriers)[kCount], int arrivals) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) barriers[i].init(arrivals);
}

/// Called by a whole warp.
TCGEN05_DEVICE void arrive_once(tcgen05::Mbarrier& barrier, bool condition = true) {
  barrier.arrive_if(condition && tcgen05::lane_index() == 0);
}

/// A tile's queries and then each of its blocks is an *entry*, whose panels fill the next few slots
/// of one ring. Each slot is given back by itself, as soon as its last MMA is done.
///
/// With K::kSharesSlots, the two CTAs of a cluster have the same keys in the same slots. Each
/// producer fills half of a block in both, so a slot is empty only when both have given it back.
template <class K>
struct Queue {
  /// More than the slots can hold, so a header or a barrier is free when its turn comes again.
  static constexpr int kEntries = 16;
  using EntryCursor = tcgen05::RingCursor<kEntries>;
  using SlotCursor = StageCursor<K::kSlots>;

  BlockHeader headers[kEntries];
  tcgen05::Mbarrier loaded[kEntries];
  tcgen05::Mbarrier slot_empty[K::kSlots];

  /// On `loaded`: one for each thread's copies, and one for the warp's ordinary stores.
  static constexpr int kWarpArrivals = tcgen05::kWarpThreads + 1;

  /// `readers` of each CTA arrive to give a slot back. Called by one thread.
  TCGEN05_DEVICE void init(int readers) {
    init_each(loaded, K::kProducerWarps * kWarpArrivals + (K::kSharesSlots ? 1 : 0));
    init_each(slot_empty, K::kSharesSlots ? 2 * readers : readers);
  }

  TCGEN05_DEVICE void wait_loaded(EntryCursor at) const { loaded[at.stage()].wait(at.phase()); }

  /// Waits until the slot at the producer's cursor is empty. Returns it, and moves the cursor on.
  TCGEN05_DEVICE int acquire(SlotCursor& at) const {
    const int slot = at.stage();
    slot_empty[slot].wait(at.phase() ^ 1);
    ++at;
    return slot;
  }

  /// For a slot that a warp's MMAs have read. Called by that whole warp.
  TCGEN05_DEVICE void give_back(int slot, bool condition = true) {
    if constexpr (K::kSharesSlots) {
      const int lane = tcgen05::lane_index();
      const tcgen05::RemoteMbarrier empty = slot_empty[slot].in_cta(lane % 2);
      if (condition && lane < 2) empty.arrive_relaxed();
    } else {
      arrive_once(slot_empty[slot], condition);
    }
  }

  /// Comes before give_back() if the warp has used the slot by ordinary loads or stores.
  TCGEN05_DEVICE static void end_accesses() {
    __syncwarp();
    if constexpr (K::kSharesSlots) tcgen05::fence_release_shared();
  }
};

}  // namespace fmha::detail::mla
