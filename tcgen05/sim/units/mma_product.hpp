#pragma once

#include <array>
#include <bitset>
#include <optional>

#include "sim/numerics/mma_shape.hpp"
#include "sim/units/shared_matrix.hpp"

namespace sim {

/// One tcgen05.mma in flight.
class MmaProduct {
 public:
  /// The instruction's operands. Those that its form lacks stay 0.
  struct Operands {
    std::uint32_t d = 0;
    std::uint64_t a = 0;  // A descriptor, or an address in tensor memory.
    bool a_in_tmem = false;
    std::uint64_t b = 0;
    std::uint32_t metadata = 0;
    std::uint32_t a_scales = 0;
    std::uint32_t b_scales = 0;
    std::bitset<std::size_t{2} * kTmemLanes> masked_lanes{};
    bool accumulates = false;
    int halvings = 0;  // The old D is divided by 2 this many times.
    std::uint64_t zero_columns = 0;
  };

  /// Throws a Fault if the operands do not suit the shape.
  MmaProduct(const MmaShape& shape, const Operands& operands, std::span<Cta* const> ctas);

  void log(const Operation& operation) const;
  /// Reads the operands and writes D.
  void operator()(const Operation& operation) const;

 private:
  [[nodiscard]] int column_shift() const {
    return static_cast<int>(operands_.zero_columns >> 56 & 63);
  }
  /// The columns that are read before the first one used, since a chunk holds several.
  [[nodiscard]] int skipped_columns() const {
    return shape_.b_mn_major ? column_shift() % (16 / shape_.element_bytes) : 0;
  }
  /// One operand's scales. Those of K = 96 may run on into a second group of columns.
  struct Scales {
    TmemAddress origin;
    int id;
    int columns;
    int groups;

    [[nodiscard]] int column_of(int group) const {
      return origin.column + group * ((columns + 3) / 4 * 4);
    }
  };
  [[nodiscard]] std::array<Scales, 2> scales() const;
  [[nodiscard]] int metadata_columns() const { return shape_.element_bytes == 1 ? 2 : 1; }
  [[nodiscard]] SharedMatrix matrix_b() const;
  void check() const;

  void read_a(Cta& cta, MmaScratch& scratch) const;
  void read_b(MmaScratch& scratch) const;
  void zero_masked_columns(OperandCodes& codes) const;
  /// Gathers the part of B that the metadata of a lane's row picks.
  void choose_b(TensorMemory& tmem, int lane, MmaScratch& scratch) const;
  void prepare(std::uint32_t* sums) const;
  void update_lane(TensorMemory& tmem, int row, int part, MmaScratch& scratch) const;
  void log_cells(AccessLog log, int column, int columns, bool skips_masked = false) const;

  MmaShape shape_;
  Operands operands_;
  std::array<Cta*, 2> ctas_;
  TmemAddress d_;
  TmemAddress tmem_a_;
  TmemAddress metadata_;
  TmemAddress a_scales_;
  TmemAddress b_scales_;
  std::optional<SharedMatrix> shared_a_;
  SharedMatrix b_;
};

}  // namespace sim
