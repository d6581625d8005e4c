#pragma once

#include <tcgen05/threads.cuh>

#include "problem/problem.hpp"
#include "problem/rows.hpp"
#include "softmax/arithmetic.cuh"

namespace fmha::detail {

/// One of the warps that divide a row's columns among them.
struct RowShare {
  int index = 0;
  int count = 1;
};

/// Combines one row's partial results, each normalised over its own keys, by their LSEs. The parts
/// are spread over the lanes, and each method is called by a whole warp.
class Combiner {
 public:
  /// `lse_of(part)` has a rest of minus infinity if the part saw no key. `scale` is the anchors'.
  TCGEN05_DEVICE Combiner(int parts, float scale, const auto& lse_of) : parts_(parts) {
    Lse lses[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const int part = tcgen05::lane_index() * kPerLane + i;
      lses[i] = part < parts ? lse_of(part) : Lse{.anchor = 0, .rest = -INFINITY};
      if (lses[i].rest != -INFINITY) anchor_ = fmaxf(anchor_, lses[i].anchor);
    }
    anchor_ = max_of_lanes<kLanes>(anchor_);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (lses[i].rest != -INFINITY) lses[i].rest += (lses[i].anchor - anchor_) * scale;
      largest_ = fmaxf(largest_, lses[i].rest);
    }
    largest_ = max_of_lanes<kLanes>(largest_);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      weights_[i] =
          lses[i].rest == -INFINITY ? 0 : tcgen05::ex2_approx((lses[i].rest - largest_) * kLog2E);
      sum_ += weights_[i];
    }
    sum_ = sum_of_lanes<kLanes>(sum_);
    // Weights that add up to 1 keep a mean of the largest numbers finite on its way.
    const float inverse = sum_ == 0 ? 0 : tcgen05::rcp_approx(sum_);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) weights_[i] *= inverse;
  }

  /// Of all the parts together.
  [[nodiscard]] TCGEN05_DEVICE Lse lse() const {
    return {.anchor = sum_ == 0 ? 0 : anchor_, .rest = fmaf(log2f(sum_), kLn2, largest_)};
  }

  /// Calls `store(column, values)` with the weighted mean of `load(part, column)`, times a factor.
  /// A part with no weight may hold anything. The order of the sums depends only on their number.
  ///
  /// A short decode waits for each trip to L2. So with many parts the lanes form groups, each for a
  /// few parts, and a column's loads are all in flight at once.
  TCGEN05_DEVICE void mix(int dim, float factor, const auto& load, const auto& store,
                          RowShare share = {}) const {
    const int log2_groups = 32 - __clz((parts_ - 1) / kPerGroup);
    const int lanes = kLanes >> log2_groups;
    const int first_part = (tcgen05::lane_index() << log2_groups) / kLanes * kPerGroup;
    float weights[kPerGroup];
#pragma unroll
    for (int i = 0; i < kPerGroup; ++i)
      weights[i] = __shfl_sync(~0U, weights_[i % kPerLane], first_part / kPerLane + i / kPerLane);

#pragma unroll 1
    for (int first = 4 * lanes * share.index; first < dim; first += 4 * lanes * share.count) {
      const int column = first + 4 * (tcgen05::lane_index() & (lanes - 1));
      // Lanes beyond the last part repeat its load, which spares the branches.
      float4 values[kPerGroup];
#pragma unroll
      for (int i = 0; i < kPerGroup; ++i)
        values[i] = column < dim ? load(min(first_part + i, parts_ - 1), column) : float4{};
      float4 sum{};
#pragma unroll
      for (int i = 0; i < kPerGroup; ++i) {
        if (weights[i] != 0)
          sum = {fmaf(weights[i], values[i].x, sum.x), fmaf(weights[i], values[i].y, sum.y),
                 fmaf(weights[i], values[i].z, sum.z), fmaf(weights[i], values[i].w, sum.w)};
      }
#pragma unroll 1
      for (int distance = lanes; distance < kLanes; distance *= 2) {
        const auto add = [&](float own) { return own + __shfl_xor_sync(~0U, own, distance); };
        sum = {add(sum.x), add(sum.y), add(sum.z), add(sum.w)};
      }
      __syncwarp();  // The result may replace a part that another lane has read.
      if (column < dim && first_part == 0)
        store(column, float4{sum.x * factor, sum.y * factor, sum.z * factor, sum.w * factor});
    }
  }

 private:
  static constexpr int kLanes = tcgen05::kWarpThreads;
  static constexpr int kPerLane = kMaxSplits / kLanes;
  static constexpr int kPerGroup = 2 * kPerLane;

  int parts_;
  float weights_[kPerLane];
  float anchor_ = -INFINITY;
  float largest_ = -INFINITY;
  float sum_ = 0;
};

}  // namespace fmha::detail
