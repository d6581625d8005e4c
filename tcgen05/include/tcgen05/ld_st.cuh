/// @file
/// Moves between registers and tensor memory. Each is called by a whole warp with one address, and
/// warp `w` reaches only lanes `32 * (w % 4)` to `32 * (w % 4) + 31`.
///
/// The array's size gives the repeat count. Shape::k16x32bx2 moves two blocks of 16 lanes, the
/// second of them `kSplit` columns after the first; by default they are adjacent.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/detail/register_list.hpp>
#include <tcgen05/detail/text.cuh>
#include <tcgen05/types.hpp>

namespace tcgen05 {

/// Whether a register holds one cell, or the low halves of two neighbours (`.pack::16b` and
/// `.unpack::16b`). That suits a 16-bit accumulator. A 16-bit A is packed in TMEM too: use `no`.
enum class Pack : bool { no, yes };

/// What ld_red() finds. `abs` compares magnitudes, and with `nan` any NaN wins; both need floats.
enum class Reduce : std::uint8_t {
  min,
  max,
  min_abs,
  max_abs,
  min_nan,
  max_nan,
  min_abs_nan,
  max_abs_nan
};

/// The `kSplit` that puts the second block of Shape::k16x32bx2 right after the first.
inline constexpr int kAdjacent = -1;

namespace detail {

TCGEN05_HOST_DEVICE constexpr const char* comparison_of(Reduce reduce) {
  return static_cast<int>(reduce) % 2 == 0 ? ".min" : ".max";
}

TCGEN05_HOST_DEVICE constexpr const char* modifiers_of(Reduce reduce) {
  constexpr const char* kModifiers[] = {"", ".abs", ".NaN", ".abs.NaN"};
  return kModifiers[static_cast<int>(reduce) / 2];
}

template <Shape kShape, Pack kPack, int kSplit, class T, int kRegisters>
struct Transfer {
  static constexpr int kPerRepeat = kShape == Shape::k16x256b   ? 4
                                    : kShape == Shape::k16x128b ? 2
                                                                : 1;
  static constexpr bool kSplits = kShape == Shape::k16x32bx2;

  static_assert(std::is_same_v<T, float> || std::is_same_v<T, std::uint32_t> ||
                    std::is_same_v<T, std::int32_t>,
                "registers must be float, std::uint32_t or std::int32_t");
  static_assert(kRegisters <= 128 && (kRegisters & (kRegisters - 1)) == 0,
                "the register count must be 1, 2, 4, 8, 16, 32, 64 or 128");
  static_assert(kRegisters >= kPerRepeat,
                "16x128b needs at least 2 registers, and 16x256b at least 4");
  static_assert(kSplit == kAdjacent || (kSplits && kSplit >= 0 && kSplit < kTmemColumns),
                "only 16x32bx2 has a split, which must be from 0 to 511 columns");

  static constexpr Text kSplitOperand =
      immediate_if(kSplits, kSplit == kAdjacent ? kRegisters << static_cast<int>(kPack) : kSplit);

  TCGEN05_HOST_DEVICE static constexpr Text opcode(const char* operation,
                                                   const char* packing = "") {
    constexpr const char* kShapes[] = {"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"};
    return Text{} + "tcgen05." + operation + ".sync.aligned." + kShapes[static_cast<int>(kShape)] +
           ".x" + kRegisters / kPerRepeat + (kPack == Pack::yes ? packing : "");
  }
};

#define TCGEN05_FIRST_OUT(i) "=r"(r[i])
#define TCGEN05_NEXT_OUT(i) , "=r"(r[i])
#define TCGEN05_FIRST_IN(i) "r"(r[i])
#define TCGEN05_NEXT_IN(i) , "r"(r[i])
#define TCGEN05_OTHER_OPERANDS TCGEN05_TEXT(kOpcode), TCGEN05_TEXT(kSplit), "r"(address.bits)

// The other operands follow the `count` registers, so their numbers depend on it.
// clang-format off
#define TCGEN05_DEFINE_TRANSFERS(count, plus1, plus2, plus3)                                      \
  template <Text kOpcode, Text kSplit>                                                            \
  TCGEN05_DEVICE void ld(std::uint32_t (&r)[count], Address address) {                            \
    TCGEN05_ASM("%" #count " " TCGEN05_REGISTER_NAMES(count) ", [%" #plus2 "]%" #plus1 ";"        \
                : TCGEN05_EACH_##count(TCGEN05_FIRST_OUT, TCGEN05_NEXT_OUT)                       \
                : TCGEN05_OTHER_OPERANDS : "memory");                                             \
  }                                                                                               \
  template <Text kOpcode, Text kSplit>                                                            \
  TCGEN05_DEVICE void ld_red(std::uint32_t (&r)[count], std::uint32_t& result, Address address) { \
    TCGEN05_ASM_FOR(Feature::ld_red,                                                              \
        "%" #plus1 " " TCGEN05_REGISTER_NAMES(count) ", %" #count ", [%" #plus3 "]%" #plus2 ";"   \
        : TCGEN05_EACH_##count(TCGEN05_FIRST_OUT, TCGEN05_NEXT_OUT), "=r"(result)                 \
        : TCGEN05_OTHER_OPERANDS : "memory");                                                     \
  }                                                                                               \
  template <Text kOpcode, Text kSplit>                                                            \
  TCGEN05_DEVICE void st(Address address, const std::uint32_t (&r)[count]) {                      \
    TCGEN05_ASM("%" #count " [%" #plus2 "]%" #plus1 ", " TCGEN05_REGISTER_NAMES(count) ";"        \
                : : TCGEN05_EACH_##count(TCGEN05_FIRST_IN, TCGEN05_NEXT_IN),                      \
                TCGEN05_OTHER_OPERANDS : "memory");                                               \
  }
// clang-format on

TCGEN05_DEFINE_TRANSFERS(1, 2, 3, 4)
TCGEN05_DEFINE_TRANSFERS(2, 3, 4, 5)
TCGEN05_DEFINE_TRANSFERS(4, 5, 6, 7)
TCGEN05_DEFINE_TRANSFERS(8, 9, 10, 11)
TCGEN05_DEFINE_TRANSFERS(16, 17, 18, 19)
TCGEN05_DEFINE_TRANSFERS(32, 33, 34, 35)
TCGEN05_DEFINE_TRANSFERS(64, 65, 66, 67)
TCGEN05_DEFINE_TRANSFERS(128, 129, 130, 131)

#undef TCGEN05_DEFINE_TRANSFERS
#undef TCGEN05_OTHER_OPERANDS
#undef TCGEN05_NEXT_IN
#undef TCGEN05_FIRST_IN
#undef TCGEN05_NEXT_OUT
#undef TCGEN05_FIRST_OUT

template <class To, class From, int kCount>
TCGEN05_DEVICE void copy_bits(To (&to)[kCount], const From (&from)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) to[i] = __builtin_bit_cast(To, from[i]);
}

// Keeps the compiler from moving a use of the register above this point.
TCGEN05_DEVICE void pin(float& value) { asm volatile("" : "+f"(value) : : "memory"); }
TCGEN05_DEVICE void pin(std::uint32_t& value) { asm volatile("" : "+r"(value) : : "memory"); }
TCGEN05_DEVICE void pin(std::int32_t& value) { asm volatile("" : "+r"(value) : : "memory"); }

template <class T, int kCount>
TCGEN05_DEVICE void pin(T (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) pin(values[i]);
}

}  // namespace detail

/// `tcgen05.ld`: starts a load, which wait_ld() completes.
template <Shape kShape = Shape::k32x32b, Pack kPack = Pack::no, int kSplit = kAdjacent, class T,
          int kRegisters>
TCGEN05_DEVICE void ld(T (&registers)[kRegisters], Address address) {
  using Form = detail::Transfer<kShape, kPack, kSplit, T, kRegisters>;
  std::uint32_t words[kRegisters];
  detail::ld<Form::opcode("ld", ".pack::16b") + ".b32", Form::kSplitOperand>(words, address);
  detail::copy_bits(registers, words);
}

/// `tcgen05.ld.red`: an ld() that also reduces the thread's registers into `result`. Pass both to
/// wait_ld().
template <Reduce kReduce, Shape kShape = Shape::k32x32b, int kSplit = kAdjacent, class T,
          int kRegisters>
TCGEN05_DEVICE void ld_red(T (&registers)[kRegisters], T& result, Address address) {
  static_assert(kShape == Shape::k32x32b || kShape == Shape::k16x32bx2,
                "the shape of ld.red must be 32x32b or 16x32bx2");
  static_assert(kRegisters >= 2, "ld.red needs at least 2 registers");
  static_assert(std::is_same_v<T, float> || kReduce <= Reduce::max,
                "integers reduce by min or max only: abs and nan need floats");
  using Form = detail::Transfer<kShape, Pack::no, kSplit, T, kRegisters>;
  constexpr detail::Text kOpcode = Form::opcode("ld.red") + detail::comparison_of(kReduce) +
                                   detail::modifiers_of(kReduce) +
                                   (std::is_same_v<T, float> ? ".f32"
                                    : std::is_signed_v<T>    ? ".s32"
                                                             : ".u32");
  std::uint32_t words[kRegisters];
  std::uint32_t word = 0;
  detail::ld_red<kOpcode, Form::kSplitOperand>(words, word, address);
  detail::copy_bits(registers, words);
  result = __builtin_bit_cast(T, word);
}

/// `tcgen05.st`: starts a store, which wait_st() completes.
template <Shape kShape = Shape::k32x32b, Pack kPack = Pack::no, int kSplit = kAdjacent, class T,
          int kRegisters>
TCGEN05_DEVICE void st(Address address, const T (&registers)[kRegisters]) {
  using Form = detail::Transfer<kShape, kPack, kSplit, T, kRegisters>;
  std::uint32_t words[kRegisters];
  detail::copy_bits(words, registers);
  detail::st<Form::opcode("st", ".unpack::16b") + ".b32", Form::kSplitOperand>(address, words);
}

/// `tcgen05.wait::ld`: completes this thread's loads. Pass what they load, so that the compiler
/// keeps its uses below the wait.
template <class... Registers>
TCGEN05_DEVICE void wait_ld(Registers&... loaded) {
  TCGEN05_ASM("tcgen05.wait::ld.sync.aligned;" :: : "memory");
  (detail::pin(loaded), ...);
}

/// `tcgen05.wait::st`: completes this thread's stores.
TCGEN05_DEVICE void wait_st() { TCGEN05_ASM("tcgen05.wait::st.sync.aligned;" :: : "memory"); }

}  // namespace tcgen05
