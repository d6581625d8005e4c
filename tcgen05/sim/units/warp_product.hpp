#pragma once

#include <optional>

#include "sim/numerics/dot_product.hpp"
#include "sim/units/register_matrix.hpp"

namespace sim {

/// D = A B + C within one warp's registers, rounded as the machine code of mma.sync or wmma.mma
/// rounds it. Its args are D, A, B and C, and for a sparse A the metadata.
struct WarpProduct {
  struct Sparsity {
    int selector;
    bool is_ordered;
  };

  OperandFragment a;  // What is stored of it, if it is sparse.
  OperandFragment b;
  int c_bits;
  int d_bits;
  InputType a_type;
  InputType b_type;
  Sum sum;  // Not for doubles.
  /// K is cut into so many parts, and the sums are rounded after each.
  std::uint8_t steps = 1;
  std::optional<Sparsity> sparsity{};

  [[nodiscard]] SumFragment c() const {
    return {.rows = a.rows, .columns = b.rows, .bits = c_bits};
  }
  [[nodiscard]] SumFragment d() const {
    return {.rows = a.rows, .columns = b.rows, .bits = d_bits};
  }

  void operator()(Warp& warp, const Op& op) const;
};

}  // namespace sim
