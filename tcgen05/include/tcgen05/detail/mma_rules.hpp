#pragma once

#include <tcgen05/mma_spec.hpp>

// The ISA's rules for an MmaSpec. RULE takes a condition and a message, and is require() at run
// time or static_assert at compile time. They are macros because only a static_assert puts its
// message in the compiler's first error line.
namespace tcgen05::detail {

TCGEN05_HOST_DEVICE constexpr int ctas_of(const MmaSpec& spec) {
  return static_cast<int>(spec.cta_group);
}

TCGEN05_HOST_DEVICE constexpr bool is_scaled(const MmaSpec& spec) {
  return spec.scaling != Scaling::none;
}

TCGEN05_HOST_DEVICE constexpr bool kind_fits(const MmaSpec& spec) {
  const Kind fastest = kind_of(spec.a, spec.b, spec.scaling);
  return spec.kind == fastest || (fastest == Kind::mxf4 && spec.kind >= Kind::mxf8f6f4);
}

TCGEN05_HOST_DEVICE constexpr bool is_scale_id(const MmaSpec& spec, int id) {
  const int scales = scales_per_row(spec);
  const int step = scales == 0 ? 4 : spec.k96 ? scales / 3 : scales;
  return id >= 0 && id < 4 && id % step == 0;
}

}  // namespace tcgen05::detail

// clang-format off
#define TCGEN05_TYPE_RULES(RULE, s)                                                                \
  RULE((s).a != Type::s32 && (s).b != Type::s32,                                                   \
       "A and B must be floats, s8, u8 or s1z4m11");                                               \
  RULE(kind_of((s).a) == kind_of((s).b),                                                           \
       "A and B must both be tf32, both 16-bit floats, both floats of up to 8 bits, or integers"); \
  RULE(kind_of((s).a) != Kind::f16 || (s).a == (s).b,                                              \
       "fp16 and bf16 cannot be mixed");                                                           \
  RULE(!detail::is_scaled(s) || kind_of((s).a) == Kind::f8f6f4,                                    \
       "block scaling needs e4m3, e5m2, e2m3, e3m2 or e2m1");                                      \
  RULE((s).scaling < Scaling::ue8m0_per16 || ((s).a == Type::e2m1 && (s).b == Type::e2m1),         \
       "a scale for each 16 values, or one that is not ue8m0, needs e2m1 in A and B");             \
  RULE(detail::kind_fits(s),                                                                       \
       "the kind must be the default, or for e2m1 with ue8m0_per32 any block-scaled one");         \
  RULE(((s).a >= Type::s32) == ((s).d == Type::s32),                                               \
       "D must be s32 for integers, and only for them");                                           \
  RULE((s).d == Type::fp32 || (s).d == Type::s32 ||                                                \
           ((s).d == Type::fp16 && ((s).a == Type::fp16 || (s).kind == Kind::f8f6f4)),             \
       "D must be fp32, or fp16 for fp16 and for unscaled floats of up to 8 bits")

#define TCGEN05_M_RULES(RULE, s)                                                                   \
  RULE(!(s).weight_stationary || (detail::ctas_of(s) == 1 && !detail::is_scaled(s)),               \
       ".ws needs one CTA and no block scaling");                                                  \
  RULE(!(s).weight_stationary || (s).m == 32 || (s).m == 64 || (s).m == 128,                       \
       "M must be 32, 64 or 128 under .ws");                                                       \
  RULE(!detail::is_scaled(s) || (s).m == 128 * detail::ctas_of(s) || ((s).m == 128 && !(s).sparse),\
       "a block-scaled M must be 128 for one CTA, and 256 for a pair, or 128 too if it is dense"); \
  RULE((s).weight_stationary || (s).m == 64 * detail::ctas_of(s) ||                                \
           (s).m == 128 * detail::ctas_of(s),                                                      \
       "M must be 64 or 128 for one CTA, and 128 or 256 for a pair")

#define TCGEN05_N_RULES(RULE, s, n)                                                                \
  RULE(!(s).weight_stationary || (n) == 64 || (n) == 128 || ((n) == 256 && !(s).sparse),           \
       "N must be 64, 128 or 256 under .ws, and 64 or 128 if it is also sparse");                  \
  RULE((n) > 0 && (n) <= 256 && (n) % (8 * detail::ctas_of(s)) == 0,                               \
       "N must be at most 256, and a multiple of 8 for one CTA or of 16 for a pair");              \
  RULE((s).kind != Kind::i8 || (n) % (16 * detail::ctas_of(s)) == 0 ||                             \
           ((n) < 32 && detail::ctas_of(s) == 1),                                                  \
       "an integer N must be 8, 24 or a multiple of 16 for one CTA, or of 32 for a pair");         \
  RULE((s).kind != Kind::ti16 || (s).m <= 64 || (n) % (16 * detail::ctas_of(s)) == 0,              \
       "under ti16, N must be a multiple of 16 if M is 128 in one CTA, or of 32 for a pair");      \
  RULE(bits_of((s).b) > 8 || (s).b_major == Major::k || (n) % (16 * detail::ctas_of(s)) == 0,      \
       "an N-major 8-bit B needs N in steps of 16 for one CTA, or of 32 for a pair")

#define TCGEN05_NEGATE_RULE(RULE, s, negates)                                                      \
  RULE((s).kind != Kind::i8 || !(negates), "integers cannot be negated")

#define TCGEN05_SELECTOR_RULE(RULE, s, selector)                                                   \
  RULE((selector) == 0 ||                                                                          \
           ((s).sparse && (s).kind <= Kind::tf32 && (selector) > 0 && (selector) < 4),             \
       "the sparsity selector must be 0, or up to 3 for a sparse MMA of kind f16 or tf32")

#define TCGEN05_SCALE_ID_RULE(RULE, s, a_id, b_id)                                                 \
  RULE(detail::is_scale_id(s, a_id) && detail::is_scale_id(s, b_id),                               \
       "a scale id must be 0 to 3 with 1 or 3 scales a row, 0 or 2 with 2 or 6, and otherwise 0")

#define TCGEN05_MMA_RULES(RULE, s)                                                                 \
  TCGEN05_TYPE_RULES(RULE, s);                                                                     \
  TCGEN05_M_RULES(RULE, s);                                                                        \
  TCGEN05_N_RULES(RULE, s, (s).n);                                                                 \
  RULE((s).kind < Kind::mxf4 || ((s).a_major == Major::k && (s).b_major == Major::k),              \
       "A and B must be K-major under mxf4 and mxf4nvf4");                                         \
  TCGEN05_NEGATE_RULE(RULE, s, (s).negate_a || (s).negate_b);                                      \
  RULE((s).kind == Kind::i8 || !(s).saturate, "only integers can saturate, if of 8 bits");         \
  RULE(!(s).k96 || ((s).kind >= Kind::mxf4 && (s).m == 256 && !(s).sparse),                        \
       "K = 96 needs a dense mxf4 or mxf4nvf4 MMA on a pair, with M = 256");                       \
  RULE(!(s).double_k || (kind_of((s).a) == Kind::f8f6f4 && !(s).k96 &&                             \
           ((s).weight_stationary || (s).m == 128 * detail::ctas_of(s))),                          \
       "a double K needs floats of up to 8 bits, and .ws or 128 rows in each CTA");                \
  RULE(!(s).double_k || detail::is_scaled(s) || (bits_of((s).a) == 8 && bits_of((s).b) == 8),      \
       "without scales, a double K needs e4m3 or e5m2");                                           \
  RULE(!(s).double_k || (s).kind < Kind::mxf4 || !(s).sparse,                                      \
       "under mxf4 and mxf4nvf4, a double K needs a dense A");                                     \
  RULE(!(s).double_k || bits_of((s).a) == 8 || (s).a_major == Major::k,                            \
       "with a double K, only an 8-bit A can be M-major");                                         \
  RULE(!(s).a_scales_in_128_lanes || detail::is_scaled(s),                                         \
       "only a block-scaled MMA has scales");                                                      \
  RULE((s).sparsity_version == 0 ||                                                                \
           ((s).sparsity_version == 1 && (s).sparse && (s).kind >= Kind::mxf4),                    \
       "the sparsity version must be 0, or 1 for a sparse mxf4 or mxf4nvf4 MMA");                  \
  TCGEN05_SELECTOR_RULE(RULE, s, (s).sparsity_selector);                                           \
  TCGEN05_SCALE_ID_RULE(RULE, s, (s).a_scale_id, (s).b_scale_id);                                  \
  RULE((s).max_shift == 0 || ((s).weight_stationary &&                                             \
           ((s).max_shift == 8 || (s).max_shift == 16 || (s).max_shift == 32)),                    \
       "the maximum shift must be 0, or under .ws 8, 16 or 32")
// clang-format on
