#include "sim/units/register_matrix.hpp"

#include <fmt/core.h>

namespace sim {
namespace {

// Four bits name the two that are stored of four places. A tf32 takes two places.
void check_places(unsigned code, int row, int element_bits, bool is_ordered) {
  const unsigned first = code & 3;
  const unsigned second = code >> 2;
  const char* broken = nullptr;
  if (is_ordered && first > second) broken = "ordered metadata names the lower place first";
  if (first == second) broken = "two elements cannot share a place";
  if (element_bits == 32 && code != 0b0100 && code != 0b1110)
    broken = "for tf32 it must be 0b0100 or 0b1110";
  if (broken != nullptr)
    throw Fault("illegal-operand",
                fmt::format("the sparsity metadata of row {} has {:#06b}: {}", row, code, broken));
}

}  // namespace

SparsityMetadata::SparsityMetadata(Warp& warp, const Arg& metadata, int selector,
                                   const OperandFragment& a, bool is_ordered) {
  // Two rows that are 8 apart share each lane if their elements are wide, and else take turns.
  const bool is_wide = a.bits > 8;
  const int part_bits = is_wide ? 16 : 32;
  for (int row = 0; row < std::ssize(rows_); ++row) {
    const int first_lane = row % 8 * 4 + selector * 4 / selectors(a);
    for (int part = 0; part < parts(a); ++part) {
      const std::uint64_t bits =
          is_wide ? warp.bits(metadata, first_lane + part) >> row / 8 * 16 & 0xFFFF
                  : warp.bits(metadata, first_lane + 2 * part + row / 8);
      rows_[row] |= bits << part * part_bits;
    }
    for (int shift = 0; shift < parts(a) * part_bits; shift += 4)
      check_places(rows_[row] >> shift & 0xF, row, a.bits, is_ordered);
  }
}

}  // namespace sim
