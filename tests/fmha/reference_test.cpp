// The reference judges the kernels, so it is held to answers worked out by hand.

#include "reference.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

namespace fmha::host {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

auto is_near(const std::vector<double>& expected) { return Pointwise(DoubleNear(1e-6), expected); }

// All scores are 0 and V[j] is j, so a row's output is the mean of the keys that it sees.
Problem counting_problem(int queries, int keys, const Arguments& options) {
  Problem problem{.q = {.shape = {.seq = queries, .dim = 1}, .values = std::vector<float>(queries)},
                  .k = {.shape = {.seq = keys, .dim = 1}, .values = std::vector<float>(keys)},
                  .options = options};
  problem.v = problem.k;
  for (int j = 0; j < keys; ++j) problem.v.values[j] = static_cast<float>(j);
  return problem;
}

TEST(Reference, AlignsMasksAndWindows) {
  EXPECT_THAT(reference(counting_problem(2, 5, {.mask = Mask::causal})).out, is_near({1.5, 2}));
  EXPECT_THAT(reference(counting_problem(2, 5, {.mask = Mask::causal_top_left})).out,
              is_near({0, 0.5}));
  EXPECT_THAT(reference(counting_problem(2, 8, {.window = {.left = 3, .right = 1}})).out,
              is_near({5, 5.5}));
  EXPECT_EQ(visible_pairs(counting_problem(2, 5, {.mask = Mask::causal})), 9);
}

TEST(Reference, GivesZeroAndMinusInfinityWithoutAKey) {
  const auto results = reference(counting_problem(3, 2, {.mask = Mask::causal}));
  EXPECT_THAT(results.out, is_near({0, 0, 0.5}));
  EXPECT_THAT(results.lse, is_near({-INFINITY, 0, std::numbers::ln2}));
}

TEST(Reference, ScalesCapsAndSinks) {
  Problem problem = counting_problem(1, 2, {.scale = 0.5F});
  problem.q.values = {2};
  problem.k.values = {3, 1};
  EXPECT_THAT(reference(problem).out, is_near({0.1192029}));
  EXPECT_THAT(reference(problem).lse, is_near({3.1269280}));
  problem.options.unnormalized = true;
  EXPECT_THAT(reference(problem).out, is_near({0.1353353}));
  problem.options = {.scale = 0.5F, .softcap = 2.0F};
  problem.sinks = {1};
  const double total =
      std::exp(2 * std::tanh(1.5)) + std::exp(2 * std::tanh(0.5)) + std::numbers::e;
  EXPECT_THAT(reference(problem).out, is_near({std::exp(2 * std::tanh(0.5)) / total}));
}

TEST(Errors, SeeAWrongScaleAWrongRowAndANan) {
  const Problem problem = counting_problem(2, 5, {.mask = Mask::causal});
  const std::vector<float> lse{std::log(4.0F), std::log(5.0F)};
  const Errors limits = error_limits(Type::bf16);
  EXPECT_TRUE(measure_errors(problem, {.out = {1.5F, 2}, .lse = lse}).within(limits));
  EXPECT_NEAR(measure_errors(problem, {.out = {1.515F, 2.02F}, .lse = lse}).overall, 0.01, 1e-6);
  EXPECT_NEAR(measure_errors(problem, {.out = {1.5F, 2.2F}, .lse = lse}).worst_row, 0.1, 1e-6);
  EXPECT_FALSE(measure_errors(problem, {.out = {NAN, 2}, .lse = lse}).within(limits));
  EXPECT_FALSE(measure_errors(problem, {.out = {1.5F, 2}, .lse = {NAN, lse[1]}}).within(limits));
}

}  // namespace
}  // namespace fmha::host
