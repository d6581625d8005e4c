/// @file
/// The metadata of a sparse A in tensor memory, which says where its stored values belong.
#pragma once

#include <cstdint>

#include <tcgen05/ld_st.cuh>
#include <tcgen05/mma_spec.hpp>
#include <tcgen05/threads.cuh>

namespace layout {

/// A view of the metadata of 128 rows, each of which stores `kStoredColumns` values of type `T`.
template <class T, int kStoredColumns>
struct TmemMetadata {
  /// Whether one word describes an MMA's part of a row. With narrower types it takes two.
  static constexpr bool kIsWide = bits_of(tcgen05::kTypeOf<T>) > 8;
  /// The words of a row, and the TMEM columns that they take.
  static constexpr int kColumns =
      kStoredColumns / tcgen05::mma_k(tcgen05::kTypeOf<T>) * (kIsWide ? 1 : 2);

  tcgen05::Address base;  ///< Its first column, which is even.

  /// The first address after it.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address end() const { return base.offset(0, kColumns); }
};

/// Writes the metadata of row `threadIdx.x % 128`, and waits for the store. Called by a whole warp.
///
/// A row is cut into groups of four units, of which two are stored. A unit is 16 bits of a wide
/// type, and otherwise a byte. From the lowest bit up, two bits give each stored unit's place in
/// its group, in rising order.
template <class T, int kStoredColumns, int kWords>
TCGEN05_DEVICE void store_row(TmemMetadata<T, kStoredColumns> metadata,
                              const std::uint32_t (&words)[kWords]) {
  using Metadata = TmemMetadata<T, kStoredColumns>;
  static_assert(kWords == Metadata::kColumns, "a row's metadata has two bits for each stored unit");
  const int lane = tcgen05::lane_index();
  const tcgen05::Address first =
      metadata.base.offset(static_cast<int>(threadIdx.x % tcgen05::kTmemLanes) - lane, 0);
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    std::uint32_t cell[] = {words[i]};
    // Two rows that are 8 apart share their lanes: the first has both low halves.
    if constexpr (Metadata::kIsWide)
      cell[0] =
          __byte_perm(words[i], __shfl_xor_sync(~0U, words[i], 8), lane & 8 ? 0x3276 : 0x5410);
    tcgen05::st(first.offset(0, i), cell);
  }
  tcgen05::wait_st();
}

}  // namespace layout
