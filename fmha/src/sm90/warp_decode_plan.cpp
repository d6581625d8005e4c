#include "sm90/warp_decode_plan.hpp"

#include <algorithm>
#include <cuda/cmath>
#include <numeric>

namespace fmha::detail::sm90 {
namespace {

using Plan = WarpDecodePlan;

// `tiles` of the output each meet `blocks` of keys. The limits were measured on an H200.
struct Sharing {
  // The blocks that a portable cluster of the largest CTAs takes in two rounds.
  static constexpr int kTwoRounds = 2 * Plan::kPortableSplits * Plan::kMaxHeadWarps;

  int tiles;
  int blocks;
  int sms;
  int dim;

  [[nodiscard]] bool is_long() const { return blocks > 64; }

  // A cluster lies within one of up to 8 GPCs, which have 14 to 18 SMs on the largest cards.
  [[nodiscard]] int large_gpcs() const { return (sms - 8 * 14) / 4; }
  [[nodiscard]] bool wants_large_clusters() const {
    return tiles <= large_gpcs() && blocks > Plan::kPortableSplits * Plan::kMaxHeadWarps;
  }

  // Joining takes time for each row, so SMs that would be idle take some of the rows.
  [[nodiscard]] bool should_halve(int rows) const {
    const bool keeps_large_clusters = wants_large_clusters() && (rows <= 8 || blocks > kTwoRounds);
    return rows > 4 &&
           2 * tiles <= (keeps_large_clusters ? large_gpcs() : sms / 2 / Plan::kPortableSplits);
  }

  [[nodiscard]] int splits(int most) const {
    if (wants_large_clusters()) return most;
    return std::clamp(std::min(sms / tiles, blocks / Plan::kFewWarps), 1, Plan::kPortableSplits);
  }

  // Long tiles should all run at once, since a last wave would leave most of the bandwidth unused.
  // Shorter ones share a CTA if their rows are narrow, which DRAM serves faster side by side.
  [[nodiscard]] int heads(int kv_heads) const {
    if (!is_long()) return dim == 64 && tiles > 8 * sms && blocks > 8 ? std::gcd(kv_heads, 4) : 1;
    for (int count = 1; count <= Plan::most_warps(dim); ++count) {
      const bool fits_a_segment =
          blocks * Plan::kKeys <= Plan::most_warps(dim) / count * Fp16::kSegmentKeys;
      if (kv_heads % count == 0 && tiles / count <= sms && fits_a_segment)
        return tiles > 0.9 * sms * count ? count : 1;
    }
    return 1;
  }

  // A CTA of many warps takes a whole SM, and large clusters of those cannot fill every GPC. With
  // more CTAs than SMs, small ones hide each other's starts and ends, unless they are long.
  [[nodiscard]] int head_warps(int splits, int heads) const {
    const int ctas = tiles / heads * splits;
    const bool takes_an_sm = ctas > sms ? is_long() : splits <= 2 || ctas <= sms * 3 / 4;
    int most = takes_an_sm ? Plan::most_warps(dim) / heads : Plan::kFewWarps;
    if (splits == Plan::kPortableSplits && 3 * ctas > sms && blocks > kTwoRounds)
      most = std::min(most, Plan::most_warps(dim) / 2);
    if (ctas > 4 * sms && blocks <= Plan::kFewWarps) most = 2;
    if (heads > 1 && !is_long()) most = 2;
    const int rounds = cuda::ceil_div(blocks, splits * std::min(most, Plan::kMaxHeadWarps));
    return std::max(cuda::ceil_div(blocks, splits * std::max(rounds, 1)), 1);
  }
};

}  // namespace

bool WarpDecodePlan::serves(const Call& call) {
  const Problem& problem = call.problem;
  const double rows = 1.0 * problem.batch * problem.heads * problem.queries;
  return problem.bounds.keys <= kMaxKeys && call.arguments.splits.value_or(1) <= kPortableSplits &&
         2 * rows * kMaxSplits <= kMaxCount;
}

WarpDecodePlan WarpDecodePlan::of(const Call& call, int dim, int most_splits) {
  const Problem& problem = call.problem;
  const int group = problem.heads / problem.kv_heads;
  const int rows = problem.queries * group;
  const int slices = cuda::ceil_div(problem.value_dim, value_slice(dim));
  const int blocks = cuda::ceil_div(problem.bounds.keys, kKeys);
  const auto sharing_of = [&](int tile_rows) {
    return Sharing{
        .tiles = problem.batch * problem.kv_heads * slices * cuda::ceil_div(rows, tile_rows),
        .blocks = blocks,
        .sms = call.device.sms,
        .dim = dim};
  };
  int tile_rows = std::min(rows, kRows);
  while (sharing_of(tile_rows).should_halve(tile_rows)) tile_rows = cuda::ceil_div(tile_rows, 2);
  const Sharing sharing = sharing_of(tile_rows);
  const int splits = call.arguments.splits.value_or(sharing.splits(most_splits));
  const int heads = splits == 1 ? sharing.heads(problem.kv_heads) : 1;
  const int pieces = tile_rows * value_slice(dim) / 4;
  return {.splits = Divisor(splits),
          .slices = Divisor(slices),
          .row_tiles = Divisor(cuda::ceil_div(rows, tile_rows)),
          .head_sets = Divisor(problem.kv_heads / heads),
          .head_warps = Divisor(sharing.head_warps(splits, heads)),
          .group = Divisor(group),
          .share = Divisor(cuda::ceil_div(pieces, splits)),
          .tile_rows = tile_rows,
          .blocks = blocks,
          .heads = heads,
          .ctas = sharing.tiles / heads * splits};
}

bool WarpDecodePlan::is_balanced(const Call& call, int dim) {
  const Problem& problem = call.problem;
  const int sms = call.device.sms;
  const double bytes = 4.0 * problem.batch * problem.kv_heads * problem.bounds.keys * dim;
  constexpr double kFewBytes = 80 << 20;
  if (bytes < kFewBytes) return true;
  const WarpDecodePlan plan = of(call, dim, kPortableSplits);
  if (plan.slices.value() > 1) return false;  // Each would read all of K.
  const bool shares_sms = plan.ctas > sms && plan.head_warps.value() <= kFewWarps;
  return shares_sms || plan.ctas > 0.85 * cuda::round_up(plan.ctas, sms);
}

}  // namespace fmha::detail::sm90
