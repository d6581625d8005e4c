#include "sim/instructions/tensor_core.hpp"

#include "sim/instructions/instruction_set.hpp"
#include "sim/units/mbarrier.hpp"
#include "sim/units/mma_product.hpp"

// tcgen05.mma, and the commit that tells when it is done.
namespace sim {
namespace {

using std::uint32_t;

struct Mma {
  static constexpr int kAbsent = -1;

  MmaForm form;
  bool a_in_tmem = false;
  int halvings = 0;
  // The args after D, A and B.
  int metadata = kAbsent;
  int descriptor = kAbsent;
  int scales = kAbsent;
  int lane_masks = kAbsent;
  int accumulates = kAbsent;
  int zero_columns = kAbsent;

  void operator()(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) {
      const MmaProduct product(MmaShape(form, warp.get(op.args[descriptor], lane)),
                               operands(warp, op, lane), ctas_of_group(warp, form.ctas));
      product.log(warp.issue(warp.site(op, lane), Unit::tensor_core, product));
    }
  }

  [[nodiscard]] MmaProduct::Operands operands(Warp& warp, const Op& op, int lane) const {
    const auto word = [&](int arg, int offset = 0) {
      return arg == kAbsent ? 0 : warp.get(op.args[arg + offset], lane);
    };
    MmaProduct::Operands result{
        .d = word(0),
        .a = warp.bits(op.args[1], lane),
        .a_in_tmem = a_in_tmem,
        .b = warp.bits(op.args[2], lane),
        .metadata = word(metadata),
        .a_scales = word(scales),
        .b_scales = word(scales, 1),
        .accumulates = warp.get<bool>(op.args[accumulates], lane),
        .halvings = halvings,
        .zero_columns = zero_columns == kAbsent ? 0 : warp.bits(op.args[zero_columns], lane)};
    for (int i = 0; i < 4 * form.ctas; ++i) {
      for (const int bit : SetBits(word(lane_masks, i))) result.masked_lanes.set(32 * i + bit);
    }
    return result;
  }
};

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

MmaForm take_form(Decoder& decoder) {
  const int cta_group = take_tcgen05_group(decoder);
  const auto kind =
      static_cast<MmaKind>(decoder.take_one({"kind::f16", "kind::tf32", "kind::i8", "kind::f8f6f4",
                                             "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  const MmaForm form{.kind = kind,
                     .ctas = cta_group,
                     .weight_stationary = decoder.take("ws"),
                     .sparse = decoder.take("sp"),
                     .scales = take_scale_count(decoder, kind)};
  decoder.require(kind != MmaKind::i8 || decoder.arch() != 103, "sm_103a has no .kind::i8");
  decoder.require(!form.weight_stationary || (cta_group == 1 && form.scales == 0),
                  ".ws needs one CTA and no block scaling");
  decoder.require(!decoder.take("ashift"), "no source says which lanes .ashift moves, or when");
  decoder.take_prefixed("collector::");  // Only allows an operand to be cached.
  return form;
}

void decode_mma(Decoder& decoder) {
  Mma mma{.form = take_form(decoder)};
  decoder.tmem_address();
  mma.a_in_tmem = decoder.peek().kind == ptx::Operand::Kind::address;
  mma.a_in_tmem ? decoder.tmem_address() : decoder.read(ptx::kB64);
  decoder.read(ptx::kB64);
  if (mma.form.sparse) mma.metadata = decoder.tmem_address();
  mma.descriptor = decoder.read(ptx::kB32);
  if (mma.form.scales > 0) {
    mma.scales = decoder.tmem_address();
    decoder.tmem_address();
  } else if (decoder.peek().kind == ptx::Operand::Kind::list) {
    const auto masks = decoder.next_parts();
    decoder.require(std::ssize(masks) == std::ptrdiff_t{4} * mma.form.ctas,
                    "its lane mask needs four words for each CTA");
    mma.lane_masks = mma.descriptor + 1;
    for (const ptx::Operand& mask : masks) decoder.read(mask, ptx::kB32);
  }
  mma.accumulates = decoder.read(ptx::kPred);
  if (mma.form.weight_stationary && decoder.has_operand())
    mma.zero_columns = decoder.read(ptx::kB64);
  if (mma.form.kind <= MmaKind::tf32 && decoder.has_operand())
    mma.halvings = static_cast<int>(decoder.next_immediate() & 15);
  decoder.emit(mma);
}

void decode_commit(Decoder& decoder) {
  take_tcgen05_group(decoder);
  decoder.take_one({"mbarrier::arrive::one"});
  decoder.take_one({"b64"});
  // The machine code takes only the low bits of a generic address. Triton 3.6 relies on that, and
  // passes a shared one.
  const Space space = decoder.take_space();
  const AddressOperand address =
      decoder.address(space == Space::generic ? Space::shared_cluster : space);
  const int mask_arg = decoder.take_any({"multicast::cluster", "multicast::cluster::16b"})
                           ? decoder.read(ptx::kB16)
                           : -1;
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const Mbarrier named(warp, op, lane, address);
      const uint32_t ranks = mask_arg < 0 ? 1U << named.owner().rank()
                                          : warp.get<std::uint16_t>(op.args[mask_arg], lane);
      warp.issue(warp.site(op, lane), Unit::tensor_core, [=, &warp](const Operation& self) {
        for (const int rank : SetBits(ranks))
          named.in(warp.cluster().cta(rank)).commit(self.site, self.id);
      });
    }
  });
}

}  // namespace

InstructionGroup tensor_core_instructions() {
  return {{"tcgen05.mma", decode_mma}, {"tcgen05.commit", decode_commit}};
}

}  // namespace sim
