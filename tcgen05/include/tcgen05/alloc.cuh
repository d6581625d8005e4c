/// @file
/// Allocation of tensor memory. With CtaGroup::two, one warp of each CTA makes each call.
#pragma once

#include <tcgen05/detail/target.cuh>
#include <tcgen05/threads.cuh>
#include <tcgen05/types.hpp>

namespace tcgen05 {
namespace detail {

template <int kColumns>
TCGEN05_DEVICE void check_columns() {
  static_assert(kColumns >= 32 && kColumns <= kTmemColumns && (kColumns & (kColumns - 1)) == 0,
                "a TMEM allocation has 32, 64, 128, 256 or 512 columns");
}

}  // namespace detail

/// `tcgen05.alloc`: waits for free columns and stores their address in `result`, which is in shared
/// memory. Called by a whole warp; others may read `result` after a sync_cta().
template <int kColumns, CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void alloc(Address& result) {
  detail::check_columns<kColumns>();
  TCGEN05_ASM("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" : : "r"(
                  smem_address(&result)),
              "n"(kColumns), "n"(static_cast<int>(kGroup)) : "memory");
}

/// `tcgen05.dealloc`. Called by a whole warp, after every use of the columns and before exit.
template <int kColumns, CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void dealloc(Address allocation) {
  detail::check_columns<kColumns>();
  TCGEN05_ASM("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" : : "r"(allocation.bits),
              "n"(kColumns), "n"(static_cast<int>(kGroup)) : "memory");
}

/// `tcgen05.relinquish_alloc_permit`: promises that this CTA allocates no more. Called by a whole
/// warp.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void relinquish_alloc_permit() {
  TCGEN05_ASM("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" : : "n"(
      static_cast<int>(kGroup)) : "memory");
}

}  // namespace tcgen05
