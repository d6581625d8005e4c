/// @file
/// Where the elements of an MMA's accumulator and A operand live in tensor memory. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <layout/value.hpp>

namespace layout {

/// The place of one element.
struct TmemPosition {
  int cta = 0;     ///< 0, or 1 for the second CTA of a pair.
  int lane = 0;    ///< 0 to 127.
  int column = 0;  ///< From the start of the allocation.
  int bit = 0;     ///< The element's lowest bit in its 32-bit cell.

  /// Compares every field.
  friend constexpr bool operator==(const TmemPosition&, const TmemPosition&) = default;
};

/// A fragment's offsets count bits. These are the steps of a column, a lane and a CTA.
inline constexpr std::int64_t kColumnBits = 32;
inline constexpr std::int64_t kLaneBits = kColumnBits << 16;               ///< @copydoc kColumnBits
inline constexpr std::int64_t kCtaBits = kLaneBits * tcgen05::kTmemLanes;  ///< @copydoc kColumnBits

/// A matrix in tensor memory.
struct Fragment {
  Type type;           ///< The element type.
  CtaGroup cta_group;  ///< Whether a pair shares the rows.
  int first_column;    ///< Where it begins in its allocation.
  int column_count;    ///< The TMEM columns that it takes.
  Layout bits;         ///< (row, column) to bits from its beginning.

  /// The matrix's rows, counting both CTAs of a pair.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int m() const {
    return static_cast<int>(bits[0].size());
  }
  /// The matrix's columns.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int n() const {
    return static_cast<int>(bits[1].size());
  }
  /// The first TMEM column after it.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int end_column() const {
    return first_column + column_count;
  }

  /// The place of an element.
  TCGEN05_HOST_DEVICE constexpr TmemPosition operator()(int row, int column) const {
    const std::int64_t at = bits(row, column);
    return {.cta = static_cast<int>(at / kCtaBits),
            .lane = static_cast<int>(at % kCtaBits / kLaneBits),
            .column = first_column + static_cast<int>(at % kLaneBits / kColumnBits),
            .bit = static_cast<int>(at % kColumnBits)};
  }

  /// Compares every field.
  friend constexpr bool operator==(const Fragment&, const Fragment&) = default;
};

/// The arguments of c_fragment().
struct AccumulatorSpec {
  int m = 0;                           ///< Rows, counting both CTAs of a pair.
  int n = 0;                           ///< Columns.
  Type type = Type::fp32;              ///< fp32 or fp16.
  int column = 0;                      ///< The first TMEM column.
  CtaGroup cta_group = CtaGroup::one;  ///< That of the MMA.
};

/// The arguments of a_fragment() and p_fragment().
struct OperandSpec {
  int m = 0;                           ///< Rows, counting both CTAs of a pair.
  int n = 0;                           ///< Columns: the K of the MMAs that read it.
  Type type = Type::bf16;              ///< The element type.
  int column = 0;                      ///< The first TMEM column.
  CtaGroup cta_group = CtaGroup::one;  ///< That of the MMA.
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr Layout row_lanes(int m, CtaGroup group) {
  if (group == CtaGroup::two) {
    require(m == 128 || m == 256, "M must be 128 or 256 for a pair");
    return nest(strided(m / 2, kLaneBits), strided(2, kCtaBits));
  }
  require(m == 64 || m == 128, "M must be 64 or 128 for one CTA");
  // With 64 rows, each warp's quarter of the lanes is half full.
  return m == 128 ? strided(128, kLaneBits)
                  : nest(strided(16, kLaneBits), strided(4, 32 * kLaneBits));
}

TCGEN05_HOST_DEVICE constexpr Fragment placed(const Fragment& fragment) {
  require(fragment.first_column >= 0 &&
              fragment.first_column <= tcgen05::kTmemColumns - fragment.column_count,
          "a fragment must lie within the 512 columns of TMEM");
  return fragment;
}

}  // namespace detail

/// An accumulator, as an MMA writes it: one element to a cell, whatever its width.
TCGEN05_HOST_DEVICE constexpr Fragment c_fragment(const AccumulatorSpec& spec) {
  const bool pair = spec.cta_group == CtaGroup::two;
  detail::require(spec.type == Type::fp32 || spec.type == Type::fp16,
                  "an accumulator is fp32 or fp16");
  detail::require(spec.n > 0 && spec.n <= 256 && spec.n % (pair ? 16 : 8) == 0,
                  "N must be at most 256, and a multiple of 8 for one CTA or of 16 for a pair");
  // A CTA with 64 of a pair's rows keeps the right half of the columns in its upper lanes.
  const bool folded = pair && spec.m == 128;
  const int width = folded ? spec.n / 2 : spec.n;
  const Layout cells = strided(width, kColumnBits);
  return detail::placed({.type = spec.type,
                         .cta_group = spec.cta_group,
                         .first_column = spec.column,
                         .column_count = width,
                         .bits = nest(detail::row_lanes(spec.m, spec.cta_group),
                                      folded ? nest(cells, strided(2, 64 * kLaneBits)) : cells)});
}

/// An A operand, as a TS MMA reads it: rows in the accumulator's lanes, elements packed into cells.
TCGEN05_HOST_DEVICE constexpr Fragment a_fragment(const OperandSpec& spec) {
  const int per_cell = 32 / bits_of(spec.type);
  detail::require(spec.n > 0 && spec.n % (8 * per_cell) == 0,
                  "a row of A must be a multiple of 32 bytes, which is what one MMA reads");
  detail::require(spec.cta_group == CtaGroup::one || spec.m == 256,
                  "a pair's A in TMEM has a known layout only for M = 256");
  return detail::placed({.type = spec.type,
                         .cta_group = spec.cta_group,
                         .first_column = spec.column,
                         .column_count = spec.n / per_cell,
                         .bits = nest(detail::row_lanes(spec.m, spec.cta_group),
                                      strided(spec.n, bits_of(spec.type)))});
}

/// Attention's P, as softmax writes it: an accumulator's cells, each packed with neighbouring keys.
/// It places every element where a_fragment() does, which is why P can feed the next MMA.
TCGEN05_HOST_DEVICE constexpr Fragment p_fragment(const OperandSpec& spec) {
  Fragment fragment = a_fragment(spec);
  const int width = bits_of(spec.type);
  fragment.bits = nest(fragment.bits[0], nest(strided(32 / width, width),
                                              strided(fragment.column_count, kColumnBits)));
  return fragment;
}

/// The fragment in words and CuTe's notation, such as "fp32 at column 0, in bits
/// (128,64):(2097152,32)".
std::string to_string(const Fragment& fragment);

}  // namespace layout
