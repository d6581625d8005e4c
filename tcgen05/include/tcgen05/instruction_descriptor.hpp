/// @file
/// The 32-bit word that gives an MMA its shape and types. Plain C++20.
#pragma once

#include <cstdint>

#include <tcgen05/detail/mma_rules.hpp>
#include <tcgen05/mma_spec.hpp>
#include <tcgen05/require.hpp>

namespace tcgen05 {
namespace detail {

struct Field {
  int first;
  int width;

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int of(std::uint32_t word) const {
    return static_cast<int>(word >> first & ((1U << width) - 1));
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::uint32_t holding(int value) const {
    return static_cast<std::uint32_t>(value) << first;
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::uint32_t replaced(std::uint32_t word,
                                                                     int value) const {
    return (word & ~holding((1 << width) - 1)) | holding(value);
  }
};

// Block-scaled kinds give other meanings to several bits, among them the low three of `m`.
// The 4-bit kinds need only two bits of `b`, and have the sparsity version in its third.
struct Fields {
  Field selector{0, 2}, sparse{2, 1}, saturate{3, 1}, d{4, 2}, a{7, 3}, b{10, 3};
  Field negate_a{13, 1}, negate_b{14, 1}, a_major{15, 1}, b_major{16, 1};
  Field n{17, 6}, m{24, 5}, double_k{29, 1}, max_shift{30, 2};
  Field b_scale_id{4, 2}, sparsity_version{12, 1}, scale_type{23, 2}, a_scale_lanes{26, 1};
  Field a_scale_id{29, 2}, k_code_low{31, 1}, k_code_high{3, 1};
};

TCGEN05_HOST_DEVICE constexpr int input_code(Type type, Kind kind) {
  switch (type) {
    case Type::bf16:
    case Type::e5m2:
    case Type::s8: return 1;
    case Type::fp32:
    case Type::tf32: return 2;
    case Type::s1z4m11:
    case Type::e2m3: return 3;
    case Type::e3m2: return 4;
    case Type::e2m1: return kind >= Kind::mxf4 ? 1 : 5;
    default: return 0;
  }
}

// An illegal code gives some legal type. decode() encodes its result again, and so notices.
TCGEN05_HOST_DEVICE constexpr Type input_type(int code, Kind kind) {
  if (kind == Kind::tf32) return Type::tf32;
  if (kind == Kind::f16) return code == 0 ? Type::fp16 : Type::bf16;
  if (kind == Kind::ti16) return Type::s1z4m11;
  if (kind == Kind::i8) return code == 0 ? Type::u8 : Type::s8;
  if (kind >= Kind::mxf4 || code >= 5) return Type::e2m1;
  if (code >= 3) return code == 3 ? Type::e2m3 : Type::e3m2;
  return code == 0 ? Type::e4m3 : Type::e5m2;
}

TCGEN05_HOST_DEVICE constexpr int scale_code(Scaling scaling) {
  return scaling <= Scaling::ue8m0_per16 ? 1 : scaling <= Scaling::ue4m3_per32 ? 0 : 2;
}

TCGEN05_HOST_DEVICE constexpr std::uint32_t word_of(const MmaSpec& spec) {
  constexpr Fields kAt;
  const std::uint32_t common =
      kAt.sparse.holding(spec.sparse) | kAt.a.holding(input_code(spec.a, spec.kind)) |
      kAt.b.holding(input_code(spec.b, spec.kind)) | kAt.negate_a.holding(spec.negate_a) |
      kAt.negate_b.holding(spec.negate_b) | kAt.a_major.holding(spec.a_major == Major::mn) |
      kAt.b_major.holding(spec.b_major == Major::mn) | kAt.n.holding(spec.n / 8) |
      kAt.m.holding(spec.m / 16);
  if (is_scaled(spec)) {
    const int k_code = spec.double_k && spec.kind >= Kind::mxf4 ? 2 : spec.double_k || spec.k96;
    return common | kAt.a_scale_id.holding(spec.a_scale_id) |
           kAt.b_scale_id.holding(spec.b_scale_id) |
           kAt.sparsity_version.holding(spec.sparsity_version) |
           kAt.scale_type.holding(scale_code(spec.scaling)) |
           kAt.a_scale_lanes.holding(spec.a_scales_in_128_lanes) |
           kAt.k_code_low.holding(k_code % 2) | kAt.k_code_high.holding(k_code / 2);
  }
  return common | kAt.selector.holding(spec.sparsity_selector) |
         kAt.saturate.holding(spec.saturate) | kAt.double_k.holding(spec.double_k) |
         kAt.d.holding(spec.d == Type::s32 ? 2 : spec.d == Type::fp32) |
         kAt.max_shift.holding(spec.max_shift == 32 ? 3 : spec.max_shift / 8);
}

}  // namespace detail

/// Checks a spec against the ISA's rules and returns its descriptor word.
TCGEN05_HOST_DEVICE constexpr std::uint32_t encode(const MmaSpec& spec) {
  TCGEN05_MMA_RULES(require, spec);
  return detail::word_of(spec);
}

/// The qualifiers of an MMA instruction, which its descriptor word does not hold.
struct MmaQualifiers {
  Kind kind = Kind::f16;               ///< `.kind`
  CtaGroup cta_group = CtaGroup::one;  ///< `.cta_group`
  bool weight_stationary = false;      ///< `.ws`
  bool block16 = false;  ///< `.block16` or `.scale_vec::4X`: the default but for ue8m0.
  bool block32 = false;  ///< `.block32`: the default for ue8m0.
};

/// The inverse of encode().
TCGEN05_HOST_DEVICE constexpr MmaSpec decode(std::uint32_t bits, const MmaQualifiers& qualifiers) {
  constexpr detail::Fields kAt;
  const Kind kind = qualifiers.kind;
  MmaSpec spec{.m = 16 * kAt.m.of(bits),
               .n = 8 * kAt.n.of(bits),
               .a = detail::input_type(kAt.a.of(bits), kind),
               .b = detail::input_type(kAt.b.of(bits), kind),
               .a_major = static_cast<Major>(kAt.a_major.of(bits)),
               .b_major = static_cast<Major>(kAt.b_major.of(bits)),
               .negate_a = kAt.negate_a.of(bits) != 0,
               .negate_b = kAt.negate_b.of(bits) != 0,
               .cta_group = qualifiers.cta_group,
               .sparse = kAt.sparse.of(bits) != 0,
               .weight_stationary = qualifiers.weight_stationary,
               .kind = kind};
  if (kind >= Kind::mxf8f6f4) {
    spec.m -= spec.m % 128;
    const int code = kAt.scale_type.of(bits);
    spec.scaling = qualifiers.block16 ? Scaling::ue8m0_per16 : Scaling::ue8m0_per32;
    if (code == 0) spec.scaling = qualifiers.block32 ? Scaling::ue4m3_per32 : Scaling::ue4m3_per16;
    if (code == 2) spec.scaling = qualifiers.block32 ? Scaling::ue5m3_per32 : Scaling::ue5m3_per16;
    spec.a_scales_in_128_lanes = kAt.a_scale_lanes.of(bits) != 0;
    spec.a_scale_id = kAt.a_scale_id.of(bits);
    spec.b_scale_id = kAt.b_scale_id.of(bits);
    spec.k96 = kind >= Kind::mxf4 && kAt.k_code_low.of(bits) != 0;
    spec.double_k = (kind >= Kind::mxf4 ? kAt.k_code_high : kAt.k_code_low).of(bits) != 0;
    if (kind >= Kind::mxf4) spec.sparsity_version = kAt.sparsity_version.of(bits);
  } else {
    if (kAt.d.of(bits) == 0) spec.d = Type::fp16;
    spec.double_k = kAt.double_k.of(bits) != 0;
    spec.saturate = kAt.saturate.of(bits) != 0;
    spec.sparsity_selector = kAt.selector.of(bits);
    if (const int code = kAt.max_shift.of(bits); code != 0) spec.max_shift = 4 << code;
  }
  require(encode(spec) == bits, "the word must be that of an MMA of this kind");
  return spec;
}

/// An encoded MmaSpec. Its type chooses the instruction, so the two cannot differ. The methods
/// change what may vary at run time, and check it as require() does.
template <MmaSpec kSpec>
struct InstructionDescriptor {
  std::uint32_t bits;  ///< The word that the instruction takes.

  /// The same MMA with another N, such as for the last tile of a matrix.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr InstructionDescriptor with_n(int n) const {
    constexpr MmaSpec kLocal = kSpec;
    TCGEN05_N_RULES(require, kLocal, n);
    return {detail::Fields{}.n.replaced(bits, n / 8)};
  }

  /// The same MMA, with A and B each negated or not.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr InstructionDescriptor with_negated(bool a,
                                                                                 bool b) const {
    constexpr detail::Fields kAt;
    TCGEN05_NEGATE_RULE(require, kSpec, a || b);
    return {kAt.negate_b.replaced(kAt.negate_a.replaced(bits, a), b)};
  }

  /// The same MMA with other metadata from the same address.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr InstructionDescriptor with_sparsity_selector(
      int selector) const {
    TCGEN05_SELECTOR_RULE(require, kSpec, selector);
    return {detail::Fields{}.selector.replaced(bits, selector)};
  }

  /// The same MMA with other scales from the same cells, such as those of the next step of K.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr InstructionDescriptor with_scale_ids(int a,
                                                                                   int b) const {
    static_assert(kSpec.scaling != Scaling::none, "only a block-scaled MMA has scale ids");
    constexpr MmaSpec kLocal = kSpec;
    constexpr detail::Fields kAt;
    TCGEN05_SCALE_ID_RULE(require, kLocal, a, b);
    return {kAt.b_scale_id.replaced(kAt.a_scale_id.replaced(bits, a), b)};
  }
};

/// The typed descriptor of a spec. A spec that breaks a rule does not compile.
template <MmaSpec kSpec>
TCGEN05_HOST_DEVICE constexpr auto instruction_descriptor() {
  // It returns auto because nvcc 13.2 and later cannot deduce kSpec from a declared return type.
  TCGEN05_MMA_RULES(static_assert, kSpec);
  constexpr std::uint32_t kBits = detail::word_of(kSpec);
  return InstructionDescriptor<kSpec>{kBits};
}

}  // namespace tcgen05
