#pragma once

#include <tcgen05/detail/config.hpp>

// Hopper has a three-way maximum only for integers. These apply it to the bits of floats. The casts
// are inside the statements, or ptxas would keep each value in two registers.
namespace fmha::detail::fp8 {

#define FMHA_THREE_WAY(opcode)                                                   \
  asm("{ .reg .b32 x, y, z; mov.b32 x, %0; mov.b32 y, %1; mov.b32 z, %2;" opcode \
      " x, x, y;" opcode " x, x, z; mov.b32 %0, x; }"                            \
      : "+f"(a)                                                                  \
      : "f"(b), "f"(c));                                                         \
  return a

/// The largest of the three, unless all are negative. Then it is the least.
TCGEN05_DEVICE float max3_unless_negative(float a, float b, float c) { FMHA_THREE_WAY("max.s32"); }

/// The largest of the three, if all are negative. Otherwise it is the least that is not.
TCGEN05_DEVICE float max3_if_negative(float a, float b, float c) { FMHA_THREE_WAY("min.u32"); }

#undef FMHA_THREE_WAY

}  // namespace fmha::detail::fp8
