#pragma once

#include "epilogue/combine.cuh"
#include "epilogue/output.cuh"
#include "problem/config.cuh"
#include "softmax/row_total.cuh"

namespace fmha::detail {

/// Writes a row of `out` and its LSE from the partial results of its splits. `lse_of` and `load`
/// are as Combiner takes them. Called by the whole of each warp that shares the row.
template <class Types>
TCGEN05_DEVICE void combine_row(const Problem& problem, TensorRow row, RowShare share, int splits,
                                bool should_have_keys, const auto& lse_of, const auto& load) {
  const float scale = problem.scoring.scale;
  const Combiner combiner(splits, scale, lse_of);
  const Lse keys = combiner.lse();
  const RowTotal total =
      row_total(problem.sinks, row.head, fmaf(keys.anchor, scale, keys.rest), should_have_keys);
  if (share.index == 0 && tcgen05::lane_index() == 0) store_lse(problem, row, total.lse);

  // For an unnormalised output the anchors are the splits' maxima, so the rest is the row's sum.
  const float factor = problem.unnormalized ? expf(keys.rest) : total.share;
  const std::int64_t start = offset_of(problem.out_strides, row);
  combiner.mix(
      problem.value_dim, isnan(total.lse) ? NAN : (keys.rest == -INFINITY ? 0 : factor), load,
      [&](int column, float4 values) {
        if (problem.out_is_fp32) {
          *reinterpret_cast<float4*>(static_cast<float*>(problem.out) + start + column) = values;
        } else {
          with_half_type<Types>(problem.out_is_fp16, [&]<class Half> {
            *reinterpret_cast<uint2*>(static_cast<Half*>(problem.out) + start + column) = {
                round_output<Half>(values.x, values.y), round_output<Half>(values.z, values.w)};
          });
        }
      },
      share);
}

}  // namespace fmha::detail
