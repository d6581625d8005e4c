#pragma once

#include <tcgen05/fence.cuh>

#include "load/operands.cuh"
#include "problem/tiling.hpp"

namespace fmha::detail {

/// Fills the query tiles' rings.
template <class Config>
class QueryLoader {
 public:
  /// Called by a whole warp, unless the box fills the tile.
  TCGEN05_DEVICE QueryLoader(const CUtensorMap& map, QueryBox box, OperandTiles<Config>& tiles,
                             OperandRings<Config>& rings)
      : map_(map), rows_(box.heads * box.tokens), tiles_(tiles), rings_(rings) {
    if (rows_ < Config::kTileRows) clear_spare_rows();
  }

  /// Called by one thread.
  TCGEN05_DEVICE void load(const auto& work) {
    const auto origin = [&](int tile) {
      return coordinates_of(work.in_tensor(work.row(tile, 0)), Config::first_column());
    };
    if constexpr (Config::kQStages == 1) {
      // The only buffer comes free just before it is needed again, too late for a trip to DRAM.
#pragma unroll 1
      for (int tile = 0; tile < Config::kQueryTiles; ++tile)
        layout::prefetch<Config::kQ>(map_, origin(tile));
    }
#pragma unroll 1
    for (int tile = 0; tile < Config::kQueryTiles; ++tile) {
      auto& ring = rings_.q[tile];
      ring.template wait_empty<Config::kScope>(at_);
      if constexpr (Config::kIsPair) {
        load_for_pair<Config>(tiles_.q[tile][at_.stage()], map_, ring.full(at_), origin(tile));
      } else {
        ring.full(at_).arrive_expect(rows_ * kRowBytes);
        layout::load(tiles_.q[tile][at_.stage()], map_, ring.full(at_), origin(tile));
      }
    }
    ++at_;
  }

 private:
  static constexpr int kRowBytes = Config::kQ.bytes() / Config::kTileRows;

  // The box does not reach these rows, but the MMAs read them.
  TCGEN05_DEVICE void clear_spare_rows() {
    constexpr int kPiecesPerRow = kRowBytes / Config::kQ.panels() / sizeof(uint4);
    constexpr int kPiecesPerPanel = Config::kTileRows * kPiecesPerRow;
    constexpr int kPieces = sizeof tiles_.q / sizeof(uint4);
    for (int i = rows_ * kPiecesPerRow + tcgen05::lane_index(); i < kPiecesPerPanel;
         i += tcgen05::kWarpThreads) {
      for (int piece = i; piece < kPieces; piece += kPiecesPerPanel)
        reinterpret_cast<uint4*>(&tiles_.q)[piece] = {};
    }
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

  const CUtensorMap& map_;
  int rows_;
  OperandTiles<Config>& tiles_;
  OperandRings<Config>& rings_;
  tcgen05::RingCursor<Config::kQStages> at_;
};

}  // namespace fmha::detail
