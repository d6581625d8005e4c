#pragma once

#include <layout/smem_tile.cuh>
#include <tcgen05/ring.cuh>

// Q, K and V in shared memory. Each has a loading warp of its own, so that a full ring never holds
// up the other two.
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

/// Loads a unit's query tiles, each of `bytes`, from `origin(tile)`. Called by one thread.
template <class Config>
TCGEN05_DEVICE void load_query_tiles(OperandTiles<Config>& tiles, OperandRings<Config>& rings,
                                     tcgen05::RingCursor<Config::kQStages> at,
                                     const CUtensorMap& map, std::uint32_t bytes,
                                     const auto& origin) {
  if constexpr (Config::kQStages == 1) {
    // The only buffer comes free just before it is needed again, too late for a trip to DRAM.
    for (int tile = 0; tile < Config::kQueryTiles; ++tile)
      layout::prefetch<Config::kQ>(map, origin(tile));
  }
  for (int tile = 0; tile < Config::kQueryTiles; ++tile) {
    rings.q[tile].wait_empty(at);
    rings.q[tile].full(at).arrive_expect(bytes);
    load(tiles.q[tile][at.stage()], map, rings.q[tile].full(at), origin(tile));
  }
}

/// The kernel's dynamic shared memory. With no static part before it, it begins on 1024 bytes.
template <class Shared>
TCGEN05_DEVICE Shared& shared_memory() {
  static_assert(sizeof(Shared) <= 227 * 1024, "the tiles do not fit in shared memory");
  extern __shared__ __align__(1024) std::byte bytes[];
  return *reinterpret_cast<Shared*>(bytes);
}

}  // namespace fmha::detail
