/// @file
/// The matrix product and its completion. One thread issues each, for its CTA or its pair.
#pragma once

#include <tcgen05/detail/target.cuh>
#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/smem_descriptor.hpp>

namespace tcgen05 {

/// @cond
#define TCGEN05_MMA_OF_KIND(kind, a_name, a_operand)                                            \
  TCGEN05_ASM("{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma.cta_group::%5.kind::" kind     \
              " [%0], " a_name ", %2, %3, p; }" : : "r"(d.bits),                                \
              a_operand, "l"(b.bits), "r"(instruction.bits), "r"(static_cast<int>(accumulate)), \
              "n"(static_cast<int>(kGroup)) : "memory")

#define TCGEN05_MMA(a_name, a_operand)                \
  if constexpr (kKind == Kind::f16) {                 \
    TCGEN05_MMA_OF_KIND("f16", a_name, a_operand);    \
  } else if constexpr (kKind == Kind::tf32) {         \
    TCGEN05_MMA_OF_KIND("tf32", a_name, a_operand);   \
  } else {                                            \
    TCGEN05_MMA_OF_KIND("f8f6f4", a_name, a_operand); \
  }
/// @endcond

/// `tcgen05.mma` with A and B in shared memory (SS). Both must stay unchanged, and D unread,
/// until a later commit() has arrived.
template <Kind kKind, CtaGroup kGroup>
TCGEN05_DEVICE void mma(Address d, SmemDescriptor a, SmemDescriptor b,
                        InstructionDescriptor<kKind, kGroup> instruction, Accumulate accumulate) {
  TCGEN05_MMA("%1", "l"(a.bits))
}

/// `tcgen05.mma` with A in tensor memory (TS), where it is K-major and packed into 32-bit cells.
template <Kind kKind, CtaGroup kGroup>
TCGEN05_DEVICE void mma(Address d, Address a, SmemDescriptor b,
                        InstructionDescriptor<kKind, kGroup> instruction, Accumulate accumulate) {
  TCGEN05_MMA("[%1]", "r"(a.bits))
}

#undef TCGEN05_MMA
#undef TCGEN05_MMA_OF_KIND

/// `tcgen05.commit`: arrives once on `done` when all of this thread's earlier MMAs are complete.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void commit(Mbarrier& done) {
  TCGEN05_ASM(
      "tcgen05.commit.cta_group::%1.mbarrier::arrive::one.shared::cluster.b64 [%0];" : : "r"(
          done.address()),
      "n"(static_cast<int>(kGroup)) : "memory");
}

}  // namespace tcgen05
