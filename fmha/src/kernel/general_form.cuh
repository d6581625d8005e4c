#pragma once

#include <tcgen05/fence.cuh>

#include "epilogue/combine_splits.cuh"
#include "load/paged_kv.cuh"
#include "problem/config.cuh"
#include "problem/launch.cuh"
#include "schedule/grid_sync.cuh"
#include "schedule/planner.cuh"
#include "softmax/online_softmax.cuh"

// The form for lengths on the device, pages, packed heads and splits; dense_form.cuh explains the
// members. The warp that loads Q finds each unit, and posts it in shared memory for the other
// roles.
namespace fmha::detail {

struct GeneralParameters {
  CUtensorMap q;
  CUtensorMap out;  // If `stages_output`.
  BlockLoader kv;
  Problem problem;
  Batch batch;
  bool stages_output;
};

template <class Config>
struct GeneralForm {
  using Parameters = GeneralParameters;
  static constexpr int kPosted = 4;

  struct Board {
    Unit units[kPosted];
    tcgen05::Ring<kPosted> ring;
    /// K's loader nears the end of a unit. To take the next no sooner keeps the CTAs even.
    tcgen05::Mbarrier next_is_due;
    Planner<Config::kThreads> planner;
    Seat seat;

    /// `readers` counts the Cursors of the roles that compute, over all threads.
    TCGEN05_DEVICE void init(int readers) {
      ring.init(1, readers + 2 * tcgen05::kWarpThreads);
      next_is_due.init(1);
    }
  };

  struct Work {
    const Unit* unit;
    int first_block;
    int last_block;

    [[nodiscard]] TCGEN05_DEVICE ScoreTile score_tile(const Parameters& in, int tile,
                                                      int block) const {
      return {
          .band = unit->band,
          .first_token = unit->first_token[tile],
          .last_token = least(unit->first_token[tile] + in.batch.packing.tokens, unit->queries) - 1,
          .first_key = block * Config::kKeyTile,
          .keys = Config::kKeyTile};
    }

    [[nodiscard]] TCGEN05_DEVICE Query query(const Parameters& in, int tile, int row) const {
      const Packing& packing = in.batch.packing;
      const auto [step, place] = packing.heads.divide(row);
      const int token = unit->first_token[tile] + step;
      const int member = unit->first_member[tile] + place;
      return {.token = token,
              .head = unit->kv_head * packing.group + least(member, packing.group - 1),
              .exists = step < packing.tokens && token < unit->queries && member < packing.group};
    }

    static constexpr bool kHasStrayRows = true;

    [[nodiscard]] TCGEN05_DEVICE bool is_split() const { return unit->splits > 1; }
    [[nodiscard]] TCGEN05_DEVICE bool writes_fp32(const Parameters& in) const {
      return in.problem.out_is_fp32 || is_split();
    }

    /// A box that ran past its sequence or its group would overwrite a neighbour.
    [[nodiscard]] TCGEN05_DEVICE bool may_stage(const Parameters& in, int tile,
                                                int last_row) const {
      return in.stages_output && query(in, tile, last_row).exists;
    }
    [[nodiscard]] TCGEN05_DEVICE tcgen05::Coordinates<4> origin(const Parameters& in, int tile,
                                                                int row) const {
      const Query first = in_tensor(query(in, tile, row));
      return {{unit->first_value, first.head, first.token, unit->batch}};
    }

    template <class Element>
    [[nodiscard]] TCGEN05_DEVICE OutputRow<Element> output(const Parameters& in, Query row,
                                                           int column) const {
      column += unit->first_value;
      OutputRow<Element> out = output_row<Element>(in.problem, unit->batch, in_tensor(row), column);
      if constexpr (std::is_same_v<Element, float>) {
        if (is_split())
          out.start = in.batch.part_outputs + part_of(in, row) * in.problem.value_dim + column;
      }
      return out;
    }

    TCGEN05_DEVICE void store_total(const Parameters& in, Query row,
                                    const RowResult& result) const {
      if (!row.exists || unit->first_value != 0) return;
      if (is_split()) {
        in.batch.part_totals[part_of(in, row)] = {.anchor = result.anchor, .rest = result.lse};
      } else {
        store_lse(in.problem, unit->batch, in_tensor(row), result.lse);
      }
    }

   private:
    [[nodiscard]] TCGEN05_DEVICE Query in_tensor(Query row) const {
      return {.token = unit->first_query + row.token, .head = row.head, .exists = row.exists};
    }
    [[nodiscard]] TCGEN05_DEVICE std::int64_t part_of(const Parameters& in, Query row) const {
      return unit->first_part +
             (std::int64_t{row.token} * in.problem.heads + row.head) * unit->splits;
    }
  };

  /// The Work before the current one stays valid too. A CTA may have none at all.
  class Cursor {
   public:
    TCGEN05_DEVICE Cursor(const Parameters& /*in*/, Board& board) : board_(board) {
      board_.ring.wait_full(at_);
    }

    [[nodiscard]] TCGEN05_DEVICE bool valid() const {
      return board_.units[at_.stage()].queries > 0;
    }
    TCGEN05_DEVICE Work operator*() const {
      const Unit& unit = board_.units[at_.stage()];
      return {.unit = &unit, .first_block = unit.first_block, .last_block = unit.last_block};
    }
    TCGEN05_DEVICE void operator++() {
      board_.ring.empty(previous_).arrive_if(has_previous_);
      has_previous_ = true;
      previous_ = at_;
      board_.ring.wait_full(++at_);
    }

   private:
    Board& board_;
    tcgen05::RingCursor<kPosted> at_;
    tcgen05::RingCursor<kPosted> previous_;
    bool has_previous_ = false;
  };

  TCGEN05_DEVICE static void begin(const Parameters& in, Board& board) {
    if (in.batch.planned == nullptr) return;
    follow_previous_kernel();
    const Delegate delegate(*in.batch.meeting);
    const bool opens = __syncthreads_or(threadIdx.x == 0 && delegate.claim() ? 1 : 0) != 0;
    if (opens) board.planner.plan(in.batch, in.problem);
    if (threadIdx.x == 0) delegate.enter(opens);
    __syncthreads();
  }

  TCGEN05_DEVICE static void conclude(const Parameters& in, Board& board, int warp, int warps) {
    const Batch& batch = in.batch;
    if (batch.most_parts == 0 ||
        (batch.planned != nullptr && batch.planned[batch.last_entry()].first_row == 0))
      return;
    tcgen05::bar_sync(kConclusionBarrier, warps * tcgen05::kWarpThreads);
    if (warp == 0 && tcgen05::lane_index() == 0) board.seat = Delegate(*batch.meeting).finish();
    __syncwarp();
    tcgen05::bar_sync(kConclusionBarrier, warps * tcgen05::kWarpThreads);
    if (const Seat seat = board.seat; seat.count > 0)
      join_splits<typename Config::Element>(batch, in.problem, warp * seat.count + seat.index,
                                            warps * seat.count);
  }
  static constexpr bool kConcludes = true;

  static constexpr int kLoaderRegisters = 40;

  TCGEN05_DEVICE static void load_operands(int warp, const Parameters& in, Board& board,
                                           OperandTiles<Config>& tiles,
                                           OperandRings<Config>& rings) {
    if (warp == 0) {
      post_units(in, board, tiles, rings);
    } else if (warp == 1) {
      stream_blocks<true>(in, board, tiles.k, rings.k);
    } else if (warp == 2) {
      stream_blocks<false>(in, board, tiles.v, rings.v);
    }
  }

  static Status launch(void (*kernel)(Parameters), int shared_bytes, const Call& call) {
    Parameters in;
    in.problem = call.problem;
    in.batch = call.batch;
    const Packing& packing = call.batch.packing;
    Status status =
        first_failure({encode_packed_map(Config::kQ, call.arguments.q, packing.heads.value(),
                                         packing.tokens, in.q),
                       in.kv.prepare(call, Config::kK, Config::kV), encode_output(call, in)});
    if (!status.ok()) return status;
    return detail::launch(kernel,
                          {.ctas = least(call.batch.most_units, call.device.sms),
                           .threads = Config::kThreads,
                           .shared_bytes = shared_bytes},
                          in, call.stream);
  }

 private:
  // A stage's rows must be a box: some heads of one token, or all heads of some tokens.
  static Status encode_output(const Call& call, Parameters& in) {
    in.stages_output = false;
    if constexpr (Config::kStagedColumns > 0) {
      constexpr layout::SmemLayout kStage = Config::stage_layout();
      const int heads = call.batch.packing.heads.value();
      const int in_box = least(heads, kStage.rows);
      in.stages_output =
          !call.problem.out_is_fp32 && heads % in_box == 0 && kStage.rows % in_box == 0;
      if (in.stages_output)
        return encode_packed_map(kStage, call.arguments.out, in_box, kStage.rows / in_box, in.out);
    }
    return {};
  }

  // In a uniform batch, CTAs take units left to right and then right to left.
  TCGEN05_DEVICE static int take_unit(const Batch& batch, unsigned round) {
    if (round == 0 || batch.planned == nullptr)
      return static_cast<int>(round * gridDim.x +
                              (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x));
    const int taken = tcgen05::lane_index() == 0 ? atomicAdd(&batch.meeting->units_taken, 1) : 0;
    return static_cast<int>(gridDim.x) + __shfl_sync(~0U, taken, 0);
  }

  // No box reaches these rows, but the MMAs read them.
  TCGEN05_DEVICE static void clear_spare_rows(OperandTiles<Config>& tiles, int rows) {
    constexpr int kPiecesPerRow =
        Config::kQ.panel_width() * sizeof(typename Config::Element) / sizeof(uint4);
    constexpr int kPiecesPerPanel = Config::kTileRows * kPiecesPerRow;
    constexpr int kPieces = sizeof tiles.q / sizeof(uint4);
    for (int i = rows * kPiecesPerRow + tcgen05::lane_index(); i < kPiecesPerPanel;
         i += tcgen05::kWarpThreads) {
      for (int piece = i; piece < kPieces; piece += kPiecesPerPanel)
        reinterpret_cast<uint4*>(&tiles.q)[piece] = {};
    }
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

  TCGEN05_DEVICE static void post_units(const Parameters& in, Board& board,
                                        OperandTiles<Config>& tiles, OperandRings<Config>& rings) {
    const Packing& packing = in.batch.packing;
    const int rows = packing.heads.value() * packing.tokens;
    clear_spare_rows(tiles, rows);
    tcgen05::prefetch_tensormap(in.q);
    follow_previous_kernel();
    tcgen05::RingCursor<kPosted> at;
    tcgen05::RingCursor<Config::kQStages> q_at;
    for (unsigned round = 0;; ++round, ++at, ++q_at) {
      const int index = take_unit(in.batch, round);
      const Found found = find_sequence<&Sequence::first_unit>(in.batch, index);
      const bool is_end = found.sequence.queries == 0;
      if (tcgen05::lane_index() == 0) {
        Unit& unit = board.units[at.stage()];
        board.ring.wait_empty(at);
        unit = is_end ? Unit{} : make_unit<Config::kTiling>(in.batch, in.problem, found, index);
        board.ring.full(at).arrive();
        if (!is_end) {
          load_query_tiles(tiles, rings, q_at, in.q,
                           rows * (sizeof tiles.q[0][0] / Config::kTileRows), [&](int tile) {
                             return tcgen05::Coordinates{
                                 0, unit.kv_head * packing.group + unit.first_member[tile],
                                 unit.first_query + unit.first_token[tile], unit.batch};
                           });
          // A uniform batch needs no plan, so its first loads need not wait for the meeting.
          if (round == 0 && in.batch.planned == nullptr && in.batch.meeting != nullptr) {
            const Delegate delegate(*in.batch.meeting);
            delegate.enter(delegate.claim());
          }
          board.next_is_due.wait(round % 2);
        }
      }
      __syncwarp();
      if (is_end) return;
    }
  }

  template <bool kAsksForNext, class Tile>
  TCGEN05_DEVICE static void stream_blocks(const Parameters& in, Board& board, Tile* tiles,
                                           tcgen05::Ring<Config::kKvStages>& ring) {
    constexpr int kBlocksOfNotice = 3;
    tcgen05::RingCursor<Config::kKvStages> at;
    for (Cursor cursor(in, board); cursor.valid(); ++cursor) {
      const Work work = *cursor;
      const int notice = least(work.first_block + kBlocksOfNotice, work.last_block);
      for (int block = work.last_block; block >= work.first_block; --block, ++at) {
        if constexpr (kAsksForNext)
          board.next_is_due.arrive_if(block == notice && tcgen05::lane_index() == 0);
        in.kv.load(tiles[at.stage()], in.batch.given, *work.unit, block, ring.full(at),
                   [&] { ring.wait_empty(at); });
      }
    }
  }
};

}  // namespace fmha::detail
