#pragma once

#include "epilogue/output.cuh"
#include "mla/schedule.cuh"
#include "softmax/row_total.cuh"

// Where a row lies in the tensors, and what becomes of it after its last key.
namespace fmha::detail::mla {

/// `row` counts within the item, with the heads of a token side by side.
TCGEN05_DEVICE TensorRow tensor_row(const Problem& problem, int item, int row) {
  const auto [batch, first_token] = problem.items_per_batch.divide(item);
  const auto [token, head] = problem.heads.divide(row);
  return {.batch = batch, .token = first_token + token, .head = head};
}

TCGEN05_DEVICE std::byte* output_row(const Problem& problem, int item, int row) {
  return static_cast<std::byte*>(problem.out) +
         offset_of(problem.out_strides, tensor_row(problem, item, row)) *
             (problem.out_is_fp32 ? 4 : 2);
}

TCGEN05_DEVICE Partial& partial_of(const Schedule& schedule, int cta, bool began_earlier) {
  return schedule.partials[2 * cta + (began_earlier ? 0 : 1)];
}

TCGEN05_DEVICE Partial& own_partial(const Schedule& schedule, Tile tile) {
  return partial_of(schedule, static_cast<int>(blockIdx.x), tile.has(Tile::kBeganEarlier));
}

/// A state's sum of exp(logit), over that of a single score `max`, which is at least its own.
TCGEN05_DEVICE float weight_of(RowState state, float max, const Scoring& scoring) {
  if (state.rest == -INFINITY) return 0;
  return tcgen05::ex2_approx(fmaf(state.max - max, scoring.log2_scale, state.rest));
}

TCGEN05_DEVICE float inverse_or_zero(float sum) { return sum == 0 ? 0 : tcgen05::rcp_approx(sum); }

/// Writes a whole row's LSE and largest logit, if `writes`. Returns the share of the softmax that
/// its keys have beside the sink.
TCGEN05_DEVICE float finish_row(const Problem& problem, int item, int row, RowState state,
                                bool writes) {
  if (row >= problem.item_rows) return 0;
  const TensorRow at = tensor_row(problem, item, row);
  const bool has_keys = state.rest != -INFINITY;
  const float max_logit = isnan(state.rest) ? NAN : state.max * problem.scoring.scale;
  const float keys_lse = fmaf(state.rest, kLn2, max_logit);
  const RowTotal total = row_total(problem.sinks, at.head, keys_lse, has_keys);
  const bool is_nan = has_keys && !isfinite(keys_lse);
  if (writes) {
    const std::int64_t index =
        (std::int64_t{at.batch} * problem.heads.value() + at.head) * problem.queries + at.token;
    const float lse = !problem.follows_flash_mla ? total.lse : (has_keys ? keys_lse : INFINITY);
    if (problem.lse != nullptr) problem.lse[index] = is_nan ? NAN : lse;
    if (problem.max_logits != nullptr) problem.max_logits[index] = max_logit;
  }
  return has_keys ? total.share : 0;
}

/// The result of a tile's row is own * its accumulator + earlier * its row of the partial.
struct alignas(8) RowFactors {
  float own;
  float earlier;
};

/// The state that a row of this CTA's tile has from earlier segments.
TCGEN05_DEVICE RowState earlier_state(const Schedule& schedule, Tile tile, int row) {
  return tile.has(Tile::kResumes) ? own_partial(schedule, tile).rows[row]
                                  : RowState{-INFINITY, -INFINITY};
}

/// What a softmax has learnt of a row, with the maximum and the sum over all its threads.
struct RowSums {
  float max;
  float sum;
  float log2_factor;  // From the weights in that sum to exp(logit - the largest logit).
  bool saw_keys;
  bool is_faulty;
};

/// Ends a row of this CTA's tile. One of the row's threads `writes`, once all have read `earlier`.
TCGEN05_DEVICE RowFactors finish_tile_row(const Params& params, Tile tile, int row, RowSums sums,
                                          RowState earlier, bool writes) {
  const auto& [problem, schedule] = params;
  // Keys with no weight have scores that have left fp32's range, and must not pass for no keys.
  const bool has_weight = sums.sum > 0 && sums.sum < INFINITY;
  const bool is_nan = sums.is_faulty || (sums.saw_keys && !has_weight);
  // The sum is brought near 1 first, where its logarithm has the most bits after the point.
  const float relative_sum = sums.sum * tcgen05::ex2_approx(sums.log2_factor);
  const float rest = sums.saw_keys ? tcgen05::lg2_approx(relative_sum) : -INFINITY;
  RowState state{.max = sums.max, .rest = is_nan ? NAN : rest};
  RowFactors factors{.own = is_nan ? NAN : inverse_or_zero(sums.sum), .earlier = 0};
  if (tile.has(Tile::kResumes)) [[unlikely]] {
    const float max = fmaxf(state.max, earlier.max);
    const float own = weight_of(state, max, problem.scoring);
    const float other = weight_of(earlier, max, problem.scoring);
    const float inverse = inverse_or_zero(own + other);
    state = {.max = max, .rest = tcgen05::lg2_approx(own + other)};
    factors = {.own = factors.own * (own * inverse), .earlier = other * inverse};
  }
  if (tile.has(Tile::kIsPartial)) {
    if (writes) own_partial(schedule, tile).rows[row] = state;
    return factors;
  }
  const float share = finish_row(problem, tile.item, first_row(schedule) + row, state, writes);
  return {.own = factors.own * share, .earlier = factors.earlier * share};
}

/// Whether a tile's result is written as fp32.
TCGEN05_DEVICE bool is_fp32(const Problem& problem, Tile tile) {
  return tile.has(Tile::kIsPartial) || problem.out_is_fp32;
}

/// Where a row of this CTA's tile goes. Null for a padding row.
TCGEN05_DEVICE std::byte* destination_of(const Params& params, Tile tile, int row) {
  const auto& [problem, schedule] = params;
  const int item_row = first_row(schedule) + row;
  if (item_row >= problem.item_rows) return nullptr;
  if (tile.has(Tile::kIsPartial))
    return reinterpret_cast<std::byte*>(own_partial(schedule, tile).out[row]);
  return output_row(problem, tile.item, item_row);
}

/// As round_output(), but no infinity can reach it: one among the values is among the keys too,
/// and has made its row NaN.
template <class Element>
TCGEN05_DEVICE std::uint32_t round_result(float even, float odd) {
  return layout::pack_saturating<Element>(even, odd);
}

/// Another lane's pointer into global memory. Called by a whole warp.
template <class T>
TCGEN05_DEVICE T* shuffle_pointer(T* own, int lane) {
  const auto address = __shfl_sync(~0U, reinterpret_cast<std::uintptr_t>(own), lane);
  auto* pointer = reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  __builtin_assume(pointer == nullptr || __isGlobal(pointer));
  return pointer;
}

}  // namespace fmha::detail::mla
