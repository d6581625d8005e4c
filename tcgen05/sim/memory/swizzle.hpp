#pragma once

#include <cstdint>

namespace sim {

/// Permutes the atoms of each row of shared memory by the address bits from 7 up.
struct Swizzle {
  std::uint32_t row_bytes = 16;
  std::uint32_t atom_bytes = 16;

  [[nodiscard]] constexpr bool is_none() const { return row_bytes == atom_bytes; }

  /// `first_row` is the place in the pattern that counts as its start.
  [[nodiscard]] constexpr std::uint32_t operator()(std::uint32_t address,
                                                   std::uint32_t first_row = 0) const {
    return address ^ ((address / 128 - first_row) * atom_bytes & (row_bytes - 1));
  }

  constexpr bool operator==(const Swizzle&) const = default;
};

}  // namespace sim
