/// @file
/// The 32-bit word that gives an MMA its shape and types. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <tcgen05/require.hpp>
#include <tcgen05/types.hpp>

namespace tcgen05 {

/// The `.kind` qualifier: the family of an MMA's input types.
enum class Kind : std::uint8_t { f16, tf32, f8f6f4 };

/// The kind that multiplies elements of this type. fp32 storage is multiplied as tf32.
TCGEN05_HOST_DEVICE constexpr Kind kind_of(Type type) {
  if (bits_of(type) == 32) return Kind::tf32;
  return bits_of(type) == 16 ? Kind::f16 : Kind::f8f6f4;
}

/// The K of one dense MMA, which always takes 32 bytes from each row.
TCGEN05_HOST_DEVICE constexpr int mma_k(Type type) { return 256 / bits_of(type); }

/// What an instruction descriptor says: D (M x N) = A (M x K) times B (N x K) transposed.
struct MmaSpec {
  int m = 0;                           ///< Rows of D, counting both CTAs of a pair.
  int n = 0;                           ///< Columns of D.
  Type a = Type::bf16;                 ///< The type of A.
  Type b = a;                          ///< The type of B.
  Type d = Type::fp32;                 ///< The type of the accumulator.
  Major a_major = Major::k;            ///< Must be Major::k when A is in TMEM.
  Major b_major = Major::k;            ///< The contiguous index of B.
  bool negate_a = false;               ///< Multiplies A by -1.
  bool negate_b = false;               ///< Multiplies B by -1.
  CtaGroup cta_group = CtaGroup::one;  ///< Decides which shapes are legal; not encoded.
};

/// An encoded MmaSpec. Its kind and CTA group are in the type, so they cannot differ from the
/// MMA's.
template <Kind kKind, CtaGroup kGroup = CtaGroup::one>
struct InstructionDescriptor {
  std::uint32_t bits;  ///< The word that the instruction takes.
};

namespace detail {

// One list serves require() and static_assert, which alone puts a rule in the compiler's first
// line.
#define TCGEN05_MMA_RULES(RULE, spec)                                                            \
  const int ctas = static_cast<int>((spec).cta_group);                                           \
  RULE((spec).m == 64 * ctas || (spec).m == 128 * ctas,                                          \
       "M must be 64 or 128 for one CTA, and 128 or 256 for a pair");                            \
  RULE((spec).n > 0 && (spec).n <= 256 && (spec).n % (8 * ctas) == 0,                            \
       "N must be at most 256, and a multiple of 8 for one CTA or of 16 for a pair");            \
  RULE(bits_of((spec).b) != 8 || (spec).b_major == Major::k || (spec).n % (16 * ctas) == 0,      \
       "an N-major 8-bit B needs N in steps of 16 for one CTA, or of 32 for a pair");            \
  RULE((spec).a <= Type::e5m2 && (spec).b <= Type::e5m2,                                         \
       "A and B must be floats of 8, 16 or 32 bits");                                            \
  RULE(kind_of((spec).a) == kind_of((spec).b), "A and B must be equally wide");                  \
  RULE(kind_of((spec).a) != Kind::f16 || (spec).a == (spec).b, "fp16 and bf16 cannot be mixed"); \
  RULE((spec).d == Type::fp32 ||                                                                 \
           ((spec).d == Type::fp16 && ((spec).a == Type::fp16 || bits_of((spec).a) == 8)),       \
       "D must be fp32, or fp16 for fp16 and 8-bit inputs")

TCGEN05_HOST_DEVICE constexpr std::uint32_t input_code(Type type) {
  if (bits_of(type) == 32) return 2;
  return type == Type::bf16 || type == Type::e5m2 ? 1 : 0;
}

TCGEN05_HOST_DEVICE constexpr std::uint32_t flag(bool set, int bit) { return set ? 1U << bit : 0; }

}  // namespace detail

/// Checks a spec against the ISA's rules and returns its descriptor word.
TCGEN05_HOST_DEVICE constexpr std::uint32_t encode(const MmaSpec& spec) {
  using detail::flag, detail::input_code;
  TCGEN05_MMA_RULES(require, spec);
  return flag(spec.d == Type::fp32, 4) | input_code(spec.a) << 7 | input_code(spec.b) << 10 |
         flag(spec.negate_a, 13) | flag(spec.negate_b, 14) | flag(spec.a_major == Major::mn, 15) |
         flag(spec.b_major == Major::mn, 16) | static_cast<std::uint32_t>(spec.n / 8) << 17 |
         static_cast<std::uint32_t>(spec.m / 16) << 24;
}

/// The inverse of encode(), given what the instruction says beside the word.
TCGEN05_HOST_DEVICE constexpr MmaSpec decode(std::uint32_t bits, Kind kind,
                                             CtaGroup group = CtaGroup::one) {
  const auto field = [bits](int first, int count) {
    return static_cast<int>(bits >> first & ((1U << count) - 1));
  };
  const auto input = [&](int first) {
    if (kind == Kind::tf32) return Type::tf32;
    if (kind == Kind::f16) return field(first, 1) == 0 ? Type::fp16 : Type::bf16;
    return field(first, 1) == 0 ? Type::e4m3 : Type::e5m2;
  };
  const MmaSpec spec{.m = 16 * field(24, 5),
                     .n = 8 * field(17, 6),
                     .a = input(7),
                     .b = input(10),
                     .d = field(4, 1) == 0 ? Type::fp16 : Type::fp32,
                     .a_major = static_cast<Major>(field(15, 1)),
                     .b_major = static_cast<Major>(field(16, 1)),
                     .negate_a = field(13, 1) != 0,
                     .negate_b = field(14, 1) != 0,
                     .cta_group = group};
  require(encode(spec) == bits, "the word must be that of a dense, unscaled MMA of this kind");
  return spec;
}

/// The typed descriptor of a spec. A spec that breaks a rule does not compile.
template <MmaSpec kSpec>
TCGEN05_HOST_DEVICE constexpr InstructionDescriptor<kind_of(kSpec.a), kSpec.cta_group>
instruction_descriptor() {
  TCGEN05_MMA_RULES(static_assert, kSpec);
  constexpr std::uint32_t kBits = encode(kSpec);
  return {kBits};
}

#undef TCGEN05_MMA_RULES

/// The spec in words, such as "128 x 64 x 16, K-major bf16 times MN-major bf16 into fp32".
std::string describe(const MmaSpec& spec);

}  // namespace tcgen05
