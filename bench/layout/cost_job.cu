// One small job in three spellings, for cost.py: the offset of an element in the second 64-row tile
// of a swizzled 128 x 128 matrix.

#if defined(WITH_CUTE)
#include <cute/layout.hpp>
#include <cute/tensor.hpp>
#elif !defined(BY_HAND)
#include <layout/tiling.hpp>
#endif

__global__ void locate(const uint2* coordinates, unsigned* offsets) {
  const auto [row, column] = coordinates[threadIdx.x];
#if defined(BY_HAND)
  const unsigned plain = ((row + 64) << 6) + (column & 63) + (column >> 6 << 13);
  offsets[threadIdx.x] = plain ^ (plain >> 3 & 0x38);
#elif defined(WITH_CUTE)
  using namespace cute;
  const auto matrix = composition(
      Swizzle<3, 3, 3>{}, Layout<Shape<_128, Shape<_64, _2>>, Stride<_64, Stride<_1, _8192>>>{});
  offsets[threadIdx.x] = zipped_divide(matrix, Shape<_64, _128>{})(make_coord(row, column), 1);
#else
  using namespace layout;
  constexpr Layout kMatrix =
      composition(BitSwizzle{.bits = 3, .base = 3, .shift = 3},
                  nest(strided(128, 64), nest(strided(64, 1), strided(2, 8192))));
  constexpr Layout kTiles = tiled_divide(kMatrix, by_mode(strided(64, 1), strided(128, 1)));
  constexpr Layout kSecond =
      composition(slice(kTiles, kAll, 1, 0), nest(strided(64, 1), strided(128, 64)));
  offsets[threadIdx.x] = offset<kSecond>(row, column);
#endif
}
