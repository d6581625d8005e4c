/// @file
/// Barriers in shared memory that count threads, bytes and finished MMAs. Works from sm_90 on.
#pragma once

#include <cstdint>

#include <tcgen05/threads.cuh>

namespace tcgen05 {

/// An mbarrier. A phase ends when all its arrivals and all its expected bytes are in.
/// Each method acts for the calling thread alone.
class Mbarrier {
 public:
  /// `mbarrier.init`. Follow it with fence_mbarrier_init() and a CTA-wide barrier.
  TCGEN05_DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(address()), "r"(arrivals)
                 : "memory");
  }

  /// `mbarrier.arrive`
  TCGEN05_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(address()) : "memory");
  }

  /// `mbarrier.arrive` under a predicate, which unlike an `if` keeps the warp together.
  TCGEN05_DEVICE void arrive_if(bool condition) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
        :
        : "r"(address()), "r"(static_cast<int>(condition))
        : "memory");
  }

  /// `mbarrier.arrive.expect_tx`: arrives, and holds the phase open until copies deliver `bytes`.
  TCGEN05_DEVICE void arrive_expect(std::uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(address()), "r"(bytes)
                 : "memory");
  }

  /// `mbarrier.try_wait.parity`: whether the phase of this parity ended within a short time.
  [[nodiscard]] TCGEN05_DEVICE bool try_wait(std::uint32_t parity) const {
    std::uint32_t ended = 0;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, "
        "p; }"
        : "=r"(ended)
        : "r"(address()), "r"(parity)
        : "memory");
    return ended != 0;
  }

  /// Waits for the end of the phase of this parity. The first phase has parity 0.
  TCGEN05_DEVICE void wait(std::uint32_t parity) const {
    // A loop in C++ would make the compiler treat all that follows as divergent.
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra "
        "again; }"
        :
        : "r"(address()), "r"(parity)
        : "memory");
  }

  /// The barrier's shared-memory address.
  [[nodiscard]] TCGEN05_DEVICE std::uint32_t address() const { return smem_address(&state_); }

 private:
  std::uint64_t state_;
};

/// `fence.mbarrier_init`: publishes this thread's init() calls.
TCGEN05_DEVICE void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Initialises barriers that each expect `arrivals`, and publishes them. Called by one thread.
template <class... Barriers>
TCGEN05_DEVICE void init_barriers(int arrivals, Barriers&... barriers) {
  (barriers.init(arrivals), ...);
  fence_mbarrier_init();
}

}  // namespace tcgen05
