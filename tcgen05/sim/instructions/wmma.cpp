#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/mma_operands.hpp"
#include "sim/units/warp_product.hpp"

// wmma. The ISA leaves its fragments' layouts open, but kernels rely on them, so these are the
// ones of the machine code: tiles of mma.sync's, with A and B exchanged where M is less than N.
namespace sim {
namespace {

constexpr ptx::Type kF16{.name = "f16", .kind = ptx::Class::floating, .bits = 16};

enum class Matrix : std::uint8_t { a, b, sums };

struct WmmaShape {
  int m;
  int n;
  int k;

  [[nodiscard]] bool is_transposed() const { return m < n; }

  [[nodiscard]] OperandFragment operand(Matrix matrix, int bits) const {
    const int rows = matrix == Matrix::a ? m : n;
    const bool is_left = (matrix == Matrix::a) != is_transposed();
    return {.rows = rows, .depth = k, .bits = bits, .tile_rows = is_left ? std::min(rows, 16) : 8};
  }

  [[nodiscard]] SumFragment sums(int bits) const {
    return {.rows = std::max(m, n), .columns = std::min(m, n), .bits = bits};
  }
};

WmmaShape take_wmma_shape(Decoder& decoder) {
  decoder.require(!decoder.take_any({"s4", "u4", "b1"}),
                  "wmma on fewer than 8 bits is not modelled");
  decoder.take_one({"sync"});
  decoder.take("aligned");
  constexpr WmmaShape kShapes[] = {{16, 16, 16}, {32, 8, 16}, {8, 32, 16}, {16, 16, 8}, {8, 8, 4}};
  return kShapes[decoder.take_one({"m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m8n8k4"})];
}

// Whether a shape is the one for these elements of A and B.
bool suits(const WmmaShape& shape, const ptx::Type& type) {
  return type.bits >= 8 && shape.k == (type.bits <= 16 ? 16 : 256 / type.bits);
}

// An f16 operand always takes eight registers, and repeats itself to fill them.
int listed_registers(const OperandFragment& fragment, const ptx::Type& type) {
  return type == kF16 ? 8 : fragment.registers();
}

const ptx::Type& register_type(int element_bits) {
  return element_bits == 64 ? ptx::kF64 : ptx::kB32;
}

// A fragment's way to or from memory. Its args are the address, the registers and the stride.
struct WmmaTransfer {
  WmmaShape shape;
  Matrix matrix;
  int bits;
  bool is_row_major;
  AddressOperand address{};

  [[nodiscard]] int rows() const { return matrix == Matrix::b ? shape.k : shape.m; }
  [[nodiscard]] int columns() const { return matrix == Matrix::a ? shape.k : shape.n; }
  // A line is a row or a column, whichever is contiguous.
  [[nodiscard]] int lines() const { return is_row_major ? rows() : columns(); }
  [[nodiscard]] int line_length() const { return is_row_major ? columns() : rows(); }

  [[nodiscard]] int registers() const {
    return matrix == Matrix::sums ? shape.sums(bits).registers()
                                  : shape.operand(matrix, bits).registers();
  }

  [[nodiscard]] RegisterCell cell(int row, int column) const {
    if (matrix == Matrix::b || (matrix == Matrix::sums && shape.is_transposed()))
      std::swap(row, column);
    return matrix == Matrix::sums ? shape.sums(bits).cell(row, column)
                                  : shape.operand(matrix, bits).cell(row, column);
  }

  // Calls `visit(cell, target)`.
  void for_each_element(Warp& warp, const Op& op, const auto& visit) const {
    const std::uint64_t bytes = bits / 8;
    const std::uint64_t start = address.value(warp, op, 0);
    const auto stride = warp.uniform<std::uint32_t>(op.args.back());
    for (const int lane : warp.lanes()) {
      if (address.value(warp, op, lane) != start || warp.get(op.args.back(), lane) != stride)
        throw Fault("illegal-operand", "all lanes must give wmma the same address and stride");
    }
    const std::uint64_t line_alignment = std::min<std::uint64_t>(16, line_length() * bytes);
    for (int line = 0; line < lines(); ++line) {
      for (int i = 0; i < line_length(); ++i) {
        const RegisterCell at = is_row_major ? cell(line, i) : cell(i, line);
        visit(at, resolve(warp, at.lane, address.space,
                          start + (std::uint64_t{stride} * line + i) * bytes, bytes,
                          i == 0 ? line_alignment : bytes));
      }
    }
  }

  void load(Warp& warp, const Op& op) const {
    AccessLog log(warp.site(op), Access::Kind::read);
    // A result may share its register with the address, so all is read before any is set.
    std::vector<std::pair<RegisterCell, std::uint64_t>> elements;
    for_each_element(warp, op, [&](RegisterCell at, const Target& source) {
      source.read(warp.cluster(), &elements.emplace_back(at, 0).second, bits / 8);
      log.add(source.range(bits / 8), at.lane);
    });
    const int listed = static_cast<int>(op.args.size()) - 2;
    for (auto [at, value] : elements) {
      for (; at.index < listed; at.index += registers()) at.set(warp, &op.args[1], value);
    }
    log.publish();
  }

  void store(Warp& warp, const Op& op) const {
    AccessLog log(warp.site(op), Access::Kind::write);
    std::vector<std::uint64_t> values;
    values.reserve(static_cast<std::size_t>(rows()) * columns());  // The log points into it.
    for_each_element(warp, op, [&](RegisterCell at, const Target& destination) {
      if (destination.space == Space::param)
        throw Fault("illegal-operand", "a kernel's parameters cannot be written");
      const auto* value =
          reinterpret_cast<const std::byte*>(&values.emplace_back(at.get(warp, &op.args[1])));
      const bool unchanged =
          destination.space == Space::shared && std::memcmp(destination.data, value, bits / 8) == 0;
      destination.write(warp.cluster(), value, bits / 8);
      log.add(destination.range(bits / 8), at.lane, unchanged, value);
    });
    warp.cluster().note_progress();
    log.publish();
  }
};

template <bool kLoads>
void decode_wmma_transfer(Decoder& decoder) {
  const auto matrix = static_cast<Matrix>(decoder.take_one({"a", "b", kLoads ? "c" : "d"}));
  const WmmaShape shape = take_wmma_shape(decoder);
  const ptx::Type type = decoder.take_type();
  const Space space = decoder.take_space();
  decoder.require(
      matrix == Matrix::sums ? type.bits >= 16 && type.bits <= 64 : kLoads && suits(shape, type),
      "this shape is not modelled for its type");
  WmmaTransfer transfer{.shape = shape,
                        .matrix = matrix,
                        .bits = type.bits,
                        .is_row_major = decoder.take_one({"row", "col"}) == 0};
  const int listed = matrix == Matrix::sums
                         ? transfer.registers()
                         : listed_registers(shape.operand(matrix, type.bits), type);

  if (!kLoads) transfer.address = decoder.address(space);
  const auto registers = take_fragment(decoder, listed);
  if (kLoads) transfer.address = decoder.address(space);
  for (const ptx::Operand& operand : registers) {
    kLoads ? decoder.write(operand, register_type(type.bits))
           : decoder.read(operand, register_type(type.bits));
  }
  decoder.has_operand() ? decoder.read(ptx::kB32) : decoder.literal(transfer.line_length());
  decoder.emit(
      [transfer](Warp& warp, const Op& op) {
        kLoads ? transfer.load(warp, op) : transfer.store(warp, op);
      },
      Convergence::warp);
}

void decode_wmma(Decoder& decoder) {
  const WmmaShape shape = take_wmma_shape(decoder);
  for (int i = 0; i < 2; ++i) decoder.take_one({"row", "col"});  // They mattered to the loads.
  // With f16 operands, only the types of D and C are spelled out.
  const ptx::Type d = decoder.take_type();
  const ptx::Type second = decoder.take_type();
  const bool on_halves = !decoder.take_optional_type().has_value();
  const ptx::Type input = on_halves ? kF16 : second;
  const ptx::Type c = on_halves ? second : decoder.take_type();
  const bool sums_fit =
      on_halves ? c.is_float() && d.is_float() && c.bits <= 32 && d.bits <= 32
                : c == d && d.is_float() == input.is_float() && d.bits == std::max(input.bits, 32);
  decoder.require(suits(shape, input) && sums_fit && c.bits >= 16 && d.bits >= 16,
                  "its types and shape do not belong together");
  if (d == ptx::kF64) decoder.take("rn");

  const ptx::Type& word = register_type(d.bits);
  const SumFragment c_fragment = shape.sums(c.bits);
  const SumFragment d_fragment = shape.sums(d.bits);
  for (const ptx::Operand& operand : take_fragment(decoder, d_fragment.registers()))
    decoder.write(operand, word);
  const auto take_operand = [&](Matrix matrix) {
    const OperandFragment fragment = shape.operand(matrix, input.bits);
    const auto listed = take_fragment(decoder, listed_registers(fragment, input));
    return std::pair(fragment, listed.first(fragment.registers()));
  };
  auto left = take_operand(Matrix::a);
  auto right = take_operand(Matrix::b);
  if (shape.is_transposed()) std::swap(left, right);
  for (const auto list :
       {left.second, right.second, take_fragment(decoder, c_fragment.registers())}) {
    for (const ptx::Operand& operand : list) decoder.read(operand, word);
  }
  decoder.emit(WarpProduct{.a = left.first,
                           .b = right.first,
                           .c_bits = c.bits,
                           .d_bits = d.bits,
                           .a_type = input_of(input),
                           .b_type = input_of(input),
                           .sum = take_sum(decoder, c.bits > d.bits ? c : d),
                           .steps = static_cast<std::uint8_t>(input.name == "tf32" ? 2 : 1)},
               Convergence::warp);
}

}  // namespace

InstructionGroup wmma_instructions() {
  return {{"wmma.load", decode_wmma_transfer<true>},
          {"wmma.store", decode_wmma_transfer<false>},
          {"wmma.mma", decode_wmma}};
}

}  // namespace sim
