/// @file
/// The completion of mma(), cp() and shift_down(). The thread that issued them commits them.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/types.hpp>

namespace tcgen05 {

/// `tcgen05.commit`: arrives once on `done` when all that this thread has issued is complete.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void commit(Mbarrier& done) {
  TCGEN05_ASM(
      "tcgen05.commit.cta_group::%1.mbarrier::arrive::one.shared::cluster.b64 [%0];" : : "r"(
          done.address()),
      "n"(static_cast<int>(kGroup)) : "memory");
}

/// commit() to a barrier of any CTA in the cluster.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void commit(RemoteMbarrier done) {
  TCGEN05_ASM(
      "tcgen05.commit.cta_group::%1.mbarrier::arrive::one.shared::cluster.b64 [%0];" : : "r"(
          done.address),
      "n"(static_cast<int>(kGroup)) : "memory");
}

/// commit() with `.multicast::cluster`: arrives on `done` in each of `receivers`.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void commit(Mbarrier& done, CtaMask receivers) {
  TCGEN05_ASM(
      "tcgen05.commit.cta_group::%2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 "
      "[%0], %1;" : : "r"(done.address()),
      "h"(receivers.bits), "n"(static_cast<int>(kGroup)) : "memory");
}

/// A CtaMask for the clusters of sm_107, which may have more than 16 CTAs.
struct WideCtaMask {
  std::uint32_t bits;  ///< Bit `r` stands for rank `r`.
};

/// @cond
#define TCGEN05_COMMIT(when, multicast, operands, ...)                      \
  TCGEN05_ASM_FOR(Feature::sm107,                                           \
                  "tcgen05.commit.cta_group::%0.mbarrier::arrive::one" when \
                  ".shared::cluster" multicast ".b64 " operands             \
                  ";" : : "n"(static_cast<int>(kGroup)),                    \
                  __VA_ARGS__ : "memory")
#define TCGEN05_A_READ ".sync_restrict::shared::read::mma::a"
/// @endcond

/// commit() with `.multicast::cluster::32b`. Needs sm_107.
template <CtaGroup kGroup = CtaGroup::one, class Mask>
  requires std::is_same_v<Mask, WideCtaMask>
TCGEN05_DEVICE void commit(Mbarrier& done, Mask receivers) {
  TCGEN05_COMMIT("", ".multicast::cluster::32b", "[%1], %2", "r"(done.address()),
                 "r"(receivers.bits));
}

/// commit() with `.sync_restrict::shared::read::mma::a`: arrives as soon as this thread's MMAs have
/// read their A from shared memory, which frees it early. Needs sm_107.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void commit_a_read(Mbarrier& done) {
  TCGEN05_COMMIT(TCGEN05_A_READ, "", "[%1]", "r"(done.address()));
}

/// commit_a_read() that arrives on `done` in each of `receivers`.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void commit_a_read(Mbarrier& done, CtaMask receivers) {
  TCGEN05_COMMIT(TCGEN05_A_READ, ".multicast::cluster", "[%1], %2", "r"(done.address()),
                 "h"(receivers.bits));
}

/// The same for more than 16 CTAs.
template <CtaGroup kGroup = CtaGroup::one, class Mask>
  requires std::is_same_v<Mask, WideCtaMask>
TCGEN05_DEVICE void commit_a_read(Mbarrier& done, Mask receivers) {
  TCGEN05_COMMIT(TCGEN05_A_READ, ".multicast::cluster::32b", "[%1], %2", "r"(done.address()),
                 "r"(receivers.bits));
}

#undef TCGEN05_A_READ
#undef TCGEN05_COMMIT

}  // namespace tcgen05
