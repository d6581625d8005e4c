/// @file
/// Hints to the L2 cache, which every copy takes as an optional last argument. Works from sm_90 on.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tcgen05/detail/config.hpp>

namespace tcgen05 {

/// How soon the L2 cache evicts a copy's data. `first` suits data that is used once.
enum class Eviction : std::uint8_t { first, normal, last };

/// An opaque hint to the L2 cache, from cache_policy(). It changes no result.
struct CachePolicy {
  std::uint64_t bits;  ///< As instructions take it.
};

/// `createpolicy.fractional`
template <Eviction kEviction>
TCGEN05_DEVICE CachePolicy cache_policy() {
  CachePolicy policy{};
  if constexpr (kEviction == Eviction::first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy.bits));
  } else if constexpr (kEviction == Eviction::normal) {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy.bits));
  } else {
    asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(policy.bits));
  }
  return policy;
}

namespace detail {

// The default of a copy's last parameter.
struct NoPolicy {};

template <class T>
concept OptionalPolicy = std::is_same_v<T, CachePolicy> || std::is_same_v<T, NoPolicy>;

}  // namespace detail

}  // namespace tcgen05

/// @cond
// Emits `opcode operands` through ASM, with `.L2::cache_hint` if there is a policy, which is %0.
#define TCGEN05_COPY(ASM, opcode, operands, ...)                                       \
  if constexpr (std::is_same_v<Policy, CachePolicy>) {                                 \
    ASM(opcode ".L2::cache_hint " operands ", %0;" : : "l"(policy.bits), __VA_ARGS__); \
  } else {                                                                             \
    ASM(opcode " " operands ";" : : "n"(0), __VA_ARGS__);                              \
  }
/// @endcond
