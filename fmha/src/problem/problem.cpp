#include "problem/problem.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "problem/masks.hpp"
#include "problem/types.hpp"

namespace fmha::detail {
namespace {

MaskRule make_mask_rule(const Arguments& arguments) {
  const auto reach = [](std::optional<std::int64_t> limit) {
    return static_cast<int>(
        std::min<std::int64_t>(limit.value_or(MaskRule::kUnlimited), MaskRule::kUnlimited));
  };
  return {.left = reach(arguments.window.left),
          .right = arguments.mask == Mask::none ? reach(arguments.window.right) : 0,
          .is_top_left = arguments.mask == Mask::causal_top_left};
}

Scoring make_scoring(const Arguments& arguments) {
  using Transform = Scoring::Transform;
  const double scale =
      arguments.scale.value_or(1 / std::sqrt(static_cast<double>(arguments.q.shape.dim)));
  const double cap = arguments.softcap.value_or(1);
  const float log2_threshold =
      arguments.q.type == Type::bf16 ? log2_threshold_of<Bf16>() : log2_threshold_of<Fp16>();
  const auto scoring = [&](Transform transform, double inner, double outer) {
    const auto log2_scale = static_cast<float>(outer * std::numbers::log2e);
    return Scoring{.transform = transform,
                   .inner = static_cast<float>(inner),
                   .cap = static_cast<float>(cap),
                   .inverse_cap = static_cast<float>(1 / cap),
                   .scale = static_cast<float>(outer),
                   .log2_scale = log2_scale,
                   .rescale_threshold = log2_threshold / log2_scale,
                   .huge = kHugeLogit / log2_scale};
  };
  if (arguments.softcap) return scoring(Transform::softcap, scale, 1);
  // Outside this range the scale is not positive, or the constants above would leave fp32's range.
  const bool is_in_range = scale >= 1e-30 && scale <= 1e30;
  return is_in_range && !adds_to_scores(arguments.masks) ? scoring(Transform::none, 1, scale)
                                                         : scoring(Transform::multiply, scale, 1);
}

}  // namespace

Problem make_problem(const Arguments& arguments) {
  const Shape& q = arguments.q.shape;
  const MaskRule mask = make_mask_rule(arguments);
  return {.batch = static_cast<int>(q.batch),
          .heads = static_cast<int>(q.heads),
          .kv_heads = static_cast<int>(arguments.k.shape.heads),
          .queries = static_cast<int>(q.seq),
          .value_dim = static_cast<int>(arguments.v.shape.dim),
          .mask = mask,
          .bounds = mask.bounds(static_cast<int>(q.seq), static_cast<int>(arguments.k.shape.seq)),
          .scoring = make_scoring(arguments),
          .sinks = arguments.sinks,
          .unnormalized = arguments.unnormalized,
          .has_plain_rows = arguments.sinks == nullptr && !arguments.unnormalized,
          .needs_maxima = arguments.unnormalized || arguments.batch_invariant,
          .out_is_fp32 = arguments.out.type == Type::fp32,
          .out_is_fp16 = arguments.out.type == Type::fp16,
          .out = arguments.out.data,
          .out_strides = arguments.out.strides,
          .lse = arguments.lse};
}

}  // namespace fmha::detail
