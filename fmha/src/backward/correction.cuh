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

/// A relative error of dS that is no more than rounding it to its type may cause.
template <class Element>
inline constexpr float kTolerance = std::is_same_v<Element, __half> ? 0x1p-11F : 0x1p-8F;

/// Sums over a query's keys.
struct RowSums {
  float gradient = 0;   // Of what multiplied K: dS times the cap's slope, rounded.
  float magnitude = 0;  // Of its absolute values, roughly.
  // Only featured steps add to these.
  float weight = 0;           // Of P.
  float capped_weight = 0;    // Of P times 1 - slope.
  float capped_gradient = 0;  // Of dS times 1 - slope.
  float unrounded = 0;        // As `gradient`, if Problem::needs_exact_delta.

  /// Calls `combine(own, other's)` for each sum.
  TCGEN05_DEVICE void each_with(const RowSums& other, const auto& combine) {
    combine(gradient, other.gradient);
    combine(magnitude, other.magnitude);
    combine(weight, other.weight);
    combine(capped_weight, other.capped_weight);
    combine(capped_gradient, other.capped_gradient);
    combine(unrounded, other.unrounded);
  }
};

/// An estimate of the sum of the values' magnitudes, from half of them: the first and the last of
/// every four. In a wgmma's fragment those have different rows and different columns.
template <int kValues>
TCGEN05_DEVICE float2 magnitudes_of(const float (&values)[kValues]) {
  float2 sums{fabsf(values[0]), fabsf(values[3])};
#pragma unroll
  for (int i = 4; i < kValues; i += 4)
    sums = {sums.x + fabsf(values[i]), sums.y + fabsf(values[i + 3])};
  return {2 * sums.x, 2 * sums.y};
}

/// The mean of about those keys that a query sees, times a factor: the difference of two running
/// sums, or else one key.
template <class Element>
struct MeanKey {
  const float* upper;
  const float* lower;
  float upper_factor;
  float lower_factor;
  const Element* key;
  int key_columns;  // 0 unless it is one key.

  /// Subtracts it from groups of `kCount` values. `each(subtract)` calls `subtract(values, column)`
  /// for each group.
  template <int kCount>
  TCGEN05_DEVICE void subtract_from(const auto& each) const {
    if (key_columns == 0) {
      each([&](float* values, int column) {
        struct alignas(4 * kCount) Vector : layout::Row<kCount> {};
        const Vector a = *reinterpret_cast<const Vector*>(upper + column);
        const Vector b = *reinterpret_cast<const Vector*>(lower + column);
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          values[i] -= fmaf(a[i], upper_factor, -b[i] * lower_factor);
      });
    } else {
      each([&](float* values, int column) {
#pragma unroll
        for (int i = 0; i < kCount; i += 2) {
          const auto* word = reinterpret_cast<const std::uint32_t*>(key + column + i);
          const float2 pair = unpack<Element>(column < key_columns ? *word : 0);
          values[i] -= pair.x * upper_factor;
          values[i + 1] -= pair.y * upper_factor;
        }
      });
    }
  }
};

/// One query at the end of the dq pass.
class RowCorrection {
 public:
  /// `delta` and `keys` are from its RowTerms.
  TCGEN05_DEVICE RowCorrection(const Problem& problem, const WorkTile& work, int row,
                               const RowSums& sums, float delta, KeyRange keys)
      : block_(
            problem.queries.block(work.queries, work.head, (work.first_row() + row) / kBlockRows)),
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
      error_ -=
          problem.dlse[problem.lse_index({.batch = work.queries.batch,
                                          .token = work.queries.first + work.first_row() + row,
                                          .head = work.head})];
    }
    excess_ = error_ * (total_ - sink_weight - sums.capped_weight);
    delta_ = delta + error_;
    if (problem.needs_exact_delta) delta_ += __fdividef(sums.unrounded - sums.gradient, total_);
    sink_weight_ = sink_weight;
    // A block that is only partly in the range may hold another document's keys.
    const MaskArrays& masks = problem.masks;
    takes_one_key_ = !has_whole_block() && masks.ranges.is_given() && !masks.bias.is_given() &&
                     !masks.blocks.is_given() && !masks.tree.is_given();
  }

  /// What the weights added up to, which is 1 unless the row is huge.
  [[nodiscard]] TCGEN05_DEVICE float total() const { return total_; }

  /// How far delta was off. That matters more where one key stands for their mean.
  [[nodiscard]] TCGEN05_DEVICE float error() const {
    return fabsf(error_) * (takes_one_key_ ? 2.F : 1.F);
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
  template <class Element>
  [[nodiscard]] TCGEN05_DEVICE MeanKey<Element> excess(const Problem& problem,
                                                       const WorkTile& work) const {
    const int kv_head = work.head / problem.group();
    if (takes_one_key_) {
      const TensorRow row{
          .batch = work.keys.batch, .token = work.keys.first + keys_.end - 1, .head = kv_head};
      return {
          .upper_factor = excess_,
          .key = static_cast<const Element*>(problem.k.data) + offset_of(problem.k.strides, row),
          .key_columns = static_cast<int>(problem.k.shape.dim)};
    }
    const KeyRange blocks =
        has_whole_block()
            ? KeyRange{cuda::ceil_div(keys_.begin, kBlockRows), keys_.end / kBlockRows}
            : KeyRange{keys_.begin / kBlockRows, max(cuda::ceil_div(keys_.end, kBlockRows), 1)};
    const auto sums = [&](int block) {
      return problem.key_sums +
             problem.keys.block(work.keys, kv_head, block) * (problem.width + kKeySumExtra);
    };
    const int first = blocks.begin;
    const float* upper = sums(blocks.end - 1);
    const float* lower = first > 0 ? sums(first - 1) : upper;
    const float count = upper[problem.width] - (first > 0 ? lower[problem.width] : 0);
    const float factor = count > 0 ? __fdividef(excess_, count) : 0;
    return {upper, lower, factor, first > 0 ? factor : 0, nullptr, 0};
  }

  /// Lists the work tile for the second launch if the warp's rows call for that. Called by a whole
  /// warp, each of whose threads has `kRows` rows.
  template <class Element, int kRows>
  TCGEN05_DEVICE static void ask_for_repeat(const PassParams& params, const WorkTile& work,
                                            const RowCorrection (&rows)[kRows]) {
    if (params.launch == Launch::queries_again) return;
    float balance = 0;
    bool is_misweighted = false;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      balance += rows[i].error() - kTolerance<Element> * rows[i].magnitude_;
      is_misweighted |= fabsf(rows[i].total_ - 1) > kTolerance<Element> / 2;
    }
    balance = sum_of_lanes<tcgen05::kWarpThreads>(balance);
    if (__any_sync(~0U, is_misweighted || balance > 0) != 0 && tcgen05::lane_index() == 0)
      add_to_list(params.problem, Launch::queries_again, work.id);
    __syncwarp();
  }

 private:
  [[nodiscard]] TCGEN05_DEVICE bool has_whole_block() const {
    return cuda::ceil_div(keys_.begin, kBlockRows) < keys_.end / kBlockRows;
  }

  std::int64_t block_;
  int row_;
  KeyRange keys_;
  float magnitude_;
  float total_ = 1;  // Of the row's weights, the sink's included.
  float error_ = 0;  // Of delta.
  float excess_ = 0;
  float delta_ = 0;
  float sink_weight_ = 0;
  bool takes_one_key_ = false;
};

}  // namespace fmha::detail::backward
