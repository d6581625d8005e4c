/// @file
/// Copies between global and shared memory by TMA. One thread issues each. Works from sm_90 on.
///
/// A tensor map is a `__grid_constant__` parameter, or lies in global or constant memory. A box in
/// shared memory is aligned to 128 bytes, or to eight rows of its swizzle. Every copy takes a
/// CachePolicy as an optional last argument.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <type_traits>

#include <tcgen05/detail/refusal.cuh>
#include <tcgen05/detail/text.cuh>
#include <tcgen05/mbarrier.cuh>
#include <tcgen05/tensor_map.hpp>

namespace tcgen05 {

/// Where a box begins, in elements. The contiguous axis comes first, as in the tensor map.
template <int kRank>
struct Coordinates {
  static_assert(kRank >= 1 && kRank <= kMaxTensorRank, "a tensor map has 1 to 5 axes");
  int at[kRank];  ///< May lie outside the tensor, but not before it in a store.
};

/// Lets `Coordinates{x, y}` find its rank.
template <class... Indices>
TCGEN05_HOST_DEVICE Coordinates(Indices...) -> Coordinates<sizeof...(Indices)>;

/// How tma_reduce() combines a box with the tensor. All work on Type::s32; `add`, `min` and `max`
/// on fp16 and bf16; and `add` on fp32.
enum class TmaReduce : std::uint8_t { add, min, max, bit_and, bit_or, bit_xor };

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

/// @cond
// Emits `opcode operands` through ASM, with `.L2::cache_hint` if there is a policy, which is %0.
#define TCGEN05_COPY(ASM, opcode, operands, ...)                                       \
  if constexpr (std::is_same_v<Policy, CachePolicy>) {                                 \
    ASM(opcode ".L2::cache_hint " operands ", %0;" : : "l"(policy.bits), __VA_ARGS__); \
  } else {                                                                             \
    ASM(opcode " " operands ";" : : "n"(0), __VA_ARGS__);                              \
  }
// The same with the operands `before [map, {coordinates}] after`. The rank is %7, and the caller's
// own operands begin at %8.
#define TCGEN05_BOX(ASM, opcode, before, list, after, ...)                                      \
  TCGEN05_COPY(ASM, opcode, before "[%1, {" list "}]" after, "l"(&map), "r"(origin.at[0]),      \
               "r"(origin.at[1 % kRank]), "r"(origin.at[2 % kRank]), "r"(origin.at[3 % kRank]), \
               "r"(origin.at[4 % kRank]), __VA_ARGS__)
#define TCGEN05_BY_RANK(ASM, opcode, before, after, ...)                       \
  if constexpr (kRank == 1) {                                                  \
    TCGEN05_BOX(ASM, opcode, before, "%2", after, __VA_ARGS__)                 \
  } else if constexpr (kRank == 2) {                                           \
    TCGEN05_BOX(ASM, opcode, before, "%2, %3", after, __VA_ARGS__)             \
  } else if constexpr (kRank == 3) {                                           \
    TCGEN05_BOX(ASM, opcode, before, "%2, %3, %4", after, __VA_ARGS__)         \
  } else if constexpr (kRank == 4) {                                           \
    TCGEN05_BOX(ASM, opcode, before, "%2, %3, %4, %5", after, __VA_ARGS__)     \
  } else {                                                                     \
    TCGEN05_BOX(ASM, opcode, before, "%2, %3, %4, %5, %6", after, __VA_ARGS__) \
  }
#define TCGEN05_LOAD(ASM, qualifiers, after, ...)                                                \
  TCGEN05_BY_RANK(                                                                               \
      ASM,                                                                                       \
      "cp.async.bulk.tensor.%7d.shared::cluster.global.mbarrier::complete_tx::bytes" qualifiers, \
      "[%8], ", ", [%9]" after, "n"(kRank), "r"(smem_address(destination)),                      \
      __VA_ARGS__ : "memory")
#define TCGEN05_MULTICAST_ASM(...) TCGEN05_ASM_FOR(Feature::tma_multicast, __VA_ARGS__)
/// @endcond

/// `cp.async.bulk.tensor`: copies one box to `destination`, and counts the whole box's bytes on
/// `loaded`.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load(void* destination, const CUtensorMap& map, Coordinates<kRank> origin,
                             Mbarrier& loaded, [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(asm volatile, "", "", "r"(loaded.address()))
}

/// tma_load() with `.multicast::cluster`: fills `destination` and counts on `loaded` in each of
/// `receivers`.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load(void* destination, const CUtensorMap& map, Coordinates<kRank> origin,
                             Mbarrier& loaded, CtaMask receivers,
                             [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(TCGEN05_MULTICAST_ASM, ".multicast::cluster", ", %10", "r"(loaded.address()),
               "h"(receivers.bits))
}

/// tma_load() with `.cta_group::2`: `loaded` may be in the other CTA of the pair, so that the one
/// which issues the MMAs can wait for both. Needs tcgen05.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load(void* destination, const CUtensorMap& map, Coordinates<kRank> origin,
                             RemoteMbarrier loaded, [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(TCGEN05_ASM, ".cta_group::2", "", "r"(loaded.address))
}

/// tma_load() with both. Each receiver's bytes count on a barrier in that receiver's own pair: in
/// the even CTA if `loaded` is in an even one, and otherwise in the odd CTA. Needs tcgen05.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_load(void* destination, const CUtensorMap& map, Coordinates<kRank> origin,
                             RemoteMbarrier loaded, CtaMask receivers,
                             [[maybe_unused]] Policy policy = {}) {
  TCGEN05_LOAD(TCGEN05_ASM, ".multicast::cluster.cta_group::2", ", %10", "r"(loaded.address),
               "h"(receivers.bits))
}

/// `cp.async.bulk.tensor` to global memory: stores one box as part of this thread's next bulk
/// group. Threads that wrote `source` need fence_proxy_async() first. TensorAxis::extent says what
/// happens at the tensor's edge.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_store(const CUtensorMap& map, Coordinates<kRank> origin, const void* source,
                              [[maybe_unused]] Policy policy = {}) {
  TCGEN05_BY_RANK(asm volatile, "cp.async.bulk.tensor.%7d.global.shared::cta.bulk_group", "",
                  ", [%8]", "n"(kRank), "r"(smem_address(source)) : "memory")
}

/// `cp.reduce.async.bulk.tensor`: a tma_store() that combines each element atomically.
template <TmaReduce kOperation, int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_reduce(const CUtensorMap& map, Coordinates<kRank> origin,
                               const void* source, [[maybe_unused]] Policy policy = {}) {
  constexpr const char* kNames[] = {"add", "min", "max", "and", "or", "xor"};
  constexpr detail::Text kName = detail::Text{} + kNames[static_cast<int>(kOperation)];
  TCGEN05_BY_RANK(asm volatile, "cp.reduce.async.bulk.tensor.%7d.global.shared::cta.%9.bulk_group",
                  "", ", [%8]", "n"(kRank), "r"(smem_address(source)),
                  TCGEN05_TEXT(kName) : "memory")
}

/// `cp.async.bulk.prefetch.tensor`: brings one box into the L2 cache.
template <int kRank, detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_prefetch(const CUtensorMap& map, Coordinates<kRank> origin,
                                 [[maybe_unused]] Policy policy = {}){
    TCGEN05_BY_RANK(asm volatile, "cp.async.bulk.prefetch.tensor.%7d.L2.global", "", "",
                    "n"(kRank))}

/// `prefetch.tensormap`: fetches the map itself, ahead of its first copy.
TCGEN05_DEVICE void prefetch_tensormap(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" : : "l"(&map));
}

/// `cp.async.bulk`: copies contiguous bytes from global memory, and counts them on `loaded`. Both
/// addresses and `bytes` are multiples of 16.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void bulk_load(void* destination, const void* source, std::uint32_t bytes,
                              Mbarrier& loaded, [[maybe_unused]] Policy policy = {}) {
  TCGEN05_COPY(asm volatile, "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes",
               "[%1], [%2], %3, [%4]", "r"(smem_address(destination)),
               "l"(__cvta_generic_to_global(source)), "r"(bytes), "r"(loaded.address()) : "memory")
}

/// `cp.async.bulk` to global memory: as tma_store(), for contiguous bytes.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void bulk_store(void* destination, const void* source, std::uint32_t bytes,
                               [[maybe_unused]] Policy policy = {}){
    TCGEN05_COPY(asm volatile, "cp.async.bulk.global.shared::cta.bulk_group", "[%1], [%2], %3",
                 "l"(__cvta_generic_to_global(destination)), "r"(smem_address(source)),
                 "r"(bytes) : "memory")}
#undef TCGEN05_MULTICAST_ASM
#undef TCGEN05_LOAD
#undef TCGEN05_BY_RANK
#undef TCGEN05_BOX
#undef TCGEN05_COPY

/// `cp.async.bulk.commit_group`: closes a group of this thread's stores and reductions.
TCGEN05_DEVICE void bulk_commit_group() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// `cp.async.bulk.wait_group`: waits until all but the last `kPending` of this thread's groups are
/// complete. In any other thread it waits for nothing.
template <int kPending = 0>
TCGEN05_DEVICE void bulk_wait_group() {
  static_assert(kPending >= 0, "the number of groups that may stay pending must be 0 or more");
  asm volatile("cp.async.bulk.wait_group %0;" : : "n"(kPending) : "memory");
}

/// `cp.async.bulk.wait_group.read`: waits only until those groups' sources may be overwritten.
template <int kPending = 0>
TCGEN05_DEVICE void bulk_wait_group_read() {
  static_assert(kPending >= 0, "the number of groups that may stay pending must be 0 or more");
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(kPending) : "memory");
}

}  // namespace tcgen05
