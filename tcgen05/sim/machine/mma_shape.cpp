#include "sim/machine/mma_shape.hpp"

#include <fmt/core.h>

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
  if (kind == MmaKind::f8f6f4 && code >= 3 && code <= 5)
    throw Unsupported("6-bit and 4-bit MMA operands are not modelled");
  require(kind == MmaKind::tf32 ? code == 2 : code < 2, descriptor,
          "an operand's type does not belong to the instruction's kind");
  if (kind == MmaKind::tf32) return kTf32Format;
  if (kind == MmaKind::f16) return code == 0 ? kF16Format : kBf16Format;
  return code == 0 ? kE4m3Format : kE5m2Format;
}

}  // namespace

MmaShape::MmaShape(MmaKind kind, int cta_group, std::uint32_t descriptor)
    : ctas(cta_group),
      m(16 * field(descriptor, 24, 5)),
      n(8 * field(descriptor, 17, 6)),
      a_format(input_format(kind, descriptor, 7)),
      b_format(input_format(kind, descriptor, 10)),
      element_bytes(kind == MmaKind::tf32 ? 4 : a_format.bits() / 8),
      negate(field(descriptor, 13, 1) != field(descriptor, 14, 1)),
      a_mn_major(field(descriptor, 15, 1) != 0),
      b_mn_major(field(descriptor, 16, 1) != 0) {
  require(m == 64 * ctas || m == 128 * ctas, descriptor,
          fmt::format("M is {} but must be {} or {}", m, 64 * ctas, 128 * ctas));
  const int step = (element_bytes == 1 && b_mn_major ? 16 : 8) * ctas;
  require(n > 0 && n <= 256 && n % step == 0, descriptor,
          fmt::format("N is {} but must be a multiple of {} up to 256", n, step));
  require(kind != MmaKind::f16 || a_format == b_format, descriptor, "f16 and bf16 cannot be mixed");
  require(field(descriptor, 2, 1) == 0, descriptor, "only tcgen05.mma.sp may set the sparsity bit");
  if (field(descriptor, 4, 2) == 0) throw Unsupported("f16 accumulators are not modelled");
  require(field(descriptor, 4, 2) == 1, descriptor,
          "the accumulator's type does not belong to the instruction's kind");
}

}  // namespace sim
