#include "backward/plan.hpp"

#include <algorithm>
#include <cmath>
#include <cuda/cmath>
#include <memory>
#include <numbers>

namespace fmha::detail::backward {
namespace {

// tiles.cuh says why a packed batch has this many.
double count_tiles(const Shape& shape, bool is_packed, std::int64_t sequences) {
  return static_cast<double>(is_packed ? shape.seq / kTileRows + sequences + 2
                                       : shape.batch * cuda::ceil_div(shape.seq, kTileRows));
}

void describe_scores(const Arguments& arguments, const Dropout& dropout, Problem& problem) {
  const double scale =
      arguments.scale.value_or(1 / std::sqrt(static_cast<double>(arguments.q.shape.dim)));
  problem.scale = static_cast<float>(scale);
  problem.log2_scale = static_cast<float>(scale * std::numbers::log2e);
  problem.cap = arguments.softcap.value_or(0);
  problem.inverse_cap = 1 / arguments.softcap.value_or(1);
  if (dropout.probability > 0) {
    problem.seed = dropout.seed;
    problem.drop_below = static_cast<std::uint32_t>(
        std::min<double>(std::ldexp(dropout.probability, 32), UINT32_MAX));
    problem.keep_scale = dropout.probability < 1 ? 1 / (1 - dropout.probability) : 0;
  }
  const MaskArrays& masks = problem.masks;
  problem.has_block_mask = arguments.masks.blocks.states.data != nullptr;
  problem.has_features_everywhere = arguments.softcap || problem.seed != nullptr ||
                                    masks.slopes.is_given() || masks.tree.is_given() ||
                                    (masks.bias.is_given() && !masks.blocks.is_given());
}

// Few tiles of keys, as with one KV head, would leave SMs idle. Their queries are then split.
int choose_key_splits(const Call& call, const Problem& problem) {
  constexpr int kFewestBlocks = 16;  // Fewer would not pay for writing and adding a part.
  constexpr int kMaxKeySplits = 32;
  // Causal tiles differ in length, and the longest should not outlast all the others.
  const int waves = problem.mask.right == MaskRule::kUnlimited ? 1 : 2;
  const std::int64_t tiles = std::int64_t{problem.keys.tile_count} * problem.keys.heads;
  if (tiles == 0 || call.arguments.batch_invariant) return 1;
  const std::int64_t blocks = std::int64_t{problem.queries.tile_count} * kTileBlocks *
                              problem.group() / std::max(problem.sequences, 1);
  const std::int64_t wanted = (std::int64_t{waves} * call.device.sms + tiles / 8) / tiles;
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min(wanted, blocks / kFewestBlocks), 1, kMaxKeySplits));
}

Target target_of(const Output& gradient, int splits, WorkspaceArena& workspace) {
  if (splits == 1) return {.tensor = gradient, .split_stride = 0};
  const Shape& shape = gradient.shape;
  const std::int64_t elements = shape.batch * shape.seq * shape.heads * shape.dim;
  return {.tensor = bshd(workspace.take<float>(splits * elements), shape),
          .split_stride = elements};
}

void share_workspace(Problem& problem, WorkspaceArena& workspace) {
  const std::size_t query_tiles = std::int64_t{problem.queries.tile_count} * problem.queries.heads;
  const std::size_t key_tiles = std::int64_t{problem.keys.tile_count} * problem.keys.heads;
  problem.control = workspace.take<Control>(1);
  problem.queries.tiles = workspace.take<Tile>(problem.queries.tile_count);
  problem.keys.tiles = workspace.take<Tile>(problem.keys.tile_count);
  problem.terms = workspace.take<RowTerms>(query_tiles * kTileBlocks);
  problem.extras = workspace.take<RowExtras>(query_tiles * kTileBlocks);
  problem.summaries = workspace.take<BlockSummary>(query_tiles * kTileBlocks);
  problem.keys_need_scrubbing = workspace.take<bool>(key_tiles * kTileBlocks);
  problem.key_sums =
      workspace.take<float>(key_tiles * kTileBlocks * (problem.width + kKeySumExtra));
}

// With few keys, the round trip of dQ in fp32 costs more than computing S and dP again. A mask that
// skips blocks would leave gaps in the order of dQ's shares. And the pass has only the rounded dS
// by rows.
bool gains_by_fusing(const Call& call, const Problem& problem) {
  constexpr int kFewestKeys = 257;
  const Shape& k = call.arguments.k.shape;
  const bool is_long = k.batch * k.seq >= std::int64_t{kFewestKeys} * problem.sequences;
  return call.device.is_hopper() && problem.width < kMaxWidth && is_long &&
         !is_empty(call.arguments.q.shape) && !call.arguments.batch_invariant &&
         !problem.has_features_everywhere && !problem.masks.blocks.is_given() &&
         !problem.needs_exact_delta;
}

void reserve_for_gradients(Problem& problem, bool is_fused, WorkspaceArena& workspace) {
  const auto reserve_list = [&](Launch launch, const Side& side) {
    const std::size_t tiles = std::int64_t{side.tile_count} * side.heads;
    problem.lists[static_cast<int>(launch)] = {workspace.take<int>(tiles),
                                               workspace.take<int>(tiles)};
  };
  reserve_list(Launch::queries_again, problem.queries);
  if (!is_fused) return;
  reserve_list(Launch::queries, problem.queries);
  reserve_list(Launch::keys, problem.keys);
  const std::size_t blocks =
      std::int64_t{problem.queries.tile_count} * problem.queries.heads * kTileBlocks;
  problem.dq_turns = workspace.take<int>(blocks);
  // Reductions are fastest on whole lines of L2.
  constexpr std::size_t kLine = 128;
  const std::size_t bytes =
      blocks * (problem.width == 64 ? sizeof(DqSums<64>) : sizeof(DqSums<128>));
  std::size_t room = bytes + kLine;
  problem.dq_sums = workspace.take<std::byte>(room);
  std::align(kLine, bytes, problem.dq_sums, room);
}

}  // namespace

Plan make_plan(const Call& call, const Gradients* gradients, const Dropout& dropout) {
  const Arguments& arguments = call.arguments;
  const Sequences& given = arguments.sequences;
  const Shape& q = arguments.q.shape;
  const Shape& k = arguments.k.shape;
  const std::int64_t sequences = given.query_offsets != nullptr ? given.count : q.batch;
  const double query_tiles = count_tiles(q, given.query_offsets != nullptr, sequences);
  const double key_tiles = count_tiles(k, given.key_offsets != nullptr, sequences);
  const Shape dbias = gradients != nullptr ? gradients->dbias.shape : Shape{};
  const double bias_blocks = static_cast<double>(dbias.heads) * static_cast<double>(dbias.dim) /
                             kBlockRows *
                             (dbias.seq == 1 ? static_cast<double>(dbias.batch) : query_tiles);
  Plan plan{};
  if (std::max({query_tiles * static_cast<double>(std::max<std::int64_t>(q.heads, 1)),
                key_tiles * static_cast<double>(std::max<std::int64_t>(k.heads, 1)), bias_blocks}) >
      kMaxCount / 16) {
    plan.status = {Status::Code::unsupported, "the batch has more than 2^26 tiles; divide it"};
    return plan;
  }

  const auto side = [](const Shape& shape, const std::int32_t* offsets, double tiles) {
    return Side{.offsets = offsets,
                .tokens = static_cast<int>(shape.seq),
                .heads = static_cast<int>(shape.heads),
                .tile_count = static_cast<int>(tiles),
                .tiles = nullptr};
  };
  Problem& problem = plan.problem;
  problem.queries = side(q, given.query_offsets, query_tiles);
  problem.keys = side(k, given.key_offsets, key_tiles);
  problem.k = arguments.k;
  problem.sequences = static_cast<int>(sequences);
  problem.key_lengths = given.key_lengths;
  problem.faults = given.faults;
  const auto dim = static_cast<unsigned>(std::max(q.dim, arguments.v.shape.dim));
  problem.width = static_cast<int>(std::max(std::bit_ceil(dim), 64U));
  problem.mask = call.problem.mask;
  problem.masks = make_mask_arrays(arguments.masks);

  WorkspaceArena workspace(arguments.workspace.data);
  share_workspace(problem, workspace);
  if (!is_empty(q)) {
    Tiling tiling{};
    tiling.keys = kTileRows;
    plan.bias_blocks.plan(call, tiling, workspace, problem.masks);
  }
  describe_scores(arguments, dropout, problem);
  if (gradients != nullptr) {
    problem.dlse = gradients->dlse;
    problem.are_keys_partial = gradients->are_keys_partial;
    problem.needs_exact_delta = gradients->dsinks != nullptr;
    plan.is_fused = gains_by_fusing(call, problem);
    reserve_for_gradients(problem, plan.is_fused, workspace);
    plan.key_splits = choose_key_splits(call, problem);
    plan.dk = target_of(gradients->dk, plan.key_splits, workspace);
    plan.dv = target_of(gradients->dv, plan.key_splits, workspace);
  }
  plan.workspace_bytes = workspace.used();
  return plan;
}

TileOrder tile_order(const Problem& problem, Pass pass, int sms) {
  constexpr int kSectionBytes = 24 << 20;
  const bool by_keys = is_by_keys(pass);
  const Side& stationary = by_keys ? problem.keys : problem.queries;
  const Side& streamed = by_keys ? problem.queries : problem.keys;
  const int entries = stationary.offsets != nullptr ? 1 : problem.sequences;
  const int streams = entries * stationary.heads;
  const double tokens = 1.0 * streamed.tile_count * kTileRows / std::max(problem.sequences, 1);
  // Two operands of 16 bits, and as much again for dQ or for the stationary side.
  const double bytes = 8 * tokens * problem.width / (by_keys ? 1 : problem.group());
  const int tiles = stationary.tile_count / entries;
  const bool is_causal = problem.mask.right != MaskRule::kUnlimited;
  // Under GQA, a section needs a few waves for its longest causal tiles not to outlast the rest.
  // Eight CTAs that share a stream still spare DRAM.
  const bool has_long_tiles = by_keys && is_causal && problem.group() > 1;
  const double fewest = has_long_tiles ? std::min(4.0 * sms / tiles, sms / 8.0) : 1;
  const auto section = static_cast<int>(
      std::clamp<double>(std::max(kSectionBytes / std::max(bytes, 1.0), fewest), 1, streams));
  // Under GQA a tile has too many steps for the waits to show, and must not start late.
  const bool reverses = pass == Pass::fused && problem.group() == 1 && is_causal;
  return {.stream_tiles = tiles,
          .section_streams = section,
          .odd_streams = streams % section,
          .first_tail_tile = reverses ? std::max(tiles - 2 * sms / section - 1, 0) : -1};
}

}  // namespace fmha::detail::backward
