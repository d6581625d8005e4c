#pragma once

#include <cuda/cmath>

#include <tcgen05/fence.cuh>

#include "epilogue/output.cuh"
#include "load/tensor_maps.hpp"
#include "problem/launch.cuh"
#include "sm90/config.cuh"
#include "sm90/warp_decode_join.cuh"
#include "sm90/warp_decode_plan.hpp"
#include "softmax/mask.cuh"
#include "softmax/online_softmax.cuh"

// Decoding where latency counts for more than bandwidth: few keys, or few sequences.
//
// A cluster takes up to 16 rows of one KV head, and deals their key blocks out to its warps. A warp
// works alone: it loads its own blocks, and multiplies by mma.sync. So there is no producer to
// start and no grid to wait for, and several CTAs share an SM and hide each other's starts and
// ends.
//
//   each warp     K, V by TMA -> S = Q K^T -> softmax -> O += P V -> a partial result
//   each CTA      joins its warps' partial results, in shared memory
//   the cluster   shares out the columns, and joins its CTAs' by st.async -> out
namespace fmha::detail::sm90 {

template <class Types, int kDim>
class WarpDecode {
  using Element = typename Types::Element;
  using Plan = WarpDecodePlan;
  using ScoreFragment = Fragment<Plan::kKeys>;
  static constexpr int kSlice = Plan::value_slice(kDim);
  using QueryFragment = Fragment<kDim>;
  using OutputFragment = Fragment<kSlice>;
  using Softmax = OnlineSoftmax<Types, ScoreFragment, 0>;
  static constexpr auto kK = layout::smem_tile<Element>(Plan::kKeys, kDim, layout::Major::k);
  static constexpr auto kV = layout::smem_tile<Element>(kSlice, Plan::kKeys, layout::Major::mn);
  static constexpr int kMaxWarps = Plan::most_warps(kDim);
  static constexpr int kRowPieces = kSlice / 4;

 public:
  /// Each row is normalised over its own keys.
  struct Partial {
    alignas(16) float values[Plan::kRows][kSlice];

    /// The swizzle keeps the rows that a warp stores at once in different banks.
    TCGEN05_DEVICE float& at(int row, int column) { return values[row][column ^ row % 4 * 8]; }
  };

  /// Each warp's own. Once it is done, K's tile holds its partial result.
  struct Tiles {
    union {
      layout::SmemTile<Element, kK> k;
      Partial partial;
    };
    layout::SmemTile<Element, kV> v;
  };

  /// A launch has room for only the tiles that its warps use, and then for its inbox.
  struct Storage {
    tcgen05::Mbarrier k_loaded[kMaxWarps];
    tcgen05::Mbarrier v_loaded[kMaxWarps];
    tcgen05::Mbarrier inbox_filled;
    Lse lses[kMaxWarps][Plan::kRows];
    Tiles tiles[kMaxWarps];
  };
  static constexpr std::size_t kMostSharedBytes =
      sizeof(Storage) + sizeof(Piece) * (Plan::kRows * kRowPieces + Plan::kMaxSplits);

  struct Params {
    CUtensorMap k;
    CUtensorMap v;
    Input q;
    Problem problem;
    Plan plan;

    Status prepare(const Call& call) {
      q = call.arguments.q;
      problem = call.problem;
      return first_failure({encode_kv_map(kK, call.arguments.k, Plan::kKeys, k),
                            encode_kv_map(kV, call.arguments.v, Plan::kKeys, v)});
    }
    [[nodiscard]] std::size_t shared_bytes() const {
      const int splits = plan.splits.value();
      return sizeof(Storage) - sizeof(Tiles) * (kMaxWarps - plan.warps()) +
             (splits == 1 ? 0 : sizeof(Piece) * splits * plan.share.value());
    }
  };

  TCGEN05_DEVICE WarpDecode(const Params& params, Storage& storage)
      : params_(params), storage_(storage), work_(params.problem, params.plan) {}

  TCGEN05_DEVICE void run() {
    const Plan& plan = params_.plan;
    const int splits = plan.splits.value();
    const int pieces =
        kRowPieces *
        min(params_.problem.queries * plan.group.value() - work_.first_row, plan.tile_rows);
    const PieceExchange exchange(reinterpret_cast<Piece*>(storage_.tiles + plan.warps()),
                                 storage_.inbox_filled, plan.share, pieces);
    if (splits > 1) exchange.open();
    attend();
    if (splits > 1) PieceExchange::wait_for_others();
    __syncthreads();
#pragma unroll 1
    for (int index = thread(); index < pieces; index += threads()) {
      const Piece piece = join_warps(index);
      splits == 1 ? write(index, piece) : exchange.send(index, piece);
    }
    if (splits == 1) return;

#pragma unroll 1
    for (int place = thread(); place < exchange.count(); place += threads()) {
      exchange.wait_for_pieces();
      write(exchange.first() + place, join_few_or_many<Plan::kPortableSplits, Plan::kMaxSplits>(
                                          splits, params_.problem.scoring.scale, [&](int rank) {
                                            return exchange.received(place, rank);
                                          }));
    }
  }

 private:
  /// The cluster's rows, with what the softmax and its masks ask of a work tile.
  struct Work {
    static constexpr bool kTakesMaskArrays = false;

    TCGEN05_DEVICE Work(const Problem& problem, const Plan& plan) : problem(problem), plan(plan) {
      const auto [cluster, rank] = plan.splits.divide(static_cast<int>(blockIdx.x));
      const auto [rows, slice] = plan.slices.divide(cluster);
      const auto [rest, row_tile] = plan.row_tiles.divide(rows);
      const auto [entry, set] = plan.head_sets.divide(rest);
      const auto [head, warp] = plan.head_warps.divide(tcgen05::warp_index());
      batch = entry;
      kv_head = set * plan.heads + head;
      first_warp = tcgen05::warp_index() - warp;
      first_row = row_tile * plan.tile_rows;
      first_column = slice * kSlice;
      split = rank;
    }

    [[nodiscard]] TCGEN05_DEVICE QueryRow row(int index) const {
      const auto [token, head] = plan.group.divide(first_row + index);
      return {.token = min(token, problem.queries - 1),
              .head = kv_head * plan.group.value() + head,
              .exists = token < problem.queries && index < plan.tile_rows};
    }
    [[nodiscard]] TCGEN05_DEVICE int parts() const {
      return plan.splits.value() * plan.head_warps.value();
    }
    [[nodiscard]] TCGEN05_DEVICE MaskBounds bounds() const { return problem.bounds; }
    [[nodiscard]] TCGEN05_DEVICE int key_block(int block) const { return block; }
    [[nodiscard]] TCGEN05_DEVICE int first_token(int /*tile*/) const { return row(0).token; }
    [[nodiscard]] TCGEN05_DEVICE int last_token(int /*tile*/) const {
      return row(plan.tile_rows - 1).token;
    }
    [[nodiscard]] TCGEN05_DEVICE bool is_split() const { return true; }
    [[nodiscard]] TCGEN05_DEVICE bool should_have_keys(int token) const {
      return bounds().sees_keys(token);
    }

    const Problem& problem;
    const Plan& plan;
    int batch;
    int kv_head;
    int first_row;     // Among the KV head's, which count heads fastest.
    int first_column;  // Of V.
    int split;
    int first_warp;  // Of those that share the KV head.
  };

  // Among the CTA's that share a KV head.
  [[nodiscard]] TCGEN05_DEVICE int threads() const {
    return params_.plan.head_warps.value() * tcgen05::kWarpThreads;
  }
  [[nodiscard]] TCGEN05_DEVICE int thread() const {
    return static_cast<int>(threadIdx.x) - work_.first_warp * tcgen05::kWarpThreads;
  }
  TCGEN05_DEVICE static int row_of(int slot) { return ScoreFragment::row(slot) % Plan::kRows; }

  // D += A B, where `b` holds a row for each of D's columns.
  template <int kSums, int kWords>
  TCGEN05_DEVICE static void multiply(float (&d)[kSums], const std::uint32_t (&a)[kWords],
                                      const auto& b) {
#pragma unroll
    for (int word = 0; word < kWords; word += wgmma::kOperandWords) {
#pragma unroll
      for (int sum = 0; sum < kSums; sum += 8) {
        std::uint32_t words[4];
        layout::load_fragment(words, b, 2 * sum, 4 * word);
        wgmma::warp_mma<Element>(&d[sum], &a[word], words[0], words[2]);
        wgmma::warp_mma<Element>(&d[sum + 4], &a[word], words[1], words[3]);
      }
    }
  }

  // Called by the whole warp, once it has read all that the tile held.
  TCGEN05_DEVICE void load(auto& tile, const CUtensorMap& map, tcgen05::Mbarrier& loaded, int block,
                           int column = 0) const {
    if (block >= params_.plan.blocks) return;
    tcgen05::fence_proxy_async();
    __syncwarp();
    if (tcgen05::elect_one()) {
      loaded.arrive_expect(sizeof tile);
      layout::load(tile, map, loaded,
                   tcgen05::Coordinates{column, block * Plan::kKeys, work_.kv_head, work_.batch},
                   tcgen05::cache_policy<tcgen05::Eviction::first>());
    }
    __syncwarp();
  }

  TCGEN05_DEVICE void load_queries(std::uint32_t (&words)[kDim / 4]) const {
    const Input& q = params_.q;
#pragma unroll
    for (int i = 0; i < kDim / 4; ++i) {
      const QueryRow row = work_.row(row_of(QueryFragment::slot(2 * i)));
      const auto* start = static_cast<const Element*>(q.data) +
                          offset_of(q.strides, {work_.batch, row.token, row.head}) +
                          QueryFragment::first_column();
      const int column = QueryFragment::key(2 * i);
      const bool exists = row.exists && column < static_cast<int>(q.shape.dim);
      words[i] = exists ? *reinterpret_cast<const std::uint32_t*>(start + column) : 0;
    }
  }

  TCGEN05_DEVICE void attend() const {
    const Scoring& scoring = params_.problem.scoring;
    const int warp = tcgen05::warp_index();
    Tiles& tiles = storage_.tiles[warp];
    tcgen05::Mbarrier& k_loaded = storage_.k_loaded[warp];
    tcgen05::Mbarrier& v_loaded = storage_.v_loaded[warp];
    if (tcgen05::elect_one()) {
      tcgen05::prefetch_tensormap(params_.k);
      tcgen05::prefetch_tensormap(params_.v);
      k_loaded.init(1);
      v_loaded.init(1);
      tcgen05::fence_mbarrier_init();
    }
    Softmax softmax;
    float output[OutputFragment::kValues];
#pragma unroll
    for (int i = 0; i < OutputFragment::kValues; ++i) output[i] = 0;
    const int first_block = work_.split * params_.plan.head_warps.value() + warp - work_.first_warp;
    const int whole_keys = work_.bounds().last_key(work_.first_token(0)) + 1;
    const int first_whole_key = work_.bounds().first_key(work_.last_token(0));

    wait_for_previous_kernel();
    load(tiles.k, params_.k, k_loaded, first_block);
    load(tiles.v, params_.v, v_loaded, first_block, work_.first_column);
    std::uint32_t q[kDim / 4];
    load_queries(q);

    std::uint32_t phase = 0;
#pragma unroll 1
    for (int block = first_block; block < params_.plan.blocks; block += work_.parts(), phase ^= 1) {
      float scores[ScoreFragment::kValues] = {};
      k_loaded.wait(phase);
      multiply(scores, q, tiles.k);
      load(tiles.k, params_.k, k_loaded, block + work_.parts());

      if (block * Plan::kKeys < first_whole_key || (block + 1) * Plan::kKeys > whole_keys ||
          scoring.transform != Scoring::Transform::none) {
        prepare_scores<ScoreFragment, Plan::kKeys>(
            scores, scoring, work_, 0, block, 0, ScoreFragment::first_column(),
            [&](int slot) { return work_.row(row_of(slot)); });
      }
      typename Softmax::Factors factors;
      if (softmax.update_max(scores, scoring, factors)) {
#pragma unroll
        for (int i = 0; i < OutputFragment::kValues; ++i)
          output[i] *= factors[OutputFragment::slot(i)];
      }
      softmax.exponentiate(scores, scoring);
      std::uint32_t weights[ScoreFragment::kValues / 2];
#pragma unroll
      for (int i = 0; i < ScoreFragment::kValues / 2; ++i)
        weights[i] = layout::pack<Element>(scores[2 * i], scores[2 * i + 1]);

      v_loaded.wait(phase);
      multiply(output, weights, tiles.v);
      load(tiles.v, params_.v, v_loaded, block + work_.parts(), work_.first_column);
    }
    __syncwarp();
    write_partial(softmax, output);
  }

  TCGEN05_DEVICE void write_partial(const Softmax& softmax,
                                    const float (&output)[OutputFragment::kValues]) const {
    const int warp = tcgen05::warp_index();
#pragma unroll
    for (int slot = 0; slot < OutputFragment::kRows; ++slot) {
      const QueryRow row = work_.row(row_of(slot));
      const auto [multiplier, lse] = softmax.finish(slot, params_.problem, work_, row);
      if (!row.exists) continue;
      if (OutputFragment::first_column() == 0) storage_.lses[warp][row_of(slot)] = lse;
#pragma unroll
      for (int i = 2 * slot; i < OutputFragment::kValues; i += 4) {
        const int column = OutputFragment::first_column() + OutputFragment::key(i);
        reinterpret_cast<float2&>(storage_.tiles[warp].partial.at(row_of(slot), column)) = {
            output[i] * multiplier, output[i + 1] * multiplier};
      }
    }
    __syncwarp();
  }

  [[nodiscard]] TCGEN05_DEVICE Piece join_warps(int piece) const {
    const int row = piece / kRowPieces;
    const auto of_warp = [&](int i) {
      const int warp = work_.first_warp + i;
      const float& values = storage_.tiles[warp].partial.at(row, piece % kRowPieces * 4);
      return Piece{storage_.lses[warp][row], reinterpret_cast<const float4&>(values)};
    };
    return join_few_or_many<Plan::kFewWarps, Plan::kMaxHeadWarps>(
        params_.plan.head_warps.value(), params_.problem.scoring.scale, of_warp);
  }

  TCGEN05_DEVICE void write(int index, const Piece& piece) const {
    const int column = work_.first_column + index % kRowPieces * 4;
    const Problem& problem = params_.problem;
    const QueryRow row = work_.row(index / kRowPieces);
    const TensorRow place{.batch = work_.batch, .token = row.token, .head = row.head};
    const auto [anchor, rest] = piece.lse;
    const RowTotal total =
        row_total(problem.sinks, row.head, fmaf(anchor, problem.scoring.scale, rest),
                  work_.should_have_keys(row.token));
    if (column == 0) store_lse(problem, place, total.lse);
    if (column >= problem.value_dim) return;
    float factor = problem.unnormalized ? tcgen05::ex2_approx(rest * kLog2E) : total.share;
    factor = isnan(total.lse) ? NAN : (rest == -INFINITY ? 0 : factor);
    const float4 values{piece.values.x * factor, piece.values.y * factor, piece.values.z * factor,
                        piece.values.w * factor};
    const std::int64_t at = offset_of(problem.out_strides, place) + column;
    if (problem.out_is_fp32) {
      *reinterpret_cast<float4*>(static_cast<float*>(problem.out) + at) = values;
    } else {
      *reinterpret_cast<uint2*>(static_cast<Element*>(problem.out) + at) = {
          round_output<Element>(values.x, values.y), round_output<Element>(values.z, values.w)};
    }
  }

  const Params& params_;
  Storage& storage_;
  Work work_;
};

}  // namespace fmha::detail::sm90
