/// @file
/// Which thread and register hold which element. Plain C++20.
#pragma once

#include <cstdint>

#include <layout/element.hpp>

namespace layout {

/// A register of a thread. The default stands for none.
struct Holder {
  int thread = -1;  ///< In its warp or warpgroup.
  int index = -1;   ///< Of the register.

  /// Compares every field.
  friend constexpr bool operator==(const Holder&, const Holder&) = default;
};

/// A matrix spread over threads. Both layouts take (thread, register), and have one shape.
struct RegisterFragment {
  Layout row;     ///< The row of the element held there; for a TMEM transfer, the lane.
  Layout column;  ///< Its column.

  /// The threads that share the matrix.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int threads() const {
    return static_cast<int>(row[0].size());
  }
  /// The registers of each.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int registers() const {
    return static_cast<int>(row[1].size());
  }

  /// The element that a register holds.
  TCGEN05_HOST_DEVICE constexpr Element operator()(int thread, int index) const {
    return {.row = static_cast<int>(row(thread, index)),
            .column = static_cast<int>(column(thread, index))};
  }

  /// The register that holds an element.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr Holder holder(const Element& element) const {
    // The split of 16x32bx2 may be any number, so the halves of a warp are searched one by one.
    constexpr int kHalf = 16;
    const std::int64_t rows = row.cosize();
    if (element.row < 0 || element.row >= rows || element.column < 0) return {};
    Layout places = row;
    for (int i = 0; i < places.leaf_count; ++i)
      places.leaves[i].stride += rows * column.leaves[i].stride;
    const Layout half = nest(composition(places[0], strided(kHalf, 1)), places[1]);
    for (int first = 0; first < threads(); first += kHalf) {
      const Element found =
          detail::element_at(half, element.row + rows * element.column - places(first, 0));
      if (found.exists()) return {.thread = first + found.row, .index = found.column};
    }
    return {};
  }
};

namespace detail {

// In the layouts below, a stride counts columns, or this for each row.
inline constexpr std::int64_t kRow = 1 << 16;

TCGEN05_HOST_DEVICE constexpr RegisterFragment spread(const Layout& threads,
                                                      const Layout& registers) {
  RegisterFragment fragment{.row = nest(threads, registers), .column = nest(threads, registers)};
  for (int i = 0; i < fragment.row.leaf_count; ++i) {
    fragment.row.leaves[i].stride /= kRow;
    fragment.column.leaves[i].stride %= kRow;
  }
  return fragment;
}

}  // namespace detail

/// The 64 x `n` accumulator of a `wgmma`. Packing registers `2i` and `2i + 1` into one gives the
/// 16-bit A operand of the next `wgmma`, four registers to each step of K.
TCGEN05_HOST_DEVICE constexpr RegisterFragment wgmma_fragment(int n) {
  using detail::kRow;
  detail::require(n > 0 && n <= 256 && n % 8 == 0, "N must be a multiple of 8, up to 256");
  return detail::spread(nest(strided(4, 2), strided(8, kRow), strided(4, 16 * kRow)),
                        nest(strided(2, 1), strided(2, 8 * kRow), strided(n / 8, 8)));
}

/// The arguments of transfer_fragment().
struct TransferSpec {
  Shape shape = Shape::k32x32b;  ///< That of the instruction.
  int repeats = 1;               ///< Its `.x1` to `.x128`.
  /// With `.pack::16b` or `.unpack::16b`, a register's halves match the low halves of the column
  /// that is given and of the next.
  bool packed = false;
  int half_split =
      repeats * (packed ? 2 : 1);  ///< For `16x32bx2`, where the upper 16 threads begin.
};

/// The (lane, column) of each register of a `tcgen05.ld` or `st`, counted from its address.
TCGEN05_HOST_DEVICE constexpr RegisterFragment transfer_fragment(const TransferSpec& spec) {
  using detail::kRow;
  const int repeats = spec.repeats;
  const int cell = spec.packed ? 2 : 1;
  const int most =
      spec.shape == Shape::k16x256b ? 32 : 128 / (spec.shape == Shape::k16x128b ? 2 : 1);
  detail::require(repeats > 0 && repeats <= most && (repeats & (repeats - 1)) == 0,
                  "the repeat count must be a power of two that needs at most 128 registers");
  switch (spec.shape) {
    case Shape::k16x64b:
      return detail::spread(nest(strided(2, 8 * kRow), strided(2, cell), strided(8, kRow)),
                            strided(repeats, 2 * cell));
    case Shape::k16x128b:
      return detail::spread(nest(strided(4, cell), strided(8, kRow)),
                            nest(strided(2, 8 * kRow), strided(repeats, 4 * cell)));
    case Shape::k16x256b:
      return detail::spread(
          nest(strided(4, 2 * cell), strided(8, kRow)),
          nest(strided(2, cell), strided(2, 8 * kRow), strided(repeats, 8 * cell)));
    case Shape::k16x32bx2:
      detail::require(spec.half_split >= 0 && spec.half_split < tcgen05::kTmemColumns,
                      "the half split must be from 0 to 511");
      return detail::spread(nest(strided(16, kRow), strided(2, spec.half_split)),
                            strided(repeats, cell));
    case Shape::k32x32b: break;
  }
  return detail::spread(strided(32, kRow), strided(repeats, cell));
}

}  // namespace layout
