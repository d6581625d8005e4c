#pragma once

#include "sim/decode/decoder.hpp"
#include "sim/numerics/dot_product.hpp"
#include "sim/units/register_matrix.hpp"

// What mma.sync, wmma and wgmma spell alike.
namespace sim {

/// Only an MMA names a single fp8 value as a type.
inline ptx::Type take_input_type(Decoder& decoder) {
  const std::optional<int> fp8 = decoder.take_any({"e4m3", "e5m2"});
  if (!fp8) return decoder.take_type();
  return {.name = *fp8 == 0 ? "e4m3" : "e5m2", .kind = ptx::Class::floating, .bits = 8};
}

inline InputType input_of(const ptx::Type& type) {
  if (type.is_float()) return {.format = float_format(type.name)};
  return {.kind =
              type.is_signed() ? InputType::Class::signed_byte : InputType::Class::unsigned_byte};
}

inline Sum take_sum(Decoder& decoder, const ptx::Type& type) {
  if (type.is_float()) return type.bits == 16 ? Sum::f16 : Sum::f32;
  return decoder.take("satfinite") ? Sum::s32_saturating : Sum::s32_wrapping;
}

inline std::span<const ptx::Operand> take_fragment(Decoder& decoder, int registers) {
  const auto parts = decoder.next_parts();
  decoder.require(std::ssize(parts) == registers, "a matrix has the wrong number of registers");
  return parts;
}

inline int take_selector(Decoder& decoder, const OperandFragment& a) {
  const std::int64_t selector = decoder.next_immediate();
  decoder.require(selector >= 0 && selector < SparsityMetadata::selectors(a),
                  "its sparsity selector is out of range for its shape");
  return static_cast<int>(selector);
}

}  // namespace sim
