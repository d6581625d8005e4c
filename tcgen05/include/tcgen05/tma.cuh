/// @file
/// Copies between global and shared memory by TMA. One thread issues each. Works from sm_90 on.
///
/// A tensor map is a `__grid_constant__` parameter, or lies in global or constant memory. A box in
/// shared memory is aligned to 128 bytes, or to eight rows of its swizzle. Every copy takes a
/// CachePolicy as an optional last argument.
#pragma once

#include <cuda.h>

#include <cstdint>

#include <tcgen05/cache_policy.cuh>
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

/// Deduces the rank in `Coordinates{x, y}`.
template <class... Indices>
TCGEN05_HOST_DEVICE Coordinates(Indices...) -> Coordinates<sizeof...(Indices)>;

/// Four rows of a matrix, for tma_gather() and tma_scatter(). Its map has two axes and a box of one
/// row. In shared memory the four lie one after another, as the rows of one box would.
struct FourRows {
  int column;   ///< Where each of them begins.
  int rows[4];  ///< In any order. One outside the matrix loads zeros, and one beyond it is not
                ///< stored.
};

/// How tma_reduce() combines a box with the tensor. All work on Type::s32; `add`, `min` and `max`
/// on fp16 and bf16; and `add` on fp32.
enum class TmaReduce : std::uint8_t { add, min, max, bit_and, bit_or, bit_xor };

/// @cond
// TCGEN05_COPY with the operands `before [map, {coordinates}] after`. The rank is %7, and the
// caller's own operands begin at %8.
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
// For tma_gather() and tma_scatter(), whose own operands begin at %7.
#define TCGEN05_FOUR_ROWS(opcode, before, after, ...)                                \
  TCGEN05_COPY(TCGEN05_ASM, "cp.async.bulk.tensor.2d." opcode,                       \
               before "[%1, {%2, %3, %4, %5, %6}]" after, "l"(&map), "r"(at.column), \
               "r"(at.rows[0]), "r"(at.rows[1]), "r"(at.rows[2]), "r"(at.rows[3]),   \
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

/// tma_load() with `.tile::gather4`: loads any four rows, such as the tokens of one expert. Needs
/// tcgen05.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_gather(void* destination, const CUtensorMap& map, FourRows at,
                               Mbarrier& loaded, [[maybe_unused]] Policy policy = {}) {
  TCGEN05_FOUR_ROWS("shared::cluster.global.tile::gather4.mbarrier::complete_tx::bytes", "[%7], ",
                    ", [%8]", "r"(smem_address(destination)), "r"(loaded.address()))
}

/// tma_gather() with `.cta_group::2`: `loaded` may be in the other CTA of the pair.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_gather(void* destination, const CUtensorMap& map, FourRows at,
                               RemoteMbarrier loaded, [[maybe_unused]] Policy policy = {}) {
  TCGEN05_FOUR_ROWS(
      "shared::cluster.global.tile::gather4.mbarrier::complete_tx::bytes.cta_group::2", "[%7], ",
      ", [%8]", "r"(smem_address(destination)), "r"(loaded.address))
}

/// tma_store() with `.tile::scatter4`: stores to any four rows, none of them negative. Needs
/// tcgen05.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void tma_scatter(const CUtensorMap& map, FourRows at, const void* source,
                                [[maybe_unused]] Policy policy = {}) {
  TCGEN05_FOUR_ROWS("global.shared::cta.tile::scatter4.bulk_group", "", ", [%7]",
                    "r"(smem_address(source)))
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

/// `cp.async.bulk.prefetch`: brings what bulk_load() would read into the L2 cache.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void bulk_prefetch(const void* source, std::uint32_t bytes,
                                  [[maybe_unused]] Policy policy = {}) {
  TCGEN05_COPY(asm volatile, "cp.async.bulk.prefetch.L2.global", "[%1], %2",
               "l"(__cvta_generic_to_global(source)), "r"(bytes))
}

/// `cp.async.bulk` to global memory: as tma_store(), for contiguous bytes.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void bulk_store(void* destination, const void* source, std::uint32_t bytes,
                               [[maybe_unused]] Policy policy = {}){
    TCGEN05_COPY(asm volatile, "cp.async.bulk.global.shared::cta.bulk_group", "[%1], [%2], %3",
                 "l"(__cvta_generic_to_global(destination)), "r"(smem_address(source)),
                 "r"(bytes) : "memory")}
/// `cp.reduce.async.bulk`: a bulk_store() that adds each float to the one in global memory
/// atomically.
template <detail::OptionalPolicy Policy = detail::NoPolicy>
TCGEN05_DEVICE void bulk_add_f32(void* destination, const void* source, std::uint32_t bytes,
                                 [[maybe_unused]] Policy policy = {}){
    TCGEN05_COPY(asm volatile, "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32",
                 "[%1], [%2], %3", "l"(__cvta_generic_to_global(destination)),
                 "r"(smem_address(source)), "r"(bytes) : "memory")}

#undef TCGEN05_MULTICAST_ASM
#undef TCGEN05_FOUR_ROWS
#undef TCGEN05_LOAD
#undef TCGEN05_BY_RANK
#undef TCGEN05_BOX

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
