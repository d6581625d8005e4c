/// @file
/// A typed tile in tensor memory, and its moves from shared memory and to and from registers.
///
/// A warpgroup shares a tile's rows. With 128 rows in the CTA, thread `t` has row `t`. With 64 or
/// 32, each thread has a half or a quarter of a row, and TmemTile::own_part() says which. Of an A
/// with two copies, each thread has a whole row of one copy.
#pragma once

#include <cstdint>

#include <layout/row.cuh>
#include <layout/smem_matrix.cuh>
#include <layout/tmem.hpp>
#include <tcgen05/cp_shift.cuh>
#include <tcgen05/ld_st.cuh>
#include <tcgen05/threads.cuh>

namespace layout {
namespace detail {

TCGEN05_HOST_DEVICE constexpr int part_length(const Fragment& fragment) {
  return fragment.n() * rows_per_cta(fragment) * fragment.copies / tcgen05::kTmemLanes;
}

}  // namespace detail

/// A view of a fragment in an allocation. It owns nothing, so two tiles may share columns.
template <class T, Fragment kFragment>
struct TmemTile {
  static_assert(detail::stores<T>(kFragment.type), "the element type must be the fragment's");

  tcgen05::Address base;  ///< The fragment's first column counts from here.

  /// The address of the cell that holds row 0 of a matrix column.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address address(int column = 0) const {
    constexpr int kFirst = kFragment.first_column;
    constexpr int kLane = kFragment(0, 0).lane;
    return base.offset(kLane,
                       kFirst + static_cast<int>(offset<kFragment.bits[1]>(column) / kColumnBits));
  }

  /// The first address after the tile.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address end() const {
    constexpr int kEnd = kFragment.end_column();
    return base.offset(0, kEnd);
  }

  /// The first element of the calling thread's part. The row counts within this CTA.
  [[nodiscard]] static TCGEN05_DEVICE Element own_part() {
    constexpr int kRows = detail::rows_per_cta(kFragment);
    constexpr int kStep = kFragment.copies == 2 ? 0 : detail::part_length(kFragment);
    const auto thread = static_cast<int>(threadIdx.x % tcgen05::kTmemLanes);
    if constexpr (detail::is_half_full(kFragment)) {
      return {.row = thread / 32 * 16 + thread % 16, .column = thread / 16 % 2 * kStep};
    } else {
      return {.row = thread % kRows, .column = thread / kRows * kStep};
    }
  }
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr Fragment first_columns(Fragment fragment, int count) {
  fragment.column_count = count * fragment.column_count / fragment.n();
  fragment.bits = framed_like(
      fragment.bits, nest(fragment.bits[0], composition(fragment.bits[1], strided(count, 1))));
  return fragment;
}

// How the calling warp reaches `kCount` values of each of its threads' parts.
template <class T, Fragment kFragment, int kCount>
struct PartTransfer {
  static constexpr int kPerCell = values_per_cell<T>();
  static constexpr int kLength = part_length(kFragment);
  static_assert(has_packed_rows(kFragment) ||
                    (kPerCell == 1 && rows_per_cta(kFragment) < 128 && is_accumulator(kFragment)),
                "a row must lie in its lanes with no gaps: fp32, or a packed operand");
  static_assert(kCount > 0 && kCount <= kLength,
                "a row must not be wider than its tile, or than a thread's part of it");
  static_assert(kCount % kPerCell == 0, "the values must fill whole cells");

  static constexpr int kCells = kCount / kPerCell;
  // One instruction moves a power of two of columns; a cap of 32 lets other work start sooner.
  static constexpr int kWidth = kCells % 32 == 0 ? 32 : kCells & -kCells;
  static constexpr Shape kShape = is_half_full(kFragment) ? Shape::k16x32bx2 : Shape::k32x32b;
  static constexpr int kSplit = is_half_full(kFragment) ? kLength / kPerCell : tcgen05::kAdjacent;

  static TCGEN05_DEVICE tcgen05::Address start(TmemTile<T, kFragment> tile, int column) {
    tcgen05::require(fits(column, kCount, kLength) && column % kPerCell == 0,
                     "a row must lie within its tile, and begin with a cell");
    return tile.address(column).offset(
        static_cast<int>(threadIdx.x % tcgen05::kTmemLanes) - tcgen05::lane_index(), 0);
  }
};

}  // namespace detail

/// `kColumns` of a tile's columns, from `column` on, such as those that one MMA of several writes.
/// A start outside the tile or inside a cell traps.
template <int kColumns, class T, Fragment kFragment>
TCGEN05_DEVICE auto sub_tile(TmemTile<T, kFragment> tile, int column) {
  constexpr int kWhole = kFragment.n();
  constexpr int kPerCell = kWhole / kFragment.column_count;
  static_assert(kColumns > 0 && kColumns <= kWhole, "a sub-tile must be no larger than its tile");
  static_assert(kFragment(0, kWhole - 1).lane == kFragment(0, 0).lane,
                "a sub-tile needs each row in one lane, but this accumulator folds its columns");
  static_assert(kColumns % kPerCell == 0, "the values must fill whole cells");
  tcgen05::require(detail::fits(column, kColumns, kWhole) && column % kPerCell == 0,
                   "a sub-tile must lie within its tile, and begin with a cell");
  return TmemTile<T, detail::first_columns(kFragment, kColumns)>{
      tile.base.offset(0, column / kPerCell)};
}

/// Reads `kCount` values of the calling thread's part, from its `column` on, and waits for them; by
/// default all. Called by a whole warp. A `column` that puts the values outside traps.
template <int kCount = 0, class T, Fragment kFragment>
TCGEN05_DEVICE auto load_row(TmemTile<T, kFragment> tile, int column = 0) {
  constexpr int kValues = kCount == 0 ? detail::part_length(kFragment) : kCount;
  using Form = detail::PartTransfer<T, kFragment, kValues>;
  constexpr int kWidth = Form::kWidth;
  std::conditional_t<Form::kPerCell == 1, float, std::uint32_t> cells[Form::kCells / kWidth]
                                                                     [kWidth];
  const tcgen05::Address first = Form::start(tile, column);
#pragma unroll
  for (int i = 0; i < Form::kCells / kWidth; ++i)
    tcgen05::ld<Form::kShape, tcgen05::Pack::no, Form::kSplit>(cells[i],
                                                               first.offset(0, i * kWidth));
  tcgen05::wait_ld(cells);

  Row<kValues> row;
#pragma unroll
  for (int i = 0; i < Form::kCells; ++i) {
    detail::from_cell<T>(__builtin_bit_cast(std::uint32_t, cells[i / kWidth][i % kWidth]),
                         row.values + i * Form::kPerCell);
  }
  return row;
}

/// The reverse of load_row(). It rounds and packs the values, and waits for the store.
template <class T, Fragment kFragment, int kCount>
TCGEN05_DEVICE void store_row(TmemTile<T, kFragment> tile, const Row<kCount>& row, int column = 0) {
  using Form = detail::PartTransfer<T, kFragment, kCount>;
  const tcgen05::Address first = Form::start(tile, column);
#pragma unroll
  for (int start = 0; start < Form::kCells; start += Form::kWidth) {
    std::uint32_t cells[Form::kWidth];
#pragma unroll
    for (int i = 0; i < Form::kWidth; ++i)
      cells[i] = detail::to_cell<T>(row.values + (start + i) * Form::kPerCell);
    tcgen05::st<Form::kShape, tcgen05::Pack::no, Form::kSplit>(first.offset(0, start), cells);
  }
  tcgen05::wait_st();
}

/// Fills an A operand from shared memory by tcgen05::cp(), both copies if it has two. Called by the
/// thread that issues the MMAs, which need not wait for it.
template <class T, Fragment kFragment, SmemMatrix Source>
TCGEN05_DEVICE void copy(TmemTile<T, kFragment> tile, const Source& source) {
  constexpr SmemLayout kSource = Source::kShape;
  static_assert(detail::has_packed_rows(kFragment) && !detail::is_half_full(kFragment),
                "a copy fills a packed A that uses all 128 lanes");
  static_assert(std::is_same_v<T, typename Source::Value> && kSource.major == Major::k &&
                    kSource.rows == detail::rows_per_cta(kFragment) &&
                    kSource.columns == kFragment.n(),
                "a copy's source must be K-major, with the tile's type and this CTA's extents");
  constexpr bool kIsTwice = kFragment.copies == 2;
  constexpr auto kShape =
      kIsTwice ? tcgen05::CopyShape::k64x128b_02_13 : tcgen05::CopyShape::k128x256b;
  constexpr int kStep = tcgen05::mma_k(kSource.type) / kFragment.copies;
#pragma unroll
  for (int k = 0; k < kSource.columns; k += kStep)
    tcgen05::cp<kShape, kFragment.cta_group>(tile.address(k), source.descriptor(0, k));
}

}  // namespace layout
