#include <fmt/core.h>

#include <bit>
#include <bitset>
#include <cmath>

#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/mbarrier.hpp"
#include "sim/machine/mma_shape.hpp"
#include "sim/machine/shared_matrix.hpp"

// The tcgen05 instructions that one thread issues to the tensor core.
namespace sim {
namespace {

using std::uint32_t;

constexpr int kOperandColumns = 8;  // One MMA's 32 bytes of each row of A.

// One MMA in flight.
struct Product {
  MmaShape shape;
  std::array<Cta*, 2> ctas;
  TmemAddress d;
  std::optional<SharedMatrix> shared_a;
  TmemAddress tmem_a;
  SharedMatrix b;
  std::bitset<std::size_t{2} * kTmemLanes> masked_lanes;
  bool accumulates;
  int halvings;  // Of the old D.

  void check() const {
    if (d.lane != 0 && (shape.m != 64 || d.lane != 16)) {
      throw Fault(
          "illegal-operand",
          fmt::format("D begins at lane {} but must begin at lane 0, or at 16 if M is 64", d.lane));
    }
    TensorMemory::require(0, kTmemLanes, d.column, shape.n / shape.parts());
    if (shared_a) return;
    if (shape.parts() > 1)
      throw Unsupported("the layout of a pair's A in tensor memory is not known for M = 128");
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

  void operator()(const Operation& /*self*/) const {
    MmaScratch& scratch = MmaScratch::of_this_thread();
    for (int i = 0; i < shape.ctas; ++i) b.read(*ctas[i], scratch.codes, i * shape.n / shape.ctas);
    scratch.b.decode(scratch.codes, shape.b_format, shape.n, shape.depth(), false);

    const int width = shape.n / shape.parts();
    for (int i = 0; i < shape.ctas; ++i) {
      read_a(*ctas[i], scratch.codes);
      scratch.a.decode(scratch.codes, shape.a_format, shape.rows_per_cta(), shape.depth(),
                       shape.negate);
      for (int row = 0; row < shape.rows_per_cta(); ++row) {
        for (int part = 0; part < shape.parts(); ++part) {
          const int lane = d.lane + shape.lane_of(row, part);
          if (masked_lanes[i * kTmemLanes + lane]) continue;
          uint32_t* sums = ctas[i]->tmem()[lane] + d.column;
          prepare(sums, width);
          accumulate_row(scratch.a, row, scratch.b, part * width, width, shape.depth(), sums);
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
    if (!shared_a)
      log_cells({operation, Access::Kind::read, Proxy::tensor}, tmem_a, kOperandColumns);
    if (accumulates)
      log_cells({operation, Access::Kind::read, Proxy::tensor}, d, shape.n / shape.parts());
    log_cells({operation, Access::Kind::write, Proxy::tensor}, d, shape.n / shape.parts());
  }
};

// Its args are D, A, B, the instruction descriptor, any lane masks, and whether to accumulate.
struct Mma {
  MmaKind kind;
  int cta_group;
  bool a_in_tmem;
  int halvings;

  void operator()(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) issue(warp, op, lane);
  }

  void issue(Warp& warp, const Op& op, int lane) const {
    const MmaShape shape(kind, cta_group, warp.get(op.args[3], lane));
    const auto matrix = [&](const Arg& descriptor, int extent, bool mn_major) {
      return SharedMatrix(SharedMatrix::Family::tcgen05, warp.bits(descriptor, lane),
                          {.first = 0,
                           .extent = extent,
                           .depth = shape.depth(),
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
        .masked_lanes = {},
        .accumulates = warp.get<bool>(op.args.back(), lane),
        .halvings = halvings};
    for (std::size_t word = 0; word + 5 < op.args.size(); ++word) {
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

void decode_mma(Decoder& decoder) {
  decoder.require(!decoder.take("sp") && !decoder.take("ws"),
                  "sparse and weight-stationary MMAs are not modelled");
  const int cta_group = take_cta_group(decoder);
  const auto kind =
      static_cast<MmaKind>(decoder.take_one({"kind::f16", "kind::tf32", "kind::f8f6f4"}));
  decoder.take_prefixed("collector::a::");  // Only allows A to be cached.
  decoder.tmem_address();
  const bool a_in_tmem = decoder.peek().kind == ptx::Operand::Kind::address;
  a_in_tmem ? decoder.tmem_address() : decoder.read(ptx::kB64);
  decoder.read(ptx::kB64);
  decoder.read(ptx::kB32);
  if (decoder.peek().kind == ptx::Operand::Kind::list) {
    const auto masks = decoder.next_parts();
    decoder.require(std::ssize(masks) == std::ptrdiff_t{4} * cta_group,
                    "its lane mask needs four words for each CTA");
    for (const ptx::Operand& mask : masks) decoder.read(mask, ptx::kB32);
  }
  decoder.read(ptx::kPred);
  decoder.emit(
      Mma{.kind = kind,
          .cta_group = cta_group,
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
