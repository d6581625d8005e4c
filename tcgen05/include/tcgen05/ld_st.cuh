/// @file
/// Moves between registers and tensor memory. Each is called by a whole warp with one address, and
/// warp `w` reaches only lanes `32 * (w % 4)` to `32 * (w % 4) + 31`.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tcgen05/detail/register_list.hpp>
#include <tcgen05/detail/target.cuh>
#include <tcgen05/types.hpp>

namespace tcgen05 {

namespace detail {

template <Shape kShape, class T, int kRegisters>
struct Transfer {
  static constexpr int kLanes = kShape == Shape::k32x32b ? 32 : 16;
  static constexpr int kBits = 32 << static_cast<int>(kShape);
  static constexpr int kRepeats = kRegisters * 1024 / (kLanes * kBits);

  static_assert(std::is_same_v<T, float> || std::is_same_v<T, std::uint32_t>,
                "registers must be float or std::uint32_t");
  static_assert(kRegisters <= 128 && (kRegisters & (kRegisters - 1)) == 0,
                "the register count must be a power of two, up to 128");
  static_assert(kShape != Shape::k16x32bx2, "16x32bx2 has no wrapper");
  static_assert(kRepeats > 0, "16x128b needs at least 2 registers, and 16x256b at least 4");
};

#define TCGEN05_FIRST_OUT(i) "=r"(r[i])
#define TCGEN05_NEXT_OUT(i) , "=r"(r[i])
#define TCGEN05_FIRST_IN(i) "r"(r[i])
#define TCGEN05_NEXT_IN(i) , "r"(r[i])
#define TCGEN05_SHAPE_OPERANDS \
  "r"(address.bits), "n"(Form::kLanes), "n"(Form::kBits), "n"(Form::kRepeats)

// The other operands follow the `count` registers, so their numbers depend on it.
#define TCGEN05_DEFINE_TRANSFERS(count, lanes, bits, repeats)                                      \
  template <class Form>                                                                            \
  TCGEN05_DEVICE void ld(std::uint32_t (&r)[count], Address address) {                             \
    TCGEN05_ASM("tcgen05.ld.sync.aligned.%" #lanes "x%" #bits "b.x%" #repeats                      \
                ".b32 " TCGEN05_REGISTER_NAMES(count) ", [%" #count "];" : TCGEN05_EACH_##count(   \
                    TCGEN05_FIRST_OUT, TCGEN05_NEXT_OUT) : TCGEN05_SHAPE_OPERANDS : "memory");     \
  }                                                                                                \
  template <class Form>                                                                            \
  TCGEN05_DEVICE void st(Address address, const std::uint32_t (&r)[count]) {                       \
    TCGEN05_ASM("tcgen05.st.sync.aligned.%" #lanes "x%" #bits "b.x%" #repeats ".b32 [%" #count     \
                "], " TCGEN05_REGISTER_NAMES(count) ";" : : TCGEN05_EACH_##count(TCGEN05_FIRST_IN, \
                                                                                 TCGEN05_NEXT_IN), \
                TCGEN05_SHAPE_OPERANDS : "memory");                                                \
  }

TCGEN05_DEFINE_TRANSFERS(1, 2, 3, 4)
TCGEN05_DEFINE_TRANSFERS(2, 3, 4, 5)
TCGEN05_DEFINE_TRANSFERS(4, 5, 6, 7)
TCGEN05_DEFINE_TRANSFERS(8, 9, 10, 11)
TCGEN05_DEFINE_TRANSFERS(16, 17, 18, 19)
TCGEN05_DEFINE_TRANSFERS(32, 33, 34, 35)
TCGEN05_DEFINE_TRANSFERS(64, 65, 66, 67)
TCGEN05_DEFINE_TRANSFERS(128, 129, 130, 131)

#undef TCGEN05_DEFINE_TRANSFERS
#undef TCGEN05_SHAPE_OPERANDS
#undef TCGEN05_NEXT_IN
#undef TCGEN05_FIRST_IN
#undef TCGEN05_NEXT_OUT
#undef TCGEN05_FIRST_OUT

// Keeps the compiler from moving a use of the register above this point.
TCGEN05_DEVICE void pin(float& value) { asm volatile("" : "+f"(value) : : "memory"); }
TCGEN05_DEVICE void pin(std::uint32_t& value) { asm volatile("" : "+r"(value) : : "memory"); }

template <class T, int kCount>
TCGEN05_DEVICE void pin(T (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) pin(values[i]);
}

}  // namespace detail

/// `tcgen05.ld`: starts a load, which wait_ld() completes. The array's size gives the repeat count.
template <Shape kShape = Shape::k32x32b, class T, int kRegisters>
TCGEN05_DEVICE void ld(T (&registers)[kRegisters], Address address) {
  std::uint32_t words[kRegisters];
  detail::ld<detail::Transfer<kShape, T, kRegisters>>(words, address);
#pragma unroll
  for (int i = 0; i < kRegisters; ++i) registers[i] = __builtin_bit_cast(T, words[i]);
}

/// `tcgen05.st`: starts a store, which wait_st() completes.
template <Shape kShape = Shape::k32x32b, class T, int kRegisters>
TCGEN05_DEVICE void st(Address address, const T (&registers)[kRegisters]) {
  std::uint32_t words[kRegisters];
#pragma unroll
  for (int i = 0; i < kRegisters; ++i) words[i] = __builtin_bit_cast(std::uint32_t, registers[i]);
  detail::st<detail::Transfer<kShape, T, kRegisters>>(address, words);
}

/// `tcgen05.wait::ld`: completes this thread's loads. Pass the loaded arrays, so that the compiler
/// keeps their uses below the wait.
template <class... Arrays>
TCGEN05_DEVICE void wait_ld(Arrays&... loaded) {
  TCGEN05_ASM("tcgen05.wait::ld.sync.aligned;" :: : "memory");
  (detail::pin(loaded), ...);
}

/// `tcgen05.wait::st`: completes this thread's stores.
TCGEN05_DEVICE void wait_st() { TCGEN05_ASM("tcgen05.wait::st.sync.aligned;" :: : "memory"); }

}  // namespace tcgen05
