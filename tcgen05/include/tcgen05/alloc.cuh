/// @file
/// Allocation of tensor memory. With CtaGroup::two, one warp of each CTA makes each call, and a
/// sync_cluster() must come before alloc() and between the last use and dealloc().
#pragma once

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/require.hpp>
#include <tcgen05/threads.cuh>
#include <tcgen05/types.hpp>

namespace tcgen05 {

/// @cond
#define TCGEN05_COLUMN_RULE(RULE, columns)                                                 \
  RULE((columns) >= 32 && (columns) <= kTmemColumns && ((columns) & ((columns) - 1)) == 0, \
       "a TMEM allocation has 32, 64, 128, 256 or 512 columns")
#define TCGEN05_ALLOC(columns)                                                              \
  TCGEN05_ASM("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" : : "r"( \
                  smem_address(&result)),                                                   \
              columns, "n"(static_cast<int>(kGroup)) : "memory")
#define TCGEN05_DEALLOC(columns)                                                                 \
  TCGEN05_ASM("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" : : "r"(allocation.bits), \
              columns, "n"(static_cast<int>(kGroup)) : "memory")
/// @endcond

/// `tcgen05.alloc`: waits for free columns and stores their address in `result`, which is in shared
/// memory. Called by a whole warp; others may read `result` after a sync_cta().
template <int kColumns, CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void alloc(Address& result) {
  TCGEN05_COLUMN_RULE(static_assert, kColumns);
  TCGEN05_ALLOC("n"(kColumns));
}

/// alloc() of a count that is known only at run time. An illegal one traps.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void alloc(Address& result, int columns) {
  TCGEN05_COLUMN_RULE(require, columns);
  TCGEN05_ALLOC("r"(columns));
}

/// `tcgen05.dealloc`. Called by a whole warp, after every use of the columns and before exit.
template <int kColumns, CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void dealloc(Address allocation) {
  TCGEN05_COLUMN_RULE(static_assert, kColumns);
  TCGEN05_DEALLOC("n"(kColumns));
}

/// dealloc() of a count that is known only at run time. An illegal one traps.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void dealloc(Address allocation, int columns) {
  TCGEN05_COLUMN_RULE(require, columns);
  TCGEN05_DEALLOC("r"(columns));
}

#undef TCGEN05_DEALLOC
#undef TCGEN05_ALLOC
#undef TCGEN05_COLUMN_RULE

namespace detail {

template <int kColumns>
TCGEN05_HOST_DEVICE constexpr Feature exclusive_feature() {
  static_assert(
      kColumns >= 32 && kColumns <= 576 && kColumns % 32 == 0,
      "an exclusive allocation has a multiple of 32 columns, up to 512, or 576 on sm_107");
  return kColumns > kTmemColumns ? Feature::sm107 : Feature::exclusive_alloc;
}

}  // namespace detail

/// alloc() with `.exclusive`: waits until the SM has no other allocation, and allows none until
/// dealloc_exclusive(). The count need only be a multiple of 32. Needs CUDA 13.4.
template <int kColumns, CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void alloc_exclusive(Address& result) {
  constexpr Feature kFeature = detail::exclusive_feature<kColumns>();
  TCGEN05_ASM_FOR(
      kFeature,
      "tcgen05.alloc.exclusive.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" : : "r"(
          smem_address(&result)),
      "n"(kColumns), "n"(static_cast<int>(kGroup)) : "memory");
}

/// dealloc() with `.exclusive`, of all that alloc_exclusive() gave.
template <int kColumns, CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void dealloc_exclusive(Address allocation) {
  constexpr Feature kFeature = detail::exclusive_feature<kColumns>();
  TCGEN05_ASM_FOR(
      kFeature,
      "tcgen05.dealloc.exclusive.cta_group::%2.sync.aligned.b32 %0, %1;" : : "r"(allocation.bits),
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
