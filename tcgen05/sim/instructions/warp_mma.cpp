#include "sim/instructions/warp_mma.hpp"

#include <algorithm>
#include <cmath>

#include "sim/instructions/input_type.hpp"
#include "sim/instructions/instruction_set.hpp"

// mma.sync and movmatrix, whose matrices are spread over one warp's registers. A register holds a
// block of eight rows, each shared by four lanes.
namespace sim {
namespace {

using std::uint32_t;

constexpr int kColumns = 8;
constexpr int kMaxRows = 16;

// Its args are D, A, B and C.
struct Mma {
  int rows = 0;
  int depth = 0;
  int per_register = 1;  // Elements of A or B.
  InputType a_type{};
  InputType b_type{};
  Sum sum = Sum::f32;
  bool on_doubles = false;

  [[nodiscard]] int sum_registers() const { return rows / (sum == Sum::f16 ? 8 : 4); }
  [[nodiscard]] int input_registers(int extent) const {
    return extent * depth / per_register / kWarpLanes;
  }

  // A's or B's element. Registers run down the rows first, and then along K.
  std::uint64_t input(Warp& warp, const Arg* registers, int extent, int row, int k) const {
    const int word = k / per_register;
    return warp.bits(registers[word / 4 * (extent / 8) + row / 8], row % 8 * 4 + word % 4) >>
           k % per_register * (32 / per_register);
  }

  void operator()(Warp& warp, const Op& op) const {
    const Arg* d = op.args.data();
    const Arg* a = d + sum_registers();
    const Arg* b = a + input_registers(rows);
    const Arg* c = b + input_registers(kColumns);
    // A lane has two neighbours of each of its rows. Halves share a register.
    const auto for_each_sum = [&](const Arg* registers, const auto& visit) {
      for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < kColumns; ++column) {
          const int lane = row % 8 * 4 + column / 2;
          const Arg& arg = registers[sum == Sum::f16 ? row / 8 : row / 8 * 2 + column % 2];
          if (on_doubles) {
            visit(row, column, warp.cells<std::uint64_t>(arg)[lane]);
          } else if (sum == Sum::f16) {
            visit(row, column,
                  reinterpret_cast<std::uint16_t*>(warp.cells<uint32_t>(arg) + lane)[column % 2]);
          } else {
            visit(row, column, warp.cells<uint32_t>(arg)[lane]);
          }
        }
      }
    };
    Sums sums{};
    for_each_sum(c, [&](int row, int column, auto cell) { sums[row][column] = cell; });
    on_doubles ? add_fused(warp, a, b, sums) : add_aligned(warp, a, b, sums);
    for_each_sum(d, [&]<class T>(int row, int column, T& cell) {
      cell = static_cast<T>(sums[row][column]);
    });
  }

 private:
  using Sums = std::array<std::array<std::uint64_t, kColumns>, kMaxRows>;

  void add_fused(Warp& warp, const Arg* a, const Arg* b, Sums& sums) const {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < kColumns; ++column) {
        auto total = std::bit_cast<double>(sums[row][column]);
        for (int k = 0; k < depth; ++k) {
          total = std::fma(std::bit_cast<double>(input(warp, a, rows, row, k)),
                           std::bit_cast<double>(input(warp, b, kColumns, column, k)), total);
        }
        sums[row][column] = std::bit_cast<std::uint64_t>(total);
      }
    }
  }

  void add_aligned(Warp& warp, const Arg* a, const Arg* b, Sums& sums) const {
    MmaScratch& scratch = MmaScratch::of_this_thread();
    const int padded_depth = std::max(depth, 8);  // The least that a RowProduct takes.
    const auto decode = [&](Factors& factors, const Arg* registers, const InputType& type,
                            int extent) {
      for (int k = 0; k < padded_depth; ++k) {
        for (int row = 0; row < extent; ++row)
          scratch.codes.codes[k][row] =
              k >= depth ? 0 : static_cast<uint32_t>(input(warp, registers, extent, row, k));
      }
      factors.decode(scratch.codes, type, extent, padded_depth, false);
    };
    decode(scratch.a, a, a_type, rows);
    decode(scratch.b, b, b_type, kColumns);
    for (int row = 0; row < rows; ++row) {
      uint32_t cells[kMaxMmaExtent] = {};
      std::ranges::copy(sums[row], cells);
      RowProduct{.a = scratch.a,
                 .row = row,
                 .b = scratch.b,
                 .first = 0,
                 .count = kColumns,
                 .depth = padded_depth}
          .add_to(cells, sum);
      std::copy_n(cells, kColumns, sums[row].begin());
    }
  }
};

}  // namespace

void decode_mma(Decoder& decoder) {
  decoder.require(
      !decoder.take_prefixed("sp") && !decoder.take_any({"e4m3", "e5m2", "s4", "u4", "b1"}),
      "sparse mma, and mma on fp8 or on fewer than 8 bits, are not modelled");
  for (const char* modifier : {"sync", "aligned", "row", "col"}) decoder.take_one({modifier});
  constexpr std::pair<int, int> kShapes[] = {{8, 4}, {8, 16}, {16, 4}, {16, 8}, {16, 16}, {16, 32}};
  const auto [rows, depth] = kShapes[decoder.take_one(
      {"m8n8k4", "m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"})];
  const ptx::Type d = decoder.take_type();
  const ptx::Type a = decoder.take_type();
  const ptx::Type b = decoder.take_type();
  const bool on_bytes =
      d.name == "s32" && !a.is_float() && !b.is_float() && a.bits == 8 && b.bits == 8;
  const bool on_floats =
      a == b && (d == ptx::kF32 ? a.name == "f16" || a.name == "bf16" || a.name == "tf32"
                                : d == a && (d.name == "f16" || d == ptx::kF64));
  decoder.require(decoder.take_type() == d && (on_bytes || on_floats),
                  "its types do not belong together");
  decoder.require(d == ptx::kF64 ? depth <= 16 : depth * a.bits == 128 || depth * a.bits == 256,
                  "this shape is not modelled for its types");

  Mma mma{.rows = rows,
          .depth = depth,
          .per_register = std::max(32 / a.bits, 1),
          .a_type = input_of(a),
          .b_type = input_of(b),
          .sum = d.bits == 16 ? Sum::f16 : Sum::f32,
          .on_doubles = d == ptx::kF64};
  if (on_bytes) mma.sum = decoder.take("satfinite") ? Sum::s32_saturating : Sum::s32_wrapping;
  if (mma.on_doubles) decoder.take("rn");
  const ptx::Type& word = mma.on_doubles ? ptx::kF64 : ptx::kB32;
  const auto registers = [&](int count) {
    const auto parts = decoder.next_parts();
    decoder.require(std::ssize(parts) == count, "a matrix has the wrong number of registers");
    return parts;
  };
  for (const ptx::Operand& operand : registers(mma.sum_registers())) decoder.write(operand, word);
  for (const int count :
       {mma.input_registers(rows), mma.input_registers(kColumns), mma.sum_registers()}) {
    for (const ptx::Operand& operand : registers(count)) decoder.read(operand, word);
  }
  decoder.emit(mma, Convergence::warp);
}

void decode_movmatrix(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "trans", "b16"})
    decoder.take_one({modifier});
  decoder.write(ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.emit(
      [](Warp& warp, const Op& op) {
        const auto* source = reinterpret_cast<std::uint16_t*>(warp.cells<uint32_t>(op.args[1]));
        std::array<uint32_t, kWarpLanes> result{};
        for (int i = 0; i < 64; ++i)
          result[i / 2] |= uint32_t{source[i % 8 * 8 + i / 8]} << i % 2 * 16;
        warp.set(op.args[0], result);
      },
      Convergence::warp);
}

}  // namespace sim
