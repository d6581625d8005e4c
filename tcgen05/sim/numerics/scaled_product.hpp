#pragma once

#include <cstdint>

#include "sim/numerics/dot_product.hpp"
#include "sim/numerics/mma_shape.hpp"

namespace sim {

/// Adds block-scaled products to the f32 `sums`, by the rule that fits the B200's published
/// results. The row of A and each row of B have their scale bytes from the lowest up.
void add_scaled(const RowProduct& product, const MmaShape& shape, std::uint64_t a_scales,
                const std::uint64_t* b_scales, std::uint32_t* sums);

}  // namespace sim
