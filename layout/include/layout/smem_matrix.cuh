/// @file
/// What threads and MMAs see of an SmemTile: its elements, views and rows. Works from sm_90 on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <layout/row.cuh>
#include <layout/smem.hpp>
#include <tcgen05/fence.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/threads.cuh>

namespace layout {

/// The storage of a tile, with the size and alignment that its layout needs.
template <class T, SmemLayout kLayout>
class alignas(kLayout.alignment()) SmemTile {
  static_assert(detail::stores<T>(kLayout.type), "the element type must be the layout's");
  static_assert(kLayout.lines() % 8 == 0 && kLayout.line_length() % kLayout.panel_width() == 0,
                "the layout must hold whole swizzle patterns: make it with smem_tile");

 public:
  using Value = T;                               ///< The element type.
  static constexpr SmemLayout kShape = kLayout;  ///< Its type, extents and major.

  /// An element, unchecked as in an array. Before an MMA reads what a thread wrote, that thread
  /// needs `fence_proxy_async`.
  TCGEN05_DEVICE T& operator()(int row, int column) {
    return const_cast<T&>(static_cast<const SmemTile&>(*this)(row, column));
  }
  /// An element.
  TCGEN05_DEVICE const T& operator()(int row, int column) const {
    static_assert(bits_of(kLayout.type) >= 8, "a 4-bit element has no address of its own");
    return *reinterpret_cast<const T*>(bytes_ + offset<kLayout.in_bytes()>(row, column));
  }

  /// The descriptor for an MMA that begins at this element. `column` is a multiple of the MMA's K;
  /// `row` is a multiple of 8 in a K-major tile, and of the panel width in an MN-major one.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::SmemDescriptor descriptor(int row = 0,
                                                                  int column = 0) const {
    static_assert((kLayout.major == Major::mn && bits_of(kLayout.type) == 32) ==
                      (kLayout.swizzle == Swizzle::bytes128_atom32),
                  "MN-major 32-bit operands, and no others, need the swizzle with 32-byte atoms");
    constexpr tcgen05::SmemDescriptor kAtZero = kLayout.descriptor();
    const std::uint32_t start = tcgen05::smem_offset(bytes_);
    return kAtZero.advanced(start).advanced(offset<kLayout.in_bytes().plain()>(row, column));
  }

  /// The start of a panel, which one TMA copy fills.
  TCGEN05_DEVICE void* panel(int index) { return bytes_ + index * kPanelBytes; }
  /// The start of a panel.
  [[nodiscard]] TCGEN05_DEVICE const void* panel(int index) const {
    return bytes_ + index * kPanelBytes;
  }

 private:
  static constexpr int kPanelBytes = kLayout.panel_bytes();
  std::byte bytes_[kLayout.bytes()];
};

/// The tile as its transpose, in the same bytes. So one K serves both Q K^T and P K.
template <class T, SmemLayout kLayout>
TCGEN05_DEVICE auto& transposed(SmemTile<T, kLayout>& tile) {
  return reinterpret_cast<SmemTile<T, transposed(kLayout)>&>(tile);
}

/// The tile as its transpose.
template <class T, SmemLayout kLayout>
TCGEN05_DEVICE const auto& transposed(const SmemTile<T, kLayout>& tile) {
  return reinterpret_cast<const SmemTile<T, transposed(kLayout)>&>(tile);
}

/// Part of an SmemTile, from sub_tile(). MMAs and rows take it as they take a tile.
template <class Tile, int kRows, int kColumns>
struct SmemView {
  using Value = typename Tile::Value;  ///< The element type.
  /// Its type, extents and major. Its elements lie where the whole tile has them.
  static constexpr SmemLayout kShape{.type = Tile::kShape.type,
                                     .rows = kRows,
                                     .columns = kColumns,
                                     .major = Tile::kShape.major,
                                     .swizzle = Tile::kShape.swizzle};

  Tile& tile;     ///< The whole.
  Element start;  ///< Its first element there.

  /// As SmemTile::operator().
  TCGEN05_DEVICE auto& operator()(int row, int column) const {
    return tile(start.row + row, start.column + column);
  }
  /// As SmemTile::descriptor().
  [[nodiscard]] TCGEN05_DEVICE tcgen05::SmemDescriptor descriptor(int row = 0,
                                                                  int column = 0) const {
    return tile.descriptor(start.row + row, start.column + column);
  }
};

/// An SmemTile or an SmemView.
template <class T>
concept SmemMatrix = requires { typename std::remove_cvref_t<T>::Value; };

/// `kRows` x `kColumns` of a tile, from an element at which an MMA can begin: see
/// SmemTile::descriptor(). Any other start traps, as does a part that leaves the tile.
template <int kRows, int kColumns, SmemMatrix Tile>
TCGEN05_DEVICE SmemView<Tile, kRows, kColumns> sub_tile(Tile& tile, int row, int column) {
  constexpr SmemLayout kWhole = Tile::kShape;
  constexpr int kRowStep = kWhole.major == Major::k ? 8 : kWhole.panel_width();
  constexpr int kColumnStep = tcgen05::mma_k(kWhole.type);
  static_assert(kRows > 0 && kRows <= kWhole.rows && kColumns > 0 && kColumns <= kWhole.columns,
                "a sub-tile must be no larger than its tile");
  tcgen05::require(detail::fits(row, kRows, kWhole.rows) &&
                       detail::fits(column, kColumns, kWhole.columns) && row % kRowStep == 0 &&
                       column % kColumnStep == 0,
                   "a sub-tile must lie within its tile, and begin where an MMA can");
  return {.tile = tile, .start = {.row = row, .column = column}};
}

namespace detail {

// Calls `move(piece, first)` for each 16 bytes of a part of a row, with their first value's index.
template <int kCount, class Tile>
TCGEN05_DEVICE void for_each_piece(Tile& tile, Element start, const auto& move) {
  constexpr SmemLayout kShape = Tile::kShape;
  constexpr int kPerPiece = 4 * values_per_cell<typename Tile::Value>();
  static_assert(kShape.major == Major::k && kCount % kPerPiece == 0,
                "the values must fill 16-byte pieces of a K-major tile");
  static_assert(kCount <= kShape.columns, "a row must not be wider than its tile");
  tcgen05::require(fits(start.column, kCount, kShape.columns) && start.column % kPerPiece == 0,
                   "a row must lie within its tile, and begin at a multiple of 16 bytes");
#pragma unroll
  for (int i = 0; i < kCount; i += kPerPiece) move(tile(start.row, start.column + i), i);
}

template <class Tile>
TCGEN05_DEVICE Element in_own_row(int column) {
  constexpr int kRows = std::remove_cvref_t<Tile>::kShape.rows;
  return {.row = static_cast<int>(threadIdx.x % kRows), .column = column};
}

// The 16 bytes that the calling lane names in an ldmatrix or stmatrix of 16 x 16 elements.
template <class T, SmemLayout kLayout>
TCGEN05_DEVICE const T& fragment_piece(const SmemTile<T, kLayout>& tile, int row, int column) {
  static_assert(sizeof(T) == 2, "a fragment's elements have 16 bits");
  static_assert(kLayout.rows >= 16 && kLayout.columns >= 16,
                "the tile must hold a fragment of 16 x 16");
  const int lane = tcgen05::lane_index();
  if constexpr (kLayout.major == Major::k) {
    return tile(row + lane % 16, column + lane / 16 * 8);
  } else {
    return tile(row + lane / 8 % 2 * 8, column + lane / 16 * 8 + lane % 8);
  }
}

}  // namespace detail

/// Rounds values into a row of a K-major tile of floats, from `start` on, and fences them for MMAs
/// and TMA. A column that is no multiple of 16 bytes, or puts the values outside, traps.
template <SmemMatrix Tile, int kCount>
TCGEN05_DEVICE void store_row(Tile&& tile, const Row<kCount>& row, Element start) {
  using T = typename std::remove_cvref_t<Tile>::Value;
  detail::for_each_piece<kCount>(tile, start, [&](T& piece, int first) {
    const auto cell = [&](int i) {
      return detail::to_cell<T>(row.values + first + i * detail::values_per_cell<T>());
    };
    reinterpret_cast<uint4&>(piece) = {cell(0), cell(1), cell(2), cell(3)};
  });
  tcgen05::fence_proxy_async();
}

/// store_row() into row `threadIdx.x % rows`.
template <SmemMatrix Tile, int kCount>
TCGEN05_DEVICE void store_row(Tile&& tile, const Row<kCount>& row, int column = 0) {
  store_row(tile, row, detail::in_own_row<Tile>(column));
}

/// The reverse of store_row(), for `kCount` values; by default a whole row.
template <int kCount = 0, SmemMatrix Tile>
TCGEN05_DEVICE auto load_row(const Tile& tile, Element start) {
  using T = typename Tile::Value;
  constexpr int kValues = kCount == 0 ? Tile::kShape.columns : kCount;
  Row<kValues> row;
  detail::for_each_piece<kValues>(tile, start, [&](const T& piece, int first) {
    const auto [x, y, z, w] = uint4{reinterpret_cast<const uint4&>(piece)};
    const std::uint32_t cells[] = {x, y, z, w};
#pragma unroll
    for (int i = 0; i < 4; ++i)
      detail::from_cell<T>(cells[i], row.values + first + i * detail::values_per_cell<T>());
  });
  return row;
}

/// load_row() from row `threadIdx.x % rows`.
template <int kCount = 0, SmemMatrix Tile>
TCGEN05_DEVICE auto load_row(const Tile& tile, int column = 0) {
  return load_row<kCount>(tile, detail::in_own_row<Tile>(column));
}

/// Loads the 16 x 16 elements from (`row`, `column`) on by `ldmatrix`, as `mma.sync` and `wgmma`
/// hold their A. Both are multiples of 8, unchecked. Called by a whole warp.
template <class T, SmemLayout kLayout>
TCGEN05_DEVICE void load_fragment(std::uint32_t (&words)[4], const SmemTile<T, kLayout>& tile,
                                  int row, int column) {
  constexpr tcgen05::Transpose kTranspose{kLayout.major == Major::mn};
  tcgen05::ldmatrix<kTranspose>(words, &detail::fragment_piece(tile, row, column));
}

/// The reverse of load_fragment(), by `stmatrix`. It does not fence.
template <class T, SmemLayout kLayout>
TCGEN05_DEVICE void store_fragment(SmemTile<T, kLayout>& tile, const std::uint32_t (&words)[4],
                                   int row, int column) {
  constexpr tcgen05::Transpose kTranspose{kLayout.major == Major::mn};
  tcgen05::stmatrix<kTranspose>(const_cast<T*>(&detail::fragment_piece(tile, row, column)), words);
}

}  // namespace layout
