#pragma once

#include "backward/elements.cuh"
#include "backward/steps.cuh"
#include "epilogue/output.cuh"
#include "softmax/arithmetic.cuh"

// What keeps the gradients accurate when the keys or the values share an offset.
//
// A row of dS has a known sum: 0, without sinks and the LSE's gradient. The dq pass adds up the
// rounded dS, and any excess is the error of delta, which came from a rounded output, plus that of
// the rounding. So the excess
//   - is added to delta, for the passes that follow;
//   - has put the keys' mean into dQ that many times, which is taken out again;
//   - and if it is large beside the row's dS, sends the work tile through the pass once more.
namespace fmha::detail::backward {

/// Sums over a query's keys.
struct RowSums {
  float gradient = 0;   // Of what multiplied K: dS times the cap's slope, rounded.
  float magnitude = 0;  // Of its absolute values, roughly.
  // Only featured steps add to these.
  float weight = 0;           // Of P.
  float capped_weight = 0;    // Of P times 1 - slope.
  float capped_gradient = 0;  // Of dS times 1 - slope.

  /// Calls `combine(own, other's)` for each sum.
  TCGEN05_DEVICE void each_with(const RowSums& other, const auto& combine) {
    combine(gradient, other.gradient);
    combine(magnitude, other.magnitude);
    combine(weight, other.weight);
    combine(capped_weight, other.capped_weight);
    combine(capped_gradient, other.capped_gradient);
  }
};

/// The sum of the magnitudes in every `kStride`th word, in the elements' own type.
template <class Element, int kCount, int kStride>
TCGEN05_DEVICE float rough_magnitude(const std::uint32_t* words) {
  const auto at = [&](int i) {
    return __habs2(reinterpret_cast<const PairOf<Element>&>(words[i * kStride]));
  };
  PairOf<Element> sum = at(0);
#pragma unroll
  for (int i = 1; i < kCount; ++i) sum = __hadd2(sum, at(i));
  return __low2float(sum) + __high2float(sum);
}

/// The mean of about those keys that a query sees, times a factor: the difference of two running
/// sums.
struct MeanKey {
  const float* upper;
  const float* lower;
  float upper_factor;
  float lower_factor;

  /// `kCount` columns, as one vector.
  template <int kCount>
  [[nodiscard]] TCGEN05_DEVICE layout::Row<kCount> at(int column) const {
    struct alignas(4 * kCount) Vector : layout::Row<kCount> {};
    const Vector a = *reinterpret_cast<const Vector*>(upper + column);
    const Vector b = *reinterpret_cast<const Vector*>(lower + column);
    layout::Row<kCount> mean;
#pragma unroll
    for (int i = 0; i < kCount; ++i) mean[i] = fmaf(a[i], upper_factor, -b[i] * lower_factor);
    return mean;
  }
};

/// One query at the end of the dq pass.
class RowCorrection {
 public:
  /// `delta` and `keys` are from its RowTerms.
  TCGEN05_DEVICE RowCorrection(const Problem& problem, const WorkTile& work, int row,
                               const RowSums& sums, float delta, KeyRange keys)
      : block_(problem.queries.block(work.queries, work.head,
                                     (work.first_row() + row) / kBlockRows)),
        row_(row % kBlockRows),
        keys_(keys),
        magnitude_(sums.magnitude) {
    if (keys.begin >= keys.end || problem.are_keys_partial) {
      keys_ = {0, 0};
      magnitude_ = 0;
      return;
    }
    const RowExtras& extras = problem.extras[block_];
    const float sink_weight = extras.sink_weight[row_];
    // The weights of a huge row add up to 1 only as nearly as fp32 could hold its LSE.
    if (extras.anchor[row_] != 0 && sums.weight > 0) total_ = sums.weight + sink_weight;
    error_ = __fdividef(fmaf(-sink_weight, delta, sums.gradient + sums.capped_gradient), total_);
    if (problem.dlse != nullptr) {
      error_ -= problem.dlse[problem.lse_index({.batch = work.queries.batch,
                                                .token = work.queries.first + work.first_row() + row,
                                                .head = work.head})];
    }
    excess_ = error_ * (total_ - sink_weight - sums.capped_weight);
    delta_ = delta + error_;
    sink_weight_ = sink_weight;
  }

  /// Called by one of the row's threads, once none of them will read the terms again.
  TCGEN05_DEVICE void update_terms(const Problem& problem) const {
    if (keys_.begin >= keys_.end) return;
    problem.terms[block_].delta[row_] = delta_;
    if (total_ == 1) return;
    problem.terms[block_].log2_sum[row_] += tcgen05::lg2_approx(total_);
    problem.extras[block_].sink_weight[row_] = __fdividef(sink_weight_, total_);
  }

  /// What dS K holds too much of.
  [[nodiscard]] TCGEN05_DEVICE MeanKey excess(const Problem& problem, const WorkTile& work) const {
    // Whole blocks within the range are sure to hold no other document's keys.
    int first = cuda::ceil_div(keys_.begin, kBlockRows);
    int end = keys_.end / kBlockRows;
    if (first >= end) {
      first = keys_.begin / kBlockRows;
      end = max(cuda::ceil_div(keys_.end, kBlockRows), 1);
    }
    const auto sums = [&](int block) {
      return problem.key_sums + problem.keys.block(work.keys, work.head / problem.group(), block) *
                                    (problem.width + kKeySumExtra);
    };
    const float* upper = sums(end - 1);
    const float* lower = first > 0 ? sums(first - 1) : upper;
    const float count = upper[problem.width] - (first > 0 ? lower[problem.width] : 0);
    const float factor = count > 0 ? __fdividef(excess_, count) : 0;
    return {upper, lower, factor, first > 0 ? factor : 0};
  }

  /// Lists the work tile for the second launch if the warp's rows call for that. Called by a whole
  /// warp, each of whose threads has `kRows` rows.
  template <class Element, int kRows>
  TCGEN05_DEVICE static void ask_for_repeat(const PassParams& params, const WorkTile& work,
                                            const RowCorrection (&rows)[kRows]) {
    // A relative error of dS that is no more than rounding it to its type may cause.
    constexpr float kTolerance = std::is_same_v<Element, __half> ? 0x1p-11F : 0x1p-8F;
    if (params.launch == Launch::queries_again) return;
    float balance = 0;
    bool is_misweighted = false;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      balance += fabsf(rows[i].error_) - kTolerance * rows[i].magnitude_;
      is_misweighted |= fabsf(rows[i].total_ - 1) > kTolerance / 2;
    }
    balance = sum_of_lanes<tcgen05::kWarpThreads>(balance);
    if (__any_sync(~0U, is_misweighted || balance > 0) != 0 && tcgen05::lane_index() == 0) {
      const Problem& problem = params.problem;
      if (atomicExch(&problem.is_listed[work.ticket], 1) == 0)
        problem.repeat_list[atomicAdd(&problem.control->repeats, 1)] = work.ticket;
    }
    __syncwarp();
  }

 private:
  std::int64_t block_;
  int row_;
  KeyRange keys_;
  float magnitude_;
  float total_ = 1;  // Of the row's weights, the sink's included.
  float error_ = 0;  // Of delta.
  float excess_ = 0;
  float delta_ = 0;
  float sink_weight_ = 0;
};

}  // namespace fmha::detail::backward
