#include <layout/scales.hpp>

namespace layout {

std::vector<std::uint8_t> pack_scales(const ScaleLayout& matrix,
                                      std::span<const std::uint8_t> row_major) {
  const std::int64_t count = std::int64_t{matrix.rows} * matrix.scales();
  if (std::ssize(row_major) != count)
    detail::refuse("the matrix has {} scales, but {} were given", count, row_major.size());
  std::vector<std::uint8_t> packed(matrix.bytes());
  auto next = row_major.begin();
  for (int row = 0; row < matrix.rows; ++row) {
    for (int scale = 0; scale < matrix.scales(); ++scale) packed[matrix(row, scale)] = *next++;
  }
  return packed;
}

// A box has at most 256 elements along an axis, so a block moves as words.
tcgen05::TensorMapSpec tensor_map(const ScaleLayout& tile, const void* packed, int rows,
                                  int columns) {
  constexpr int kWords = ScaleLayout::kBlockBytes / 4;
  const ScaleLayout matrix = scale_layout(tile.scaling, rows, columns);
  return {
      .data = packed,
      .type = Type::s32,
      .rank = 3,
      .axes = {{.extent = kWords, .box = kWords},
               {.extent = matrix.column_blocks(), .stride = kWords, .box = tile.column_blocks()},
               {.extent = matrix.row_blocks(),
                .stride = std::int64_t{kWords} * matrix.column_blocks(),
                .box = tile.row_blocks()}}};
}

}  // namespace layout
