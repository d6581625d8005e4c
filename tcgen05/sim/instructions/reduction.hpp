#pragma once

#include <cstdint>

#include "sim/decode/decoder.hpp"

namespace sim {

/// How atom, red, redux and the reducing copies combine an old value and a new one.
struct Reduction {
  enum class Operation : std::uint8_t {
    add,
    min,
    max,
    inc,
    dec,
    bit_and,
    bit_or,
    bit_xor,
    exch,
    cas
  };

  static Operation take_operation(Decoder& decoder);

  Reduction(Operation chosen, const ptx::Type& type);

  /// `replacement` is for cas alone.
  [[nodiscard]] std::uint64_t operator()(std::uint64_t old, std::uint64_t operand,
                                         std::uint64_t replacement = 0) const;

  /// Combines each element of `operands` into the matching element of `target`.
  void apply(std::byte* target, std::span<const std::byte> operands) const;

  Operation operation;
  int bits;
  bool is_signed;
  bool is_float;
  bool is_global = false;  // In global memory f64 passes NaNs on, and f32 flushes subnormals,
  bool keeps_subnormals = false;  // except in a bulk copy, whatever the ISA says.
  FloatFormat format;

 private:
  [[nodiscard]] std::uint64_t on_floats(std::uint64_t old, std::uint64_t operand) const;
};

}  // namespace sim
