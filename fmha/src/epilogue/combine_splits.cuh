#pragma once

#include "epilogue/combine.cuh"
#include "schedule/varlen_tile.cuh"
#include "softmax/online_softmax.cuh"

namespace fmha::detail {

/// Turns the parts in the workspace into rows of `out`: the split row `index`, and every `step`-th
/// after it. Called by a whole warp.
template <class Element>
TCGEN05_DEVICE void join_splits(const Batch& batch, const Problem& problem, int index, int step) {
  for (;; index += step) {
    const Found found = find_sequence<&Sequence::first_row>(batch, index);
    const Sequence& sequence = found.sequence;
    if (sequence.queries == 0) return;
    const int row = index - sequence.first_row;
    const std::int64_t first_part = sequence.first_part + row * sequence.splits;
    const Query query{.token = sequence.first_query + row / problem.heads,
                      .head = row % problem.heads,
                      .exists = true};
    const int entry = batch.given.query_offsets == nullptr ? found.index : 0;

    const Join parts(sequence.splits, problem.scoring.scale,
                     [&](int part) { return batch.part_totals[first_part + part]; });
    const PartTotal total = parts.total();
    const RowResult result =
        with_sink(problem, query.head, fmaf(total.anchor, problem.scoring.scale, total.rest));
    if (tcgen05::lane_index() == 0) store_lse(problem, entry, query, result.lse);
    const std::int64_t start = offset_of(problem.out_strides, entry, query.token, query.head);
    const Type out_type = problem.out_is_fp32 ? Type::fp32 : tcgen05::kTypeOf<Element>;
    parts.mix(
        problem.value_dim, problem.unnormalized ? exp2f(total.rest) : result.multiplier,
        [&](int part, int column) {
          return load4(batch.part_outputs, Type::fp32,
                       (first_part + part) * problem.value_dim + column);
        },
        [&](int column, float4 values) { store4(problem.out, out_type, start + column, values); });
  }
}

}  // namespace fmha::detail
