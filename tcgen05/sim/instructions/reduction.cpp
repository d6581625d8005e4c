#include "sim/instructions/reduction.hpp"

#include <cmath>
#include <cstring>

#include "sim/decode/lanewise.hpp"

namespace sim {

using std::uint64_t;

Reduction::Operation Reduction::take_operation(Decoder& decoder) {
  return static_cast<Operation>(
      decoder.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}));
}

Reduction::Reduction(Operation chosen, const ptx::Type& type)
    : operation(chosen),
      bits(type.bits),
      is_signed(type.is_signed()),
      is_float(type.is_float()),
      format(is_float ? float_format(type.element_name()) : kF32Format) {
  if (bits < 16 || bits > 64)
    throw Unsupported("only reductions of 16, 32 and 64 bits are modelled");
}

uint64_t Reduction::on_floats(uint64_t old, uint64_t operand) const {
  uint64_t packed = 0;
  for (int shift = 0; shift < bits; shift += format.bits()) {
    const auto flushed = [&](uint64_t code) {
      return is_global && !keeps_subnormals && format == kF32Format ? format.flushed(code) : code;
    };
    const double a = format.decode(flushed(extend(old >> shift, format.bits(), false)));
    const double b = format.decode(flushed(extend(operand >> shift, format.bits(), false)));
    // Of two NaNs the host keeps the one that the compiler happens to put first.
    const double sum = format == kF64Format ? a + (std::isnan(a) ? a : b)
                                            : sum_for_rounding(a, b, Rounding::nearest_even);
    packed |= flushed(format.encode(
                  operation == Operation::add ? sum : extreme(operation == Operation::max, a, b)))
              << shift;
  }
  return packed;
}

void Reduction::apply(std::byte* target, std::span<const std::byte> operands) const {
  const std::size_t size = bits / 8;
  for (std::size_t at = 0; at < operands.size(); at += size) {
    uint64_t old = 0;
    uint64_t operand = 0;
    std::memcpy(&old, target + at, size);
    std::memcpy(&operand, &operands[at], size);
    const uint64_t updated = (*this)(old, operand);
    std::memcpy(target + at, &updated, size);
  }
}

uint64_t Reduction::operator()(uint64_t old, uint64_t operand, uint64_t replacement) const {
  if (is_global && format == kF64Format) {
    for (const uint64_t code : {operand, old}) {
      if (std::isnan(format.decode(code))) return code;
    }
  }
  if (is_float) return on_floats(old, operand);
  const uint64_t a = extend(old, bits, is_signed);
  const uint64_t b = extend(operand, bits, is_signed);
  const bool a_is_less =
      is_signed ? static_cast<std::int64_t>(a) < static_cast<std::int64_t>(b) : a < b;
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::min: return a_is_less ? a : b;
    case Operation::max: return a_is_less ? b : a;
    case Operation::inc: return a >= b ? 0 : a + 1;
    case Operation::dec: return a == 0 || a > b ? b : a - 1;
    case Operation::bit_and: return a & b;
    case Operation::bit_or: return a | b;
    case Operation::bit_xor: return a ^ b;
    case Operation::exch: return b;
    case Operation::cas: return a == b ? replacement : a;
  }
  return a;
}

}  // namespace sim
