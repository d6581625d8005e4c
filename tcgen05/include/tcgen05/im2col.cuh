/// @file
/// TMA's `im2col` mode, which turns a convolution into a GEMM. Works from sm_90 on. All that
/// tma.cuh says of maps, alignment and cache policies holds here too.
#pragma once

#include <cstdint>

#include <tcgen05/tma.cuh>

namespace tcgen05 {

/// What an im2col load reads: the input of one filter tap, for a run of output pixels.
template <int kRank>
struct Im2colOrigin {
  static_assert(kRank >= 3 && kRank <= kMaxTensorRank, "an im2col map has 3 to 5 axes");
  /// The first channel; where the first pixel's window begins on each spatial axis; its image.
  int at[kRank];
  /// The tap's place in the window, on each spatial axis: its index times the dilation.
  std::uint16_t offsets[kRank - 2];
};

/// @cond
// The caller's own operands begin at %11.
#define TCGEN05_IM2COL(ASM, qualifiers, at_list, offset_list, after, ...)                       \
  TCGEN05_COPY(ASM,                                                                             \
               "cp.async.bulk.tensor.%1d.shared::cluster.global.im2col.mbarrier::complete_tx::" \
               "bytes" qualifiers,                                                              \
               "[%11], [%2, {" at_list "}], [%12], {" offset_list "}" after, "n"(kRank),        \
               "l"(&map), "r"(origin.at[0]), "r"(origin.at[1]), "r"(origin.at[2]),              \
               "r"(origin.at[3 % kRank]), "r"(origin.at[4 % kRank]), "h"(origin.offsets[0]),    \
               "h"(origin.offsets[1 % (kRank - 2)]), "h"(origin.offsets[2 % (kRank - 2)]),      \
               "r"(smem_address(destination)), __VA_ARGS__ : "memory")
#define TCGEN05_LOAD(ASM, qualifiers, ...)                                            \
  if constexpr (kRank == 3) {                                                         \
    TCGEN05_IM2COL(ASM, qualifiers, "%3, %4, %5", "%8", __VA_ARGS__)                  \
  } else if constexpr (kRank == 4) {                                                  \
    TCGEN05_IM2COL(ASM, qualifiers, "%3, %4, %5, %6", "%8, %9", __VA_ARGS__)          \
  } else {                                                                            \
    TCGEN05_IM2COL(ASM, qualifiers, "%3, %4, %5, %6, %7", "%8, %9, %10", __VA_ARGS__) \
  }
#define TCGEN05_MULTICAST_ASM(...) TCGEN05_ASM_FOR(Feature::tma_multicast, __VA_ARGS__)
#define TCGEN05_STORE(at_list)                                                                  \
  TCGEN05_COPY(asm volatile,                                                                    \
               "cp.async.bulk.tensor.%1d.global.shared::cta.im2col_no_offs.bulk_group",         \
               "[%2, {" at_list "}], [%8]", "n"(kRank), "l"(&map), "r"(origin.at[0]),           \
               "r"(origin.at[1 % kRank]), "r"(origin.at[2 % kRank]), "r"(origin.at[3 % kRank]), \
               "r"(origin.at[4 % kRank]), "r"(smem_address(source)) : "memory")
/// @endcond

/// tma_load() with `.im2col`: copies a row of channels for each of the map's pixels, and counts
/// their bytes on `loaded`. The run wraps from row to row and from image to image. Padding is zero.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load_im2col(void* destination, const CUtensorMap& map,
                                    Im2colOrigin<kRank> origin, Mbarrier& loaded,
                                    [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(asm volatile, "", "", "r"(loaded.address()))
}

/// tma_load_im2col() with `.multicast::cluster`.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load_im2col(void* destination, const CUtensorMap& map,
                                    Im2colOrigin<kRank> origin, Mbarrier& loaded, CtaMask receivers,
                                    [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(TCGEN05_MULTICAST_ASM, ".multicast::cluster", ", %13", "r"(loaded.address()),
               "h"(receivers.bits))
}

/// tma_load_im2col() with `.cta_group::2`. Needs tcgen05.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load_im2col(void* destination, const CUtensorMap& map,
                                    Im2colOrigin<kRank> origin, RemoteMbarrier loaded,
                                    [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(TCGEN05_ASM, ".cta_group::2", "", "r"(loaded.address))
}

/// tma_load_im2col() with both. Needs tcgen05.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load_im2col(void* destination, const CUtensorMap& map,
                                    Im2colOrigin<kRank> origin, RemoteMbarrier loaded,
                                    CtaMask receivers, [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(TCGEN05_ASM, ".multicast::cluster.cta_group::2", ", %13", "r"(loaded.address),
               "h"(receivers.bits))
}

/// tma_store() with `.im2col_no_offs`: stores a run of pixels. The map's windows must not reach
/// outside the tensor.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_store_im2col(const CUtensorMap& map, Coordinates<kRank> origin,
                                     const void* source, [[maybe_unused]] Policy policy = {}) {
  static_assert(kRank >= 3, "an im2col map has 3 to 5 axes");
  if constexpr (kRank == 3) {
    TCGEN05_STORE("%3, %4, %5")
  } else if constexpr (kRank == 4) {
    TCGEN05_STORE("%3, %4, %5, %6")
  } else {
    TCGEN05_STORE("%3, %4, %5, %6, %7")
  }
}

#undef TCGEN05_STORE
#undef TCGEN05_MULTICAST_ASM
#undef TCGEN05_LOAD
#undef TCGEN05_IM2COL

}  // namespace tcgen05
