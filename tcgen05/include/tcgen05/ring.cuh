/// @file
/// A ring of buffers between a producer and a consumer. Works from sm_90 on.
#pragma once

#include <cstdint>

#include <tcgen05/mbarrier.cuh>

namespace tcgen05 {

/// One party's place in a Ring. It owns the phase, so a parity cannot fall out of step.
template <int kStages>
class RingCursor {
 public:
  /// The buffer that the cursor is on.
  [[nodiscard]] TCGEN05_DEVICE int stage() const { return static_cast<int>(count_ % kStages); }
  /// The parity of the lap that the cursor is on.
  [[nodiscard]] TCGEN05_DEVICE std::uint32_t phase() const { return count_ / kStages % 2; }

  /// Moves to the next buffer.
  TCGEN05_DEVICE RingCursor& operator++() {
    ++count_;
    if (!kWrapsByItself && count_ == 2 * kStages) count_ = 0;
    return *this;
  }

 private:
  static constexpr bool kWrapsByItself = (kStages & (kStages - 1)) == 0;
  std::uint32_t count_ = 0;
};

/// The barriers of `kStages` buffers, in shared memory. All buffers start empty.
template <int kStages>
class Ring {
 public:
  /// A place in this ring.
  using Cursor = RingCursor<kStages>;

  /// Sets how many arrivals fill a buffer and how many empty it. Called by one thread, which
  /// then calls fence_mbarrier_init().
  TCGEN05_DEVICE void init(int producers, int consumers) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      full_[stage].init(producers);
      empty_[stage].init(consumers);
    }
  }

  /// The producer's wait, before it writes a buffer.
  template <Scope kScope = Scope::cta>
  TCGEN05_DEVICE void wait_empty(Cursor at, detail::CallSite caller = {}) const {
    const Mbarrier& barrier = empty_[at.stage()];
    barrier.wait<kScope>(at.phase() ^ 1, caller);
  }
  /// The producer's last wait: until every buffer is empty again. If another CTA empties them, it
  /// keeps this one from exiting while arrivals are on their way.
  template <Scope kScope = Scope::cta>
  TCGEN05_DEVICE void drain(Cursor at, detail::CallSite caller = {}) const {
    for (int stage = 0; stage < kStages; ++stage, ++at) wait_empty<kScope>(at, caller);
  }
  /// The barrier on which the producer, its copies or its MMAs arrive.
  TCGEN05_DEVICE Mbarrier& full(Cursor at) { return full_[at.stage()]; }

  /// The consumer's wait, before it reads a buffer.
  template <Scope kScope = Scope::cta>
  TCGEN05_DEVICE void wait_full(Cursor at, detail::CallSite caller = {}) const {
    const Mbarrier& barrier = full_[at.stage()];
    barrier.wait<kScope>(at.phase(), caller);
  }
  /// The barrier on which the consumer or its MMAs arrive.
  TCGEN05_DEVICE Mbarrier& empty(Cursor at) { return empty_[at.stage()]; }

 private:
  Mbarrier full_[kStages];
  Mbarrier empty_[kStages];
};

}  // namespace tcgen05
