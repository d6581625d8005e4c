#pragma once

#include "load/operands.cuh"
#include "load/tensor_maps.hpp"
#include "problem/call.hpp"
#include "problem/launch.cuh"
#include "schedule/static_schedule.hpp"
#include "softmax/online_softmax.cuh"

// A *form* tells a kernel's roles what to work on, loads the operands, and knows where results go.
// In this one a query tile is consecutive tokens of one head, and all follows by arithmetic.
namespace fmha::detail {

struct DenseParameters {
  CUtensorMap q;
  CUtensorMap k;
  CUtensorMap v;
  CUtensorMap out;  // If the output is staged.
  Problem problem;
  Schedule schedule;
};

template <class Config>
struct DenseForm {
  using Parameters = DenseParameters;

  /// Of this CTA's share of the head dim.
  TCGEN05_DEVICE static int first_column() {
    return static_cast<int>(blockIdx.x % Config::kCtas) * Config::kValueSlice;
  }

  /// What the roles share about their work: here, nothing.
  struct Board {
    TCGEN05_DEVICE void init(int /*readers*/) {}
  };

  /// A unit of work, as the roles that compute see it.
  struct Work : Placement {
    [[nodiscard]] TCGEN05_DEVICE int first_token(int tile) const {
      return first_row + tile * Config::kTileRows;
    }

    /// Whether a stage that ends with this row can be stored as one box.
    [[nodiscard]] TCGEN05_DEVICE bool may_stage(const Parameters& /*in*/, int /*tile*/,
                                                int /*last_row*/) const {
      return true;
    }
    /// A row's place in the maps of q and out.
    [[nodiscard]] TCGEN05_DEVICE tcgen05::Coordinates<4> origin(const Parameters& /*in*/, int tile,
                                                                int row) const {
      return {{first_column(), first_token(tile) + row, head, batch}};
    }

    [[nodiscard]] TCGEN05_DEVICE ScoreTile score_tile(const Parameters& in, int tile,
                                                      int block) const {
      return {.band = in.problem.band,
              .first_token = first_token(tile),
              .last_token = first_token(tile) + Config::kTileRows - 1,
              .first_key = block * Config::kKeyTile,
              .keys = Config::kKeyTile};
    }

    [[nodiscard]] TCGEN05_DEVICE Query query(const Parameters& in, int tile, int row) const {
      const int token = first_token(tile) + row;
      return {.token = token, .head = head, .exists = token < in.problem.queries};
    }

    /// Whether rows that do not exist may hold anything but zeros.
    static constexpr bool kHasStrayRows = false;

    [[nodiscard]] TCGEN05_DEVICE bool is_split() const { return false; }
    [[nodiscard]] TCGEN05_DEVICE bool writes_fp32(const Parameters& in) const {
      return in.problem.out_is_fp32;
    }

    /// The column counts within the slice of V.
    template <class Element>
    [[nodiscard]] TCGEN05_DEVICE OutputRow<Element> output(const Parameters& in, Query row,
                                                           int column) const {
      return output_row<Element>(in.problem, batch, row, first_column() + column);
    }

    TCGEN05_DEVICE void store_total(const Parameters& in, Query row,
                                    const RowResult& result) const {
      if (first_column() == 0) store_lse(in.problem, batch, row, result.lse);
    }
  };

  /// Walks through this CTA's share of the work, which is never empty.
  class Cursor {
   public:
    TCGEN05_DEVICE Cursor(const Parameters& in, Board& /*board*/)
        : in_(in), place_{.seat = static_cast<int>(blockIdx.x / Config::kCtas)} {}

    [[nodiscard]] TCGEN05_DEVICE bool valid() const { return in_.schedule.has(place_); }
    TCGEN05_DEVICE Work operator*() const {
      return {in_.schedule.template placement<Config::kTiling>(place_, in_.problem)};
    }
    TCGEN05_DEVICE void operator++() { in_.schedule.advance(place_); }

   private:
    const Parameters& in_;
    Schedule::Place place_;
  };

  /// Comes before the roles. Called by the whole CTA.
  TCGEN05_DEVICE static void begin(const Parameters& /*in*/, Board& /*board*/) {}

  /// Comes after the CTA's last result. Called by `warps` whole warps, which wrote the results or
  /// have waited for those that did.
  TCGEN05_DEVICE static void conclude(const Parameters& /*in*/, Board& /*board*/, int /*warp*/,
                                      int /*warps*/) {}
  static constexpr bool kConcludes = false;

  static constexpr int kLoaderRegisters = 24;

  /// The loading roles, which `warp` 0, 1 and 2 of a warpgroup take. Called by whole warps.
  TCGEN05_DEVICE static void load_operands(int warp, const Parameters& in, Board& board,
                                           OperandTiles<Config>& tiles,
                                           OperandRings<Config>& rings) {
    if (!tcgen05::elect_one()) return;
    tcgen05::prefetch_tensormap(warp == 0 ? in.q : warp == 1 ? in.k : in.v);
    follow_previous_kernel();
    if (warp == 0) {
      tcgen05::RingCursor<Config::kQStages> at;
      for (Cursor cursor(in, board); cursor.valid(); ++cursor, ++at) {
        const Work work = *cursor;
        load_query_tiles(tiles, rings, at, in.q, sizeof tiles.q[0][0],
                         [&](int tile) { return work.origin(in, tile, 0); });
      }
    } else if (warp == 1) {
      stream_blocks(Cursor(in, board), in.k, tiles.k, rings.k);
    } else if (warp == 2) {
      stream_blocks(Cursor(in, board), in.v, tiles.v, rings.v);
    }
  }

  static Status launch(void (*kernel)(Parameters), int shared_bytes, const Call& call) {
    Parameters in;
    in.problem = call.problem;
    in.schedule.plan(call.problem, Config::kTiling, most(call.device.sms / Config::kCtas, 1));

    Status status =
        first_failure({encode_map(Config::kQ, call.arguments.q, Config::kTileRows, in.q),
                       encode_map(Config::kK, call.arguments.k, Config::kKeyTile, in.k),
                       encode_map(Config::kV, call.arguments.v, Config::kKeyTile, in.v),
                       encode_output(call, in.out)});
    if (!status.ok()) return status;
    return detail::launch(kernel,
                          {.ctas = in.schedule.ctas() * Config::kCtas,
                           .threads = Config::kThreads,
                           .shared_bytes = shared_bytes,
                           .cluster = Config::kCtas},
                          in, call.stream);
  }

 private:
  static Status encode_output(const Call& call, CUtensorMap& map) {
    if constexpr (Config::kStagedColumns > 0) {
      constexpr layout::SmemLayout kStage = Config::stage_layout();
      if (!call.problem.out_is_fp32)
        return encode_map(kStage, call.arguments.out, kStage.rows, map);
    }
    return {};
  }

  // Keys beyond the last read as zeros, so their weight of 0 meets no NaN.
  template <class Tile>
  TCGEN05_DEVICE static void stream_blocks(Cursor cursor, const CUtensorMap& map, Tile* tiles,
                                           tcgen05::Ring<Config::kKvStages>& ring) {
    for (tcgen05::RingCursor<Config::kKvStages> at; cursor.valid(); ++cursor) {
      const Work work = *cursor;
      for (int block = work.last_block; block >= work.first_block; --block, ++at) {
        ring.wait_empty(at);
        load(tiles[at.stage()], map, ring.full(at),
             tcgen05::Coordinates{first_column(), block * Config::kKeyTile, work.kv_head,
                                  work.batch});
        ring.full(at).arrive_expect(sizeof(Tile));
      }
    }
  }
};

}  // namespace fmha::detail
