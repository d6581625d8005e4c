// Every form of ld, st, ld.red, cp and shift.
#pragma once

#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/types.hpp>

#include "memories.hpp"

namespace forms {

inline constexpr int kMostRegisters = 128;
inline constexpr int kSplit = 130;  // That of the 16x32bx2 forms of ld.red.

struct Transfer {
  tcgen05::Shape shape;
  bool packs;
  int registers;

  [[nodiscard]] constexpr bool is_legal() const {
    return registers >= (shape == tcgen05::Shape::k16x256b   ? 4
                         : shape == tcgen05::Shape::k16x128b ? 2
                                                             : 1);
  }
};

inline constexpr int kTransfers = 5 * 2 * 8;

constexpr Transfer transfer(int index) {
  return {.shape = static_cast<tcgen05::Shape>(index / 16),
          .packs = index / 8 % 2 == 1,
          .registers = 1 << index % 8};
}

struct Reduction {
  int flavour;  // 0 to 7 are tcgen05::Reduce on floats; then min and max of u32, and of s32.
  bool splits;
  int registers;
};

inline constexpr int kReductions = 12 * 2 * 7;

constexpr Reduction reduction(int index) {
  return {.flavour = index / 14, .splits = index / 7 % 2 == 1, .registers = 2 << index % 7};
}

// Each thread has kMostRegisters of these, and one more for the result of a reduction.
using Registers = std::vector<std::uint32_t>;
inline constexpr int kPerThread = kMostRegisters + 1;

// `lane` is added to each warp's first lane.
Registers run_load(Memories& memories, int index, int lane);
void run_store(Memories& memories, int index, int lane, const Registers& registers);
Registers run_reduction(Memories& memories, int index);

// `index` is 3 x tcgen05::CopyShape + tcgen05::Decompress.
inline constexpr int kCopies = 6 * 3;
void run_copy(Memories& memories, int index, int column, tcgen05::SmemDescriptor source);
void run_shift(Memories& memories, int lane, int column);

}  // namespace forms
