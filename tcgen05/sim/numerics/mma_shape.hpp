#pragma once

#include <cstdint>

#include "sim/numerics/dot_product.hpp"

namespace sim {

enum class MmaKind : std::uint8_t { f16, tf32, i8, f8f6f4, mxf8f6f4, mxf4, mxf4nvf4 };

/// What a tcgen05.mma's modifiers say.
struct MmaForm {
  MmaKind kind;
  int ctas;
  bool weight_stationary;
  bool sparse;
  int scales;  // For each row of A and B; 0 without block scaling.
};

/// What its instruction descriptor adds, and where that puts the accumulator.
struct MmaShape : MmaForm {
  /// Throws a Fault if the descriptor breaks one of the ISA's rules.
  MmaShape(const MmaForm& form, std::uint32_t descriptor);

  /// 4-bit elements are read as bytes, and split afterwards.
  [[nodiscard]] bool has_nibbles() const { return kind >= MmaKind::mxf4; }
  [[nodiscard]] int stored_depth() const { return is_k96 ? 48 : 32 / element_bytes; }
  /// The products in each sum, which is half of K if A is sparse.
  [[nodiscard]] int depth() const { return has_nibbles() ? 2 * stored_depth() : stored_depth(); }
  [[nodiscard]] int k() const { return sparse ? 2 * depth() : depth(); }
  [[nodiscard]] int rows_per_cta() const { return m / ctas; }

  /// 64 rows fill half of each warp's lanes, unless they are weight-stationary or a dense pair's.
  [[nodiscard]] bool is_half_full() const {
    return rows_per_cta() == 64 && !weight_stationary && (ctas == 1 || sparse);
  }
  /// Any other with fewer than 128 rows folds the columns into its spare lanes, in this many parts.
  [[nodiscard]] int parts() const { return is_half_full() ? 1 : 128 / rows_per_cta(); }
  /// The columns of D.
  [[nodiscard]] int width() const { return n / parts(); }
  [[nodiscard]] int lane_of(int row, int part = 0) const {
    return is_half_full() ? row % 16 + row / 16 * 32 : row + rows_per_cta() * part;
  }

  int m;
  int n;
  InputType a;
  InputType b;
  Sum sum;
  int element_bytes;
  bool negate;
  bool a_mn_major;
  bool b_mn_major;
  int sparsity_selector;
  int a_scale_id;
  int b_scale_id;
  bool has_ue8m0_scales;
  bool is_k96;  // It then has half as many scales again.
};

}  // namespace sim
