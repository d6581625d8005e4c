#include "sim/machine/mma_shape.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/finding.hpp"

namespace sim {
namespace {

int field(std::uint32_t descriptor, int first, int bits) {
  return static_cast<int>(descriptor >> first & ((1U << bits) - 1));
}

void require(bool holds, std::uint32_t descriptor, std::string_view rule) {
  if (!holds)
    throw Fault("illegal-descriptor",
                fmt::format("instruction descriptor {:#010x}: {}", descriptor, rule));
}

FloatFormat input_format(MmaKind kind, std::uint32_t descriptor, int first_bit) {
  const int code = field(descriptor, first_bit, 3);
  const auto expect = [&](bool holds) {
    require(holds, descriptor, "an operand's type does not belong to the instruction's kind");
  };
  switch (kind) {
    case MmaKind::f16: expect(code < 2); return code == 0 ? kF16Format : kBf16Format;
    case MmaKind::tf32: expect(code == 2); return kTf32Format;
    case MmaKind::mxf4:
    case MmaKind::mxf4nvf4: expect(code == 1); return kE2m1Format;
    default:
      if (code >= 3 && code <= 5)
        throw Unsupported("padded 6-bit and 4-bit MMA operands are not modelled");
      expect(code < 2);
      return code == 0 ? kE4m3Format : kE5m2Format;
  }
}

void check_extents(const MmaShape& shape, std::uint32_t descriptor) {
  const int m = shape.m;
  const int n = shape.n;
  if (shape.weight_stationary) {
    require((m == 32 || m == 64 || m == 128) && (n == 64 || n == 128 || n == 256), descriptor,
            ".ws needs an M of 32, 64 or 128, and an N of 64, 128 or 256");
    return;
  }
  require(m == 64 * shape.ctas || m == 128 * shape.ctas, descriptor,
          fmt::format("M is {} but must be {} or {}", m, 64 * shape.ctas, 128 * shape.ctas));
  const int step = (shape.element_bytes == 1 && shape.b_mn_major ? 16 : 8) * shape.ctas;
  require(n > 0 && n <= 256 && n % step == 0, descriptor,
          fmt::format("N is {} but must be a multiple of {} up to 256", n, step));
}

void check_scales(const MmaShape& shape, std::uint32_t descriptor) {
  if (field(descriptor, 31, 1) != 0) throw Unsupported("an MMA with K = 96 is not modelled");
  require(shape.m >= 128, descriptor, "a block-scaled MMA needs an M of 128 or 256");
  require(shape.a_scale_id % shape.scales == 0 && shape.b_scale_id % shape.scales == 0, descriptor,
          "a scale id must be a multiple of the scale count");
  require(shape.has_ue8m0_scales || shape.scales == 4, descriptor,
          "ue4m3 scales need blocks of 16");
  require(!shape.has_nibbles() || !(shape.a_mn_major || shape.b_mn_major), descriptor,
          "4-bit operands cannot be transposed");
}

}  // namespace

MmaShape::MmaShape(const MmaForm& form, std::uint32_t descriptor)
    : MmaForm(form),
      m(16 * field(descriptor, 24, 5)),
      n(8 * field(descriptor, 17, 6)),
      a_format(input_format(kind, descriptor, 7)),
      b_format(input_format(kind, descriptor, 10)),
      element_bytes(kind == MmaKind::tf32 ? 4 : std::max(a_format.bits() / 8, 1)),
      negate(field(descriptor, 13, 1) != field(descriptor, 14, 1)),
      a_mn_major(field(descriptor, 15, 1) != 0),
      b_mn_major(field(descriptor, 16, 1) != 0),
      a_scale_id(field(descriptor, 29, 2)),
      b_scale_id(field(descriptor, 4, 2)),
      has_ue8m0_scales(field(descriptor, 23, 1) != 0) {
  check_extents(*this, descriptor);
  require(kind != MmaKind::f16 || a_format == b_format, descriptor, "f16 and bf16 cannot be mixed");
  require(field(descriptor, 2, 1) == 0, descriptor, "only tcgen05.mma.sp may set the sparsity bit");
  if (scales > 0) {
    check_scales(*this, descriptor);
    return;
  }
  if (field(descriptor, 4, 2) == 0) throw Unsupported("f16 accumulators are not modelled");
  require(field(descriptor, 4, 2) == 1, descriptor,
          "the accumulator's type does not belong to the instruction's kind");
}

}  // namespace sim
