#include <fmt/core.h>

#include <bit>
#include <bitset>
#include <cmath>

#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/mbarrier.hpp"
#include "sim/machine/mma_shape.hpp"
#include "sim/machine/scaled_product.hpp"
#include "sim/machine/shared_matrix.hpp"

// The tcgen05 instructions that one thread issues to the tensor core.
namespace sim {
namespace {

using std::uint32_t;

constexpr int kOperandColumns = 8;  // One MMA's 32 bytes of each row of A.

void split_nibbles(OperandCodes& operand, int extent) {
  for (int k = kMaxMmaDepth; k-- > 0;) {
    for (int i = 0; i < extent; ++i)
      operand.codes[k][i] = operand.codes[k / 2][i] >> k % 2 * 4 & 0xF;
  }
}

// One MMA in flight.
struct Product {
  MmaShape shape;
  std::array<Cta*, 2> ctas;
  TmemAddress d;
  std::optional<SharedMatrix> shared_a;
  TmemAddress tmem_a;
  SharedMatrix b;
  TmemAddress a_scales;
  TmemAddress b_scales;
  std::bitset<std::size_t{2} * kTmemLanes> masked_lanes;
  bool accumulates;
  int halvings;  // Of the old D.

  [[nodiscard]] int b_scale_columns() const { return (shape.n / shape.parts() + 31) / 32; }

  void check() const {
    if (d.lane != 0 && (!shape.is_half_full() || d.lane != 16)) {
      throw Fault(
          "illegal-operand",
          fmt::format("D begins at lane {} but must begin at lane 0, or at 16 if M is 64", d.lane));
    }
    TensorMemory::require(0, kTmemLanes, d.column, shape.n / shape.parts());
    if (shape.scales > 0) {
      TensorMemory::require(a_scales.lane, kTmemLanes, a_scales.column, shape.rows_per_cta() / 32);
      TensorMemory::require(b_scales.lane, kTmemLanes, b_scales.column, b_scale_columns());
    }
    if (shared_a) return;
    if (shape.parts() > 1)
      throw Unsupported("the layout of A in tensor memory is not known where D is folded");
    if (shape.a_mn_major)
      throw Fault("illegal-descriptor", "an A in tensor memory cannot be transposed");
    if (tmem_a.lane != d.lane)
      throw Fault("illegal-operand",
                  fmt::format("A begins at lane {} but D at lane {}", tmem_a.lane, d.lane));
    TensorMemory::require(0, kTmemLanes, tmem_a.column, kOperandColumns);
  }

  void read_a(Cta& cta, OperandCodes& codes) const {
    if (shared_a) {
      shared_a->read(cta, codes);
      return;
    }
    const int per_cell = 4 / shape.element_bytes;
    for (int row = 0; row < shape.rows_per_cta(); ++row) {
      const uint32_t* cells = cta.tmem()[tmem_a.lane + shape.lane_of(row)] + tmem_a.column;
      for (int column = 0; column < kOperandColumns; ++column) {
        for (int i = 0; i < per_cell; ++i)
          codes.codes[column * per_cell + i][row] = cells[column] >> 8 * shape.element_bytes * i;
      }
    }
  }

  void prepare(uint32_t* sums, int count) const {
    if (!accumulates) std::fill_n(sums, count, 0);
    for (int i = 0; halvings != 0 && i < count; ++i)
      sums[i] = std::bit_cast<uint32_t>(std::ldexp(std::bit_cast<float>(sums[i]), -halvings));
  }

  // A lane of D finds its scales in its own quarter of the lanes.
  void accumulate_scaled(const MmaScratch& scratch, TensorMemory& tmem, int lane, int row,
                         int first, uint32_t* sums) const {
    const auto scales_of = [&](TmemAddress origin, int index, int id) {
      return tmem[lane / 32 * 32 + index % 32][origin.column + index / 32] >> 8 * id;
    };
    const ScaledRow a{
        .factors = scratch.a, .index = row, .scales = scales_of(a_scales, row, shape.a_scale_id)};
    for (int i = 0; i < shape.n / shape.parts(); ++i) {
      sums[i] = scaled_sum(shape, a,
                           {.factors = scratch.b,
                            .index = first + i,
                            .scales = scales_of(b_scales, i, shape.b_scale_id)},
                           sums[i]);
    }
  }

  void operator()(const Operation& /*self*/) const {
    MmaScratch& scratch = MmaScratch::of_this_thread();
    for (int i = 0; i < shape.ctas; ++i) b.read(*ctas[i], scratch.codes, i * shape.n / shape.ctas);
    if (shape.has_nibbles()) split_nibbles(scratch.codes, shape.n);
    scratch.b.decode(scratch.codes, shape.b_format, shape.n, shape.depth(), false);

    const int width = shape.n / shape.parts();
    for (int i = 0; i < shape.ctas; ++i) {
      read_a(*ctas[i], scratch.codes);
      if (shape.has_nibbles()) split_nibbles(scratch.codes, shape.rows_per_cta());
      scratch.a.decode(scratch.codes, shape.a_format, shape.rows_per_cta(), shape.depth(),
                       shape.negate);
      for (int row = 0; row < shape.rows_per_cta(); ++row) {
        for (int part = 0; part < shape.parts(); ++part) {
          const int lane = d.lane + shape.lane_of(row, part);
          if (masked_lanes[i * kTmemLanes + lane]) continue;
          uint32_t* sums = ctas[i]->tmem()[lane] + d.column;
          prepare(sums, width);
          if (shape.scales > 0) {
            accumulate_scaled(scratch, ctas[i]->tmem(), lane, row, part * width, sums);
          } else {
            accumulate_row(scratch.a, row, scratch.b, part * width, width, shape.depth(), sums);
          }
        }
      }
    }
  }

  void log_cells(AccessLog log, TmemAddress origin, int columns) const {
    for (int i = 0; i < shape.ctas; ++i) {
      for (int row = 0; row < shape.rows_per_cta(); row += shape.run_of_rows()) {
        log.add(cell_range(ctas[i]->rank(), origin.lane + shape.lane_of(row),
                           shape.run_of_rows() * shape.parts(), origin.column, columns));
      }
    }
    log.publish();
  }

  void log(const Operation& operation) const {
    AccessLog reads(operation, Access::Kind::read, Proxy::async);
    for (int i = 0; i < shape.ctas; ++i) {
      if (shared_a) shared_a->log(*ctas[i], reads);
      b.log(*ctas[i], reads);
    }
    reads.publish();
    if (shape.scales > 0) {
      log_cells({operation, Access::Kind::read, Proxy::tensor}, a_scales,
                shape.rows_per_cta() / 32);
      log_cells({operation, Access::Kind::read, Proxy::tensor}, b_scales, b_scale_columns());
    }
    if (!shared_a)
      log_cells({operation, Access::Kind::read, Proxy::tensor}, tmem_a, kOperandColumns);
    if (accumulates)
      log_cells({operation, Access::Kind::read, Proxy::tensor}, d, shape.n / shape.parts());
    log_cells({operation, Access::Kind::write, Proxy::tensor}, d, shape.n / shape.parts());
  }
};

// Its args are D, A, B, the instruction descriptor, any lane masks or scales, and whether to
// accumulate.
struct Mma {
  MmaForm form;
  bool a_in_tmem;
  int halvings;

  void operator()(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) issue(warp, op, lane);
  }

  void issue(Warp& warp, const Op& op, int lane) const {
    const MmaShape shape(form, warp.get(op.args[3], lane));
    const int cta_group = form.ctas;
    const auto scales = [&](int arg) {
      return TmemAddress(form.scales > 0 ? warp.get(op.args[arg], lane) : 0);
    };
    const auto matrix = [&](const Arg& descriptor, int extent, bool mn_major) {
      return SharedMatrix(SharedMatrix::Family::tcgen05, warp.bits(descriptor, lane),
                          {.first = 0,
                           .extent = extent,
                           .depth = shape.stored_depth(),
                           .element_bytes = shape.element_bytes,
                           .mn_major = mn_major});
    };
    const int leader = warp.cta().rank() & -cta_group;
    Product product{
        .shape = shape,
        .ctas = {&warp.cluster().cta(leader), &warp.cluster().cta(leader + cta_group - 1)},
        .d = TmemAddress(warp.get(op.args[0], lane)),
        .shared_a = a_in_tmem
                        ? std::nullopt
                        : std::optional(matrix(op.args[1], shape.rows_per_cta(), shape.a_mn_major)),
        .tmem_a = TmemAddress(a_in_tmem ? warp.get(op.args[1], lane) : 0),
        .b = matrix(op.args[2], shape.n / cta_group, shape.b_mn_major),
        .a_scales = scales(4),
        .b_scales = scales(5),
        .masked_lanes = {},
        .accumulates = warp.get<bool>(op.args.back(), lane),
        .halvings = halvings};
    for (std::size_t word = 0; form.scales == 0 && word + 5 < op.args.size(); ++word) {
      for (const int bit : SetBits(warp.get(op.args[4 + word], lane)))
        product.masked_lanes.set(32 * word + bit);
    }
    product.check();
    product.log(warp.issue({.warp = &warp, .op = &op, .lanes = lane_bit(lane)}, Unit::tensor_core,
                           product));
  }
};

int take_cta_group(Decoder& decoder) {
  decoder.require(decoder.arch() >= 100, "tcgen05 needs --arch sm_100a or sm_103a");
  const int group = decoder.take_cta_group();
  decoder.require(group != 0, "it needs a .cta_group");
  return group;
}

int take_scale_count(Decoder& decoder, MmaKind kind) {
  if (kind < MmaKind::mxf8f6f4) return 0;
  decoder.take_one({"block_scale"});
  const int blocks_of_32 = kind == MmaKind::mxf8f6f4 ? 1 : 2;
  const int counts[] = {blocks_of_32, 2 * blocks_of_32, 1, 2, 4};
  const int count = counts[decoder
                               .take_any({"block32", "block16", "scale_vec::1X", "scale_vec::2X",
                                          "scale_vec::4X"})
                               .value_or(0)];
  decoder.require(count == blocks_of_32 || (count == 4 && kind == MmaKind::mxf4nvf4),
                  "its scale count does not belong to its kind");
  return count;
}

void decode_mma(Decoder& decoder) {
  decoder.require(!decoder.take("sp"), "sparse MMAs are not modelled");
  const int cta_group = take_cta_group(decoder);
  const auto kind =
      static_cast<MmaKind>(decoder.take_one({"kind::f16", "kind::tf32", "kind::f8f6f4",
                                             "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  const MmaForm form{.kind = kind,
                     .ctas = cta_group,
                     .weight_stationary = decoder.take("ws"),
                     .scales = take_scale_count(decoder, kind)};
  decoder.require(!form.weight_stationary || (cta_group == 1 && form.scales == 0),
                  ".ws needs one CTA and no block scaling");
  decoder.take_prefixed("collector::");  // Only allows an operand to be cached.
  decoder.tmem_address();
  const bool a_in_tmem = decoder.peek().kind == ptx::Operand::Kind::address;
  a_in_tmem ? decoder.tmem_address() : decoder.read(ptx::kB64);
  decoder.read(ptx::kB64);
  decoder.read(ptx::kB32);
  if (form.scales > 0) {
    decoder.tmem_address();
    decoder.tmem_address();
  } else if (decoder.peek().kind == ptx::Operand::Kind::list) {
    const auto masks = decoder.next_parts();
    decoder.require(std::ssize(masks) == std::ptrdiff_t{4} * cta_group,
                    "its lane mask needs four words for each CTA");
    for (const ptx::Operand& mask : masks) decoder.read(mask, ptx::kB32);
  }
  decoder.read(ptx::kPred);
  decoder.require(!form.weight_stationary || !decoder.has_operand(),
                  "zero-column masks are not modelled");
  decoder.emit(
      Mma{.form = form,
          .a_in_tmem = a_in_tmem,
          .halvings = decoder.has_operand() ? static_cast<int>(decoder.next_immediate() & 15) : 0});
}

void decode_commit(Decoder& decoder) {
  take_cta_group(decoder);
  decoder.take_one({"mbarrier::arrive::one"});
  decoder.take_one({"b64"});
  const AddressOperand address = decoder.address(decoder.take_space());
  const int mask_arg = decoder.take("multicast::cluster") ? decoder.read(ptx::kB16) : -1;
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const Mbarrier named(warp, op, lane, address);
      const uint32_t ranks = mask_arg < 0 ? 1U << named.owner().rank()
                                          : warp.get<std::uint16_t>(op.args[mask_arg], lane);
      warp.issue({.warp = &warp, .op = &op, .lanes = lane_bit(lane)}, Unit::tensor_core,
                 [=, &warp](const Operation& self) {
                   for (const int rank : SetBits(ranks))
                     named.in(warp.cluster().cta(rank)).arrive(self.site, 1, self.id);
                 });
    }
  });
}

}  // namespace

InstructionGroup tensor_core_instructions() {
  return {{"tcgen05.mma", decode_mma}, {"tcgen05.commit", decode_commit}};
}

}  // namespace sim
