/// @file
/// A typed tile in shared memory, and its moves to and from registers and global memory. Works
/// from sm_90 on.
#pragma once

#include <cstddef>
#include <cstdint>

#include <layout/row.cuh>
#include <layout/smem.hpp>
#include <tcgen05/fence.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/tma.cuh>

namespace layout {

/// The storage of a tile, with the size and alignment that its layout needs.
template <class T, SmemLayout kLayout>
class alignas(kLayout.alignment()) SmemTile {
  static_assert(detail::stores<T>(kLayout.type), "the element type must be the layout's");
  static_assert(kLayout.lines() % 8 == 0 && kLayout.line_length() % kLayout.panel_width() == 0,
                "the layout must hold whole swizzle patterns: make it with smem_tile");

 public:
  /// An element, unchecked as in an array. Before an MMA reads what a thread wrote, that thread
  /// needs `fence_proxy_async`.
  TCGEN05_DEVICE T& operator()(int row, int column) {
    return *reinterpret_cast<T*>(bytes_ + offset<kLayout.in_bytes()>(row, column));
  }
  /// An element.
  TCGEN05_DEVICE const T& operator()(int row, int column) const {
    return *reinterpret_cast<const T*>(bytes_ + offset<kLayout.in_bytes()>(row, column));
  }

  /// The descriptor for an MMA that begins at this element. `column` is a multiple of the MMA's K;
  /// `row` is a multiple of 8 in a K-major tile, and of the panel width in an MN-major one.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::SmemDescriptor descriptor(int row = 0,
                                                                  int column = 0) const {
    static_assert((kLayout.major == Major::mn && sizeof(T) == 4) ==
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

namespace detail {

// Calls `copy(panel, origin)` for each panel, since one TMA box is no wider than the swizzle.
template <SmemLayout kLayout, int kRank>
TCGEN05_DEVICE void for_each_panel(tcgen05::Coordinates<kRank> origin, const auto& copy) {
  static_assert(kRank >= 2, "a tile's origin has a coordinate for each of its map's 2 to 5 axes");
  constexpr int kPanels = kLayout.panels();
  constexpr int kWidth = kLayout.panel_width();
#pragma unroll
  for (int panel = 0; panel < kPanels; ++panel, origin.at[0] += kWidth) copy(panel, origin);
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

/// Rounds values into row `threadIdx.x % rows` of a K-major 16-bit tile, from `column` on, and
/// fences them for MMAs. A `column` that is no multiple of 8, or puts the row outside, traps.
template <class T, SmemLayout kLayout, int kCount>
TCGEN05_DEVICE void store_row(SmemTile<T, kLayout>& tile, const Row<kCount>& row, int column = 0) {
  constexpr int kRows = kLayout.rows;
  constexpr int kColumns = kLayout.columns;
  static_assert(kLayout.major == Major::k && kCount % 8 == 0,
                "the values must fill 16-byte pieces of a K-major tile");
  static_assert(kCount <= kColumns, "a row must not be wider than its tile");
  tcgen05::require(detail::fits(column, kCount, kColumns) && column % 8 == 0,
                   "a row must lie within its tile, and begin at a multiple of 8");
#pragma unroll
  for (int i = 0; i < kCount; i += 8) {
    *reinterpret_cast<uint4*>(&tile(static_cast<int>(threadIdx.x % kRows), column + i)) =
        pack8<T>(row, i);
  }
  tcgen05::fence_proxy_async();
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

/// Fills some of a tile's lines by TMA, from `first_line` on: as many as the boxes of the map hold.
/// Each panel's part must begin at a multiple of 128 bytes, as any line does with the 128-byte
/// swizzle. The other arguments are those of load(), and only the lines' bytes count on `loaded`.
template <class T, SmemLayout kLayout, class Barrier, int kRank>
TCGEN05_DEVICE void load_lines(SmemTile<T, kLayout>& tile, int first_line, const CUtensorMap& map,
                               Barrier&& loaded, tcgen05::Coordinates<kRank> origin,
                               auto... options) {
  constexpr int kWidth = kLayout.panel_width();
  detail::for_each_panel<kLayout>(origin, [&](int panel, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_load(static_cast<T*>(tile.panel(panel)) + first_line * kWidth, map, at, loaded,
                      options...);
  });
}

/// Fills four lines from `first_line` on with any four rows of a matrix, by tcgen05::tma_gather().
/// Give the map's second axis a box of 1. The tile needs a swizzle, and `first_line` is a multiple
/// of 4.
template <class T, SmemLayout kLayout, class Barrier>
TCGEN05_DEVICE void gather_lines(SmemTile<T, kLayout>& tile, int first_line, const CUtensorMap& map,
                                 Barrier&& loaded, tcgen05::FourRows rows, auto... policy) {
  static_assert(kLayout.swizzle != Swizzle::none,
                "four lines must fill a multiple of 128 bytes, which needs a swizzle");
  constexpr int kWidth = kLayout.panel_width();
  detail::for_each_panel<kLayout>(tcgen05::Coordinates{rows.column, 0}, [&](int panel, auto at) {
    rows.column = at.at[0];
    tcgen05::tma_gather(static_cast<T*>(tile.panel(panel)) + first_line * kWidth, map, rows, loaded,
                        policy...);
  });
}

/// Fills a tile by TMA, from `origin` of a map that tensor_map() made for its layout, and counts
/// `sizeof tile` bytes on `loaded`: an Mbarrier, or in a pair a RemoteMbarrier. A CtaMask to
/// multicast and a CachePolicy may follow, in that order. Called by one thread.
template <class T, SmemLayout kLayout, class Barrier, int kRank = 2>
TCGEN05_DEVICE void load(SmemTile<T, kLayout>& tile, const CUtensorMap& map, Barrier&& loaded,
                         tcgen05::Coordinates<kRank> origin = {}, auto... options) {
  load_lines(tile, 0, map, loaded, origin, options...);
}

/// Stores a tile by TMA, with an optional CachePolicy. Called by one thread, once each writer has
/// called `fence_proxy_async`; it then calls `bulk_commit_group`. The tensor's rows should be a
/// multiple of 16 bytes long: see tcgen05::TensorAxis::extent.
template <class T, SmemLayout kLayout, int kRank = 2>
TCGEN05_DEVICE void store(const SmemTile<T, kLayout>& tile, const CUtensorMap& map,
                          tcgen05::Coordinates<kRank> origin = {}, auto... policy) {
  detail::for_each_panel<kLayout>(origin, [&](int panel, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_store(map, at, tile.panel(panel), policy...);
  });
}

/// A store() that combines each element with the tensor's atomically.
template <tcgen05::TmaReduce kOperation, class T, SmemLayout kLayout, int kRank = 2>
TCGEN05_DEVICE void reduce(const SmemTile<T, kLayout>& tile, const CUtensorMap& map,
                           tcgen05::Coordinates<kRank> origin = {}, auto... policy) {
  static_assert(kLayout.type == Type::s32 ||
                    (sizeof(T) == 2 && kOperation <= tcgen05::TmaReduce::max) ||
                    (sizeof(T) == 4 && kOperation == tcgen05::TmaReduce::add),
                "TMA reduces s32 in every way, 16-bit floats by add, min or max, and fp32 by add");
  detail::for_each_panel<kLayout>(origin, [&](int panel, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_reduce<kOperation>(map, at, tile.panel(panel), policy...);
  });
}

/// Brings what load() would read into the L2 cache. Called by one thread.
template <SmemLayout kLayout, int kRank>
TCGEN05_DEVICE void prefetch(const CUtensorMap& map, tcgen05::Coordinates<kRank> origin,
                             auto... policy) {
  detail::for_each_panel<kLayout>(origin, [&](int /*panel*/, tcgen05::Coordinates<kRank> at) {
    tcgen05::tma_prefetch(map, at, policy...);
  });
}

}  // namespace layout
