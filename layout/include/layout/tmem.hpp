/// @file
/// Where the elements of an MMA's accumulator and A operand live in tensor memory. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <layout/element.hpp>

namespace layout {

/// The position of one element.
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
  Type type;                       ///< The element type.
  CtaGroup cta_group;              ///< Whether the rows are split over a CTA pair.
  int first_column;                ///< Where it begins in its allocation.
  int column_count;                ///< The TMEM columns that it takes.
  Layout bits;                     ///< (row, column) to bits from its beginning.
  bool weight_stationary = false;  ///< Whether it belongs to a `tcgen05.mma.ws`.
  /// 2 for an A of 64 rows to a CTA, under `.ws` or in a pair. `bits` places the first copy, which
  /// meets the first half of B's rows. The second lies 64 lanes further, and meets the other half.
  int copies = 1;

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
    return position_of(bits(row, column));
  }

  /// The element that begins at a place, in either copy.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Element element_at(TmemPosition place) const {
    if (copies == 2 && place.lane >= 64 && place.lane < tcgen05::kTmemLanes) place.lane -= 64;
    return detail::element_at(bits, offset_of(place));
  }

  /// The value of `bits` that stands for a place; -1 for one that the fragment cannot reach.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::int64_t offset_of(
      const TmemPosition& place) const {
    const bool exists = place.cta >= 0 && place.lane >= 0 && place.lane < tcgen05::kTmemLanes &&
                        place.column >= first_column && place.column < tcgen05::kTmemColumns &&
                        place.bit >= 0 && place.bit < kColumnBits;
    return exists ? place.cta * kCtaBits + place.lane * kLaneBits +
                        (place.column - first_column) * kColumnBits + place.bit
                  : -1;
  }

  /// The place that a value of `bits` stands for.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr TmemPosition position_of(std::int64_t at) const {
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
  Type type = Type::fp32;              ///< fp32, fp16 or s32.
  int column = 0;                      ///< The first TMEM column.
  CtaGroup cta_group = CtaGroup::one;  ///< That of the MMA.
  int lane = 0;  ///< The first lane: 0, or 16 for a second tile beside one of 64 rows.
  bool weight_stationary = false;  ///< Whether the MMA is a `tcgen05.mma.ws`.
};

/// The arguments of a_fragment() and p_fragment().
struct OperandSpec {
  int m = 0;                           ///< Rows, counting both CTAs of a pair.
  int n = 0;                           ///< Columns: the K of the MMAs that read it.
  Type type = Type::bf16;              ///< The element type.
  int column = 0;                      ///< The first TMEM column.
  CtaGroup cta_group = CtaGroup::one;  ///< That of the MMA.
  int lane = 0;                        ///< The first lane, which must be that of the accumulator.
  bool weight_stationary = false;      ///< Whether the MMA is a `tcgen05.mma.ws`.
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr Layout from_lane(int lane, bool is_half_full, Layout bits) {
  require(lane == 0 || (lane == 16 && is_half_full),
          "a fragment begins at lane 0, or at 16 if M is 64 without .ws");
  bits.origin = lane * kLaneBits;
  return bits;
}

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
  detail::require(spec.type == Type::fp32 || spec.type == Type::fp16 || spec.type == Type::s32,
                  "an accumulator is fp32, fp16 or s32");
  detail::require(spec.n > 0 && spec.n <= 256 && spec.n % (pair ? 16 : 8) == 0,
                  "N must be at most 256, and a multiple of 8 for one CTA or of 16 for a pair");
  const bool ws = spec.weight_stationary;
  detail::require(!ws || (!pair && (spec.m == 32 || spec.m == 64 || spec.m == 128) &&
                          (spec.n == 64 || spec.n == 128 || spec.n == 256)),
                  ".ws needs one CTA, an M of 32, 64 or 128, and an N of 64, 128 or 256");
  const Layout rows = ws ? strided(spec.m, kLaneBits) : detail::row_lanes(spec.m, spec.cta_group);

  // In a pair or under .ws, a CTA with fewer than 128 rows folds the columns into its spare lanes.
  const int parts = ws || pair ? 128 * static_cast<int>(spec.cta_group) / spec.m : 1;
  const Layout columns = detail::Builder()
                             .merge(spec.n / parts, kColumnBits)
                             .merge(parts, 128 / parts * kLaneBits)
                             .flat();
  return detail::placed(
      {.type = spec.type,
       .cta_group = spec.cta_group,
       .first_column = spec.column,
       .column_count = spec.n / parts,
       .bits = detail::from_lane(spec.lane, spec.m == 64 && !ws, nest(rows, columns)),
       .weight_stationary = ws});
}

/// An A operand, as a TS MMA reads it: rows in the accumulator's lanes, elements packed into cells.
TCGEN05_HOST_DEVICE constexpr Fragment a_fragment(const OperandSpec& spec) {
  detail::require_laid_out(spec.type);
  const int per_cell = 32 / bits_of(spec.type);
  detail::require(spec.n > 0 && spec.n % (8 * per_cell) == 0,
                  "a row of A must be a multiple of 32 bytes, which is what one MMA reads");
  const bool ws = spec.weight_stationary;
  detail::require(!ws || (spec.cta_group == CtaGroup::one && (spec.m == 64 || spec.m == 128)),
                  "under .ws, an A in TMEM has a known layout only for one CTA and M = 64 or 128");
  const Layout rows = ws ? strided(spec.m, kLaneBits) : detail::row_lanes(spec.m, spec.cta_group);
  const bool is_folded = spec.m == (spec.cta_group == CtaGroup::two ? 128 : ws ? 64 : 0);
  return detail::placed({.type = spec.type,
                         .cta_group = spec.cta_group,
                         .first_column = spec.column,
                         .column_count = spec.n / per_cell,
                         .bits = detail::from_lane(spec.lane, spec.m == 64 && !ws,
                                                   nest(rows, strided(spec.n, bits_of(spec.type)))),
                         .weight_stationary = ws,
                         .copies = is_folded ? 2 : 1});
}

/// Attention's P, as softmax writes it: an accumulator's cells, each packed with neighbouring keys.
/// It places every element where a_fragment() does, which is why P can feed the next MMA.
TCGEN05_HOST_DEVICE constexpr Fragment p_fragment(const OperandSpec& spec) {
  Fragment fragment = a_fragment(spec);
  const int width = bits_of(spec.type);
  const Layout cells = nest(fragment.bits[0], nest(strided(32 / width, width),
                                                   strided(fragment.column_count, kColumnBits)));
  fragment.bits = detail::framed_like(fragment.bits, cells);
  return fragment;
}

namespace detail {

// Whether two fragments put every element at the same offset, however their modes are nested.
TCGEN05_HOST_DEVICE constexpr bool places_like(const Fragment& a, const Fragment& b) {
  return a.bits.origin == b.bits.origin && a.bits.swizzle == b.bits.swizzle &&
         coalesce(a.bits[0]) == coalesce(b.bits[0]) && coalesce(a.bits[1]) == coalesce(b.bits[1]);
}

TCGEN05_HOST_DEVICE constexpr int rows_per_cta(const Fragment& fragment) {
  return fragment.m() / static_cast<int>(fragment.cta_group);
}

// Whether it uses 16 lanes of each 32, and leaves the others to another fragment.
TCGEN05_HOST_DEVICE constexpr bool is_half_full(const Fragment& fragment) {
  return fragment.m() == 64 && !fragment.weight_stationary;
}

TCGEN05_HOST_DEVICE constexpr int first_lane(const Fragment& fragment) {
  return fragment(0, 0).lane;
}

// The lane at which an MMA could have this fragment begin: 16 only beside another of 64 rows.
TCGEN05_HOST_DEVICE constexpr int legal_first_lane(const Fragment& fragment) {
  return is_half_full(fragment) && first_lane(fragment) == 16 ? 16 : 0;
}

// Whether an MMA of the fragment's shape, which must be a legal one, writes it.
TCGEN05_HOST_DEVICE constexpr bool is_accumulator(const Fragment& fragment) {
  return places_like(fragment, c_fragment({.m = fragment.m(),
                                           .n = fragment.n(),
                                           .cta_group = fragment.cta_group,
                                           .lane = legal_first_lane(fragment),
                                           .weight_stationary = fragment.weight_stationary}));
}

// Whether each row has a lane to itself, as in an MMA's A, and its elements follow with no gaps.
TCGEN05_HOST_DEVICE constexpr bool has_packed_rows(const Fragment& fragment) {
  if (rows_per_cta(fragment) * fragment.copies != 128 &&
      (!is_half_full(fragment) || fragment.cta_group == CtaGroup::two))
    return false;
  Fragment packed = fragment;
  packed.bits = nest(fragment.weight_stationary ? strided(fragment.m(), kLaneBits)
                                                : row_lanes(fragment.m(), fragment.cta_group),
                     strided(fragment.n(), bits_of(fragment.type)));
  packed.bits.origin = legal_first_lane(fragment) * kLaneBits;
  return places_like(fragment, packed);
}

}  // namespace detail

/// A TMEM tensor as CuTe prints it: (M, N), or ((M, N), tiles of M, tiles of N). Its strides and
/// its `start` count elements of `type`, so one lane is 65536 for fp32 and 131072 for bf16.
TCGEN05_HOST_DEVICE constexpr Fragment from_cute(const Layout& tensor, Type type,
                                                 std::int64_t start = 0) {
  detail::require_laid_out(type);
  const bool is_partitioned = tensor.rank() == 3 && tensor[0].rank() == 2;
  detail::require((is_partitioned || tensor.rank() == 2) && tensor.swizzle.bits == 0,
                  "a TMEM tensor is (M,N) or ((M,N),m,n), with no swizzle");
  detail::require(start >= 0, "a tensor's start must not be negative");
  Layout bits = is_partitioned ? nest(coalesce(nest(tensor[0][0], tensor[1])),
                                      coalesce(nest(tensor[0][1], tensor[2])))
                               : tensor.plain();
  detail::require(bits[0].size() <= 4096 && bits[1].size() <= 4096,
                  "a TMEM tensor has at most 4096 rows and columns");
  start = detail::checked_product(detail::checked_sum(start, tensor.origin), bits_of(type));
  bits.origin = start - start % kLaneBits + start % kColumnBits;

  std::int64_t last_bit = start % kColumnBits;
  for (int i = 0; i < bits.leaf_count; ++i) {
    Leaf& leaf = bits.leaves[i];
    leaf.stride = detail::checked_product(leaf.stride, bits_of(type));
    last_bit += (leaf.extent - 1) * (leaf.stride % kLaneBits);
  }
  detail::require(detail::checked(bits).cosize() <= 2 * kCtaBits,
                  "a TMEM tensor must lie within the lanes of two CTAs");
  return {.type = type,
          .cta_group = CtaGroup::one,
          .first_column = static_cast<int>(start % kLaneBits / kColumnBits),
          .column_count = static_cast<int>(last_bit / kColumnBits + 1),
          .bits = bits};
}

/// The fragment in words and CuTe's notation, such as "fp32 at column 0, in bits
/// (128,64):(2097152,32)".
std::string to_string(const Fragment& fragment);

}  // namespace layout
