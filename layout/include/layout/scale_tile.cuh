/// @file
/// The scale factors of a block-scaled MMA, as typed tiles. They go by TMA to a ScaleTile in shared
/// memory, and from there by copy() to TmemScales, which the MMA reads.
#pragma once

#include <cstdint>

#include <layout/scales.hpp>
#include <tcgen05/cp_shift.cuh>
#include <tcgen05/tma.cuh>

namespace layout {

/// The scales of an operand's tile in shared memory. Each CTA of a pair has those of its own rows
/// of A, but those of all of B.
template <ScaleLayout kLayout>
struct alignas(128) ScaleTile {
  static_assert(kLayout.columns % (ScaleLayout::kBlockScales * kLayout.group()) == 0,
                "a tile of scales must have a multiple of 4 in each row");

  std::uint8_t bytes[kLayout.bytes()];  ///< In the order of the layout.

  /// One of a row's scales. Before copy() reads what a thread wrote, that thread needs
  /// `fence_proxy_async`.
  TCGEN05_DEVICE std::uint8_t& operator()(int row, int scale) {
    constexpr ScaleLayout kLocal = kLayout;
    return bytes[kLocal(row, scale)];
  }
};

/// Fills a tile from the scales of the operand's element `{column, row}` on, and counts
/// `sizeof tile` bytes on `loaded`. The rest is as for an SmemTile. A start inside a block traps.
template <ScaleLayout kLayout, class Barrier>
TCGEN05_DEVICE void load(ScaleTile<kLayout>& tile, const CUtensorMap& map, Barrier&& loaded,
                         tcgen05::Coordinates<2> origin = {}, auto... options) {
  constexpr int kBlockColumns = ScaleLayout::kBlockScales * kLayout.group();
  const auto [column, row] = origin.at;
  tcgen05::require(column % kBlockColumns == 0 && row % ScaleLayout::kBlockRows == 0,
                   "a tile of scales begins at a multiple of 128 rows and of 4 scales");
  tcgen05::tma_load(tile.bytes, map,
                    tcgen05::Coordinates{0, column / kBlockColumns, row / ScaleLayout::kBlockRows},
                    loaded, options...);
}

/// A view of a tile's scales in tensor memory.
template <ScaleLayout kLayout>
struct TmemScales {
  static constexpr int kBlockColumns = 4;  ///< The TMEM columns of one block.
  /// Those of all.
  static constexpr int kColumns = kBlockColumns * kLayout.row_blocks() * kLayout.column_blocks();

  tcgen05::Address base;  ///< Their first column.

  /// The cells that hold a scale of every row.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address address(int scale = 0) const {
    constexpr int kStep = kBlockColumns * kLayout.row_blocks();
    return base.offset(0, scale / ScaleLayout::kBlockScales * kStep);
  }
  /// The first address after them.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address end() const { return base.offset(0, kColumns); }
};

/// Moves scales by tcgen05::cp(). Called by the thread that issues the MMAs, which need not wait
/// for it. It does not wait for earlier MMAs either, so those must be done with these columns.
template <CtaGroup kGroup = CtaGroup::one, ScaleLayout kLayout>
TCGEN05_DEVICE void copy(TmemScales<kLayout> scales, const ScaleTile<kLayout>& source) {
  constexpr ScaleLayout kLocal = kLayout;
  // A block is read as 32 rows of 16 bytes, with no swizzle.
  constexpr auto kAtZero = tcgen05::SmemDescriptor::encode({.stride_offset = 8 * 16});
  const tcgen05::SmemDescriptor first = kAtZero.advanced(tcgen05::smem_offset(&source));
#pragma unroll
  for (int scale = 0; scale < kLocal.scales(); scale += ScaleLayout::kBlockScales) {
#pragma unroll
    for (int block = 0; block < kLocal.row_blocks(); ++block) {
      tcgen05::cp<tcgen05::CopyShape::k32x128b, kGroup>(
          scales.address(scale).offset(0, block * TmemScales<kLayout>::kBlockColumns),
          first.advanced(
              static_cast<std::uint32_t>(kLocal(block * ScaleLayout::kBlockRows, scale))));
    }
  }
}

}  // namespace layout
