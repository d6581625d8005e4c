#include <cstring>

#include "sim/instructions/instruction_set.hpp"

// ldmatrix and stmatrix. Each lane, from the first on, gives the address of a row of 16 bytes.
namespace sim {
namespace {

constexpr int kRowBytes = 16;

enum class MatrixShape : std::uint8_t {
  halves,             // m8n8
  transposed_halves,  // m8n8.trans
  bytes,              // m8n16
  transposed_8_rows,  // m16n8.trans
  transposed_16_rows  // m16n16.trans, which takes two registers.
};

// The byte of the rows, laid end to end, that one byte of a lane's register holds.
constexpr int place_of(MatrixShape shape, int index, int lane, int byte) {
  const int group = lane / 4;
  const int member = lane % 4;
  switch (shape) {
    case MatrixShape::transposed_halves:
      return (8 * index + 2 * member + byte / 2) * kRowBytes + 2 * group + byte % 2;
    case MatrixShape::transposed_8_rows:
      return (8 * index + 2 * member + byte % 2) * kRowBytes + group + byte / 2 * 8;
    case MatrixShape::transposed_16_rows:
      return (index / 2 * 16 + 4 * member + byte) * kRowBytes + group + index % 2 * 8;
    default: return (8 * index + group) * kRowBytes + 4 * member + byte;
  }
}

// A row's 16 narrow values come first and its padding last. Each goes to the low bits of a byte.
void widen(std::uint8_t* row, int bits) {
  __uint128_t packed = 0;
  std::memcpy(&packed, row, kRowBytes);
  for (int i = 0; i < kRowBytes; ++i, packed >>= bits) row[i] = packed & ((1U << bits) - 1);
}

struct MatrixTransfer {
  AddressOperand address;
  MatrixShape shape;
  int registers;
  int element_bits;  // In memory, for bytes.

  // Calls `visit(a byte of a register, its place in the rows)`.
  void for_each_byte(Warp& warp, const Arg* first, const auto& visit) const {
    for (int index = 0; index < registers; ++index) {
      auto* bytes = reinterpret_cast<std::uint8_t*>(warp.cells<std::uint32_t>(first[index]));
      for (int i = 0; i < 4 * kWarpLanes; ++i)
        visit(bytes[i], place_of(shape, index, i / 4, i % 4));
    }
  }

  void load(Warp& warp, const Op& op) const {
    AccessLog log(warp.site(op), Access::Kind::read);
    std::uint8_t rows[kWarpLanes][kRowBytes];
    for (int lane = 0; lane < 8 * registers; ++lane) {
      const Target row = resolve(warp, op, lane, address, kRowBytes, kRowBytes);
      std::memcpy(rows[lane], row.data, kRowBytes);
      if (element_bits < 8) widen(rows[lane], element_bits);
      log.add(row.range(kRowBytes * element_bits / 8), lane);
    }
    for_each_byte(warp, op.args.data(), [&](std::uint8_t& byte, int place) {
      byte = rows[place / kRowBytes][place % kRowBytes];
    });
    log.publish();
  }

  void store(Warp& warp, const Op& op) const {
    AccessLog log(warp.site(op), Access::Kind::write);
    std::uint8_t rows[kWarpLanes][kRowBytes];
    for_each_byte(warp, &op.args[1], [&](std::uint8_t byte, int place) {
      rows[place / kRowBytes][place % kRowBytes] = byte;
    });
    for (int lane = 0; lane < 8 * registers; ++lane) {
      const Target row = resolve(warp, op, lane, address, kRowBytes, kRowBytes);
      log.add(row.range(kRowBytes), lane, std::memcmp(row.data, rows[lane], kRowBytes) == 0);
      std::memcpy(row.data, rows[lane], kRowBytes);
    }
    log.publish();
  }
};

MatrixShape take_matrix_shape(Decoder& decoder, bool loads) {
  const bool transposes = decoder.take("trans");
  if (decoder.take("m8n8")) {
    decoder.take_one({"b16"});
    return transposes ? MatrixShape::transposed_halves : MatrixShape::halves;
  }
  decoder.require(decoder.arch() >= 100, "only Blackwell moves matrices of bytes");
  decoder.take_one({"b8", "b8x16"});
  decoder.take_one({!loads ? "m16n8" : transposes ? "m16n16" : "m8n16"});
  decoder.require(loads || transposes, "a store of bytes must transpose");
  return !loads       ? MatrixShape::transposed_8_rows
         : transposes ? MatrixShape::transposed_16_rows
                      : MatrixShape::bytes;
}

template <bool kLoads>
void decode_matrix(Decoder& decoder) {
  decoder.take("sync");
  decoder.take("aligned");
  const MatrixShape shape = take_matrix_shape(decoder, kLoads);
  const int matrices = 1 << decoder.take_one({"x1", "x2", "x4"});
  const std::optional<int> narrow = decoder.take_any({"b4x16_p64", "b6x16_p32"});
  MatrixTransfer transfer{
      .address = {},
      .shape = shape,
      .registers = shape == MatrixShape::transposed_16_rows ? 2 * matrices : matrices,
      .element_bits = narrow ? 4 + 2 * *narrow : 8};
  const Space space = decoder.take_space();
  if (!kLoads) transfer.address = decoder.address(space);
  const auto registers = decoder.next_parts();
  decoder.require(std::ssize(registers) == transfer.registers && registers.size() <= 4,
                  "it has the wrong number of registers");
  for (const ptx::Operand& operand : registers)
    kLoads ? decoder.write(operand, ptx::kB32) : decoder.read(operand, ptx::kB32);
  if (kLoads) transfer.address = decoder.address(space);
  decoder.emit(
      [transfer](Warp& warp, const Op& op) {
        kLoads ? transfer.load(warp, op) : transfer.store(warp, op);
      },
      Convergence::warp);
}

}  // namespace

InstructionGroup matrix_transfer_instructions() {
  return {{"ldmatrix", decode_matrix<true>}, {"stmatrix", decode_matrix<false>}};
}

}  // namespace sim
