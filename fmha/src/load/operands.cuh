#pragma once

#include <layout/smem_tile.cuh>
#include <tcgen05/ring.cuh>

#include "problem/rows.hpp"

// Q, K and V in shared memory.
namespace fmha::detail {

/// A stage of K's ring. A kernel with block scales specialises it.
template <class Config>
struct KeyStage {
  using Type = layout::SmemTile<typename Config::Element, Config::kK>;
};

template <class Config>
struct OperandTiles {
  using Queries = layout::SmemTile<typename Config::Element, Config::kQ>;
  using Keys = typename KeyStage<Config>::Type;
  using Values = layout::SmemTile<typename Config::Value, Config::kV>;

  Queries q[Config::kQueryTiles][Config::kQStages];
  Keys k[Config::kKvStages];
  Values v[Config::kKvStages];
};

template <class Config>
struct OperandRings {
  tcgen05::Ring<Config::kQStages> q[Config::kQueryTiles];
  tcgen05::Ring<Config::kKvStages> k;
  tcgen05::Ring<Config::kKvStages> v;

  /// Each count is the arrivals that release a tile, or that fill one.
  TCGEN05_DEVICE void init(int q_readers, int kv_readers, int k_writers, int v_writers) {
    for (auto& ring : q) ring.init(1, q_readers);
    k.init(k_writers, kv_readers);
    v.init(v_writers, kv_readers);
  }
};

enum class Operand : std::uint8_t { k, v };

/// Both CTAs' tiles count on the barrier of the first, which issues the pair's MMAs.
template <class Config>
TCGEN05_DEVICE void load_for_pair(auto& tile, const CUtensorMap& map, tcgen05::Mbarrier& loaded,
                                  tcgen05::Coordinates<4> origin) {
  if (Config::pair_rank() == 0) loaded.arrive_expect(2 * sizeof tile);
  layout::load(tile, map, loaded.in_cta(0), origin);
}

/// In a query_map().
TCGEN05_DEVICE tcgen05::Coordinates<4> coordinates_of(TensorRow row, int column) {
  return {{column, row.head, row.token, row.batch}};
}

}  // namespace fmha::detail
