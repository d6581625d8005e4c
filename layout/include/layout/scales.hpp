/// @file
/// Where a block-scaled MMA's scale factors lie, in global, shared and tensor memory. Plain C++20.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <layout/tmem.hpp>
#include <tcgen05/mma_spec.hpp>
#include <tcgen05/tensor_map.hpp>

namespace layout {

using tcgen05::Scaling;

/// The scale factors of a matrix, a byte each, in the order that `tcgen05.cp` and cuBLAS take.
/// They come in blocks of 128 rows by 4 scales, and the blocks are row-major:
///
///     byte in a block = 16 * (row % 32) + 4 * (row / 32) + scale
struct ScaleLayout {
  static constexpr int kBlockRows = 128;                         ///< Of a block.
  static constexpr int kBlockScales = 4;                         ///< In each row of a block.
  static constexpr int kBlockBytes = kBlockRows * kBlockScales;  ///< Of a block.

  Scaling scaling;  ///< Their type, and how many values share one.
  int rows;         ///< The matrix's M or N.
  int columns;      ///< Its K. For both operands of a sparse MMA, the columns that A stores.

  /// The values of a row that share a scale.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int group() const {
    return values_per_scale(scaling);
  }
  /// The scales of a row.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int scales() const {
    return (columns - 1) / group() + 1;
  }
  /// The blocks along the rows. The last may be padded.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int row_blocks() const {
    return (rows - 1) / kBlockRows + 1;
  }
  /// The blocks along K. The last may be padded.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int column_blocks() const {
    return (scales() - 1) / kBlockScales + 1;
  }
  /// Their size, with the padding.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t bytes() const {
    return std::int64_t{kBlockBytes} * row_blocks() * column_blocks();
  }

  /// The byte of one of a row's scales.
  TCGEN05_HOST_DEVICE constexpr std::int64_t operator()(int row, int scale) const {
    const std::int64_t block =
        std::int64_t{row / kBlockRows} * column_blocks() + scale / kBlockScales;
    return block * kBlockBytes + row % 32 * 16 + row % kBlockRows / 32 * 4 + scale % kBlockScales;
  }

  /// Compares every field.
  friend constexpr bool operator==(const ScaleLayout&, const ScaleLayout&) = default;
};

/// The scales of a matrix, or of a tile of one.
TCGEN05_HOST_DEVICE constexpr ScaleLayout scale_layout(Scaling scaling, int rows, int columns) {
  detail::require(scaling != Scaling::none, "scales need a scaling");
  detail::require(rows > 0 && columns > 0, "rows and columns must be positive");
  return {.scaling = scaling, .rows = rows, .columns = columns};
}

/// Puts a matrix's scales, given row by row, into its layout. The padding is 0.
std::vector<std::uint8_t> pack_scales(const ScaleLayout& matrix,
                                      std::span<const std::uint8_t> row_major);

/// The tensor map that loads `tile` from the packed scales of a `rows` x `columns` matrix.
tcgen05::TensorMapSpec tensor_map(const ScaleLayout& tile, const void* packed, int rows,
                                  int columns);

/// The operand that a set of scales belongs to.
enum class Operand : std::uint8_t { a, b };

/// The arguments of scale_fragment().
struct ScaleSpec {
  Operand operand = Operand::a;  ///< Whose rows are scaled.
  int m = 128;                   ///< The MMA's M, counting both CTAs of a pair.
  int n = 128;                   ///< Its N.
  int scales = 1;                ///< For each row in one MMA: 1, 2 or 4.
  int id = 0;                    ///< The scale id of the instruction descriptor: the first byte.
  int column = 0;                ///< The first TMEM column.
  CtaGroup cta_group = CtaGroup::one;  ///< That of the MMA.
};

/// The scale factors in TMEM. They are duplicated, so that each 32 lanes have a copy.
struct ScaleFragment {
  Fragment first;  ///< (row of A or B, scale) in the first copy. Its bytes are typed u8.
  Layout copies;   ///< A copy's index to its offset from the first, in bits.

  /// The place of one copy of a scale.
  TCGEN05_HOST_DEVICE constexpr TmemPosition operator()(int row, int scale, int copy = 0) const {
    return first.position_of(first.bits(row, scale) + copies(copy));
  }

  /// The (row, scale) of which a place holds a copy.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Element element_at(const TmemPosition& place) const {
    for (int copy = 0; copy < copies.size(); ++copy) {
      const Element found = detail::element_at(first.bits, first.offset_of(place) - copies(copy));
      if (found.exists()) return found;
    }
    return {};
  }
};

/// The scales of one MMA. Rows come in blocks of 32, so the fragment may have a few more than N.
TCGEN05_HOST_DEVICE constexpr ScaleFragment scale_fragment(const ScaleSpec& spec) {
  const int ctas = static_cast<int>(spec.cta_group);
  const bool is_b = spec.operand == Operand::b;
  detail::require(spec.m == 128 || spec.m == 128 * ctas,
                  "a block-scaled MMA has M = 128, or 256 for a pair");
  detail::require(spec.n > 0 && spec.n <= 256 && spec.n % (8 * ctas) == 0,
                  "N must be at most 256, and a multiple of 8 for one CTA or of 16 for a pair");
  detail::require(spec.scales == 1 || spec.scales == 2 || spec.scales == 4,
                  "a row has 1, 2 or 4 scales in one MMA");
  detail::require(spec.id >= 0 && spec.id < 4 && spec.id % spec.scales == 0,
                  "the scale id must be a multiple of the scale count, below 4");

  // B's scales follow the accumulator's columns, which a pair with M = 128 folds into the upper
  // lanes.
  const bool folded = is_b && spec.m / ctas == 64;
  detail::require(!folded || spec.n % 64 == 0,
                  "B's scales for a pair with M = 128 have a known layout only if 64 divides N");
  const int columns = ((is_b ? spec.n / (folded ? 2 : 1) : spec.m / ctas) + 31) / 32;
  detail::Builder rows;
  rows.merge(32, kLaneBits)
      .merge(columns, kColumnBits)
      .merge(folded ? 2 : 1, 64 * kLaneBits)
      .merge(is_b ? 1 : ctas, kCtaBits);
  Layout bits = nest(rows.flat(), strided(spec.scales, 8));
  bits.origin = 8 * spec.id;
  return {.first = detail::placed({.type = Type::u8,
                                   .cta_group = spec.cta_group,
                                   .first_column = spec.column,
                                   .column_count = columns,
                                   .bits = bits}),
          .copies = detail::Builder()
                        .merge(folded ? 2 : 4, 32 * kLaneBits)
                        .merge(is_b ? ctas : 1, kCtaBits)
                        .flat()};
}

}  // namespace layout
