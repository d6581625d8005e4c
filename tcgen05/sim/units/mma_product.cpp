#include "sim/units/mma_product.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "sim/numerics/scaled_product.hpp"

namespace sim {
namespace {

using std::uint32_t;

// In tensor memory, a 4-bit value that has a byte to itself lies in bits 2 to 5.
constexpr int kPaddedNibbleShift = 2;

// CuTe leaves the byte of the scale, which the descriptor names too, in the top two bits.
constexpr uint32_t kScaleAddressBits = 0x3FFFFFFF;

void split_nibbles(OperandCodes& operand, int extent, int depth) {
  for (int k = depth; k-- > 0;) {
    for (int i = 0; i < extent; ++i)
      operand.codes[k][i] = operand.codes[k / 2][i] >> k % 2 * 4 & 0xF;
  }
}

int packed_bits(const MmaShape& shape, const InputType& type) {
  return shape.has_nibbles() ? 8 : std::min(type.bits(), 8);
}

void require_operand(bool holds, const std::string& rule) {
  if (!holds) throw Fault("illegal-operand", rule);
}

}  // namespace

MmaProduct::MmaProduct(const MmaShape& shape, const Operands& operands, std::span<Cta* const> ctas)
    : shape_(shape),
      operands_(operands),
      ctas_{ctas.front(), ctas.back()},
      d_(operands.d),
      tmem_a_(static_cast<uint32_t>(operands.a)),
      metadata_(operands.metadata + shape.sparsity_selector),
      a_scales_(operands.a_scales & kScaleAddressBits),
      b_scales_(operands.b_scales & kScaleAddressBits),
      b_(matrix_b()) {
  if (!operands.a_in_tmem) {
    shared_a_.emplace(SharedMatrix::Family::tcgen05, operands.a,
                      SharedMatrix::Shape{.first = 0,
                                          .extent = shape.rows_per_cta(),
                                          .depth = shape.stored_depth(),
                                          .element_bytes = shape.element_bytes,
                                          .mn_major = shape.a_mn_major,
                                          .packed_bits = packed_bits(shape, shape.a)});
  }
  check();
}

SharedMatrix MmaProduct::matrix_b() const {
  return {SharedMatrix::Family::tcgen05,
          operands_.b,
          {.first = column_shift() - skipped_columns(),
           .extent = shape_.n / shape_.ctas + skipped_columns(),
           .depth = shape_.stored_depth() * (shape_.sparse ? 2 : 1),
           .element_bytes = shape_.element_bytes,
           .mn_major = shape_.b_mn_major,
           .packed_bits = packed_bits(shape_, shape_.b)}};
}

std::array<MmaProduct::Scales, 2> MmaProduct::scales() const {
  const auto of = [&](TmemAddress origin, int id, int rows) {
    return Scales{.origin = origin,
                  .id = id,
                  .columns = (rows + 31) / 32,
                  .groups = shape_.scales == 0 ? 0 : (id + shape_.scales + 3) / 4};
  };
  return {of(a_scales_, shape_.a_scale_id, shape_.rows_per_cta()),
          of(b_scales_, shape_.b_scale_id, shape_.width())};
}

void MmaProduct::check() const {
  if (d_.lane != 0 && (!shape_.is_half_full() || d_.lane != 16)) {
    require_operand(
        false,
        fmt::format("D begins at lane {} but must begin at lane 0, or at 16 if M is 64", d_.lane));
  }
  TensorMemory::require(0, kTmemLanes, d_.column, shape_.width());
  if (column_shift() > (shape_.m == 32 ? 16 : 32))
    require_operand(false, "B's columns may be shifted by at most 32, or by 16 if M is 32");
  for (const Scales& each : scales()) {
    for (int group = 0; group < each.groups; ++group)
      TensorMemory::require(each.origin.lane, kTmemLanes, each.column_of(group), each.columns);
  }
  if (shape_.is_k96 && ctas_[0]->cluster().launch().options.arch != 103)
    throw Fault("illegal-descriptor", "only sm_103a has an MMA with K = 96");
  if (shape_.sparse)
    TensorMemory::require(metadata_.lane, kTmemLanes, metadata_.column, metadata_columns());
  if (shared_a_) return;
  if (shape_.weight_stationary && shape_.parts() > 2)
    throw Unsupported("no source gives the layout of a .ws A of 32 rows in tensor memory");
  if (shape_.is_k96)
    throw Unsupported("no source gives the layout of an A of K = 96 in tensor memory");
  if (shape_.a.bits() == 6)
    throw Unsupported("no source gives the place of a 6-bit value in its byte of tensor memory");
  if (shape_.a_mn_major)
    throw Fault("illegal-descriptor", "an A in tensor memory cannot be transposed");
  if (tmem_a_.lane != d_.lane)
    require_operand(false,
                    fmt::format("A begins at lane {} but D at lane {}", tmem_a_.lane, d_.lane));
  TensorMemory::require(0, kTmemLanes, tmem_a_.column, kRowColumns);
}

// Each lane of a folded D takes its row of A from the same lane, if A is in tensor memory.
void MmaProduct::read_a(Cta& cta, MmaScratch& scratch) const {
  const int rows = shape_.rows_per_cta();
  const int extent = shared_a_ ? rows : rows * shape_.parts();
  if (shared_a_) {
    shared_a_->read(cta, scratch.codes);
  } else {
    const int per_cell = 4 / shape_.element_bytes;
    const int padding = packed_bits(shape_, shape_.a) == 4 ? kPaddedNibbleShift : 0;
    for (int row = 0; row < extent; ++row) {
      const uint32_t* cells = cta.tmem()[tmem_a_.lane + shape_.lane_of(row)] + tmem_a_.column;
      for (int column = 0; column < kRowColumns; ++column) {
        for (int i = 0; i < per_cell; ++i)
          scratch.codes.codes[column * per_cell + i][row] =
              cells[column] >> (8 * shape_.element_bytes * i + padding);
      }
    }
  }
  if (shape_.has_nibbles()) split_nibbles(scratch.codes, extent, shape_.depth());
  scratch.a.decode(scratch.codes, shape_.a, extent, shape_.depth(), shape_.negate);
}

void MmaProduct::read_b(MmaScratch& scratch) const {
  for (int i = 0; i < shape_.ctas; ++i)
    b_.read(*ctas_[i], scratch.codes, i * shape_.n / shape_.ctas);
  for (int k = 0; skipped_columns() > 0 && k < shape_.k(); ++k)
    std::shift_left(scratch.codes.codes[k], std::end(scratch.codes.codes[k]), skipped_columns());
  if (shape_.has_nibbles()) split_nibbles(scratch.codes, shape_.n, shape_.k());
  if ((operands_.zero_columns >> 39 & 1) != 0) zero_masked_columns(scratch.codes);
  scratch.b.decode(scratch.codes, shape_.b, shape_.n, shape_.k(), false);
}

// Each part of D has a pattern of its own: spans of used and of zeroed columns, in turn.
void MmaProduct::zero_masked_columns(OperandCodes& codes) const {
  const auto byte = [&](int index) {
    return static_cast<int>(operands_.zero_columns >> 8 * index & 0xFF);
  };
  const int zeroed = byte(5) + 1;
  const int used = byte(6) + 1;
  for (int part = 0; part < shape_.parts(); ++part) {
    const int start = byte(part) + ((byte(4) >> part & 1) != 0 ? used : 0);
    for (int i = 0; i < shape_.width(); ++i) {
      if ((start + i) % (used + zeroed) < used) continue;
      for (int k = 0; k < shape_.k(); ++k) codes.codes[k][part * shape_.width() + i] = 0;
    }
  }
}

void MmaProduct::choose_b(TensorMemory& tmem, int lane, MmaScratch& scratch) const {
  const auto cell = [&](int at, int column) -> std::uint64_t {
    return tmem[at][metadata_.column + column];
  };
  // With wide elements, two rows that are 8 apart share two lanes, one for each half of K.
  const int half = lane / 8 % 2 * 16;
  const std::uint64_t metadata =
      shape_.element_bytes == 1
          ? cell(lane, 0) | cell(lane, 1) << 32
          : (cell(lane & ~8, 0) >> half & 0xFFFF) | (cell(lane | 8, 0) >> half & 0xFFFF) << 16;
  scratch.choose_b(metadata, shape_.has_nibbles() ? 4 : 8 * shape_.element_bytes, shape_.n,
                   shape_.depth());
}

void MmaProduct::prepare(uint32_t* sums) const {
  if (!operands_.accumulates) std::fill_n(sums, shape_.width(), 0);
  const FloatFormat format = shape_.sum == Sum::f16 ? kF16Format : kF32Format;
  for (int i = 0; operands_.halvings != 0 && i < shape_.width(); ++i)
    sums[i] = static_cast<uint32_t>(
        format.encode(std::ldexp(format.decode(sums[i]), -operands_.halvings)));
}

void MmaProduct::update_lane(TensorMemory& tmem, int row, int part, MmaScratch& scratch) const {
  const int lane = d_.lane + shape_.lane_of(row, part);
  uint32_t* sums = tmem[lane] + d_.column;
  prepare(sums);
  if (shape_.sparse) choose_b(tmem, lane, scratch);
  const RowProduct product{.a = scratch.a,
                           .row = shared_a_ ? row : row + part * shape_.rows_per_cta(),
                           .b = shape_.sparse ? scratch.chosen_b : scratch.b,
                           .first = part * shape_.width(),
                           .count = shape_.width(),
                           .depth = shape_.depth()};
  if (shape_.scales == 0) {
    product.add_to(sums, shape_.sum);
    return;
  }
  // The scales for a lane of D are in the same quarter of tensor memory's lanes.
  const auto bytes_of = [&](const Scales& from, int index) {
    std::uint64_t bytes = 0;
    for (int group = 0; group < from.groups; ++group)
      bytes |= std::uint64_t{tmem[lane / 32 * 32 + index % 32][from.column_of(group) + index / 32]}
               << 32 * group;
    return bytes >> 8 * from.id;
  };
  const auto [a_scales, b_scales] = scales();
  std::uint64_t of_b[kMaxMmaExtent];
  for (int i = 0; i < product.count; ++i) of_b[i] = bytes_of(b_scales, i);
  add_scaled(product, shape_, bytes_of(a_scales, row), of_b, sums);
}

void MmaProduct::operator()(const Operation& operation) const {
  MmaScratch& scratch = MmaScratch::of_this_thread();
  read_b(scratch);
  for (int i = 0; i < shape_.ctas; ++i) {
    read_a(*ctas_[i], scratch);
    ctas_[i]->cluster().notify(&Observer::on_product, Product{.operation = operation,
                                                              .cta = ctas_[i]->rank(),
                                                              .a = scratch.a,
                                                              .b = scratch.b,
                                                              .m = shape_.rows_per_cta(),
                                                              .n = shape_.n,
                                                              .a_depth = shape_.depth(),
                                                              .b_depth = shape_.k()});
    for (int row = 0; row < shape_.rows_per_cta(); ++row) {
      for (int part = 0; part < shape_.parts(); ++part) {
        if (!operands_.masked_lanes[i * kTmemLanes + d_.lane + shape_.lane_of(row, part)])
          update_lane(ctas_[i]->tmem(), row, part, scratch);
      }
    }
  }
}

void MmaProduct::log_cells(AccessLog log, int column, int columns, bool skips_masked) const {
  for (int i = 0; i < shape_.ctas; ++i) {
    const auto is_used = [&](int lane) {
      return lane < kTmemLanes && (!shape_.is_half_full() || lane % 32 / 16 == d_.lane / 16) &&
             !(skips_masked && operands_.masked_lanes[i * kTmemLanes + lane]);
    };
    for (int first = 0, end = 0; first < kTmemLanes; first = end + 1) {
      for (end = first; is_used(end);) ++end;
      if (end > first) log.add(cell_range(ctas_[i]->rank(), first, end - first, column, columns));
    }
  }
  log.publish();
}

void MmaProduct::log(const Operation& operation) const {
  if (!ctas_[0]->cluster().is_watched(Space::tensor)) return;
  for (int i = 0; i < shape_.ctas; ++i) {
    if (shared_a_) shared_a_->log(operation, *ctas_[i], Role::operand);
    b_.log(operation, *ctas_[i], Role::operand);
  }
  const auto reading = [&](const View& view) {
    return AccessLog(operation, Access::Kind::read, Proxy::tensor, view);
  };
  for (const Scales& each : scales()) {
    for (int group = 0; group < each.groups; ++group)
      log_cells(reading({.role = Role::side_input}), each.column_of(group), each.columns);
  }
  if (shape_.sparse)
    log_cells(reading({.role = Role::side_input}), metadata_.column, metadata_columns());
  if (!shared_a_)
    log_cells(reading({.role = Role::operand, .element_bits = shape_.a.bits()}), tmem_a_.column,
              kRowColumns);
  const View accumulator{
      .role = Role::accumulator,
      .element_bits = shape_.sum == Sum::f16 ? 16 : 32,
      .accumulator = std::uint64_t{operands_.d} << 32 | shape_.m << 16 | shape_.n};
  log_cells({operation, operands_.accumulates ? Access::Kind::update : Access::Kind::write,
             Proxy::tensor, accumulator},
            d_.column, shape_.width(), true);
}

}  // namespace sim
