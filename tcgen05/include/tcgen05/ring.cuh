/// @file
/// The full and empty mbarriers of a pipeline's stages, between a producer and a consumer.
/// Works from sm_90 on.
#pragma once

#include <cstdint>

#include <tcgen05/mbarrier.cuh>

namespace tcgen05 {

/// The producer's or the consumer's stage and phase in a Ring: CUTLASS's PipelineState.
template <int kStages>
class RingCursor {
 public:
  /// The stage that the cursor is on.
  [[nodiscard]] TCGEN05_DEVICE int stage() const { return static_cast<int>(count_ % kStages); }
  /// The parity to wait for, which flips each time the cursor wraps to stage 0.
  [[nodiscard]] TCGEN05_DEVICE std::uint32_t phase() const { return count_ / kStages % 2; }

  /// Moves to the next stage.
  TCGEN05_DEVICE RingCursor& operator++() {
    ++count_;
    if (!kWrapsByItself && count_ == 2 * kStages) count_ = 0;
    return *this;
  }

 private:
  // With a power of two of stages, the count may overflow without changing the stage or phase.
  static constexpr bool kWrapsByItself = (kStages & (kStages - 1)) == 0;
  std::uint32_t count_ = 0;
};

/// The barriers of `kStages` stages, in shared memory. All stages start empty.
template <int kStages>
class Ring {
 public:
  /// A stage and phase of this ring.
  using Cursor = RingCursor<kStages>;

  /// Sets how many arrivals fill a stage and how many empty it. Called by one thread, which
  /// then calls fence_mbarrier_init().
  TCGEN05_DEVICE void init(int producers, int consumers) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      full_[stage].init(producers);
      empty_[stage].init(consumers);
    }
  }

  /// The producer's wait, before it writes a stage.
  template <Scope kScope = Scope::cta>
  TCGEN05_DEVICE void wait_empty(Cursor at, detail::CallSite caller = {}) const {
    const Mbarrier& barrier = empty_[at.stage()];
    barrier.wait<kScope>(at.phase() ^ 1, caller);
  }
  /// The producer's last wait: until every stage is empty again. If another CTA empties them, it
  /// keeps this one from exiting while arrivals are on their way.
  template <Scope kScope = Scope::cta>
  TCGEN05_DEVICE void drain(Cursor at, detail::CallSite caller = {}) const {
    for (int stage = 0; stage < kStages; ++stage, ++at) wait_empty<kScope>(at, caller);
  }
  /// The barrier on which the producer, its copies or its MMAs arrive.
  TCGEN05_DEVICE Mbarrier& full(Cursor at) { return full_[at.stage()]; }

  /// The consumer's wait, before it reads a stage.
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
