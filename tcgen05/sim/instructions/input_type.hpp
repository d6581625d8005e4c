#pragma once

#include "sim/numerics/dot_product.hpp"
#include "sim/ptx/type.hpp"

namespace sim {

/// The A or B of an MMA whose instruction spells out its types.
inline InputType input_of(const ptx::Type& type) {
  if (type.is_float()) return {.format = float_format(type.name)};
  return {.kind =
              type.is_signed() ? InputType::Class::signed_byte : InputType::Class::unsigned_byte};
}

}  // namespace sim
