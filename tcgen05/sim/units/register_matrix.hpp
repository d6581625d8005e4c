#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "sim/machine/cluster.hpp"

// Matrices that are spread over one warp's registers. A register holds a block of eight rows, each
// shared by four lanes.
namespace sim {

/// Where an element lies in a list of registers.
struct RegisterCell {
  int index;
  int lane;
  int shift;
  int bits;

  /// Later elements of the register follow in the upper bits.
  [[nodiscard]] std::uint64_t get(Warp& warp, const Arg* registers) const {
    return warp.bits(registers[index], lane) >> shift;
  }
  void set(Warp& warp, const Arg* registers, std::uint64_t value) const {
    const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bits) << shift;
    warp.set_bits(registers[index], lane,
                  (warp.bits(registers[index], lane) & ~mask) | (value << shift & mask));
  }
};

/// An A or a B, with M or N as its rows.
struct OperandFragment {
  int rows;
  int depth;
  int bits;
  int tile_rows;  // Within a tile, registers run down the rows first, and then along K.

  [[nodiscard]] int registers() const { return rows * depth / per_register() / kWarpLanes; }

  [[nodiscard]] RegisterCell cell(int row, int k) const {
    const int word = k / per_register();
    const int blocks = tile_rows / 8;
    const int per_tile = blocks * depth / per_register() / 4;
    return {.index = row / tile_rows * per_tile + word / 4 * blocks + row / 8 % blocks,
            .lane = row % 8 * 4 + word % 4,
            .shift = k % per_register() * bits,
            .bits = bits};
  }

 private:
  [[nodiscard]] int per_register() const { return std::max(32 / bits, 1); }
};

/// A C or a D. A lane has two neighbours of each of its rows, and halves share a register.
struct SumFragment {
  int rows;
  int columns;
  int bits;

  [[nodiscard]] int registers() const { return rows * columns / kWarpLanes / (bits == 16 ? 2 : 1); }

  [[nodiscard]] RegisterCell cell(int row, int column) const {
    const int block = column / 8 * (rows / 8) + row / 8;
    return {.index = bits == 16 ? block : 2 * block + column % 2,
            .lane = row % 8 * 4 + column % 8 / 2,
            .shift = bits == 16 ? column % 2 * 16 : 0,
            .bits = bits};
  }
};

/// What tells the place of each stored element of a sparse A of 16 rows.
class SparsityMetadata {
 public:
  /// How many choices of lanes there are to give it.
  static int selectors(const OperandFragment& a) { return (a.bits == 8 ? 2 : 4) / parts(a); }

  /// Throws a Fault if it is malformed.
  SparsityMetadata(Warp& warp, const Arg& metadata, int selector, const OperandFragment& a,
                   bool is_ordered);

  /// In the form that MmaScratch::choose_b takes.
  [[nodiscard]] std::uint64_t of_row(int row) const { return rows_[row]; }

 private:
  // One lane describes 16 stored bytes of a row.
  static int parts(const OperandFragment& a) { return a.depth * a.bits / 128; }

  std::array<std::uint64_t, 16> rows_{};
};

}  // namespace sim
