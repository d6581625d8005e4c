// The places here are those of the ISA's figures and of CuTe's copy traits.

#include "move_forms.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/device_buffer.hpp"

namespace forms {
namespace {

using std::uint32_t;
using tcgen05::Shape;

struct Cell {
  int lane, column;
};

// The cell of register `j` of a thread; when it packs, that of one half of the register.
Cell cell_of(const Transfer& form, int split, int thread, int j, int half) {
  const int t = thread % 32;
  const Cell cells[] = {{t, j},
                        {t / 4 + 8 * (t % 2), 2 * j + t / 2 % 2},
                        {t / 4 + 8 * (j % 2), 4 * (j / 2) + t % 4},
                        {t / 4 + 8 * (j / 2 % 2), 8 * (j / 4) + 2 * (t % 4) + j % 2},
                        {t % 16, j}};
  const Cell cell = cells[static_cast<int>(form.shape)];
  return {.lane = thread - t + cell.lane,
          .column = (form.packs ? 2 * cell.column + half : cell.column) +
                    (form.shape == Shape::k16x32bx2 && t >= 16 ? split : 0)};
}

// Calls `check(index, form, lane, memories)`. Shapes of 16 lanes take turns at each half of a
// warp's 32.
void for_each_transfer(const auto& check) {
  std::mt19937 engine;
  for (int index = 0; index < kTransfers; ++index) {
    const Transfer form = transfer(index);
    if (!form.is_legal()) continue;
    SCOPED_TRACE(testing::Message()
                 << "shape " << static_cast<int>(form.shape) << ", " << form.registers
                 << (form.packs ? " packed" : "") << " registers");
    Memories memories(1, std::max(32, 4 * form.registers), engine);
    check(index, form, form.shape == Shape::k32x32b ? 0 : index % 2 * 16, memories);
  }
}

// Calls `visit(register, half, cell)` for each register of each thread, or each half if it packs.
void for_each_cell(const Transfer& form, int lane, Memories& memories, const auto& visit) {
  const int halves = form.packs ? 2 : 1;
  for (int thread = 0; thread < 128; ++thread) {
    for (int i = 0; i < form.registers * halves; ++i) {
      const Cell cell = cell_of(form, form.registers * halves, thread, i / halves, i % halves);
      visit(thread * kPerThread + i / halves, i % halves,
            memories.cell(0, lane + cell.lane, cell.column));
    }
  }
}

TEST(Ld, EveryFormReadsItsCells) {
  for_each_transfer([](int index, const Transfer& form, int lane, Memories& memories) {
    Registers expected(128 * kPerThread);
    for_each_cell(form, lane, memories, [&](int at, int half, uint32_t cell) {
      expected[at] |= form.packs ? (cell & 0xFFFF) << 16 * half : cell;
    });
    EXPECT_TRUE(run_load(memories, index, lane) == expected);
  });
}

TEST(St, EveryFormWritesItsCellsAndNoOthers) {
  Registers registers(128 * kPerThread);
  std::ranges::generate(registers, std::mt19937(1));
  for_each_transfer([&](int index, const Transfer& form, int lane, Memories& memories) {
    Memories expected = memories;
    run_store(memories, index, lane, registers);
    for_each_cell(form, lane, expected, [&](int at, int half, uint32_t& cell) {
      cell = form.packs ? registers[at] >> 16 * half & 0xFFFF : registers[at];
    });
    // No source says what unpacking leaves in the upper half of a cell.
    if (form.packs)
      for_each_cell(form, lane, memories, [](int, int, uint32_t& cell) { cell &= 0xFFFF; });
    EXPECT_TRUE(memories.tmem == expected.tmem);
  });
}

uint32_t reduce(int flavour, uint32_t a, uint32_t b) {
  const bool is_max = flavour % 2 == 1;
  if (flavour >= 10) return (static_cast<int>(a) < static_cast<int>(b)) == is_max ? b : a;
  if (flavour >= 8) return (a < b) == is_max ? b : a;
  const uint32_t kept_bits = (flavour & 2) != 0 ? 0x7FFF'FFFF : ~0U;
  const auto x = std::bit_cast<float>(a & kept_bits);
  const auto y = std::bit_cast<float>(b & kept_bits);
  const bool has_nan = std::isnan(x) || std::isnan(y);
  if (has_nan && ((flavour & 4) != 0 || std::isnan(x) == std::isnan(y))) return 0x7FFF'FFFF;
  return std::bit_cast<uint32_t>(std::isnan(x) || (!has_nan && (x < y) == is_max) ? y : x);
}

// One random word in 256 is a NaN, so rows with and without one both occur.
TEST(LdRed, EveryFormReadsAndReducesItsCells) {
  if (support::sm_version() != 103) GTEST_SKIP() << "ld.red needs sm_103";
  std::mt19937 engine;
  for (int index = 0; index < kReductions; ++index) {
    const Reduction form = reduction(index);
    const Transfer load{.shape = form.splits ? Shape::k16x32bx2 : Shape::k32x32b,
                        .packs = false,
                        .registers = form.registers};
    Memories memories(1, std::bit_ceil(32U | (form.registers + (form.splits ? kSplit : 0))),
                      engine);
    Registers expected(128 * kPerThread);
    for (int thread = 0; thread < 128; ++thread) {
      uint32_t* const own = &expected[thread * kPerThread];
      for (int j = 0; j < form.registers; ++j) {
        const Cell cell = cell_of(load, kSplit, thread, j, 0);
        own[j] = memories.cell(0, cell.lane, cell.column);
        own[kMostRegisters] = j == 0 ? own[0] : reduce(form.flavour, own[kMostRegisters], own[j]);
      }
    }
    EXPECT_TRUE(run_reduction(memories, index) == expected)
        << "flavour " << form.flavour << ", " << form.registers << (form.splits ? " split" : "")
        << " registers";
  }
}

// The row that a lane gets, or -1, for each shape.
int source_row(int shape, int lane) {
  const int rows[] = {lane,      lane,
                      lane % 64, lane % 32 + lane / 64 * 32,
                      lane % 32, lane % 32 == 0 ? lane / 32 : -1};
  return rows[shape];
}

// Each of the 16 values of 4 bits in a piece's first 8 bytes goes to bits 2 to 5 of a byte.
uint32_t widened(const uint32_t* piece, int word) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i)
    bytes |= (piece[word / 2] >> (word % 2 * 16 + 4 * i) & 15) << (8 * i + 2);
  return bytes;
}

// No source places a 6-bit value in its byte, so those forms are compiled only.
TEST(Cp, EveryFormCopiesItsRows) {
  constexpr int kColumn = 12, kStart = 256, kLbo = 4096, kSbo = 144;
  const auto source = tcgen05::SmemDescriptor::encode(
      {.start = kStart, .leading_offset = kLbo, .stride_offset = kSbo});
  std::mt19937 engine;
  for (int i = 0; i < 2 * kCopies; ++i) {
    const int shape = i % kCopies / 3;
    if (i % 3 == 1) continue;
    Memories memories(1 + i / kCopies, 32, engine);
    Memories expected = memories;
    for (int lane = 0; lane < 128 * memories.ctas; ++lane) {
      const int row = source_row(shape, lane % 128);
      for (int word = 0; row >= 0 && word < (shape == 0 || shape == 5 ? 8 : 4); ++word) {
        const uint32_t* piece =
            memories.shared(lane / 128, kStart + row / 8 * kSbo + row % 8 * 16 + word / 4 * kLbo);
        expected.cell(0, lane, kColumn + word) =
            i % 3 == 0 ? piece[word % 4] : widened(piece, word % 4);
      }
    }
    run_copy(memories, i % kCopies, kColumn, source);
    EXPECT_TRUE(memories.tmem == expected.tmem)
        << "shape " << shape << ", format " << i % 3 << ", CTAs " << memories.ctas;
  }
}

// The ISA moves 31 rows of 256 bits "down" by one, and no source says whether that is toward the
// higher or the lower lanes. So this takes either, as long as all rows go the same way.
TEST(Shift, MovesTheRowsOfOneWarpByOneLane) {
  constexpr int kLane = 64, kColumn = 8;
  std::mt19937 engine;
  for (const int ctas : {1, 2}) {
    Memories memories(ctas, 32, engine);
    Memories higher = memories;
    Memories lower = memories;
    for (int i = 0; i < ctas * 31 * 8; ++i) {
      const int cta = i / (31 * 8), lane = kLane + i / 8 % 31, column = kColumn + i % 8;
      higher.cell(cta, lane + 1, column) = memories.cell(cta, lane, column);
      lower.cell(cta, lane, column) = memories.cell(cta, lane + 1, column);
    }
    run_shift(memories, kLane, kColumn);
    EXPECT_TRUE(memories.tmem == higher.tmem || memories.tmem == lower.tmem) << "CTAs " << ctas;
  }
}

}  // namespace
}  // namespace forms
