/// @file
/// Tensor copies from global to shared memory. Works from sm_90 on.
#pragma once

#include <cuda.h>

#include <tcgen05/mbarrier.cuh>
#include <tcgen05/tensor_map.hpp>

namespace tcgen05 {

/// Where a box begins, in elements. The contiguous axis comes first, as in the tensor map.
template <int kRank>
struct Coordinates {
  static_assert(kRank >= 1 && kRank <= kMaxTensorRank, "a tensor map has 1 to 5 axes");
  int at[kRank];  ///< May lie outside the tensor.
};

/// Lets `Coordinates{x, y}` find its rank.
template <class... Indices>
TCGEN05_HOST_DEVICE Coordinates(Indices...) -> Coordinates<sizeof...(Indices)>;

/// @cond
// Calls EMIT(rank, coordinate list, coordinate operands...); operands %0 to %2 are EMIT's own.
#define TCGEN05_BY_RANK(EMIT, c)                                                           \
  if constexpr (kRank == 1) {                                                              \
    EMIT("1d", "{%3}", "r"((c)[0]));                                                       \
  } else if constexpr (kRank == 2) {                                                       \
    EMIT("2d", "{%3, %4}", "r"((c)[0]), "r"((c)[1]));                                      \
  } else if constexpr (kRank == 3) {                                                       \
    EMIT("3d", "{%3, %4, %5}", "r"((c)[0]), "r"((c)[1]), "r"((c)[2]));                     \
  } else if constexpr (kRank == 4) {                                                       \
    EMIT("4d", "{%3, %4, %5, %6}", "r"((c)[0]), "r"((c)[1]), "r"((c)[2]), "r"((c)[3]));    \
  } else {                                                                                 \
    EMIT("5d", "{%3, %4, %5, %6, %7}", "r"((c)[0]), "r"((c)[1]), "r"((c)[2]), "r"((c)[3]), \
         "r"((c)[4]));                                                                     \
  }
/// @endcond

/// `cp.async.bulk.tensor`: copies one box to `destination`, which is aligned to 128 bytes, and
/// counts the whole box's bytes on `loaded`. Called by one thread. `map` is a `__grid_constant__`
/// parameter, or lies in global or constant memory.
template <int kRank>
TCGEN05_DEVICE void tma_load(void* destination, const CUtensorMap& map, Coordinates<kRank> origin,
                             Mbarrier& loaded) {
#define TCGEN05_EMIT(rank, list, ...)                                                          \
  asm volatile("cp.async.bulk.tensor." rank                                                    \
               ".shared::cluster.global.mbarrier::complete_tx::bytes "                         \
               "[%0], [%1, " list "], [%2];"                                                   \
               :                                                                               \
               : "r"(smem_address(destination)), "l"(&map), "r"(loaded.address()), __VA_ARGS__ \
               : "memory")
  TCGEN05_BY_RANK(TCGEN05_EMIT, origin.at)
#undef TCGEN05_EMIT
}

/// `cp.async.bulk.prefetch.tensor`: brings one box into the L2 cache. Called by one thread.
template <int kRank>
TCGEN05_DEVICE void tma_prefetch(const CUtensorMap& map, Coordinates<kRank> origin){
#define TCGEN05_EMIT(rank, list, ...)                                             \
  asm volatile("cp.async.bulk.prefetch.tensor." rank ".L2.global [%0, " list "];" \
               :                                                                  \
               : "l"(&map), "n"(0), "n"(0), __VA_ARGS__)
    TCGEN05_BY_RANK(TCGEN05_EMIT, origin.at)
#undef TCGEN05_EMIT
}

#undef TCGEN05_BY_RANK

/// `prefetch.tensormap`: fetches the map itself, ahead of its first copy. Called by one thread.
TCGEN05_DEVICE void prefetch_tensormap(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" : : "l"(&map));
}

}  // namespace tcgen05
