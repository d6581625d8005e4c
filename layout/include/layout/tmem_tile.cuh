/// @file
/// A typed tile in tensor memory, and the moves between its rows and registers. A row that is wider
/// than its tile does not compile, and one whose `column` puts it outside traps.
#pragma once

#include <cstdint>
#include <type_traits>

#include <layout/row.cuh>
#include <layout/tmem.hpp>
#include <tcgen05/ld_st.cuh>
#include <tcgen05/threads.cuh>

namespace layout {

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
};

namespace detail {

// The address through which the calling warp reaches its 32 rows.
template <class T, Fragment kFragment>
TCGEN05_DEVICE tcgen05::Address own_rows(TmemTile<T, kFragment> tile, int column) {
  static_assert(kFragment.m() == 128 * static_cast<int>(kFragment.cta_group),
                "a row to each thread needs 128 rows in each CTA");
  static_assert(has_packed_rows(kFragment),
                "a row must lie in one lane with no gaps: fp32, or a packed 16-bit operand");
  return tile.address(column).offset(
      static_cast<int>(threadIdx.x % tcgen05::kTmemLanes) - tcgen05::lane_index(), 0);
}

// One instruction moves a power of two of columns; a cap of 32 lets other work start sooner.
TCGEN05_HOST_DEVICE constexpr int transfer_width(int columns) {
  return columns % 32 == 0 ? 32 : columns & -columns;
}

}  // namespace detail

/// Reads `kCount` values of row `threadIdx.x % 128`, from `column` on, and waits for them; by
/// default the whole row. Called by a whole warp.
template <int kCount = 0, class T, Fragment kFragment>
TCGEN05_DEVICE Row<kCount == 0 ? kFragment.n() : kCount> load_row(TmemTile<T, kFragment> tile,
                                                                  int column = 0) {
  constexpr int kColumns = kFragment.n();
  constexpr int kCells = kCount == 0 ? kColumns : kCount;
  static_assert(std::is_same_v<T, float>, "load_row reads a tile of float");
  static_assert(kCells > 0 && kCells <= kColumns, "a row must not be wider than its tile");
  tcgen05::require(detail::fits(column, kCells, kColumns), "a row must lie within its tile");
  constexpr int kWidth = detail::transfer_width(kCells);
  float parts[kCells / kWidth][kWidth];
  const tcgen05::Address first = detail::own_rows(tile, column);
#pragma unroll
  for (int part = 0; part < kCells / kWidth; ++part)
    tcgen05::ld(parts[part], first.offset(0, part * kWidth));
  tcgen05::wait_ld(parts);

  Row<kCells> row;
#pragma unroll
  for (int i = 0; i < kCells; ++i) row[i] = parts[i / kWidth][i % kWidth];
  return row;
}

/// Rounds and packs values into row `threadIdx.x % 128`, from `column` on, and waits for the
/// store. Called by a whole warp.
template <class T, Fragment kFragment, int kCount>
TCGEN05_DEVICE void store_row(TmemTile<T, kFragment> tile, const Row<kCount>& row, int column = 0) {
  constexpr int kPerCell = 4 / sizeof(T);
  constexpr int kColumns = kFragment.n();
  static_assert(std::is_same_v<T, float> || detail::kIs16BitFloat<T>,
                "store_row writes a tile of float, __half or __nv_bfloat16");
  static_assert(kCount <= kColumns, "a row must not be wider than its tile");
  static_assert(kCount % kPerCell == 0, "the values must fill whole cells");
  tcgen05::require(detail::fits(column, kCount, kColumns) && column % kPerCell == 0,
                   "a row must lie within its tile, and begin with a cell");
  constexpr int kCells = kCount / kPerCell;
  constexpr int kWidth = detail::transfer_width(kCells);
  const tcgen05::Address first = detail::own_rows(tile, column);
#pragma unroll
  for (int start = 0; start < kCells; start += kWidth) {
    std::uint32_t cells[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if constexpr (kPerCell == 1) {
        cells[i] = __float_as_uint(row[start + i]);
      } else {
        cells[i] = pack<T>(row[2 * (start + i)], row[2 * (start + i) + 1]);
      }
    }
    tcgen05::st(first.offset(0, start), cells);
  }
  tcgen05::wait_st();
}

}  // namespace layout
