#pragma once

#include <cstdint>

#include "sim/machine/float_format.hpp"

namespace sim {

enum class MmaKind : std::uint8_t { f16, tf32, f8f6f4 };

/// What a tcgen05 instruction descriptor says, and where that puts the accumulator.
struct MmaShape {
  /// Throws a Fault if the descriptor breaks one of the ISA's rules.
  MmaShape(MmaKind kind, int cta_group, std::uint32_t descriptor);

  [[nodiscard]] int depth() const { return 32 / element_bytes; }
  [[nodiscard]] int rows_per_cta() const { return m / ctas; }

  /// A CTA with 64 of a pair's rows folds the columns into two parts, the second 64 lanes further
  /// on.
  [[nodiscard]] int parts() const { return ctas == 2 && m == 128 ? 2 : 1; }
  /// How many rows lie in consecutive lanes. A lone CTA with 64 rows half fills each warp's lanes.
  [[nodiscard]] int run_of_rows() const { return m == 64 ? 16 : rows_per_cta(); }
  [[nodiscard]] int lane_of(int row, int part = 0) const {
    return (m == 64 ? row % 16 + row / 16 * 32 : row) + 64 * part;
  }

  int ctas;
  int m;
  int n;
  FloatFormat a_format;
  FloatFormat b_format;
  int element_bytes;
  bool negate;
  bool a_mn_major;
  bool b_mn_major;
};

}  // namespace sim
