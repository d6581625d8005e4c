#pragma once

#include <cuda/cmath>

#include "api/kernel_table.hpp"
#include "problem/masks.hpp"

// The tests that the rows of more than one table of kernels use.
namespace fmha::detail::row_tests {

// What a row serves.

inline bool values_fit(const Call& call, const Tiling& tiling) {
  return call.problem.value_dim <= tiling.value_slice;
}

inline bool wants_p_in_smem(const Call& call) {
  return call.arguments.p_storage == PStorage::smem && !is_empty(call.arguments.k.shape);
}

inline bool varlen(const Call& call, const Tiling& /*tiling*/) { return !wants_p_in_smem(call); }

// ContiguousKv loads whole blocks, so a NaN in a V that no query sees would reach the results.
inline bool contiguous(const Call& call, const Tiling& tiling) {
  const Arguments& arguments = call.arguments;
  const MaskBounds& bounds = call.problem.bounds;
  const bool all_keys_are_seen = bounds.first_key(0) == 0 && bounds.keys == arguments.k.shape.seq;
  return is_uniform(arguments.sequences) && !is_empty(arguments.k.shape) && all_keys_are_seen &&
         values_fit(call, tiling) && !wants_p_in_smem(call) && !has_masks(arguments.masks);
}

inline bool dense(const Call& call, const Tiling& tiling) {
  return contiguous(call, tiling) && call.arguments.splits.value_or(1) == 1;
}

// Hopper's interleaved consumer and short kernels, and Blackwell's pair, take blocks of another
// size, and so round otherwise than the kernels that decode. So do the swapped kernels' sums.
template <KernelRow::Test kServes>
bool not_invariant(const Call& call, const Tiling& tiling) {
  return kServes(call, tiling) && !call.arguments.batch_invariant;
}

// When a row is preferred.

inline bool always(const Call& /*call*/, const Tiling& /*tiling*/) { return true; }

inline bool would_split(const Call& call, int tile_rows) {
  constexpr int kKeysWorthSplitting = 2048;
  const Problem& problem = call.problem;
  const double tiles =
      1.0 * problem.batch * problem.heads * cuda::ceil_div(problem.queries, tile_rows);
  return !call.arguments.splits && 2 * tiles <= call.device.sms &&
         problem.bounds.keys >= kKeysWorthSplitting;
}

// Otherwise a varlen kernel does better: it packs heads into a tile, splits the keys, or is
// narrower.
inline bool prefill(const Call& call, const Tiling& /*tiling*/) {
  constexpr int kRows = 128;
  const Problem& problem = call.problem;
  const std::int64_t dim = call.arguments.q.shape.dim;
  const bool suits_192 = dim > 128 && dim <= 192 && problem.value_dim <= 128;
  const bool gains_by_packing = problem.heads != problem.kv_heads && problem.bounds.keys > 512;
  const bool fills_tiles = problem.queries >= (gains_by_packing ? kRows : kRows / 2 + 1);
  return fills_tiles && !would_split(call, kRows) && !suits_192;
}

// On average, a sequence's rows for one KV head fit in one query tile.
inline bool one_tile(const Call& call, const Tiling& tiling) {
  const Problem& problem = call.problem;
  const Sequences& sequences = call.arguments.sequences;
  const auto count = static_cast<double>(sequences.query_offsets != nullptr ? sequences.count : 1);
  return 1.0 * problem.queries * problem.heads / problem.kv_heads <= count * tiling.tile_rows;
}

}  // namespace fmha::detail::row_tests
