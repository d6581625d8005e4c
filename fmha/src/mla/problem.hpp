#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>

#include "mla/formats.hpp"
#include "problem/device.hpp"
#include "problem/problem.hpp"

// An *item* is a set of rows that see the same keys: the heads of one query in a sparse problem, or
// all the queries of one sequence in a dense one. A CTA takes one *row tile* of an item, and walks
// its keys in *blocks*.
namespace fmha::detail::mla {

inline constexpr int kTileRows = 64;
inline constexpr int kBlockKeys = 64;
/// A *panel* is this many channels of a block's keys, or of a tile's queries: 128 bytes of each.
inline constexpr int kPanelChannels = 64;

/// Where an item's keys in one cache are listed: a slot for each key, or else a row of pages.
struct KeySource {
  const std::byte* data;
  CacheLayout layout;
  fmha::mla::PerQuery entries;
  fmha::mla::PerQuery lengths;
  int width;  // The most keys that an item can have here.
};

/// What the kernels need of validated Arguments.
struct Problem {
  KeySource sources[2];
  bool is_dense;
  bool is_causal;
  bool has_rope;
  bool follows_flash_mla;
  bool out_is_fp32;
  int items;
  int item_rows;
  Divisor items_per_batch;
  Divisor heads;
  int queries;
  const std::byte* q;
  Strides q_strides;
  void* out;
  Strides out_strides;
  float* lse;
  float* max_logits;
  const float* sinks;
  std::uint32_t* faults;
  Scoring scoring;

  [[nodiscard]] TCGEN05_HOST_DEVICE bool has_lengths() const {
    return sources[0].lengths.data != nullptr || sources[1].lengths.data != nullptr;
  }
  [[nodiscard]] bool is_quantised() const {
    return sources[0].layout.format.codec != Codec::none ||
           sources[1].layout.format.codec != Codec::none;
  }
};

/// What is known of a row over some of its keys. The log2 of its sum of exp(logit) is
/// max * Scoring::log2_scale + rest, which is kept apart so that huge scores lose nothing.
struct alignas(8) RowState {
  float max;   // Of the scores.
  float rest;  // Minus infinity if there was no key, and NaN if the row is to be NaN.
};

/// A row of a partial result has four *parts*.
inline constexpr int kRowParts = 4;
inline constexpr int kPartColumns = kValueDim / kRowParts;

/// One row tile's normalised result over some of its keys.
struct Partial {
  /// A *narrow* part is fp16. It fills the first half of its place, and so overwrites no earlier
  /// segment's sums that another warpgroup has yet to read.
  float out[kTileRows][kValueDim];
  RowState rows[kTileRows];
  /// These multiply narrow parts, and are chosen so that fp16's range does not matter.
  float scales[kTileRows][kRowParts];
};

/// An item that is split has a piece in each of several neighbouring shares.
struct alignas(16) Split {
  int item;
  int first_share;
  int pieces;  // Below 2 if there is nothing to combine.
};

/// The work is dealt in *shares*. Each goes to as many neighbouring CTAs as an item has row tiles,
/// which then read the same keys at the same time, and so find them in L2.
struct Schedule {
  Divisor shares;
  Divisor row_tiles;
  /// A tensor core truncates its sums, so a longer row is cut into segments, which add up in fp32.
  int segment_blocks;
  /// What a tile's queries and its output cost, in blocks.
  int tile_cost;
  /// Whether each share is an equal stretch of all the items' blocks, as in stream-K. Otherwise the
  /// shares take whole items in turn.
  bool splits_items;
  /// Whether `splits` has an entry for each item. Otherwise it has one for each share, for the
  /// split item that begins there. The shorter list is chosen.
  bool lists_items;
  /// Whether the pieces go to the second kernel in narrow parts. That halves their traffic, and
  /// adds an eighth of the error of a bf16 output's own rounding.
  bool narrows_pieces;
  Partial* partials;  // Two for each CTA: for an item that began earlier, and for one of its own.
  Split* splits;

  [[nodiscard]] int ctas() const { return shares.value() * row_tiles.value(); }
};

struct Params {
  Problem problem;
  Schedule schedule;
};

/// A plain cache for TMA, by the coordinates (channel, token, page).
struct KeyMap {
  CUtensorMap map;
  bool exists;
};

/// For boxes of one panel of `keys` keys. There is a map only if the problem is dense, and no such
/// box of a sequence's keys can straddle two pages.
Status make_key_map(const Problem& problem, int keys, KeyMap& key_map);

/// `arguments` are valid, and q is not empty. The workspace may be absent, to count its bytes.
Params make_params(const fmha::mla::Arguments& arguments, const DeviceInfo& device,
                   std::size_t& workspace_bytes);

CacheLayout layout_of(const fmha::mla::Cache& cache, std::int64_t dim);

}  // namespace fmha::detail::mla
