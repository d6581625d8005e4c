/// @file
/// The canonical shared-memory layouts, which both TMA and the tensor cores understand. Plain
/// C++20.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include <layout/value.hpp>
#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/tensor_map.hpp>

namespace layout {

/// Applies a swizzle to a byte offset from a suitably aligned start. It is its own inverse.
TCGEN05_HOST_DEVICE constexpr std::uint32_t swizzled(std::uint32_t byte, Swizzle swizzle) {
  const auto chunk_mask = static_cast<std::uint32_t>(row_bytes(swizzle) - 16);
  return byte ^ (byte >> 3 & chunk_mask);
}

/// An MMA operand in shared memory. Rows count M or N, and columns count K, whichever is
/// contiguous.
///
/// A *line* is a run along the contiguous index. The tile is cut across its lines into *panels* as
/// wide as the swizzle, stored one after another. One TMA copy fills one panel.
struct SmemLayout {
  Type type;        ///< The element type.
  int rows;         ///< The extent of M or N.
  int columns;      ///< The extent of K.
  Major major;      ///< The contiguous index.
  Swizzle swizzle;  ///< Gives the panel's width.

  /// The size of an element.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int element_bytes() const {
    return bits_of(type) / 8;
  }
  /// The size of the tile.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int bytes() const {
    return rows * columns * element_bytes();
  }
  /// The alignment that the tile needs, since hardware swizzles addresses and not offsets.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int alignment() const {
    return 8 * row_bytes(swizzle);
  }

  /// The number of lines.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int lines() const {
    return major == Major::k ? rows : columns;
  }
  /// Elements in a line.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int line_length() const {
    return major == Major::k ? columns : rows;
  }
  /// Elements of a line that fall in one panel.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int panel_width() const {
    return row_bytes(swizzle) / element_bytes();
  }
  /// The number of panels.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int panels() const {
    return line_length() / panel_width();
  }
  /// The size of a panel.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int panel_bytes() const {
    return lines() * row_bytes(swizzle);
  }

  /// (row, column) to bytes, before the swizzle.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Layout unswizzled() const {
    const Layout across = strided(lines(), row_bytes(swizzle));
    const Layout along =
        nest(strided(panel_width(), element_bytes()), strided(panels(), panel_bytes()));
    return major == Major::k ? nest(across, along) : nest(along, across);
  }

  /// The byte offset of an element.
  TCGEN05_HOST_DEVICE constexpr int operator()(int row, int column) const {
    return static_cast<int>(
        swizzled(static_cast<std::uint32_t>(unswizzled()(row, column)), swizzle));
  }

  /// The descriptor of a tile at address 0. Advance it by the tile's address plus unswizzled() of
  /// the first element that the MMA is to read.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr tcgen05::SmemDescriptor descriptor() const {
    detail::require(
        major == Major::k || element_bytes() < 4,
        "an MN-major 32-bit operand needs the swizzle with 32-byte atoms, which this layout lacks");
    const auto eight_lines = static_cast<std::uint32_t>(8 * row_bytes(swizzle));
    const auto panel = static_cast<std::uint32_t>(panel_bytes());
    tcgen05::SmemOperand operand{
        .leading_offset = panel, .stride_offset = eight_lines, .swizzle = swizzle};
    if (major == Major::k && swizzle != Swizzle::none) {
      operand.leading_offset = 16;  // Unused: one MMA stays inside a panel.
    } else if (major == Major::mn && swizzle == Swizzle::none) {
      operand = {.leading_offset = eight_lines, .stride_offset = panel};
    }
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
  detail::require(rows > 0 && columns > 0, "rows and columns must be positive");
  detail::require(std::int64_t{rows} * columns <= 256 * 1024 / tile.element_bytes(),
                  "a tile must fit in 256 KiB");
  detail::require(tile.lines() % 8 == 0, "the strided extent must be a multiple of 8");
  detail::require(
      tile.line_length() % tile.panel_width() == 0,
      "the contiguous extent must fill whole swizzle rows (16 bytes without a swizzle)");
  return tile;
}

/// A tile with the widest swizzle that divides its contiguous extent.
TCGEN05_HOST_DEVICE constexpr SmemLayout smem_tile(Type type, int rows, int columns, Major major) {
  const std::int64_t line_bytes =
      std::int64_t{major == Major::k ? columns : rows} * bits_of(type) / 8;
  int width = row_bytes(Swizzle::bytes128);
  while (width > row_bytes(Swizzle::none) && line_bytes % width != 0) width /= 2;
  return smem_tile(type, rows, columns, major, static_cast<Swizzle>(width));
}

/// A tile of a C++ element type, with an optional swizzle.
template <class T, std::same_as<Swizzle>... Chosen>
TCGEN05_HOST_DEVICE constexpr SmemLayout smem_tile(int rows, int columns, Major major,
                                                   Chosen... swizzle) {
  return smem_tile(tcgen05::kTypeOf<T>, rows, columns, major, swizzle...);
}

/// One axis of a tensor in global memory, in elements.
struct Axis {
  std::int64_t extent;  ///< Its length.
  std::int64_t stride;  ///< Its step.
};

/// The tensor map that loads `tile`. The first axis runs along the tile's lines and the second
/// across them; up to three more select a matrix, such as a head and a batch entry.
tcgen05::TensorMapSpec tensor_map(const SmemLayout& tile, const void* data,
                                  std::initializer_list<Axis> axes);

/// The layout in CuTe's notation, in bytes, such as "Sw<3,4,3> o (8,(64,1)):(128,(2,1024))".
std::string to_string(const SmemLayout& tile);

}  // namespace layout
