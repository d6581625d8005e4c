#pragma once

#include "sm100/storage.cuh"

// Decoding with swapped operands, for up to 16 rows of each KV head.
//
// An MMA's M is 128 or 64, but its N may be 16. So these kernels compute S^T = K Q^T and
// O^T = V^T P^T, where the others would pad the rows to 128 and take exponentials of the padding.
// TMEM then has a lane for each key or channel, and shared memory turns those back into rows:
//
//   S^T in TMEM --> scores --> 8 threads to a row --> P in shared memory
//   O^T in TMEM --> output --> 8 threads to a row --> global memory
//
// The producers, the MMA issuer and the barriers are those of the other kernels.
namespace fmha::detail::sm100 {

template <class Types, KernelShape kShape>
struct SwappedConfig : Config<Types, kShape, PStorage::smem> {
  static constexpr bool kSwapsOperands = true;
  static constexpr int kTileRows = 16;
  static constexpr Tiling kTiling = CommonConfig<Types, kShape, kTileRows>::kTiling;
  static constexpr auto kQ = CommonConfig<Types, kShape, kTileRows>::kQ;
  static constexpr auto kSharedP =
      layout::smem_tile<typename Types::Value>(kTileRows, kShape.key_tile, layout::Major::k);

  static constexpr auto kS = layout::c_fragment({.m = kShape.key_tile, .n = kTileRows});
  static constexpr auto kO =
      layout::c_fragment({.m = kShape.value_slice, .n = kTileRows, .column = kS.end_column()});
};

template <class K>
concept SwapsOperands = K::kSwapsOperands;

/// An accumulator of which TMEM holds the transpose.
template <class Tile>
struct Transposed {
  Tile tile;
};

template <class Tile>
TCGEN05_DEVICE void mma(Transposed<Tile> d, const auto& a, const auto& b,
                        layout::Accumulate accumulate) {
  layout::mma(d.tile, b, a, accumulate);
}

template <SwapsOperands K>
struct Tmem<K> {
  TCGEN05_DEVICE static Transposed<layout::TmemTile<float, K::kS>> scores() { return {}; }
  TCGEN05_DEVICE static Transposed<layout::TmemTile<float, K::kO>> output(int /*tile*/) {
    return {};
  }
};

/// A thread's part of a row, as softmax/mask.cuh wants it described: four of every 32 columns.
template <int kColumns>
struct RowPart {
  static constexpr int kRows = 1;
  static constexpr int kThreadsPerRow = 8;
  static constexpr int kNeighbours = 4;
  static constexpr int kValues = kColumns / kThreadsPerRow;

  TCGEN05_DEVICE static constexpr int slot(int /*i*/) { return 0; }
  TCGEN05_DEVICE static constexpr int key(int i) {
    return i / kNeighbours * kNeighbours * kThreadsPerRow + i % kNeighbours;
  }
  TCGEN05_DEVICE static int row() { return own_row() / kThreadsPerRow; }
  TCGEN05_DEVICE static int first_column() { return own_row() % kThreadsPerRow * kNeighbours; }
};

/// The shared memory through which a warpgroup turns an accumulator's lanes into columns.
template <int kRows, int kColumns, int kBarrier>
class Transposer {
  using Part = RowPart<kColumns>;

 public:
  /// Takes the calling thread's part of `tile`, and returns its RowPart.
  template <class Tile>
  TCGEN05_DEVICE layout::Row<Part::kValues> exchange(const Tile& /*tile*/,
                                                     layout::Row<Part::kValues> values) {
    const auto [column, first_row] = Tile::own_part();
    tcgen05::bar_sync(kBarrier, tcgen05::kWarpgroupThreads);
#pragma unroll
    for (int i = 0; i < Part::kValues; ++i) cells_[first_row + i][column] = values[i];
    tcgen05::bar_sync(kBarrier, tcgen05::kWarpgroupThreads);
#pragma unroll
    for (int i = 0; i < Part::kValues; i += Part::kNeighbours) {
      const auto [x, y, z, w] = float4{reinterpret_cast<const float4&>(
          cells_[Part::row()][Part::first_column() + Part::key(i)])};
      values[i] = x, values[i + 1] = y, values[i + 2] = z, values[i + 3] = w;
    }
    return values;
  }

 private:
  alignas(16) float cells_[kRows][kColumns];
};

template <class K>
struct SwappedStorage : Storage<K> {
  Transposer<K::kTileRows, K::kKeyTile, kFirstFreeBarrier + 1> score_rows;
  Transposer<K::kTileRows, K::kValueSlice, kFirstFreeBarrier + 2> output_rows;
};

}  // namespace fmha::detail::sm100
