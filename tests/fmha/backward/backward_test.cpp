// The C++ calls, under a shuffled schedule. tests/fmha/python has the random and the hard inputs.

#include <gmock/gmock.h>

#include "gradients.hpp"

namespace fmha::host {
namespace {

using testing::HasSubstr;

Problem problem_of(const Shape& q, std::int64_t keys, Mask mask, Type type = Type::bf16) {
  const Shape k{.batch = q.batch, .seq = keys, .dim = q.dim};
  return {.type = type,
          .q = random_tensor(q, type, 1),
          .k = random_tensor(k, type, 2),
          .v = random_tensor(k, type, 3),
          .options = {.mask = mask}};
}

void expect_right_gradients(const Problem& problem) {
  const Tensor dout = random_tensor(problem.out_shape(), problem.type, 4);
  DeviceProblem on_device(problem, problem.type);
  check(forward(on_device.arguments()));
  const DeviceGradients gradients(on_device, dout);
  check(gradients.backward());
  GradientValues<float> results = gradients.results();
  for (const GradientError& error : measure_gradients(problem, dout, results))
    EXPECT_LT(error.relative, error.limit / 2);

  check(gradients.backward());
  EXPECT_TRUE(gradients.results() == results);
  std::swap(results[1].front(), results[1].back());
  results[1].front() += 1;
  EXPECT_GT(measure_gradients(problem, dout, results)[1].relative, 1e-3);
}

TEST(Backward, ServesEachWidth) {
  for (const int dim : {64, 128, 256})
    expect_right_gradients(problem_of({.seq = 150, .dim = dim}, 300, Mask::causal, Type::fp16));
}

TEST(Backward, ServesManyCausalTiles) {
  expect_right_gradients(problem_of({.batch = 5, .seq = 390, .dim = 8}, 390, Mask::causal));
  expect_right_gradients(problem_of({.seq = 2200, .dim = 8}, 2200, Mask::causal));
}

TEST(Backward, SplitsTheQueriesOfFewKeys) {
  for (const int keys : {70, 260})
    expect_right_gradients(problem_of({.seq = 1030, .heads = 4, .dim = 8}, keys, Mask::none));
}

TEST(Backward, RepeatsWhatARoundedOutputHasSpoilt) {
  Problem problem = problem_of({.seq = 300, .dim = 64}, 300, Mask::causal);
  for (float& value : problem.v.values)
    value = from_bits(to_bits(value + 16, Type::bf16), Type::bf16);
  expect_right_gradients(problem);
}

TEST(Backward, NamesWhatItRefuses) {
  const Problem problem = problem_of({.seq = 8, .dim = 64}, 8, Mask::none);
  const DeviceProblem on_device(problem, Type::bf16);
  const auto refusal = [&](const auto& change) {
    Arguments arguments = on_device.arguments();
    const Output out = arguments.out;
    Gradients gradients{.dout = out, .dq = out, .dk = out, .dv = out};
    change(arguments, gradients);
    return backward(arguments, gradients).message();
  };
  EXPECT_THAT(refusal([](auto&, auto&) {}), HasSubstr("at least backward_workspace_bytes()"));
  EXPECT_THAT(refusal([](auto& a, auto&) { a.lse = nullptr; }), HasSubstr("lse is null"));
  EXPECT_THAT(refusal([](auto& a, auto&) { a.unnormalized = true; }), HasSubstr("unnormalized"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dk.shape.seq = 7; }),
              HasSubstr("dk.seq is 7 but k.seq is 8"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dq.strides.seq = 0; }),
              HasSubstr("rows of dq overlap"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dout.type = Type::fp32; }),
              HasSubstr("dout.type is fp32"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dv.data = nullptr; }), HasSubstr("dv.data is null"));
  EXPECT_THAT(refusal([](auto& a, auto& g) { g.dsinks = a.lse; }), HasSubstr("sinks is null"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dbias = g.dq; }), HasSubstr("no bias of floats"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dropout.probability = 0.5; }),
              HasSubstr("dropout.seed is null"));
  EXPECT_THAT(refusal([](auto&, auto& g) { g.dropout.probability = 2; }), HasSubstr("from 0 to 1"));
  EXPECT_THAT(supports_gradients(problem_of({.seq = 8, .dim = 512}, 8, Mask::none)).message(),
              HasSubstr("q.dim is 512 but gradients and dropout serve at most 256"));
}

}  // namespace
}  // namespace fmha::host
