#include "sim/numerics/mma_shape.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/findings/finding.hpp"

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

InputType input_type(MmaKind kind, std::uint32_t descriptor, int first_bit) {
  const int code = field(descriptor, first_bit, 3);
  const auto expect = [&](bool holds) {
    require(holds, descriptor, "an operand's type does not belong to the instruction's kind");
  };
  switch (kind) {
    case MmaKind::f16: expect(code < 2); return {.format = code == 0 ? kF16Format : kBf16Format};
    case MmaKind::tf32: expect(code == 2); return {.format = kTf32Format};
    case MmaKind::i8:
      expect(code < 2);
      return {.kind = code == 0 ? InputType::Class::unsigned_byte : InputType::Class::signed_byte};
    case MmaKind::mxf4:
    case MmaKind::mxf4nvf4: expect(code == 1); return {.format = kE2m1Format};
    default:
      expect(code != 2 && code < 6);
      constexpr FloatFormat kFormats[] = {kE4m3Format, kE5m2Format, kF32Format,
                                          kE2m3Format, kE3m2Format, kE2m1Format};
      return {.format = kFormats[code]};
  }
}

Sum sum_of(const MmaForm& form, std::uint32_t descriptor) {
  if (form.scales > 0) return Sum::f32;
  const int code = field(descriptor, 4, 2);
  const bool takes_f16 =
      form.kind == MmaKind::f8f6f4 || (form.kind == MmaKind::f16 && field(descriptor, 7, 3) == 0);
  require(form.kind == MmaKind::i8 ? code == 2 : code == 1 || (code == 0 && takes_f16), descriptor,
          "the accumulator's type does not belong to the instruction's kind and inputs");
  if (code == 2) return field(descriptor, 3, 1) == 0 ? Sum::s32_wrapping : Sum::s32_saturating;
  return code == 0 ? Sum::f16 : Sum::f32;
}

void check_extents(const MmaShape& shape, std::uint32_t descriptor) {
  const int m = shape.m;
  const int n = shape.n;
  if (shape.weight_stationary) {
    require((m == 32 || m == 64 || m == 128) && (n == 64 || n == 128 || n == 256), descriptor,
            ".ws needs an M of 32, 64 or 128, and an N of 64, 128 or 256");
    require(!shape.sparse || n < 256, descriptor, "a sparse .ws needs an N of 64 or 128");
    return;
  }
  require(m == 64 * shape.ctas || m == 128 * shape.ctas, descriptor,
          fmt::format("M is {} but must be {} or {}", m, 64 * shape.ctas, 128 * shape.ctas));
  const bool is_coarse = (shape.element_bytes == 1 && shape.b_mn_major) ||
                         (shape.kind == MmaKind::i8 && (shape.ctas == 2 || n > 32));
  const int step = (is_coarse ? 16 : 8) * shape.ctas;
  require(n > 0 && n <= 256 && n % step == 0, descriptor,
          fmt::format("N is {} but must be a multiple of {} up to 256", n, step));
}

void check_scales(const MmaShape& shape, std::uint32_t descriptor) {
  require(!shape.is_k96 || (shape.has_nibbles() && !shape.sparse), descriptor,
          "K = 96 needs a dense MMA on 4-bit values");
  require(shape.m >= 128, descriptor, "a block-scaled MMA needs an M of 128 or 256");
  require(!shape.sparse || shape.rows_per_cta() == 128, descriptor,
          "a pair's sparse block-scaled MMA needs an M of 256");
  const int step = shape.is_k96 ? shape.scales / 2 : shape.scales;
  require(shape.a_scale_id % step == 0 && shape.b_scale_id % step == 0, descriptor,
          fmt::format("a scale id must be a multiple of {}", step));
  require(shape.has_ue8m0_scales || shape.scales == 4, descriptor,
          "ue4m3 scales need blocks of 16");
  require(!shape.has_nibbles() || !(shape.a_mn_major || shape.b_mn_major), descriptor,
          "4-bit operands cannot be transposed");
}

void check_sparsity(const MmaShape& shape, std::uint32_t descriptor) {
  require(shape.element_bytes > 1 || shape.sparsity_selector == 0, descriptor,
          "the sparsity selector must be 0 for 8-bit operands");
  if (shape.sparsity_selector > 1)
    throw Unsupported("no source says which metadata a sparsity selector of 2 or 3 picks");
  if (shape.is_half_full())
    throw Unsupported(
        "no source gives the layout of sparsity metadata for 64 rows to a CTA, except with .ws");
}

}  // namespace

MmaShape::MmaShape(const MmaForm& form, std::uint32_t descriptor)
    : MmaForm(form),
      m(16 * field(descriptor, 24, 5)),
      n(8 * field(descriptor, 17, 6)),
      a(input_type(kind, descriptor, 7)),
      b(input_type(kind, descriptor, 10)),
      sum(sum_of(form, descriptor)),
      element_bytes(std::max(a.bits() / 8, 1)),
      negate(field(descriptor, 13, 1) != field(descriptor, 14, 1)),
      a_mn_major(field(descriptor, 15, 1) != 0),
      b_mn_major(field(descriptor, 16, 1) != 0),
      sparsity_selector(scales > 0 ? 0 : field(descriptor, 0, 2)),
      a_scale_id(field(descriptor, 29, 2)),
      b_scale_id(field(descriptor, 4, 2)),
      has_ue8m0_scales(field(descriptor, 23, 1) != 0),
      is_k96(scales > 0 && field(descriptor, 31, 1) != 0) {
  check_extents(*this, descriptor);
  require(kind != MmaKind::f16 || a.format == b.format, descriptor, "f16 and bf16 cannot be mixed");
  require(kind != MmaKind::i8 || field(descriptor, 13, 2) == 0, descriptor,
          "integer operands cannot be negated");
  require((field(descriptor, 2, 1) != 0) == sparse, descriptor,
          "the sparsity bit must be set for tcgen05.mma.sp, and only for that");
  if (scales > 0) check_scales(*this, descriptor);
  if (is_k96) scales += scales / 2;
  if (sparse) check_sparsity(*this, descriptor);
}

}  // namespace sim
