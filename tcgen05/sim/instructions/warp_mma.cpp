#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/mma_operands.hpp"
#include "sim/units/warp_product.hpp"

// mma.sync and movmatrix.
namespace sim {
namespace {

using std::uint32_t;

constexpr int kColumns = 8;

// The types of a product of `rows` x 8 x `depth`, of which A stores `stored_depth`.
WarpProduct take_types(Decoder& decoder, int rows, int depth, int stored_depth) {
  const ptx::Type d = decoder.take_type();
  const ptx::Type a = take_input_type(decoder);
  const ptx::Type b = take_input_type(decoder);
  const bool on_bytes = a.bits == 8 && b.bits == 8 && a.is_float() == b.is_float();
  const bool on_fp8 = on_bytes && a.is_float() && (d == ptx::kF32 || d.name == "f16");
  const bool on_integers = on_bytes && !a.is_float() && d.name == "s32";
  const bool on_floats =
      a == b && (d == ptx::kF32 ? a.name == "f16" || a.name == "bf16" || a.name == "tf32"
                                : d == a && (d.name == "f16" || d == ptx::kF64));
  decoder.require(decoder.take_type() == d && (on_fp8 || on_integers || on_floats),
                  "its types do not belong together");
  const int row_bits = stored_depth * a.bits;
  decoder.require(
      d == ptx::kF64 ? depth <= 16 && depth == stored_depth : row_bits == 128 || row_bits == 256,
      "this shape is not modelled for its types");
  if (d == ptx::kF64) decoder.take("rn");
  return {.a = {.rows = rows, .depth = stored_depth, .bits = a.bits, .tile_rows = rows},
          .b = {.rows = kColumns, .depth = depth, .bits = b.bits, .tile_rows = kColumns},
          .c_bits = d.bits,
          .d_bits = d.bits,
          .a_type = input_of(a),
          .b_type = input_of(b),
          .sum = take_sum(decoder, d),
          .steps = static_cast<std::uint8_t>(on_fp8 ? 2 : 1)};
}

void decode_warp_mma(Decoder& decoder) {
  decoder.require(!decoder.take_any({"s4", "u4", "b1"}) && !decoder.take_prefixed("kind::"),
                  "mma on fewer than 8 bits is not modelled");
  const std::optional<int> sparse = decoder.take_any({"sp", "sp::ordered_metadata"});
  for (const char* modifier : {"sync", "aligned", "row", "col"}) decoder.take_one({modifier});
  constexpr std::pair<int, int> kShapes[] = {{8, 4},   {8, 16},  {16, 4}, {16, 8},
                                             {16, 16}, {16, 32}, {16, 64}};
  const auto [rows, depth] = kShapes[decoder.take_one(
      {"m8n8k4", "m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64"})];
  decoder.require(!sparse || rows == 16, "a sparse A has 16 rows");
  WarpProduct product = take_types(decoder, rows, depth, sparse ? depth / 2 : depth);

  const ptx::Type& word = product.d_bits == 64 ? ptx::kF64 : ptx::kB32;
  for (const ptx::Operand& operand : take_fragment(decoder, product.d().registers()))
    decoder.write(operand, word);
  for (const int count : {product.a.registers(), product.b.registers(), product.c().registers()}) {
    for (const ptx::Operand& operand : take_fragment(decoder, count)) decoder.read(operand, word);
  }
  if (sparse) {
    decoder.read(ptx::kB32);
    product.sparsity = {.selector = take_selector(decoder, product.a), .is_ordered = *sparse == 1};
  }
  decoder.emit(product, Convergence::warp);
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

}  // namespace

InstructionGroup warp_mma_instructions() {
  return {{"mma", decode_warp_mma}, {"movmatrix", decode_movmatrix}};
}

}  // namespace sim
