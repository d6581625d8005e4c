#include "common/problem.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fmha::detail {
namespace {

Band make_band(const Arguments& arguments) {
  const std::int64_t queries = arguments.q.shape.seq;
  const std::int64_t keys = arguments.k.shape.seq;
  const std::int64_t own_key = keys - queries;
  const auto reach = [&](std::optional<std::int64_t> limit) {
    return std::min(limit.value_or(queries + keys), queries + keys);
  };

  std::int64_t last = own_key + reach(arguments.window.right);
  if (arguments.mask != Mask::none)
    last = std::min(last, arguments.mask == Mask::causal ? own_key : 0);
  return {
      .first_offset = static_cast<int>(std::max(own_key - reach(arguments.window.left), -queries)),
      .last_offset = static_cast<int>(std::min(last, keys)),
      .keys = static_cast<int>(keys)};
}

Scoring make_scoring(const Arguments& arguments) {
  const double scale =
      arguments.scale.value_or(1 / std::sqrt(static_cast<double>(arguments.q.shape.dim)));
  const auto scoring = [](Scoring::Transform transform, double inner, double outer) {
    const auto base2 = static_cast<float>(outer * std::numbers::log2e);
    return Scoring{.transform = transform,
                   .inner = static_cast<float>(inner),
                   .scale = base2,
                   .slack = kLog2Slack / base2};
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
  return {.batch = static_cast<int>(q.batch),
          .heads = static_cast<int>(q.heads),
          .kv_heads = static_cast<int>(arguments.k.shape.heads),
          .queries = static_cast<int>(q.seq),
          .value_dim = static_cast<int>(arguments.v.shape.dim),
          .band = make_band(arguments),
          .scoring = make_scoring(arguments),
          .sinks = arguments.sinks,
          .unnormalized = arguments.unnormalized,
          .out_is_fp32 = arguments.out.type == Type::fp32,
          .out = arguments.out.data,
          .out_strides = arguments.out.strides,
          .lse = arguments.lse};
}

}  // namespace fmha::detail
