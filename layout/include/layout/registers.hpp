/// @file
/// Where Hopper's accumulator lives in a warpgroup's registers. Plain C++20.
#pragma once

#include <layout/value.hpp>

namespace layout {

/// A matrix spread over threads. Both layouts take (thread, register).
struct RegisterFragment {
  Layout row;     ///< The row of the element held there.
  Layout column;  ///< Its column.
};

/// The 64 x `n` accumulator of a `wgmma`. Packing registers `2i` and `2i + 1` into one gives the
/// 16-bit A operand of the next `wgmma`, four registers to each step of K.
TCGEN05_HOST_DEVICE constexpr RegisterFragment wgmma_fragment(int n) {
  detail::require(n > 0 && n <= 256 && n % 8 == 0, "N must be a multiple of 8, up to 256");
  return {.row = nest(nest(strided(4, 0), strided(8, 1), strided(4, 16)),
                      nest(strided(2, 0), strided(2, 8), strided(n / 8, 0))),
          .column = nest(nest(strided(4, 2), strided(32, 0)),
                         nest(strided(2, 1), strided(2, 0), strided(n / 8, 8)))};
}

}  // namespace layout
