/// @file
/// The matrix product in all its forms. One thread issues it, for its CTA or its pair.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tcgen05/commit.cuh>
#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/detail/text.cuh>
#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/zero_column_mask.hpp>

namespace tcgen05 {

/// Lets the tensor core keep A, or under `.ws` B, for later MMAs. It is only a hint, so the operand
/// must stay unchanged in memory.
enum class Collector : std::uint8_t {
  discard,  ///< Keeps nothing.
  fill,     ///< Keeps this operand.
  use,      ///< The operand is the one that was kept.
  lastuse,  ///< The operand is the one that was kept, and is not needed again.
};

/// What may differ between MMAs that share a descriptor.
struct MmaOptions {
  Collector collector = Collector::discard;    ///< `.collector`
  int buffer = 0;                              ///< Which of the four collectors of `.ws`.
  bool ashift = false;                         ///< `.ashift`: also does a shift_down() of A.
  int input_scale = 0;                         ///< The old D is first divided by 2 to this power.
  Collector b_collector = Collector::discard;  ///< `.collector::b` without `.ws`, on sm_107.
};

/// The A of a sparse MMA.
template <class Values>
struct Sparse {
  Values values;     ///< The half that is stored: an SmemDescriptor or an Address.
  Address metadata;  ///< Four bits for each two stored values, which say where they belong.
};

/// Deduces the type in `Sparse{values, metadata}`.
template <class Values>
TCGEN05_HOST_DEVICE Sparse(Values, Address) -> Sparse<Values>;

/// A B of e4m3 whose elements are stored as indices of 3 bits, for `.decompress::lut::b`.
struct Compressed {
  SmemDescriptor indices;  ///< K-major.
  Address tables;          ///< Eight values for each 8 of N, from an even column.
};

/// The scale factors of a block-scaled MMA.
struct Scales {
  Address a;  ///< Those of A's rows.
  Address b;  ///< Those of B's rows.
};

/// The lanes of D that an MMA leaves as they are.
template <CtaGroup kGroup = CtaGroup::one>
struct LaneMask {
  std::uint32_t words[4 * static_cast<int>(kGroup)];  ///< Lane 0 is bit 0 of the first.
};

namespace detail {

struct Absent {};

template <class A>
struct OperandOf {
  using Values = A;
  static constexpr bool kIsSparse = false;
};

template <class A>
struct OperandOf<Sparse<A>> {
  using Values = A;
  static constexpr bool kIsSparse = true;
};

template <MmaOptions kOptions, MmaSpec kSpec, class A, class Last>
struct MmaForm {
  using Values = typename OperandOf<A>::Values;
  static constexpr bool kFromTmem = std::is_same_v<Values, Address>;
  static constexpr bool kIsScaled = is_scaled(kSpec);
  static constexpr bool kIsPlain = !kIsScaled && !kSpec.weight_stationary;

  static_assert(kFromTmem || std::is_same_v<Values, SmemDescriptor>,
                "A must be an SmemDescriptor, an Address, or a Sparse of either");
  static_assert(OperandOf<A>::kIsSparse == kSpec.sparse,
                "A must be Sparse{values, metadata} if the spec is sparse, and only then");
  static_assert(!kFromTmem || kSpec.a_major == Major::k,
                "an A in TMEM cannot be transposed: a_major must be Major::k");
  static_assert(std::is_same_v<Last, Scales> == kIsScaled,
                "the last operand must be Scales{a, b} if the spec is block-scaled, and only then");
  static_assert(!kSpec.weight_stationary || std::is_same_v<Last, Absent> ||
                    std::is_same_v<Last, ZeroColumnMask>,
                "the last operand of a .ws MMA must be a ZeroColumnMask, or be left out");
  static_assert(!kIsPlain || std::is_same_v<Last, Absent> ||
                    std::is_same_v<Last, LaneMask<kSpec.cta_group>>,
                "the last operand must be a LaneMask of the spec's CTA group, or be left out");
  static_assert(kOptions.buffer >= 0 && kOptions.buffer < (kSpec.weight_stationary ? 4 : 1),
                "the collector buffer must be 0, or under .ws up to 3");
  static_assert(!kOptions.ashift || (kIsPlain && kFromTmem && kSpec.m >= 128),
                "ashift needs A in TMEM, an M of 128 or 256, and neither .ws nor block scaling");
  static_assert(!kOptions.ashift || kOptions.collector == Collector::discard ||
                    kOptions.collector == Collector::lastuse,
                "with ashift the collector must be discard or lastuse");
  static_assert(kOptions.input_scale >= 0 && kOptions.input_scale <= 15,
                "the input scale must be from 0 to 15");
  static_assert(kOptions.input_scale == 0 || (kIsPlain && kSpec.kind <= Kind::tf32),
                "an input scale needs kind f16 or tf32, without .ws");
  static_assert(kOptions.b_collector == Collector::discard ||
                    (!kSpec.weight_stationary && kSpec.kind != Kind::i8),
                "b_collector is for neither .ws, whose collector holds B, nor kind i8");
};

TCGEN05_HOST_DEVICE constexpr bool needs_sm107(const MmaSpec& spec, const MmaOptions& options) {
  return spec.double_k || spec.a_scales_in_128_lanes || spec.kind == Kind::ti16 ||
         spec.scaling > Scaling::ue4m3_per16 || options.b_collector != Collector::discard;
}

TCGEN05_HOST_DEVICE constexpr Feature feature_of(const MmaSpec& spec, const MmaOptions& options) {
  if (options.input_scale != 0) return Feature::input_scale;
  if (spec.k96) return Feature::k96;
  if (spec.sparsity_version == 1) return Feature::sparse_fp4_v1;
  if (spec.sparse && spec.kind >= Kind::mxf4) return Feature::sparse_fp4;
  return spec.kind == Kind::i8 ? Feature::i8 : Feature::tcgen05;
}

// `.block16` and `.block32` mean the same as `.scale_vec`, which the `f` targets lack.
TCGEN05_HOST_DEVICE constexpr Text opcode_of(const MmaSpec& spec, const MmaOptions& options,
                                             bool is_compressed) {
  constexpr const char* kUses[] = {"::discard", "::fill", "::use", "::lastuse"};
  Text text = Text{} + "tcgen05.mma" + (spec.weight_stationary ? ".ws" : "") +
              (spec.sparse ? ".sp" : "") + ".cta_group::" + ctas_of(spec) +
              ".kind::" + name_of(spec.kind);
  if (is_scaled(spec)) text = text + ".block_scale";
  if (is_compressed) text = text + ".decompress::lut::b";
  if (is_scaled(spec)) text = text + ".block" + values_per_scale(spec.scaling);
  if (options.ashift) text = text + ".ashift";
  if (options.collector != Collector::discard || options.buffer != 0) {
    text =
        spec.weight_stationary ? text + ".collector::b" + options.buffer : text + ".collector::a";
    text = text + kUses[static_cast<int>(options.collector)];
  }
  if (options.b_collector == Collector::discard) return text;
  return text + ".collector::b" + kUses[static_cast<int>(options.b_collector)];
}

// `tail` is what follows the instruction descriptor. It may use the operands %7 and up.
// clang-format off
#define TCGEN05_MMA_WITH(inputs, a_operand, metadata_operand, tail, ...)                       \
  TCGEN05_ASM_FOR(kFeature, "{ .reg .pred p; setp.ne.b32 p, %6, 0; %0 [%1], " inputs ", %5, "  \
                  tail "; }" : : TCGEN05_TEXT(kOpcode), "r"(d.bits), a_operand, "l"(b.bits),   \
                  metadata_operand, "r"(instruction.bits), "r"(static_cast<int>(accumulate)),  \
                  __VA_ARGS__ : "memory")
#define TCGEN05_MMA(...)                                                                       \
  if constexpr (std::is_same_v<A, SmemDescriptor>) {                                           \
    TCGEN05_MMA_WITH("%2, %3", "l"(a.bits), "n"(0), __VA_ARGS__);                              \
  } else if constexpr (std::is_same_v<A, Address>) {                                           \
    TCGEN05_MMA_WITH("[%2], %3", "r"(a.bits), "n"(0), __VA_ARGS__);                            \
  } else if constexpr (std::is_same_v<A, Sparse<SmemDescriptor>>) {                            \
    TCGEN05_MMA_WITH("%2, %3, [%4]", "l"(a.values.bits), "r"(a.metadata.bits), __VA_ARGS__);   \
  } else if constexpr (std::is_same_v<A, Sparse<Address>>) {                                   \
    TCGEN05_MMA_WITH("[%2], %3, [%4]", "r"(a.values.bits), "r"(a.metadata.bits), __VA_ARGS__); \
  }
// clang-format on
#define TCGEN05_FOUR_WORDS(i) \
  "r"(last.words[i]), "r"(last.words[(i) + 1]), "r"(last.words[(i) + 2]), "r"(last.words[(i) + 3])

template <MmaOptions kOptions, bool kIsCompressed, MmaSpec kSpec, class A, class Last>
TCGEN05_DEVICE void issue(Address d, A a, SmemDescriptor b,
                          InstructionDescriptor<kSpec> instruction, Accumulate accumulate,
                          [[maybe_unused]] Last last) {
  constexpr Feature kOlder = feature_of(kSpec, kOptions);
  constexpr Feature kFeature =
      kIsCompressed || needs_sm107(kSpec, kOptions) ? Feature::sm107 : kOlder;
  if constexpr (kFeature != kOlder) require_target<kOlder>();
  constexpr Text kOpcode = opcode_of(kSpec, kOptions, kIsCompressed);
  [[maybe_unused]] constexpr Text kScale =
      immediate_if(kOptions.input_scale != 0, kOptions.input_scale);
  if constexpr (std::is_same_v<Last, Scales>) {
    TCGEN05_MMA("[%7], [%8], p", "r"(last.a.bits), "r"(last.b.bits))
  } else if constexpr (std::is_same_v<Last, ZeroColumnMask>) {
    TCGEN05_MMA("p, %7", "l"(last.bits))
  } else if constexpr (std::is_same_v<Last, LaneMask<CtaGroup::one>>) {
    TCGEN05_MMA("{%8, %9, %10, %11}, p%7", TCGEN05_TEXT(kScale), TCGEN05_FOUR_WORDS(0))
  } else if constexpr (std::is_same_v<Last, LaneMask<CtaGroup::two>>) {
    TCGEN05_MMA("{%8, %9, %10, %11, %12, %13, %14, %15}, p%7", TCGEN05_TEXT(kScale),
                TCGEN05_FOUR_WORDS(0), TCGEN05_FOUR_WORDS(4))
  } else {
    TCGEN05_MMA("p%7", TCGEN05_TEXT(kScale))
  }
}

#undef TCGEN05_FOUR_WORDS
#undef TCGEN05_MMA
#undef TCGEN05_MMA_WITH

}  // namespace detail

/// `tcgen05.mma`, with the kind, `.sp`, `.ws` and `.block_scale` that the descriptor's spec has.
/// The inputs must stay unchanged, and D unread, until a later commit() has arrived.
///
/// `a` is an SmemDescriptor (SS), or the Address of K-major rows packed into cells (TS); in a
/// sparse MMA, a Sparse of either. `last` is the Scales of a block-scaled MMA. Otherwise it is
/// optional: a ZeroColumnMask under `.ws`, and else a LaneMask.
template <MmaOptions kOptions = MmaOptions{}, MmaSpec kSpec, class A, class Last = detail::Absent>
TCGEN05_DEVICE void mma(Address d, A a, SmemDescriptor b, InstructionDescriptor<kSpec> instruction,
                        Accumulate accumulate, Last last = {}) {
  static_cast<void>(detail::MmaForm<kOptions, kSpec, A, Last>{});
  detail::issue<kOptions, false>(d, a, b, instruction, accumulate, last);
}

/// mma() with `.decompress::lut::b`. Needs sm_107.
template <MmaOptions kOptions = MmaOptions{}, MmaSpec kSpec, class A, class B,
          class Last = detail::Absent>
  requires std::is_same_v<B, Compressed>
TCGEN05_DEVICE void mma(Address d, A a, B b, InstructionDescriptor<kSpec> instruction,
                        Accumulate accumulate, Last last = {}) {
  static_cast<void>(detail::MmaForm<kOptions, kSpec, A, Last>{});
  static_assert(kSpec.b == Type::e4m3 && kSpec.b_major == Major::k,
                "a compressed B is K-major e4m3");
  static_assert(
      !kSpec.sparse && !kSpec.weight_stationary && !kOptions.ashift &&
          kSpec.m == 128 * detail::ctas_of(kSpec),
      "a compressed B needs a dense A of 128 rows in each CTA, with neither .ws nor ashift");
  // The tables stand where a sparse MMA has its metadata.
  detail::issue<kOptions, true>(d, Sparse{a, b.tables}, b.indices, instruction, accumulate, last);
}

}  // namespace tcgen05
