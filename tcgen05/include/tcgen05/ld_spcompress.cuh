/// @file
/// A load from tensor memory that keeps two of each four values, for a later sparse MMA. It needs
/// sm_107a.
#pragma once

#include <cstdint>

#include <tcgen05/ld_st.cuh>

namespace tcgen05 {

/// What is left of `kColumns` cells of a thread's lane. Pass both members to wait_ld().
template <int kColumns>
struct CompressedRow {
  static_assert(kColumns >= 4 && kColumns <= 128 && (kColumns & (kColumns - 1)) == 0,
                "a compressing load reads 4, 8, 16, 32, 64 or 128 columns");
  float values[kColumns / 2];                    ///< Those that were kept.
  std::uint32_t metadata[(kColumns + 31) / 32];  ///< Two bits for each: its place among its four.
};

namespace detail {

#define TCGEN05_FIRST_OUT(i) "=f"(values[i])
#define TCGEN05_NEXT_OUT(i) , "=f"(values[i])

// The other operands follow the `count` values, so their numbers depend on it.
// clang-format off
#define TCGEN05_LOAD(count, ...)                                                                   \
  TCGEN05_ASM_FOR(Feature::sm107a, __VA_ARGS__                                                     \
      : TCGEN05_EACH_##count(TCGEN05_FIRST_OUT, TCGEN05_NEXT_OUT), "=r"(words[0]), "=r"(words[1]), \
        "=r"(words[2]), "=r"(words[3]), "=f"(result)                                               \
      : TCGEN05_TEXT(kOpcode), "r"(address.bits) : "memory")
#define TCGEN05_DEFINE_LOAD(count, words_at, result_at, opcode_at, address_at)                     \
  template <Text kOpcode, bool kReduces>                                                           \
  TCGEN05_DEVICE void ld_spcompress(float (&values)[count], std::uint32_t (&words)[4],             \
                                    float& result, Address address) {                              \
    if constexpr (kReduces) {                                                                      \
      TCGEN05_LOAD(count, opcode_at " " words_at ", " TCGEN05_REGISTER_NAMES(count) ", "           \
                          result_at ", [" address_at "];");                                        \
    } else {                                                                                       \
      TCGEN05_LOAD(count, opcode_at " " words_at ", " TCGEN05_REGISTER_NAMES(count) ", ["          \
                          address_at "];");                                                        \
    }                                                                                              \
  }
// clang-format on

TCGEN05_DEFINE_LOAD(2, "{%2}", "%6", "%7", "%8")
TCGEN05_DEFINE_LOAD(4, "{%4}", "%8", "%9", "%10")
TCGEN05_DEFINE_LOAD(8, "{%8}", "%12", "%13", "%14")
TCGEN05_DEFINE_LOAD(16, "{%16}", "%20", "%21", "%22")
TCGEN05_DEFINE_LOAD(32, "{%32, %33}", "%36", "%37", "%38")
TCGEN05_DEFINE_LOAD(64, "{%64, %65, %66, %67}", "%68", "%69", "%70")

#undef TCGEN05_DEFINE_LOAD
#undef TCGEN05_LOAD
#undef TCGEN05_NEXT_OUT
#undef TCGEN05_FIRST_OUT

template <Reduce kKeep, bool kReduces, int kColumns>
TCGEN05_DEVICE void ld_spcompress(CompressedRow<kColumns>& row, float& result, Address address) {
  constexpr Text kOpcode = Text{} + (kReduces ? "tcgen05.ld.red" : "tcgen05.ld") +
                           ".spcompress.sync.aligned.32x32b.x" + kColumns + comparison_of(kKeep) +
                           ".sp::2:4" + modifiers_of(kKeep) + ".f32.b2";
  std::uint32_t words[4];
  ld_spcompress<kOpcode, kReduces>(row.values, words, result, address);
#pragma unroll
  for (int i = 0; i < (kColumns + 31) / 32; ++i) row.metadata[i] = words[i];
}

}  // namespace detail

/// `tcgen05.ld.spcompress`: an ld() of Shape::k32x32b that keeps the two least or greatest of each
/// four cells. A NaN is always kept.
template <Reduce kKeep, int kColumns>
TCGEN05_DEVICE void ld_spcompress(CompressedRow<kColumns>& row, Address address) {
  static_assert(kKeep < Reduce::min_nan, "nan belongs to a reduction: use ld_red_spcompress");
  float unused = 0;
  detail::ld_spcompress<kKeep, false>(row, unused, address);
}

/// `tcgen05.ld.red.spcompress`: also reduces the cells into `result`, as ld_red() does.
template <Reduce kKeep, int kColumns>
TCGEN05_DEVICE void ld_red_spcompress(CompressedRow<kColumns>& row, float& result,
                                      Address address) {
  detail::ld_spcompress<kKeep, true>(row, result, address);
}

}  // namespace tcgen05
