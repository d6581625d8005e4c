#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include <layout/row.cuh>

// Pairs of 16-bit elements in a word.
namespace fmha::detail::backward {

template <class Element>
TCGEN05_DEVICE float2 unpack(std::uint32_t word) {
  float values[2];
  layout::detail::from_cell<Element>(word, values);
  return {values[0], values[1]};
}

/// All the bits of each half that is an infinity or NaN.
template <class Element>
TCGEN05_DEVICE std::uint32_t non_finite_halves(std::uint32_t word) {
  constexpr std::uint32_t kExponent = std::is_same_v<Element, __half> ? 0x7C00 : 0x7F80;
  const auto of_half = [&](int shift) {
    return (word >> shift & kExponent) == kExponent ? 0xFFFFU << shift : 0;
  };
  return of_half(0) | of_half(16);
}

/// Eight elements, with zeros for those that are not finite.
template <class Element>
TCGEN05_DEVICE uint4 finite_part(uint4 piece) {
  const auto of = [](std::uint32_t word) { return word & ~non_finite_halves<Element>(word); };
  return {of(piece.x), of(piece.y), of(piece.z), of(piece.w)};
}

template <class Element>
TCGEN05_DEVICE bool is_finite(uint4 piece) {
  const auto of = [](std::uint32_t word) { return non_finite_halves<Element>(word); };
  return (of(piece.x) | of(piece.y) | of(piece.z) | of(piece.w)) == 0;
}

template <class Element>
TCGEN05_DEVICE layout::Row<8> unpack(uint4 piece) {
  const float2 pairs[] = {unpack<Element>(piece.x), unpack<Element>(piece.y),
                          unpack<Element>(piece.z), unpack<Element>(piece.w)};
  layout::Row<8> row;
#pragma unroll
  for (int i = 0; i < 8; ++i) row[i] = i % 2 == 0 ? pairs[i / 2].x : pairs[i / 2].y;
  return row;
}

}  // namespace fmha::detail::backward
