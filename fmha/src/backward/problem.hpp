#pragma once

#include <vector_types.h>

#include <cstdint>

#include <fmha/backward.hpp>

#include "problem/mask_bounds.hpp"
#include "problem/masks.hpp"

// What the kernels of the backward pass know of a call, and what they leave for each other in the
// workspace. docs/attention-backward.md has the order in which they run.
namespace fmha::detail::backward {

/// Each sequence's queries, and its keys, are cut into tiles, and each tile into blocks.
inline constexpr int kTileRows = 128;
inline constexpr int kBlockRows = 64;
inline constexpr int kTileBlocks = kTileRows / kBlockRows;
inline constexpr int kMaxWidth = 256;

/// The tokens of one sequence in q, or in k.
struct Span {
  int batch;
  int first;
  int length;      // Those in use.
  int first_tile;  // Among the batch's.
};

/// A tile of queries or of keys.
struct Tile {
  int rows;   // Of the gradient, padding included. A packed batch's table has entries with none.
  int index;  // Within its sequence.
  int sequence;
  Span queries;
  Span keys;
};

/// The queries, or the keys, of a batch.
struct Side {
  const std::int32_t* offsets;  // If they are packed.
  int tokens;                   // The tensor's seq.
  int heads;
  int tile_count;
  Tile* tiles;

  /// Where the workspace's arrays have a sequence's block of one head.
  [[nodiscard]] TCGEN05_HOST_DEVICE std::int64_t block(const Span& span, int head,
                                                       int index) const {
    return (std::int64_t{head} * tile_count + span.first_tile) * kTileBlocks + index;
  }
};

/// What the weights of a block of queries follow from. A row that sees no key has an empty range.
struct alignas(16) RowTerms {
  float log2_sum[kBlockRows];  // The LSE less RowExtras::anchor, in base 2.
  float delta[kBlockRows];     // The row's sum of P dP, less its LSE's gradient.
  int begin[kBlockRows];       // Its keys, by the mask, the window and its key range.
  int end[kBlockRows];
};

/// What only the rarer features need of those queries.
struct RowExtras {
  float anchor[kBlockRows];  // 0, or a huge LSE, which must be subtracted before any rounding.
  float sink_weight[kBlockRows];
  std::uint32_t dropout_key[kBlockRows];
};

struct BlockSummary {
  KeyRange any;  // Covers each key that any of its queries sees.
  KeyRange all;  // The keys that all of them see.
  bool has_huge_rows;
  bool needs_scrubbing;  // Q or dO is not finite in a row that sees no key.
};

/// A row of key sums ends with the number of keys in it, and is padded to 16 bytes.
inline constexpr int kKeySumExtra = 4;

/// The fused pass's sums for a block of queries, as the threads of a warpgroup hold them.
template <int kWidth>
struct DqSums {
  static constexpr int kThreads = 128;

  float4 values[kWidth / 8][kThreads];
  /// A thread's first or, if it is odd, second row's sum of dS; and a part of the block's sum of
  /// |dS|.
  float2 checks[kThreads];
};

/// The launches of passes, in their order. A call has some of them.
enum class Launch : std::uint8_t { fused, queries, queries_again, keys, values, count };
inline constexpr int kLaunches = static_cast<int>(Launch::count);

/// The tiles that an earlier kernel has found a launch to be needed for, by WorkTile::id.
struct TileList {
  int* is_listed;  // Null if the launch takes every tile.
  int* ids;
};

struct Control {
  int taken[kLaunches];
  int listed[kLaunches];
  bool is_faulty;
};

struct Problem {
  Side queries;
  Side keys;
  Input k;
  int sequences;
  const std::int32_t* key_lengths;
  std::uint32_t* faults;
  int width;  // Of the kernels: 64, 128 or 256.

  MaskRule mask;
  MaskArrays masks;
  float scale;
  float log2_scale;
  float cap;  // 0 for none.
  float inverse_cap;
  const float* dlse;
  const std::uint64_t* seed;  // Null without dropout.
  std::uint32_t drop_below;   // A weight whose random word is below this is dropped.
  float keep_scale;
  bool are_keys_partial;
  // A sink's gradient is a sum over the rows' deltas whose terms cancel, so those must not carry
  // the rounding of dS.
  bool needs_exact_delta;
  bool has_block_mask;           // The caller's. Otherwise any masks.blocks only sum the bias up.
  bool has_features_everywhere;  // No block is plain: see StepKind.

  Control* control;
  // For each block of queries.
  RowTerms* terms;
  RowExtras* extras;
  BlockSummary* summaries;
  void* dq_sums;  // DqSums, if the call has a fused pass.
  int* dq_turns;  // How many tiles of keys have added to those.
  // For each block of keys.
  bool* keys_need_scrubbing;
  float* key_sums;  // Over its sequence's blocks up to this one.
  TileList lists[kLaunches];

  [[nodiscard]] TCGEN05_HOST_DEVICE int group() const { return queries.heads / keys.heads; }
  [[nodiscard]] TCGEN05_HOST_DEVICE std::int64_t lse_index(TensorRow row) const {
    return (std::int64_t{row.batch} * queries.heads + row.head) * queries.tokens + row.token;
  }
};

}  // namespace fmha::detail::backward
