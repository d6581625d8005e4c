/// @file
/// Barriers in shared memory that count threads, bytes and finished MMAs. Works from sm_90 on.
///
/// With `TCGEN05_WAIT_TIMEOUT_MS` defined for a whole program, a wait that lasts longer prints its
/// source line, warp and barrier. If it lasts as long again, it traps.
#pragma once

#include <cstdint>

#include <tcgen05/cluster.cuh>
#include <tcgen05/detail/timeout.cuh>
#include <tcgen05/threads.cuh>

namespace tcgen05 {

/// Whose writes a wait makes visible. Arrivals from another CTA need `cluster`.
enum class Scope : std::uint8_t { cta, cluster };

/// An Mbarrier of any CTA in the cluster, which must have started and not exited. Only its own
/// CTA can wait for it. Each method acts for the calling thread alone.
struct RemoteMbarrier {
  std::uint32_t address;  ///< In the cluster's shared-memory window.

  /// `mbarrier.arrive`, which publishes this thread's writes to the cluster.
  TCGEN05_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];"
                 :
                 : "r"(address)
                 : "memory");
  }

  /// `mbarrier.arrive.relaxed`: publishes no write, and so does not wait for any. That is enough
  /// to hand over TMEM after fence_before_thread_sync().
  TCGEN05_DEVICE void arrive_relaxed() const {
    asm volatile("mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];"
                 :
                 : "r"(address)
                 : "memory");
  }

  /// `mbarrier.arrive.expect_tx`: arrives, and makes the phase wait for `bytes` from copies.
  TCGEN05_DEVICE void arrive_expect(std::uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [%0], %1;"
                 :
                 : "r"(address), "r"(bytes)
                 : "memory");
  }
};

/// @cond
#define TCGEN05_POLL(wait)                                             \
  asm volatile("{ .reg .pred p; mbarrier." wait                        \
               ".shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }" \
               : "=r"(ended)                                           \
               : "r"(address()), "r"(parity)                           \
               : "memory")
#define TCGEN05_SPIN(wait)                                      \
  asm volatile("{ .reg .pred p; again: mbarrier." wait          \
               ".shared::cta.b64 p, [%0], %1; @!p bra again; }" \
               :                                                \
               : "r"(address()), "r"(parity)                    \
               : "memory")
#define TCGEN05_BY_SCOPE(EMIT, wait)    \
  if constexpr (kScope == Scope::cta) { \
    EMIT(wait);                         \
  } else {                              \
    EMIT(wait ".acquire.cluster");      \
  }
/// @endcond

/// An mbarrier. A phase ends when all its arrivals and all its expected bytes are in.
/// Each method acts for the calling thread alone.
class Mbarrier {
 public:
  /// `mbarrier.init`. Follow it with fence_mbarrier_init() and a barrier among all its users.
  TCGEN05_DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(address()), "r"(arrivals)
                 : "memory");
  }

  /// `mbarrier.inval`: must come before the memory is reused, even for another init().
  TCGEN05_DEVICE void inval() {
    asm volatile("mbarrier.inval.shared::cta.b64 [%0];" : : "r"(address()) : "memory");
  }

  /// `mbarrier.arrive`
  TCGEN05_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(address()) : "memory");
  }

  /// `mbarrier.arrive` with a count.
  TCGEN05_DEVICE void arrive(int arrivals) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(address()), "r"(arrivals)
                 : "memory");
  }

  /// `mbarrier.arrive` under a predicate, which unlike an `if` keeps the warp converged.
  TCGEN05_DEVICE void arrive_if(bool condition) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
        :
        : "r"(address()), "r"(static_cast<int>(condition))
        : "memory");
  }

  /// `mbarrier.expect_tx`: makes the phase wait for `bytes` more from copies.
  TCGEN05_DEVICE void expect(std::uint32_t bytes) {
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(address()), "r"(bytes)
                 : "memory");
  }

  /// `mbarrier.arrive.expect_tx`: expect(), then arrive().
  TCGEN05_DEVICE void arrive_expect(std::uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(address()), "r"(bytes)
                 : "memory");
  }

  /// `mbarrier.test_wait.parity`: whether the phase of this parity has ended.
  template <Scope kScope = Scope::cta>
  [[nodiscard]] TCGEN05_DEVICE bool test_wait(std::uint32_t parity) const {
    std::uint32_t ended = 0;
    TCGEN05_BY_SCOPE(TCGEN05_POLL, "test_wait.parity")
    return ended != 0;
  }

  /// `mbarrier.try_wait.parity`: whether the phase of this parity ended within a short time.
  template <Scope kScope = Scope::cta>
  [[nodiscard]] TCGEN05_DEVICE bool try_wait(std::uint32_t parity) const {
    std::uint32_t ended = 0;
    TCGEN05_BY_SCOPE(TCGEN05_POLL, "try_wait.parity")
    return ended != 0;
  }

  /// Waits for the end of the phase of this parity. The first phase has parity 0.
  template <Scope kScope = Scope::cta>
  TCGEN05_DEVICE void wait(std::uint32_t parity,
                           [[maybe_unused]] detail::CallSite caller = {}) const {
#ifdef TCGEN05_WAIT_TIMEOUT_MS
    detail::wait_or_report([&] { return try_wait<kScope>(parity); }, address(), parity, caller);
#else
    // A loop in C++ would make the compiler treat all that follows as divergent.
    TCGEN05_BY_SCOPE(TCGEN05_SPIN, "try_wait.parity")
#endif
  }

  /// `mapa`: the same barrier in the CTA of this rank.
  [[nodiscard]] TCGEN05_DEVICE RemoteMbarrier in_cta(int rank) {
    return {mapa_shared(&state_, rank).address};
  }

  /// The barrier's shared-memory address.
  [[nodiscard]] TCGEN05_DEVICE std::uint32_t address() const { return smem_address(&state_); }

 private:
  std::uint64_t state_;
};

#undef TCGEN05_BY_SCOPE
#undef TCGEN05_SPIN
#undef TCGEN05_POLL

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
