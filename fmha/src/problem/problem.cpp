#include "problem/problem.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace fmha::detail {
namespace {

Masking make_masking(const Arguments& arguments) {
  const auto reach = [](std::optional<std::int64_t> limit) {
    return static_cast<int>(
        std::min<std::int64_t>(limit.value_or(Masking::kUnlimited), Masking::kUnlimited));
  };
  return {.left = reach(arguments.window.left),
          .right = arguments.mask == Mask::causal ? 0 : reach(arguments.window.right),
          .is_top_left = arguments.mask == Mask::causal_top_left};
}

Scoring make_scoring(const Arguments& arguments) {
  const double scale =
      arguments.scale.value_or(1 / std::sqrt(static_cast<double>(arguments.q.shape.dim)));
  const auto scoring = [](Scoring::Transform transform, double inner, double outer) {
    const auto base2 = static_cast<float>(std::min<double>(outer * std::numbers::log2e, FLT_MAX));
    return Scoring{.transform = transform,
                   .inner = static_cast<float>(inner),
                   .scale = base2,
                   .slack = kLog2Slack / base2,
                   .huge = 0x1p22F / base2};
  };
  if (arguments.softcap)
    return scoring(Scoring::Transform::tanh, scale / *arguments.softcap, *arguments.softcap);
  constexpr double kSmallestPlainScale = 1e-30;  // Below it, `slack` would overflow.
  return scale >= kSmallestPlainScale ? scoring(Scoring::Transform::none, 1, scale)
                                      : scoring(Scoring::Transform::multiply, scale, 1);
}

}  // namespace

Problem make_problem(const Arguments& arguments) {
  const Shape& q = arguments.q.shape;
  const Masking masking = make_masking(arguments);
  return {.batch = static_cast<int>(q.batch),
          .heads = static_cast<int>(q.heads),
          .kv_heads = static_cast<int>(arguments.k.shape.heads),
          .queries = static_cast<int>(q.seq),
          .value_dim = static_cast<int>(arguments.v.shape.dim),
          .masking = masking,
          .band = masking.band(static_cast<int>(q.seq), static_cast<int>(arguments.k.shape.seq)),
          .scoring = make_scoring(arguments),
          .sinks = arguments.sinks,
          .unnormalized = arguments.unnormalized,
          .needs_maxima = arguments.unnormalized || arguments.batch_invariant,
          .out_is_fp32 = arguments.out.type == Type::fp32,
          .out = arguments.out.data,
          .out_strides = arguments.out.strides,
          .lse = arguments.lse};
}

Status check_dense_size(const Problem& problem, const Tiling& tiling) {
  if (1.0 * problem.batch * problem.heads * divide_up(problem.queries, tiling.rows()) <= kMaxCount)
    return {};
  return {Status::Code::unsupported, "q has more than 2^30 tiles of " +
                                         std::to_string(tiling.rows()) + " rows; divide the batch"};
}

}  // namespace fmha::detail
