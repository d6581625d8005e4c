#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include <layout/smem_tile.cuh>
#include <tcgen05/detail/register_list.hpp>
#include <tcgen05/ld_st.cuh>

// Hopper's warpgroup MMA, with 64 rows. A whole warpgroup makes each call.
namespace fmha::detail::wgmma {

using tcgen05::detail::pin;

inline constexpr int kRows = 64;
inline constexpr int kWarpRows = 16;
inline constexpr int kDepth = 16;  // Of 16-bit operands.
/// The registers in which a thread holds its part of one MMA's A.
inline constexpr int kOperandWords = 4;

/// `wgmma.fence`: goes between ordinary uses of registers and the MMAs that take them.
TCGEN05_DEVICE void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

TCGEN05_DEVICE void commit_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the newest `kOpen` groups, and hands back the registers that they used.
template <int kOpen, class... Registers>
TCGEN05_DEVICE void wait_group(Registers&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kOpen) : "memory");
  (pin(registers), ...);
}

/// `mma.sync` of 16 x 8 x 16, which one warp issues for itself. It holds D and A as it holds its
/// part of a wgmma's.
template <class Element>
TCGEN05_DEVICE void warp_mma(float* d, const std::uint32_t* a, std::uint32_t b0, std::uint32_t b1) {
#define FMHA_MMA_SYNC(type)                                                           \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<Element, __half>) {
    FMHA_MMA_SYNC("f16");
  } else {
    FMHA_MMA_SYNC("bf16");
  }
#undef FMHA_MMA_SYNC
}

#define FMHA_FIRST_SUM(i) "+f"(d[i])
#define FMHA_NEXT_SUM(i) , "+f"(d[i])
#define FMHA_WGMMA_OF(depth, type, n, count, accumulate, operands, ...)                \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #accumulate                          \
               ", 0; "                                                                 \
               "wgmma.mma_async.sync.aligned.m64n" #n "k" #depth ".f32." type "." type \
               " " TCGEN05_REGISTER_NAMES(count) ", " operands "; }"                   \
               : TCGEN05_EACH_##count(FMHA_FIRST_SUM, FMHA_NEXT_SUM)                   \
               : __VA_ARGS__)
// Only 16-bit operands can be transposed.
#define FMHA_WGMMA(n, count, operands, transposes, ...)                           \
  if constexpr (std::is_same_v<Element, __nv_fp8_e4m3>) {                         \
    static_assert(kTransposeB == 0, "an 8-bit B must be K-major");                \
    FMHA_WGMMA_OF(32, "e4m3", n, count, count, operands, __VA_ARGS__);            \
  } else if constexpr (std::is_same_v<Element, __half>) {                         \
    FMHA_WGMMA_OF(16, "f16", n, count, count, operands transposes, __VA_ARGS__);  \
  } else {                                                                        \
    FMHA_WGMMA_OF(16, "bf16", n, count, count, operands transposes, __VA_ARGS__); \
  }

// The other operands follow the `count` sums, so their numbers depend on it.
#define FMHA_DEFINE_WGMMA(n, count, i1, i2, i3, i4, i5, i6)                                        \
  template <class Element, int kTransposeB>                                                        \
  TCGEN05_DEVICE void mma_async(float (&d)[count], std::uint64_t a, std::uint64_t b,               \
                                int accumulate) {                                                  \
    FMHA_WGMMA(n, count, "%" #i1 ", %" #i2 ", p, 1, 1", ", 0, %" #i3, "r"(accumulate), "l"(a),     \
               "l"(b), "n"(kTransposeB))                                                           \
  }                                                                                                \
  template <class Element, int kTransposeB>                                                        \
  TCGEN05_DEVICE void mma_async(float (&d)[count], const std::uint32_t* a, std::uint64_t b,        \
                                int accumulate) {                                                  \
    FMHA_WGMMA(n, count, "{%" #i1 ", %" #i2 ", %" #i3 ", %" #i4 "}, %" #i5 ", p, 1, 1", ", %" #i6, \
               "r"(accumulate), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b),                \
               "n"(kTransposeB))                                                                   \
  }

FMHA_DEFINE_WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
FMHA_DEFINE_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
FMHA_DEFINE_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
FMHA_DEFINE_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
FMHA_DEFINE_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)

#undef FMHA_DEFINE_WGMMA
#undef FMHA_WGMMA
#undef FMHA_WGMMA_OF
#undef FMHA_NEXT_SUM
#undef FMHA_FIRST_SUM

TCGEN05_DEVICE std::uint64_t for_hopper(tcgen05::SmemDescriptor descriptor) {
  return descriptor.bits & ~tcgen05::SmemDescriptor::kVersion;
}

/// One MMA, on B from `row` and column `k` on. `a` is a descriptor's bits, or four registers.
template <class Element, layout::SmemLayout kB, int kSums>
TCGEN05_DEVICE void step(float (&d)[kSums], auto a, const layout::SmemTile<Element, kB>& b, int row,
                         int k, bool accumulate) {
  constexpr int kTransposeB = kB.major == layout::Major::mn ? 1 : 0;
  mma_async<Element, kTransposeB>(d, a, for_hopper(b.descriptor(row, k)), accumulate ? 1 : 0);
}

/// Issues one group. `a_at(k)` is the A operand from column k on.
template <class Element, layout::SmemLayout kB>
TCGEN05_DEVICE void issue(float (&d)[kB.rows / 2], const auto& a_at,
                          const layout::SmemTile<Element, kB>& b, bool accumulate) {
  constexpr int kColumns = kB.columns;
  constexpr int kStep = tcgen05::mma_k(kB.type);
  pin(d);
  fence();
#pragma unroll
  for (int k = 0; k < kColumns; k += kStep) step(d, a_at(k), b, 0, k, k > 0 || accumulate);
  commit_group();
}

/// A function from a column of A to its descriptor's bits.
template <class Element, layout::SmemLayout kA>
TCGEN05_DEVICE auto descriptors_of(const layout::SmemTile<Element, kA>& a) {
  // With one stage, A's descriptors never change, and nvcc would keep them all in registers.
  // Pinning their common part makes it add the offsets anew, which is free beside the MMAs.
  constexpr std::uint64_t kHighWord = kA.descriptor().bits >> 32 << 32;
  auto low_word = static_cast<std::uint32_t>(a.descriptor().bits);
  pin(low_word);
  return [=](int k) {
    const tcgen05::SmemDescriptor first{kHighWord | low_word};
    return for_hopper(first.advanced(layout::offset<kA.in_bytes().plain()>(0, k)));
  };
}

/// D = A times B transposed, as one group.
template <class Element, layout::SmemLayout kA, layout::SmemLayout kB>
TCGEN05_DEVICE void mma(float (&d)[kB.rows / 2], const layout::SmemTile<Element, kA>& a,
                        const layout::SmemTile<Element, kB>& b, bool accumulate) {
  static_assert(kA.rows == kRows && kA.columns == kB.columns && kA.major == layout::Major::k);
  issue(d, descriptors_of(a), b, accumulate);
}

/// The same with A in registers, packed as layout::wgmma_fragment() says.
template <class Element, layout::SmemLayout kB>
TCGEN05_DEVICE void mma(float (&d)[kB.rows / 2], std::uint32_t (&a)[kB.columns / 4],
                        const layout::SmemTile<Element, kB>& b, bool accumulate) {
  pin(a);
  issue(d, [&](int k) { return &a[k / 4]; }, b, accumulate);
}

/// Steps an operand's descriptor along K by one 64-bit addition. Left to itself, ptxas sets both
/// words anew for each MMA, and the e4m3 kernels have no issue slots to spare for that.
template <layout::SmemLayout kLayout>
class DescriptorIterator {
 public:
  TCGEN05_DEVICE DescriptorIterator(const auto& tile, int row)
      : bits_(for_hopper(tile.descriptor(row, 0))) {}

  /// Called for column 0, and then for each later step.
  TCGEN05_DEVICE std::uint64_t at(int k) {
    constexpr int kStep = tcgen05::mma_k(kLayout.type);
    constexpr int kBytesPerUnit = 16;
    if (k == 0) return bits_;
    const std::int64_t bytes = layout::offset<kLayout.in_bytes().plain()>(0, k) -
                               layout::offset<kLayout.in_bytes().plain()>(0, k - kStep);
    asm volatile("add.s64 %0, %0, %1;" : "+l"(bits_) : "l"(bytes / kBytesPerUnit));
    return bits_;
  }

 private:
  static_assert(kLayout.major == layout::Major::k);

  std::uint64_t bits_;
};

/// The MMAs of a tile in shared memory with as many of B's rows from `row` on as D has columns. The
/// caller fences and commits them.
template <class Element, layout::SmemLayout kA, layout::SmemLayout kB, int kSums>
TCGEN05_DEVICE void steps(float (&d)[kSums], const layout::SmemTile<Element, kA>& a,
                          const layout::SmemTile<Element, kB>& b, int row, bool accumulate) {
  constexpr int kColumns = kB.columns;
  constexpr int kStep = tcgen05::mma_k(kB.type);
  DescriptorIterator<kA> from_a(a, 0);
  DescriptorIterator<kB> from_b(b, row);
#pragma unroll
  for (int k = 0; k < kColumns; k += kStep)
    mma_async<Element, 0>(d, from_a.at(k), from_b.at(k), k > 0 || accumulate ? 1 : 0);
}

/// The same by MMAs of half the width. ptxas refuses a whole one in a kernel whose threads start
/// with fewer registers than it takes.
template <class Element, layout::SmemLayout kB>
TCGEN05_DEVICE void mma_in_halves(float (&d)[kB.rows / 2], std::uint32_t (&a)[kB.columns / 4],
                                  const layout::SmemTile<Element, kB>& b, bool accumulate) {
  constexpr int kColumns = kB.columns;
  constexpr int kHalf = kB.rows / 2;
  auto* halves = reinterpret_cast<float (*)[kHalf / 2]>(d);
  pin(a);
  pin(d);
  fence();
#pragma unroll
  for (int k = 0; k < kColumns; k += kDepth) {
    step(halves[0], &a[k / 4], b, 0, k, k > 0 || accumulate);
    step(halves[1], &a[k / 4], b, kHalf, k, k > 0 || accumulate);
  }
  commit_group();
}

/// The same for as many of B's rows from `row` on as D has columns.
template <class Element, layout::SmemLayout kB, int kSums, int kWords>
TCGEN05_DEVICE void mma_rows(float (&d)[kSums], std::uint32_t (&a)[kWords],
                             const layout::SmemTile<Element, kB>& b, int row, bool accumulate) {
  constexpr int kStep = tcgen05::mma_k(kB.type);
  static_assert(kWords * kStep == kOperandWords * kB.columns);
  pin(a);
  pin(d);
  fence();
  DescriptorIterator<kB> from_b(b, row);
#pragma unroll
  for (int i = 0; i < kWords / kOperandWords; ++i) {
    mma_async<Element, 0>(d, &a[i * kOperandWords], from_b.at(i * kStep),
                          i > 0 || accumulate ? 1 : 0);
  }
  commit_group();
}

}  // namespace fmha::detail::wgmma
