/// @file
/// Moves of 1, 2 or 4 matrices of 8 x 8 16-bit elements between shared memory and a warp's
/// registers. Each is called by a whole warp. Works from sm_90 on.
///
/// Lanes `8i` to `8i + 7` give the addresses of the rows of matrix `i`, each 16 aligned bytes. In
/// `words[i]`, lane `t` holds elements `2 * (t % 4)` and the next of row `t / 4`.
#pragma once

#include <cstdint>

#include <tcgen05/threads.cuh>

namespace tcgen05 {

/// Whether the registers hold each matrix transposed (`.trans`).
enum class Transpose : bool { no, yes };

/// @cond
#define TCGEN05_MATRICES(opcode, count, operands, ...)                                            \
  if constexpr (kTranspose == Transpose::yes) {                                                   \
    asm volatile(opcode ".sync.aligned.m8n8.x" #count ".trans.shared.b16 " operands __VA_ARGS__); \
  } else {                                                                                        \
    asm volatile(opcode ".sync.aligned.m8n8.x" #count ".shared.b16 " operands __VA_ARGS__);       \
  }
/// @endcond

/// `ldmatrix`
template <Transpose kTranspose = Transpose::no, int kCount>
TCGEN05_DEVICE void ldmatrix(std::uint32_t (&words)[kCount], const void* row) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4, "ldmatrix loads 1, 2 or 4 matrices");
  const std::uint32_t address = smem_address(row);
  // clang-format off
  if constexpr (kCount == 1) {
    TCGEN05_MATRICES("ldmatrix", 1, "{%0}, [%1];", : "=r"(words[0]) : "r"(address) : "memory")
  } else if constexpr (kCount == 2) {
    TCGEN05_MATRICES("ldmatrix", 2, "{%0, %1}, [%2];",
                     : "=r"(words[0]), "=r"(words[1]) : "r"(address) : "memory")
  } else if constexpr (kCount == 4) {
    TCGEN05_MATRICES("ldmatrix", 4, "{%0, %1, %2, %3}, [%4];",
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address) : "memory")
  }
  // clang-format on
}

/// `stmatrix`
template <Transpose kTranspose = Transpose::no, int kCount>
TCGEN05_DEVICE void stmatrix(void* row, const std::uint32_t (&words)[kCount]) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4, "stmatrix stores 1, 2 or 4 matrices");
  const std::uint32_t address = smem_address(row);
  // clang-format off
  if constexpr (kCount == 1) {
    TCGEN05_MATRICES("stmatrix", 1, "[%0], {%1};", : : "r"(address), "r"(words[0]) : "memory")
  } else if constexpr (kCount == 2) {
    TCGEN05_MATRICES("stmatrix", 2, "[%0], {%1, %2};",
                     : : "r"(address), "r"(words[0]), "r"(words[1]) : "memory")
  } else if constexpr (kCount == 4) {
    TCGEN05_MATRICES("stmatrix", 4, "[%0], {%1, %2, %3, %4};",
                     : : "r"(address), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                     : "memory")
  }
  // clang-format on
}

#undef TCGEN05_MATRICES

}  // namespace tcgen05
