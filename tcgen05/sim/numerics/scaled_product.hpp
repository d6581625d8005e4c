#pragma once

#include <cstdint>

#include "sim/numerics/dot_product.hpp"
#include "sim/numerics/mma_shape.hpp"

namespace sim {

/// One row of an operand, with its scale bytes from the lowest up.
struct ScaledRow {
  const Factors& factors;
  int index;
  std::uint64_t scales;
};

/// The f32 `old` plus a block-scaled dot product, by the rule that fits the B200's published
/// results.
std::uint32_t scaled_sum(const MmaShape& shape, const ScaledRow& a, const ScaledRow& b,
                         std::uint32_t old);

}  // namespace sim
