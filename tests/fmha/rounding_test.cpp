// Right results come from attention in plain fp32, and wrong ones from faults planted in it.

#include "rounding.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "reference.hpp"

namespace fmha::host {
namespace {

constexpr int kTokens = 32;

Results<float> in_fp32(const Problem& problem) {
  const int dim = static_cast<int>(problem.q.shape.dim);
  const float scale = problem.options.scale.value_or(1 / std::sqrt(static_cast<float>(dim)));
  Results<float> results{.out = std::vector<float>(kTokens * dim), .lse = {}};
  for (int query = 0; query < kTokens; ++query) {
    std::vector<float> logits(problem.k.shape.seq);
    for (int key = 0; key < std::ssize(logits); ++key) {
      for (int i = 0; i < dim; ++i)
        logits[key] += problem.q.row(0, query, 0)[i] * problem.k.row(0, key, 0)[i];
      logits[key] *= scale;
      if (const auto cap = problem.options.softcap)
        logits[key] = *cap * std::tanh(logits[key] / *cap);
    }
    const float sink = problem.sinks.empty() ? -INFINITY : problem.sinks[0];
    const float largest = std::max(std::ranges::max(logits), sink);
    float sum = std::exp(sink - largest);
    for (float& logit : logits) sum += logit = std::exp(logit - largest);
    for (int key = 0; key < std::ssize(logits); ++key) {
      const float weight = problem.options.unnormalized ? logits[key] : logits[key] / sum;
      for (int i = 0; i < dim; ++i)
        results.out[query * dim + i] += weight * problem.v.row(0, key, 0)[i];
    }
    results.lse.push_back(largest + std::log(sum));
  }
  return results;
}

bool passes(const Problem& problem, const Results<float>& results) {
  return measure_errors(results, allow_for_fp32(problem, results, reference(problem)))
      .within(error_limits(problem.type));
}

Problem normal_problem(int dim) {
  const auto random = [&](unsigned seed) {
    return random_tensor({.seq = kTokens, .dim = dim}, Type::fp16, seed);
  };
  return {.type = Type::fp16, .q = random(1), .k = random(2), .v = random(3)};
}

// Nearly every row has one dominant key.
Problem scaled_problem(int dim, float size) {
  Problem problem = normal_problem(dim);
  for (float& value : problem.q.values) value *= size;
  for (float& value : problem.k.values) value *= size;
  return problem;
}

// One large channel, as from a bias, lifts all logits alike, so every key still counts.
Problem lifted_problem(int dim, float size) {
  Problem problem = normal_problem(dim);
  for (int token = 0; token < kTokens; ++token)
    problem.q.values[token * dim] = problem.k.values[token * dim] = size;
  return problem;
}

TEST(Fp32Rounding, PassesRightResultsOfAnySize) {
  int beyond_plain_limits = 0;
  for (const auto make : {scaled_problem, lifted_problem}) {
    for (const int dim : {8, 64, 512}) {
      for (const float size : {1.0F, 16.0F, 128.0F, 1024.0F, 8192.0F}) {
        for (const Arguments& options :
             {Arguments{}, Arguments{.scale = -1e6F}, Arguments{.softcap = 1e5F},
              Arguments{.unnormalized = true}}) {
          Problem problem = make(dim, size);
          problem.options = options;
          const Results<float> results = in_fp32(problem);
          EXPECT_TRUE(passes(problem, results)) << dim << ' ' << size;
          beyond_plain_limits +=
              measure_errors(problem, results).within(error_limits(problem.type)) ? 0 : 1;
        }
      }
    }
  }
  EXPECT_GT(beyond_plain_limits, 60);
}

TEST(Fp32Rounding, PassesRowsThatASinkDwarfs) {
  Problem problem = normal_problem(64);
  problem.sinks = {200};
  Results<float> results = in_fp32(problem);
  EXPECT_TRUE(passes(problem, results));
  results.out[5] = 1e-5F;
  EXPECT_FALSE(passes(problem, results));
}

TEST(Fp32Rounding, StillFailsWrongResults) {
  for (Problem problem :
       {scaled_problem(64, 128), scaled_problem(64, 8192), lifted_problem(64, 256)}) {
    for (const bool unnormalized : {false, true}) {
      problem.options.unnormalized = unnormalized;
      const Results<float> right = in_fp32(problem);
      const auto passes_after = [&](const auto& fault) {
        Results<float> results = right;
        fault(results);
        return passes(problem, results);
      };
      EXPECT_FALSE(passes_after([](auto& wrong) { wrong.lse[3] *= 1.00002F; }));
      EXPECT_FALSE(passes_after([](auto& wrong) { wrong.lse[3] = INFINITY; }));
      EXPECT_FALSE(passes_after([](auto& wrong) { wrong.out[9] = NAN; }));
      EXPECT_FALSE(passes_after([](auto& wrong) { wrong.out[9] += 1; }));
      EXPECT_FALSE(passes_after([](auto& wrong) {
        for (float& value : wrong.out) value *= 1.1F;
      }));
      Problem shorter = problem;
      shorter.k.shape.seq -= 4;
      EXPECT_FALSE(passes_after([&](auto& wrong) { wrong.out = in_fp32(shorter).out; }));
    }
  }
}

TEST(Fp32Rounding, AllowsNothingOnOrdinaryInputs) {
  const Problem problem = normal_problem(128);
  Results<float> results = in_fp32(problem);
  for (float& value : results.out) value *= 1.01F;
  for (float& value : results.lse) value += 0.01F;
  const Results<double> exact = reference(problem);
  const Results<double> allowed = allow_for_fp32(problem, results, exact);
  EXPECT_TRUE(allowed.out == exact.out);
  EXPECT_TRUE(allowed.lse == exact.lse);
}

}  // namespace
}  // namespace fmha::host
