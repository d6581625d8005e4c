/// @file
/// The canonical shared-memory layouts, which both TMA and the tensor cores understand. Plain
/// C++20.
#pragma once

#include <cstdint>
#include <initializer_list>

#include <layout/element.hpp>
#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/tensor_map.hpp>

namespace layout {

/// What a hardware swizzle does to byte offsets from a suitably aligned start.
TCGEN05_HOST_DEVICE constexpr BitSwizzle on_bytes(Swizzle swizzle) {
  if (swizzle == Swizzle::bytes128_atom32) return {.bits = 2, .base = 5, .shift = 2};
  return swizzle == Swizzle::none
             ? BitSwizzle{}
             : BitSwizzle{.bits = static_cast<int>(swizzle), .base = 4, .shift = 3};
}

/// An MMA operand in shared memory. Rows count M or N, and columns count K, whichever is
/// contiguous.
///
/// A *line* is a row of the tensor in global memory: a row of a K-major tile, or a column of an
/// MN-major one. A TMA box can be no wider than the swizzle, so the tile is cut into *panels* of
/// that width, which are stored one after another. One TMA copy fills one panel.
///
///              panel 0     panel 1
///     line 0  [ 0 .. 63 ] [ 64 .. 127 ]      128 bf16 values to a line, 128-byte swizzle
///     line 1  [ 0 .. 63 ] [ 64 .. 127 ]
struct SmemLayout {
  Type type;        ///< The element type.
  int rows;         ///< The extent of M or N.
  int columns;      ///< The extent of K.
  Major major;      ///< The contiguous index.
  Swizzle swizzle;  ///< Gives the panel's width.

  /// The size of the tile.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int bytes() const {
    return rows * columns * bits_of(type) / 8;
  }
  /// The alignment that the tile needs, since hardware swizzles addresses and not offsets.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int alignment() const {
    return lines_per_pattern() * row_bytes(swizzle);
  }

  /// The number of lines.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int lines() const {
    return major == Major::k ? rows : columns;
  }
  /// The lines after which the swizzle repeats.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int lines_per_pattern() const {
    return 128 / atom_bytes(swizzle);
  }
  /// Elements in a line.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int line_length() const {
    return major == Major::k ? columns : rows;
  }
  /// Elements of a line that fall in one panel.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int panel_width() const {
    return row_bytes(swizzle) * 8 / bits_of(type);
  }
  /// The number of panels.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int panels() const {
    return line_length() / panel_width();
  }
  /// The size of a panel.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int panel_bytes() const {
    return lines() * row_bytes(swizzle);
  }

  /// (row, column) to elements from the tile's start, as CuTe has it.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout in_elements() const {
    const Layout across = strided(lines(), panel_width());
    const Layout along =
        nest(strided(panel_width(), 1), strided(panels(), lines() * panel_width()));
    const BitSwizzle on_elements =
        recast(composition(on_bytes(swizzle), strided(16, 1)), 8, bits_of(type)).swizzle;
    return composition(on_elements, major == Major::k ? nest(across, along) : nest(along, across));
  }

  /// (row, column) to bytes from the tile's start. Of two 4-bit elements, the even one is the low
  /// half.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout in_bytes() const {
    const int bits = bits_of(type);
    const Layout across = strided(lines(), row_bytes(swizzle));
    const Layout within = bits < 8 ? nest(strided(8 / bits, 0), strided(row_bytes(swizzle), 1))
                                   : strided(panel_width(), bits / 8);
    const Layout along = nest(within, strided(panels(), panel_bytes()));
    return composition(on_bytes(swizzle),
                       major == Major::k ? nest(across, along) : nest(along, across));
  }

  /// The byte offset of an element.
  TCGEN05_HOST_DEVICE constexpr int operator()(int row, int column) const {
    return static_cast<int>(in_bytes()(row, column));
  }

  /// The element that holds a byte; the even one, if two do.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Element element_at(int byte) const {
    return byte < 0 ? Element{}
                    : detail::element_at(in_elements(), std::int64_t{byte} * 8 / bits_of(type));
  }

  /// The descriptor for an MMA that begins at `column` of a tile at address 0. Advance it by the
  /// tile's address.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr tcgen05::SmemDescriptor descriptor(
      int column = 0) const {
    detail::require(
        (major == Major::mn && bits_of(type) == 32) == (swizzle == Swizzle::bytes128_atom32),
        "MN-major 32-bit operands, and no others, need the swizzle with 32-byte atoms");
    detail::require(major == Major::k || bits_of(type) >= 8, "a 4-bit operand must be K-major");
    detail::require(column % tcgen05::mma_k(type) == 0,
                    "an MMA begins at a multiple of 32 bytes of K");
    const auto pattern = static_cast<std::uint32_t>(alignment());
    const auto panel = static_cast<std::uint32_t>(panel_bytes());
    tcgen05::SmemOperand operand{
        .leading_offset = panel, .stride_offset = pattern, .swizzle = swizzle};
    if (major == Major::k && swizzle != Swizzle::none) {
      operand.leading_offset = 16;  // Unused: one MMA stays inside a panel.
    } else if (major == Major::mn && swizzle == Swizzle::none) {
      operand = {.leading_offset = pattern, .stride_offset = panel};
    }
    operand.start = static_cast<std::uint32_t>(in_bytes().plain()(0, column));
    return tcgen05::SmemDescriptor::encode(operand);
  }

  /// Compares every field.
  friend constexpr bool operator==(const SmemLayout&, const SmemLayout&) = default;
};

/// A tile with the given swizzle.
TCGEN05_HOST_DEVICE constexpr SmemLayout smem_tile(Type type, int rows, int columns, Major major,
                                                   Swizzle swizzle) {
  const SmemLayout tile{
      .type = type, .rows = rows, .columns = columns, .major = major, .swizzle = swizzle};
  detail::require_laid_out(type);
  detail::require(rows > 0 && columns > 0, "rows and columns must be positive");
  detail::require(std::int64_t{rows} * columns <= 256 * 1024 * 8 / bits_of(type),
                  "a tile must fit in 256 KiB");
  detail::require(tile.lines() % 8 == 0, "the strided extent must be a multiple of 8");
  detail::require(
      tile.line_length() % tile.panel_width() == 0,
      "the contiguous extent must fill whole swizzle rows (16 bytes without a swizzle)");
  return tile;
}

/// A tile with the widest swizzle that divides its contiguous extent, and that an MMA can read.
TCGEN05_HOST_DEVICE constexpr SmemLayout smem_tile(Type type, int rows, int columns, Major major) {
  const std::int64_t line_bytes =
      std::int64_t{major == Major::k ? columns : rows} * bits_of(type) / 8;
  if (major == Major::mn && bits_of(type) == 32)
    return smem_tile(type, rows, columns, major, Swizzle::bytes128_atom32);
  auto swizzle = Swizzle::bytes128;
  while (swizzle != Swizzle::none && line_bytes % row_bytes(swizzle) != 0)
    swizzle = static_cast<Swizzle>(static_cast<int>(swizzle) - 1);
  return smem_tile(type, rows, columns, major, swizzle);
}

/// A tile of a C++ element type, with an optional swizzle.
template <class T, std::same_as<Swizzle>... Chosen>
TCGEN05_HOST_DEVICE constexpr SmemLayout smem_tile(int rows, int columns, Major major,
                                                   Chosen... swizzle) {
  return smem_tile(tcgen05::kTypeOf<T>, rows, columns, major, swizzle...);
}

/// The same bytes as the transpose of the tile, whose other index is then the contiguous one.
TCGEN05_HOST_DEVICE constexpr SmemLayout transposed(const SmemLayout& tile) {
  return {.type = tile.type,
          .rows = tile.columns,
          .columns = tile.rows,
          .major = tile.major == Major::k ? Major::mn : Major::k,
          .swizzle = tile.swizzle};
}

/// One axis of a tensor in global memory, in elements.
struct Axis {
  std::int64_t extent;  ///< Its length.
  std::int64_t
      stride;   ///< Its step, which is ignored if the axis is not the first and has length 1.
  int box = 0;  ///< How much of it one copy moves. 0 leaves that to tensor_map().
};

/// The tensor map that loads or stores `tile`. The first axis runs along the tile's lines, and its
/// box is always one panel wide. By default the second runs across all the lines, and up to three
/// more select a matrix, such as a head and a batch entry.
///
/// If any later axis has a box, those without get 1, and a copy moves as many lines as their
/// product, the earliest axis fastest. That may be fewer than the tile has, as for load_lines().
tcgen05::TensorMapSpec tensor_map(const SmemLayout& tile, const void* data,
                                  std::initializer_list<Axis> axes);

}  // namespace layout
