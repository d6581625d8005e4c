#pragma once

#include "sm90/wgmma.cuh"

namespace fmha::detail::backward::hopper {

/// One wgmma of 72 columns, whose B is an MN-major panel of 64 and then `ones`. The descriptor's
/// leading offset leads from one panel to the next, so `ones` may lie anywhere after the first. An
/// MMA of its own for the row sums would read A again.
template <class Element>
TCGEN05_DEVICE void mma_with_row_sums(float (&d)[32], float (&row_sums)[4], std::uint64_t a,
                                      tcgen05::SmemDescriptor b, const auto& ones,
                                      bool accumulate) {
  static_assert(sizeof ones == wgmma::kDepth * 128, "a panel has a line of 128 bytes for each key");
  const std::uint32_t start = static_cast<std::uint32_t>(b.bits) & 0xFFFF;
  const std::uint32_t leading_offset = (tcgen05::smem_offset(&ones) >> 4) - start;
  const std::uint64_t both =
      wgmma::for_hopper({b.bits >> 32 << 32 | (leading_offset << 16) + start});
#define FMHA_FIRST_SUM(i) "+f"(d[i])
#define FMHA_NEXT_SUM(i) , "+f"(d[i])
#define FMHA_WGMMA(type)                                                                          \
  asm volatile(                                                                                   \
      "{ .reg .pred p; setp.ne.b32 p, %36, 0; wgmma.mma_async.sync.aligned.m64n72k16.f32." type   \
      "." type                                                                                    \
      " {" TCGEN05_EACH_32(TCGEN05_FIRST_NAME,                                                    \
                           TCGEN05_NEXT_NAME) ", %32, %33, %34, %35}, %37, %38, p, 1, 1, 0, 1; }" \
      : TCGEN05_EACH_32(FMHA_FIRST_SUM, FMHA_NEXT_SUM), "+f"(row_sums[0]), "+f"(row_sums[1]),     \
        "+f"(row_sums[2]), "+f"(row_sums[3])                                                      \
      : "r"(static_cast<int>(accumulate)), "l"(a), "l"(both))
  if constexpr (std::is_same_v<Element, __half>) {
    FMHA_WGMMA("f16");
  } else {
    FMHA_WGMMA("bf16");
  }
#undef FMHA_WGMMA
#undef FMHA_NEXT_SUM
#undef FMHA_FIRST_SUM
}

}  // namespace fmha::detail::backward::hopper
