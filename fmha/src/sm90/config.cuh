#pragma once

#include "problem/config.cuh"
#include "sm90/wgmma.cuh"

namespace fmha::detail::sm90 {

/// The order in which a consumer issues its MMAs. Each has a header of its own.
enum class ConsumerKind : std::uint8_t { ping_pong, interleaved, split_dim, fp8 };

/// Warpgroup 0 produces. Each further one is a consumer, which takes a query tile from scores to
/// output.
template <class Types, KernelShape kShape, ConsumerKind kKind = ConsumerKind::ping_pong,
          int kRows = wgmma::kRows>
struct Config : CommonConfig<Types, kShape, kRows> {
  static constexpr ConsumerKind kConsumerKind = kKind;
  static_assert((kKind == ConsumerKind::split_dim) == (kShape.ctas == 2));
  static constexpr int kConsumerWarps = kShape.query_tiles * tcgen05::kWarpgroupWarps;
  static constexpr int kThreads =
      (kShape.query_tiles + (kShape.converter_stages > 0 ? 2 : 1)) * tcgen05::kWarpgroupThreads;

  // Skipping the maxima needs registers for a second P, and pays only where softmax is the limit.
  static constexpr bool kSpeculates = kShape.value_slice <= 128 && kShape.ctas_per_sm == 1;
  static constexpr bool kHasTwoConsumers = kShape.query_tiles > 1;
  // An SM with only two warpgroups has as many registers for each as a thread can name.
  static constexpr bool kMovesRegisters = kHasTwoConsumers || kShape.ctas_per_sm > 1;

  /// What one warp stages of the output.
  static constexpr layout::SmemLayout stage_layout() {
    return layout::smem_tile<typename Types::Half>(wgmma::kWarpRows, kShape.staged_columns,
                                                   layout::Major::k);
  }
};

// The fastest of the shapes that were measured.
inline constexpr KernelShape kDim64{.head_dim = 64,
                                    .query_tiles = 2,
                                    .key_tile = 128,
                                    .q_stages = 2,
                                    .kv_stages = 4,
                                    .staged_columns = 64};
inline constexpr KernelShape kDim128{
    .head_dim = 128, .query_tiles = 2, .key_tile = 128, .q_stages = 2, .staged_columns = 128};
inline constexpr KernelShape kDim256{
    .head_dim = 256, .query_tiles = 2, .key_tile = 64, .staged_columns = 128};
// A consumer's registers hold only half of an output row of 512.
inline constexpr KernelShape kDim512{.head_dim = 256, .query_tiles = 2, .key_tile = 64, .ctas = 2};

/// The calling warp's index among the consumers' warps.
TCGEN05_DEVICE int consumer_warp() { return tcgen05::warp_index() - tcgen05::kWarpgroupWarps; }

/// The first of the calling warp's rows in its query tile.
TCGEN05_DEVICE int warp_row() {
  return tcgen05::warp_index() % tcgen05::kWarpgroupWarps * wgmma::kWarpRows;
}

/// What a thread holds of a 64 x `kColumns` accumulator, as softmax/mask.cuh wants it described.
template <int kColumns>
struct Fragment {
  static constexpr layout::RegisterFragment kLayout = layout::wgmma_fragment(kColumns);
  static constexpr int kValues = kColumns / 2;
  static constexpr int kRows = 2;
  static constexpr int kThreadsPerRow = 4;
  static constexpr int kNeighbours = 2;
  static constexpr int kRowStep = static_cast<int>(kLayout.row(0, 2));

  TCGEN05_DEVICE static constexpr int slot(int i) {
    return static_cast<int>(layout::offset<kLayout.row>(0, i)) / kRowStep;
  }
  TCGEN05_DEVICE static constexpr int key(int i) {
    return static_cast<int>(layout::offset<kLayout.column>(0, i));
  }

  /// In the query tile.
  TCGEN05_DEVICE static int row(int slot) {
    return static_cast<int>(layout::offset<kLayout.row>(thread(), 0)) + slot * kRowStep;
  }
  TCGEN05_DEVICE static int first_column() {
    return static_cast<int>(layout::offset<kLayout.column>(thread(), 0));
  }

 private:
  TCGEN05_DEVICE static unsigned thread() { return threadIdx.x % tcgen05::kWarpgroupThreads; }
};

}  // namespace fmha::detail::sm90
