#pragma once

#include <tcgen05/cp_async.cuh>

#include "mla/queue.cuh"

// Moves rows from anywhere in global memory into panels, by cp.async. Each of `kWarps` warps moves
// its share of the 64 rows, four at a time.
namespace fmha::detail::mla {

/// A row that is not there. It is filled with zeros, since 0 times a stale NaN would be NaN.
inline constexpr std::uint32_t kNoRow = ~0U;

/// One panel of a tile. An element's address in it differs only by a constant from panel to panel,
/// which saves registers.
template <class Element, layout::SmemLayout kLayout>
TCGEN05_DEVICE auto& panel_of(layout::SmemTile<Element, kLayout>& tile, int panel) {
  return *static_cast<Panels<Element, 1>*>(tile.panel(panel));
}

TCGEN05_DEVICE void* in_panel(auto& tile, int panel, int row, int channel) {
  return &panel_of(tile, panel)(row, channel);
}

template <int kWarps>
class Gather {
 public:
  static constexpr int kWarpRows = kBlockKeys / kWarps;
  static constexpr int kPasses = kWarpRows / 4;

  /// Make one for each use. It hides the lane's index from the compiler, which would otherwise keep
  /// every address that follows from it in a register of its own, for the whole kernel.
  TCGEN05_DEVICE explicit Gather(int warp)
      : warp_(warp), lane_(opaque(threadIdx.x % tcgen05::kWarpThreads)) {
    __builtin_assume(lane_ < tcgen05::kWarpThreads);
  }

  [[nodiscard]] TCGEN05_DEVICE int lane() const { return static_cast<int>(lane_); }
  [[nodiscard]] TCGEN05_DEVICE int first_row() const { return warp_ * kWarpRows; }
  /// The row that the calling lane looks up. Several lanes have each.
  [[nodiscard]] TCGEN05_DEVICE int own_row() const { return first_row() + lane() % kWarpRows; }

  /// Rows of 16-bit channels. Eight lanes copy a row's part of a panel.
  class Plain {
   public:
    /// `chunk` is where own_row() lies after `base`. Called by a whole warp.
    TCGEN05_DEVICE Plain(const Gather& gather, const std::byte* base, std::uint32_t chunk)
        : row_(gather.first_row() + gather.lane() / 8), channel_(gather.lane() % 8 * 8) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const std::uint32_t own = __shfl_sync(~0U, chunk, 4 * pass + gather.lane() / 8);
        exists_[pass] = own != kNoRow;
        const std::uint32_t first = opaque((exists_[pass] ? own : 0) + gather.lane() % 8);
        rows_[pass] = base + std::size_t{first} * kChunkBytes;
      }
    }

    /// The same rows, from `offset` bytes on.
    [[nodiscard]] TCGEN05_DEVICE Plain from(unsigned offset) const {
      Plain rows = *this;
#pragma unroll
      for (const std::byte*& row : rows.rows_) row += offset;
      return rows;
    }

    /// The first of the calling lane's eight channels in a panel.
    [[nodiscard]] TCGEN05_DEVICE int channel() const { return channel_; }

    /// Copies a panel that begins `offset` bytes into each row to `destination(row, channel)`.
    TCGEN05_DEVICE void copy(int offset, const auto& destination) const {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass)
        copy_chunk(pass, offset, destination(row_ + 4 * pass, channel()));
    }

    TCGEN05_DEVICE void copy(int offset, auto& tile, int panel, int panels = 1) const {
      constexpr int kRowChunks = 2 * kPanelChannels / kChunkBytes;
#pragma unroll
      for (int i = 0; i < panels; ++i) {
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
          // The swizzle repeats after eight rows.
          void* first = in_panel(tile, panel + i, row_ + pass % 2 * 4, channel());
          copy_chunk(pass, offset + i * 2 * kPanelChannels,
                     static_cast<uint4*>(first) + pass / 2 * 8 * kRowChunks);
        }
      }
    }

   private:
    TCGEN05_DEVICE void copy_chunk(int pass, int offset, void* destination) const {
      tcgen05::cp_async<kChunkBytes>(destination, rows_[pass] + offset,
                                     exists_[pass] ? kChunkBytes : 0);
    }

    int row_;
    int channel_;
    const std::byte* rows_[kPasses];
    bool exists_[kPasses];
  };

 private:
  int warp_;
  std::uint32_t lane_;
};

}  // namespace fmha::detail::mla
