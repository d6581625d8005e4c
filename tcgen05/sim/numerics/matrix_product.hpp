#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/numerics/float_format.hpp"

namespace sim {

/// D = A B for dense matrices with rows contiguous, where A and B have a 16-bit type.
struct MatrixProduct {
  const std::uint16_t* a;
  const std::uint16_t* b;
  float* d;
  std::size_t m;
  std::size_t n;
  std::size_t k;
  FloatFormat format;

  [[nodiscard]] std::size_t tiles() const;
  /// Gives the bits that a chain of MMAs along K gives. Tiles may be computed at the same time.
  void compute_tile(std::size_t tile) const;
};

}  // namespace sim
