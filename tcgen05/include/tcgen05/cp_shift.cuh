/// @file
/// Copies into and within tensor memory that bypass registers. One thread issues each, for its CTA
/// or its pair. A later mma() of that thread sees the result; anything else must wait for a
/// commit().
#pragma once

#include <cstdint>

#include <tcgen05/commit.cuh>
#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/detail/text.cuh>
#include <tcgen05/smem_descriptor.hpp>

namespace tcgen05 {

/// Rows by bits that cp() reads, with the multicast that the shape needs.
enum class CopyShape : std::uint8_t {
  k128x256b,       ///< Row `r` goes to lane `r`.
  k128x128b,       ///< Row `r` goes to lane `r`.
  k64x128b_02_13,  ///< Row `r` goes to lanes `r` and `r + 64`.
  k64x128b_01_23,  ///< Row `r` goes to lane `r % 32 + 64 * (r / 32)`, and to that plus 32.
  k32x128b,        ///< Row `r` goes to lane `r` of each warp, as scale factors must.
  k4x256b,         ///< Row `r` goes to lane `32 * r`.
};

/// What cp() widens to a byte each: 16 values of 6 or 4 bits that are padded to 16 bytes.
enum class Decompress : std::uint8_t { none, b6x16, b4x16 };

/// `tcgen05.cp`: copies a K-major tile from shared to tensor memory. In a pair, each CTA copies
/// from its own shared memory.
template <CopyShape kShape, CtaGroup kGroup = CtaGroup::one, Decompress kFrom = Decompress::none>
TCGEN05_DEVICE void cp(Address destination, SmemDescriptor source) {
  constexpr const char* kShapes[] = {
      ".128x256b",       ".128x128b", ".64x128b.warpx2::02_13", ".64x128b.warpx2::01_23",
      ".32x128b.warpx4", ".4x256b"};
  constexpr const char* kFormats[] = {"", ".b8x16.b6x16_p32", ".b8x16.b4x16_p64"};
  constexpr detail::Text kOpcode =
      detail::Text{} + "tcgen05.cp.cta_group::" + static_cast<int>(kGroup) +
      kShapes[static_cast<int>(kShape)] + kFormats[static_cast<int>(kFrom)];
  TCGEN05_ASM("%0 [%1], %2;" : : TCGEN05_TEXT(kOpcode), "r"(destination.bits),
              "l"(source.bits) : "memory");
}

/// `tcgen05.shift.down`: moves rows of eight columns by one lane, for convolutions. The lane of
/// `rows` is a multiple of 32.
template <CtaGroup kGroup = CtaGroup::one>
TCGEN05_DEVICE void shift_down(Address rows) {
  TCGEN05_ASM_FOR(Feature::shift, "tcgen05.shift.cta_group::%1.down [%0];" : : "r"(rows.bits),
                  "n"(static_cast<int>(kGroup)) : "memory");
}

}  // namespace tcgen05
