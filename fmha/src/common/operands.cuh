#pragma once

#include <tcgen05/ring.cuh>

#include "common/launch.cuh"

// Q, K and V in shared memory, and the three roles that load them. Each role is one thread of a
// warp of its own, so a full ring never holds up the other two.
namespace fmha::detail {

template <class Config>
struct OperandTiles {
  using Element = typename Config::Element;

  layout::SmemTile<Element, Config::kQ> q[Config::kQueryTiles][Config::kQStages];
  layout::SmemTile<Element, Config::kK> k[Config::kKvStages];
  layout::SmemTile<Element, Config::kV> v[Config::kKvStages];
};

template <class Config>
struct OperandRings {
  tcgen05::Ring<Config::kQStages> q[Config::kQueryTiles];
  tcgen05::Ring<Config::kKvStages> k;
  tcgen05::Ring<Config::kKvStages> v;

  /// Each count is the arrivals that hand a tile back.
  TCGEN05_DEVICE void init(int q_readers, int kv_readers) {
    for (auto& ring : q) ring.init(1, q_readers);
    k.init(1, kv_readers);
    v.init(1, kv_readers);
  }
};

template <class Config>
TCGEN05_DEVICE void load_queries(const Parameters<Config>& parameters, OperandTiles<Config>& tiles,
                                 OperandRings<Config>& rings) {
  tcgen05::RingCursor<Config::kQStages> at;
  for (WorkCursor cursor(parameters); cursor.valid(); ++cursor, ++at) {
    const Work work = *cursor;
    const auto origin = [&](int tile) {
      return tcgen05::Coordinates{0, work.first_row + tile * Config::kTileRows, work.head,
                                  work.batch};
    };
    if constexpr (Config::kQStages == 1) {
      // The only buffer comes free just before it is needed again, too late for a trip to DRAM.
      for (int tile = 0; tile < Config::kQueryTiles; ++tile)
        layout::prefetch<Config::kQ>(parameters.q, origin(tile));
    }
    for (int tile = 0; tile < Config::kQueryTiles; ++tile) {
      auto& buffer = tiles.q[tile][at.stage()];
      rings.q[tile].wait_empty(at);
      rings.q[tile].full(at).arrive_expect(sizeof buffer);
      load(buffer, parameters.q, rings.q[tile].full(at), origin(tile));
    }
  }
}

/// Calls `fill(tile, work, first key, barrier)` for each key block, as its buffer comes free.
template <class Config, class Tile>
TCGEN05_DEVICE void stream_blocks(const Parameters<Config>& parameters, Tile* tiles,
                                  tcgen05::Ring<Config::kKvStages>& ring, const auto& fill) {
  tcgen05::RingCursor<Config::kKvStages> at;
  for (WorkCursor cursor(parameters); cursor.valid(); ++cursor) {
    const Work work = *cursor;
    for (int block = work.last_block; block >= work.first_block; --block, ++at) {
      ring.wait_empty(at);
      fill(tiles[at.stage()], work, block * Config::kKeyTile, ring.full(at));
      ring.full(at).arrive_expect(sizeof(Tile));
    }
  }
}

/// The loading roles, which `warp` 0, 1 and 2 of a warpgroup take. Called by whole warps.
template <class Config>
TCGEN05_DEVICE void load_operands(int warp, const Parameters<Config>& parameters,
                                  OperandTiles<Config>& tiles, OperandRings<Config>& rings) {
  if (!tcgen05::elect_one()) return;
  if (warp == 0) {
    load_queries(parameters, tiles, rings);
  } else if (warp == 1) {
    stream_blocks(parameters, tiles.k, rings.k,
                  [&](auto& tile, const Work& work, int key, tcgen05::Mbarrier& loaded) {
                    parameters.kv.load_k(tile, work, key, loaded);
                  });
  } else if (warp == 2) {
    stream_blocks(parameters, tiles.v, rings.v,
                  [&](auto& tile, const Work& work, int key, tcgen05::Mbarrier& loaded) {
                    parameters.kv.load_v(tile, work, key, loaded);
                    parameters.kv.clear_v_tail(tile, work, key);
                  });
  }
}

}  // namespace fmha::detail
