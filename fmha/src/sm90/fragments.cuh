#pragma once

#include <cstdint>

#include <layout/smem_tile.cuh>
#include <tcgen05/threads.cuh>

// Moves 16 x 16 elements between a K-major tile and a warp's registers, packed as a wgmma's A
// operand is. A whole warp makes each call.
namespace fmha::detail::sm90 {

inline constexpr int kFragmentColumns = 16;
inline constexpr int kFragmentWords = 4;

TCGEN05_DEVICE std::uint32_t fragment_address(auto& tile, int row, int column) {
  const int lane = tcgen05::lane_index();
  return tcgen05::smem_address(&tile(row + lane % 16, column + lane / 16 * 8));
}

TCGEN05_DEVICE void load_fragment(std::uint32_t (&words)[kFragmentWords], auto& tile, int row,
                                  int column) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(fragment_address(tile, row, column))
               : "memory");
}

TCGEN05_DEVICE void store_fragment(const std::uint32_t (&words)[kFragmentWords], auto& tile,
                                   int row, int column) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(fragment_address(tile, row, column)), "r"(words[0]), "r"(words[1]),
                 "r"(words[2]), "r"(words[3])
               : "memory");
}

}  // namespace fmha::detail::sm90
