/// @file
/// The completion of mma(), cp() and shift_down(). The thread that issued them commits them.
#pragma once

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

}  // namespace tcgen05
