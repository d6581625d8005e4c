/// @file
/// Stores from registers into the shared memory of another CTA. Works from sm_90 on.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tcgen05/cluster.cuh>
#include <tcgen05/mbarrier.cuh>

namespace tcgen05 {

/// `st.async`: sends one thread's value, and counts `sizeof value` bytes on `stored`, which is in
/// the same CTA as `destination`. The receiver expects the bytes as it would for a TMA load, and
/// waits with Scope::cluster. No fence is needed on either side.
template <class T>
TCGEN05_DEVICE void st_async(RemotePointer<T> destination, const std::type_identity_t<T>& value,
                             RemoteMbarrier stored) {
  static_assert((sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16) && alignof(T) == sizeof(T),
                "st.async stores 4, 8 or 16 bytes, of a type that is aligned to its size");
  struct Words {
    std::uint32_t at[sizeof(T) / 4];
  };
  const auto words = __builtin_bit_cast(Words, value);
  if constexpr (sizeof(T) == 4) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];"
                 :
                 : "r"(destination.address), "r"(stored.address), "r"(words.at[0])
                 : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%2, %3}, [%1];"
        :
        : "r"(destination.address), "r"(stored.address), "r"(words.at[0]), "r"(words.at[1])
        : "memory");
  } else if constexpr (sizeof(T) == 16) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];"
        :
        : "r"(destination.address), "r"(stored.address), "r"(words.at[0]), "r"(words.at[1]),
          "r"(words.at[2]), "r"(words.at[3])
        : "memory");
  }
}

}  // namespace tcgen05
