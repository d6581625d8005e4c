#include "mla/problem.hpp"

#include <algorithm>
#include <cuda/cmath>

#include <tcgen05/tensor_map.hpp>

#include "problem/call.hpp"
#include "problem/types.hpp"

namespace fmha::detail::mla {
namespace {

using fmha::mla::Arguments;

KeySource listed_keys(const fmha::mla::Pool& pool, std::int64_t dim) {
  return {.data = static_cast<const std::byte*>(pool.cache.data),
          .layout = layout_of(pool.cache, dim),
          .entries = pool.indices,
          .lengths = pool.lengths,
          .width = static_cast<int>(pool.width)};
}

KeySource paged_keys(const Arguments& arguments) {
  const auto [table, columns, stride] = arguments.pages;
  return listed_keys({.cache = arguments.pool.cache,
                      .indices = {.data = table, .batch_stride = stride == 0 ? columns : stride},
                      .width = std::min(columns * arguments.pool.cache.page_tokens, kMaxExtent),
                      .lengths = {.data = arguments.key_lengths, .batch_stride = 1}},
                     arguments.q.shape.dim);
}

Problem make_problem(const Arguments& arguments) {
  const Shape& q = arguments.q.shape;
  const bool is_dense = arguments.key_lengths != nullptr;
  const int items_per_batch = is_dense ? 1 : static_cast<int>(q.seq);
  return {.sources = {is_dense ? paged_keys(arguments) : listed_keys(arguments.pool, q.dim),
                      listed_keys(arguments.extra, q.dim)},
          .is_dense = is_dense,
          .is_causal = arguments.mask == Mask::causal && q.seq > 1,
          .has_rope = q.dim > kValueDim,
          .follows_flash_mla = arguments.convention == fmha::mla::Convention::flash_mla,
          .out_is_fp32 = arguments.out.type == Type::fp32,
          .items = static_cast<int>(q.batch) * items_per_batch,
          .item_rows = static_cast<int>(q.seq / items_per_batch * q.heads),
          .items_per_batch = Divisor(items_per_batch),
          .heads = Divisor(static_cast<int>(q.heads)),
          .queries = static_cast<int>(q.seq),
          .q = static_cast<const std::byte*>(arguments.q.data),
          .q_strides = arguments.q.strides,
          .out = arguments.out.data,
          .out_strides = arguments.out.strides,
          .lse = arguments.lse,
          .max_logits = arguments.max_logits,
          .sinks = arguments.sinks,
          .faults = arguments.faults,
          .scoring = detail::make_problem({.q = arguments.q, .scale = arguments.scale}).scoring};
}

bool has_few_rows(const Problem& problem) { return problem.item_rows <= kTileRows / 2; }

// A few rows are read and written in little time. And where no share has more than two blocks, a
// cost of 1 already keeps each to one tile, and more would only leave some idle.
int tile_cost_of(const Problem& problem, int shares, int most_blocks) {
  const bool has_short_shares = std::int64_t{problem.items} * (1 + most_blocks) <= 2 * shares;
  return has_few_rows(problem) || has_short_shares ? 1 : 2;
}

// Whether equal stretches end sooner than whole items would, though their partial results must be
// written and combined.
bool should_split(const Problem& problem, int shares, int most_blocks, int tile_cost) {
  constexpr int kSplitCost = 5;    // In blocks.
  constexpr int kEvenRounds = 16;  // So many lists of unknown lengths even out by themselves.
  if (shares == 1 || most_blocks <= kSplitCost) return false;
  // The planner adds up the costs in 32 bits.
  if (std::int64_t{problem.items} * (tile_cost + most_blocks) > kMaxCount) return false;
  if (problem.is_dense) return true;
  const int rounds = cuda::ceil_div(problem.items, shares);
  if (problem.has_lengths() && rounds > 1) return rounds < kEvenRounds;
  const double idle_rounds = rounds - 1.0 * problem.items / shares;
  return rounds < kEvenRounds && idle_rounds * (tile_cost + most_blocks) > kSplitCost;
}

}  // namespace

CacheLayout layout_of(const fmha::mla::Cache& cache, std::int64_t dim) {
  const Format format = format_of(cache.format, static_cast<int>(dim));
  const std::int64_t token = cache.token_stride != 0 ? cache.token_stride : format.data_bytes;
  const std::int64_t page = cache.page_stride != 0
                                ? cache.page_stride
                                : cache.page_tokens * (token + format.footer_bytes);
  const bool has_footer = format.footer_bytes != 0;
  return {.format = format,
          .pages = static_cast<int>(cache.pages),
          .page_tokens = Divisor(static_cast<int>(cache.page_tokens)),
          .page_chunks = static_cast<std::uint32_t>(page / kChunkBytes),
          .token_chunks = static_cast<std::uint32_t>(token / kChunkBytes),
          .panel_bytes = kPanelChannels * format.code_bits() / 8,
          .rope_at = format.uncoded_at + 2 * (kValueDim - format.coded_channels),
          .scales_at = has_footer ? static_cast<int>(cache.page_tokens) * format.data_bytes
                                  : format.scales_at,
          .scales_step = has_footer ? format.footer_bytes - format.data_bytes : 0};
}

Status make_key_map(const Problem& problem, int keys, KeyMap& key_map) {
  const KeySource& source = problem.sources[0];
  const CacheLayout& layout = source.layout;
  key_map.exists = problem.is_dense && !problem.is_quantised() && layout.pages > 0 &&
                   layout.page_tokens.value() % keys == 0;
  if (!key_map.exists) return {};
  constexpr std::int64_t kChunkElements = kChunkBytes / 2;
  // A single page may have any stride.
  const std::int64_t page_chunks = layout.pages > 1 ? layout.page_chunks : layout.token_chunks;
  return tcgen05::encode(
      {.data = source.data,
       .rank = 3,
       .axes = {{layout.format.dim, 1, kPanelChannels},
                {layout.page_tokens.value(), layout.token_chunks * kChunkElements, keys},
                {layout.pages, page_chunks * kChunkElements}},
       .swizzle = tcgen05::Swizzle::bytes128},
      key_map.map);
}

Params make_params(const Arguments& arguments, const DeviceInfo& device,
                   std::size_t& workspace_bytes) {
  const Problem problem = make_problem(arguments);
  const int row_tiles = cuda::ceil_div(problem.item_rows, kTileRows);
  const int shares = std::max(device.sms / row_tiles, 1);
  const int most_blocks = cuda::ceil_div(problem.sources[0].width, kBlockKeys) +
                          cuda::ceil_div(problem.sources[1].width, kBlockKeys);
  const int tile_cost = tile_cost_of(problem, shares, most_blocks);
  const bool splits_items = should_split(problem, shares, most_blocks, tile_cost);
  const int segment_keys = arguments.q.type == Type::bf16 ? Bf16::kSegmentKeys : Fp16::kSegmentKeys;
  // A few rows are written in less time than it takes to find their scales.
  const bool narrows_pieces =
      device.is_hopper() && arguments.out.type == Type::bf16 && !has_few_rows(problem);
  Schedule schedule{.shares = Divisor(splits_items ? shares : std::min(shares, problem.items)),
                    .row_tiles = Divisor(row_tiles),
                    .segment_blocks = segment_keys / kBlockKeys,
                    .tile_cost = tile_cost,
                    .splits_items = splits_items,
                    .lists_items = problem.items <= shares,
                    .narrows_pieces = narrows_pieces,
                    .partials = nullptr,
                    .splits = nullptr};

  WorkspaceArena workspace(arguments.workspace.data);
  if (splits_items || most_blocks > schedule.segment_blocks)
    schedule.partials = workspace.take<Partial>(2 * static_cast<std::size_t>(schedule.ctas()));
  if (splits_items) schedule.splits = workspace.take<Split>(shares);
  workspace_bytes = workspace.used();
  return {.problem = problem, .schedule = schedule};
}

}  // namespace fmha::detail::mla
