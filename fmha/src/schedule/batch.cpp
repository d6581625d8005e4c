#include "schedule/batch.hpp"

#include <algorithm>

namespace fmha::detail {
namespace {

// Two work tiles for each CTA even out sequences of differing lengths.
constexpr int kTargetWaves = 2;
constexpr int kMaxInterleaved = 8;

// For packed queries, this is the most that any lengths can take.
double query_tiles_per_kv_head(const GqaPacking& packing, const Problem& problem,
                               const Sequences& given) {
  const auto count = static_cast<double>(given.count);
  const int tokens = packing.tokens.value();
  const double token_blocks = given.query_offsets == nullptr
                                  ? count * cuda::ceil_div(problem.queries, tokens)
                                  : (problem.queries + count * (tokens - 1)) / tokens;
  return token_blocks * packing.tiles_per_group.value();
}

// The fewest query tiles, and among those the most heads to a tile.
GqaPacking choose_packing(const Problem& problem, const Sequences& given, int rows,
                          const BlockMask& blocks) {
  // Heads with block masks of their own would each have to visit the others' blocks.
  const bool keeps_heads_apart = blocks.states.data != nullptr && blocks.states.shape.heads > 1 &&
                                 blocks.states.strides.heads != 0 && problem.queries >= rows &&
                                 blocks.queries >= rows;
  const int group = keeps_heads_apart ? 1 : problem.heads / problem.kv_heads;
  const auto with = [&](int heads) {
    return GqaPacking{.group = group,
                      .heads = Divisor(heads),
                      .tokens = Divisor(rows / heads),
                      .tiles_per_group = Divisor(cuda::ceil_div(group, heads)),
                      .groups_per_kv_head = Divisor(problem.heads / problem.kv_heads / group)};
  };
  GqaPacking best = with(std::min(group, rows));
  for (int heads = best.heads.value() - 1; heads > 0; --heads) {
    if (const GqaPacking other = with(heads); query_tiles_per_kv_head(other, problem, given) <
                                              query_tiles_per_kv_head(best, problem, given))
      best = other;
  }
  return best;
}

int key_capacity(const Arguments& arguments) {
  const Shape& k = arguments.k.shape;
  const PageTable& pages = arguments.sequences.pages;
  if (pages.data == nullptr) return static_cast<int>(k.seq);
  return k.batch == 0 ? 0 : static_cast<int>(std::min(pages.columns * k.seq, kMaxExtent));
}

// Equal work tiles run in waves, so the best number of splits is one that fills its last wave.
int uniform_splits(std::int64_t work_tiles, int blocks, int max_splits, int clusters) {
  constexpr int kMaxWaves = 8;
  constexpr int kOverheadBlocks = 2;  // What a work tile's start and end cost.
  constexpr double kWorthwhile = 0.95;
  const auto time = [&](int splits) {
    const std::int64_t waves = cuda::ceil_div(work_tiles * splits, clusters);
    return static_cast<double>(waves * (cuda::ceil_div(blocks, splits) + kOverheadBlocks));
  };
  int best = 1;
  for (int waves = 1; waves <= kMaxWaves; ++waves) {
    const auto splits =
        static_cast<int>(std::min<std::int64_t>(waves * clusters / work_tiles, max_splits));
    if (splits > best && time(splits) < kWorthwhile * time(best)) best = splits;
  }
  return best;
}

Status too_large() {
  return {Status::Code::unsupported,
          "the batch has more than 2^30 tiles, or rows times splits; divide it"};
}

}  // namespace

Status describe_batch(const Arguments& arguments, const Problem& problem, const Tiling& tiling,
                      int clusters, bool may_split, Batch& batch) {
  Sequences given = arguments.sequences;
  if (given.query_offsets == nullptr) given.count = problem.batch;
  if (given.pages.stride == 0) given.pages.stride = given.pages.columns;
  batch = Batch();
  batch.tiling = tiling;
  batch.packing = choose_packing(problem, given, tiling.tile_rows, arguments.masks.blocks);
  batch.given = given;
  batch.key_capacity = key_capacity(arguments);
  batch.max_splits = may_split ? arguments.splits.value_or(kMaxSplits) : 1;
  batch.target_work_tiles = arguments.splits ? 0 : kTargetWaves * clusters;

  // The counts are doubles until they are known to fit. The tokens before and after the caller's
  // sequences may each begin another tile.
  const int slices = cuda::ceil_div(problem.value_dim, tiling.value_slice);
  const double query_tiles = query_tiles_per_kv_head(batch.packing, problem, given) +
                             2.0 * batch.packing.tiles_per_group.value();
  const int groups = problem.heads / batch.packing.group;
  double work_tiles = (query_tiles + static_cast<double>(given.count)) * groups * slices;
  if (work_tiles > kMaxCount) return too_large();
  batch.kv_slices = groups * slices;
  batch.value_slices = Divisor(slices);
  batch.interleaved = Divisor(std::min(batch.kv_slices & -batch.kv_slices, kMaxInterleaved));
  batch.kv_groups = Divisor(batch.kv_slices / batch.interleaved.value());

  Sequence& longest = batch.uniform;
  longest.queries = problem.queries;
  longest.keys = batch.key_capacity;
  const int blocks = batch.blocks(longest, problem.mask);
  batch.max_splits = batch.splits(blocks, 1);
  if (is_uniform(given)) {
    work_tiles = 1.0 * problem.batch * batch.unsplit_work_tiles(problem.queries);
    if (!arguments.splits)
      batch.max_splits =
          uniform_splits(static_cast<std::int64_t>(work_tiles), blocks, batch.max_splits, clusters);
  }
  double partials = 1.0 * problem.batch * problem.queries * problem.heads * batch.max_splits;
  if (batch.max_splits == 1) {
    partials = 0;
  } else if (is_uniform(given) || batch.target_work_tiles == 0) {
    work_tiles *= batch.max_splits;
  } else {
    work_tiles += batch.target_work_tiles;
    partials = std::min(partials, 1.0 * batch.target_work_tiles * tiling.rows() / slices);
  }
  if (work_tiles > kMaxCount || partials > kMaxCount) return too_large();

  batch.max_work_tiles = static_cast<int>(work_tiles);
  batch.max_partials = static_cast<int>(partials);
  longest.splits = batch.max_splits;
  longest.first_work_tile = batch.max_work_tiles / problem.batch;
  longest.first_partial = batch.max_partials / problem.batch;
  longest.first_split_row = longest.first_partial / longest.splits;
  batch.uniform_work_tiles = Divisor(std::max(longest.first_work_tile, 1));
  batch.uniform_split_rows = Divisor(std::max(longest.first_split_row, 1));
  return {};
}

}  // namespace fmha::detail
