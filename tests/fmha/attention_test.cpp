// Every dense kernel of the current device against fp64; fewer than 128 queries would take a varlen
// kernel. The outputs start as NaN.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "device_problem.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

struct Kernel {
  Type type;
  int dim;
  PStorage storage;
};

std::vector<Kernel> kernels_of_this_device() {
  std::vector<Kernel> kernels;
  for (const PStorage storage : describe_device().major >= 10
                                    ? std::vector{PStorage::tmem, PStorage::smem}
                                    : std::vector{PStorage::automatic}) {
    for (const Type type : {Type::bf16, Type::fp16}) {
      for (const int dim : {64, 128, 256})
        kernels.push_back({.type = type, .dim = dim, .storage = storage});
      if (storage == PStorage::automatic)
        kernels.push_back({.type = type, .dim = 512, .storage = storage});
    }
  }
  return kernels;
}

std::string name_of_kernel(const testing::TestParamInfo<Kernel>& info) {
  constexpr const char* kStorages[] = {"", "_tmem", "_smem"};
  return std::string(name_of(info.param.type)) + "_" + std::to_string(info.param.dim) +
         kStorages[static_cast<int>(info.param.storage)];
}

struct Sizes {
  int batch = 1;
  int queries = 0;
  int keys = 0;
  int heads = 1;
  int kv_heads = heads;
  int dim_shortfall = 0;
  int value_shortfall = 0;
};

class Attention : public testing::TestWithParam<Kernel> {
 protected:
  static Problem make(const Sizes& sizes, const Arguments& options = {}) {
    const auto [type, dim, storage] = GetParam();
    const Shape keys{.batch = sizes.batch,
                     .seq = sizes.keys,
                     .heads = sizes.kv_heads,
                     .dim = dim - sizes.dim_shortfall};
    Shape values = keys;
    values.dim = dim - sizes.value_shortfall;
    Problem problem{
        .type = type,
        .q = random_tensor(
            {.batch = sizes.batch, .seq = sizes.queries, .heads = sizes.heads, .dim = keys.dim},
            type, 1),
        .k = random_tensor(keys, type, 2),
        .v = random_tensor(values, type, 3),
        .options = options};
    problem.options.p_storage = storage;
    return problem;
  }

  static Results<float> solve(const Problem& problem, Type out_type,
                              const DeviceProblem::Placement& placement = bshd_strides) {
    const DeviceProblem on_device(problem, out_type, placement);
    check(forward(on_device.arguments()));
    return on_device.results();
  }

  static testing::AssertionResult is_accurate(const Problem& problem,
                                              const Results<float>& results) {
    const Errors errors = measure_errors(problem, results);
    if (errors.within(error_limits(problem.type))) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "relative L2 " << errors.overall << ", worst row "
                                       << errors.worst_row << ", LSE " << errors.lse;
  }

  static testing::AssertionResult is_solved(const Problem& problem) {
    const bool needs_fp32 = problem.options.unnormalized && problem.type == Type::fp16;
    return is_accurate(problem, solve(problem, needs_fp32 ? Type::fp32 : problem.type));
  }
};

TEST_P(Attention, OneTileUnnormalised) {
  EXPECT_TRUE(is_solved(make({.queries = 128, .keys = 128}, {.unnormalized = true})));
}

TEST_P(Attention, RaggedEndsOverSeveralKeyTiles) {
  for (const auto& [queries, keys] : {std::pair(1, 1), {1, 700}, {129, 127}, {257, 385}}) {
    EXPECT_TRUE(is_solved(make({.queries = queries, .keys = keys}))) << queries << " x " << keys;
  }
}

// More work tiles than any card has SMs would be slow to simulate, so the simulator has three.
// On Hopper, the kernels for short work take an odd number of query tiles, or very few keys. At dim
// 128 only the last case goes to them, and the second gives the usual kernel tiles of one block.
TEST_P(Attention, SeveralTilesForEachCta) {
  const int batch = describe_device().is_simulated ? 1 : 40;
  EXPECT_TRUE(
      is_solved(make({.batch = batch, .queries = 330, .keys = 330, .heads = 4, .kv_heads = 2},
                     {.mask = Mask::causal})));
  EXPECT_TRUE(
      is_solved(make({.batch = 2 * batch, .queries = 193, .keys = 70, .heads = 3, .kv_heads = 1})));
  EXPECT_TRUE(
      is_solved(make({.batch = 2 * batch, .queries = 129, .keys = 40, .heads = 3, .kv_heads = 1})));
}

// Hopper has a kernel of its own for many queries at dim 64.
TEST_P(Attention, ManyQueries) {
  const int batch = describe_device().is_simulated ? 1 : 16;
  EXPECT_TRUE(is_solved(
      make({.batch = batch, .queries = 2100, .keys = 200}, {.mask = Mask::causal_top_left})));
}

// On a whole Hopper card these take clusters of 16.
TEST_P(Attention, DecodingOneSequence) {
  EXPECT_TRUE(is_solved(make({.queries = 2, .keys = 2100, .heads = 7, .kv_heads = 1})));
  EXPECT_TRUE(is_solved(
      make({.queries = 1, .keys = 2049, .heads = 3, .kv_heads = 1, .value_shortfall = 8})));
}

// On Hopper, a CTA then takes several KV heads.
TEST_P(Attention, DecodingMoreHeadsThanSms) {
  const int batch = describe_device().is_simulated ? 1 : 43;
  EXPECT_TRUE(is_solved(make({.batch = batch, .queries = 1, .keys = 2100, .heads = 6})));
}

// One key, in the middle of the row, outweighs all others by more than fp32 can hold.
TEST_P(Attention, ASuddenHugeScore) {
  Problem problem = make({.queries = 128, .keys = 600});
  const int dim = GetParam().dim;
  for (std::size_t row = 0; row < 128; ++row)
    problem.q.values[row * dim] = static_cast<float>(row % 5) - 1;
  problem.k.values[std::size_t{200} * dim] = 1024;
  EXPECT_TRUE(is_solved(problem));
}

TEST_P(Attention, CausalMasksOnUnequalLengths) {
  for (const Mask mask : {Mask::causal, Mask::causal_top_left}) {
    EXPECT_TRUE(is_solved(make({.queries = 170, .keys = 333}, {.mask = mask})));
    EXPECT_TRUE(
        is_solved(make({.queries = 400, .keys = 90}, {.mask = mask})));  // Whole tiles see no key.
  }
}

TEST_P(Attention, SlidingWindows) {
  for (const Window window : {Window{.left = 0, .right = 0},
                              {.left = 130, .right = 7},
                              {.left = 20},
                              {.left = INT64_MAX, .right = 3}}) {
    EXPECT_TRUE(is_solved(make({.queries = 400, .keys = 390}, {.window = window})));
  }
}

TEST_P(Attention, ScalesOfEverySign) {
  for (const float scale : {1.0F, 0.0F, -0.3F}) {
    EXPECT_TRUE(
        is_solved(make({.queries = 130, .keys = 300}, {.mask = Mask::causal, .scale = scale})))
        << scale;
  }
}

// Key blocks go from last to first, so scores that fall along the keys force a rescale in each.
TEST_P(Attention, MaximaThatKeepGrowing) {
  for (const bool unnormalized : {false, true}) {
    Problem problem = make({.queries = 128, .keys = 520}, {.unnormalized = unnormalized});
    const int dim = GetParam().dim;
    for (std::size_t row = 0; row < 128; ++row)
      problem.q.values[row * dim] = static_cast<float>(row % 8);
    for (std::size_t key = 0; key < 520; ++key)
      problem.k.values[key * dim] = -std::floor(static_cast<float>(key) / 4);
    EXPECT_TRUE(is_solved(problem));
  }
}

TEST_P(Attention, SoftCapAndSinks) {
  Problem problem = make({.queries = 150, .keys = 140, .heads = 4},
                         {.mask = Mask::causal, .scale = 0.5F, .softcap = 7.0F});
  EXPECT_TRUE(is_solved(problem));
  problem.sinks = {6.5F, -2, 9, -INFINITY};
  // A sink that dwarfs a row's only key leaves an output too small for fp16 to hold.
  EXPECT_TRUE(is_accurate(problem, solve(problem, Type::fp32)));
}

TEST_P(Attention, NarrowerHeadsAndFp32Output) {
  for (const auto& [dim_shortfall, value_shortfall] : {std::pair(24, 0), {0, 40}}) {
    const Problem problem = make({.queries = 130,
                                  .keys = 150,
                                  .heads = 2,
                                  .dim_shortfall = dim_shortfall,
                                  .value_shortfall = value_shortfall});
    EXPECT_TRUE(is_solved(problem));
    EXPECT_TRUE(is_accurate(problem, solve(problem, Type::fp32)));
  }
}

TEST_P(Attention, StridesChangeNoBit) {
  const Problem problem =
      make({.batch = 2, .queries = 130, .keys = 131, .heads = 2, .kv_heads = 2});
  const auto padded = [](Shape shape) {
    shape.seq += 3;
    shape.dim += 8;
    return bhsd_strides(shape);
  };
  const Results<float> dense = solve(problem, problem.type);
  const Results<float> strided = solve(problem, problem.type, padded);
  EXPECT_TRUE(is_accurate(problem, dense));
  EXPECT_EQ(strided.out, dense.out);
  EXPECT_EQ(strided.lse, dense.lse);
}

TEST_P(Attention, KeysSharedByTheBatch) {
  Problem problem = make({.batch = 2, .queries = 128, .keys = 50});
  const DeviceProblem on_device(problem, problem.type);
  Arguments arguments = on_device.arguments();
  arguments.k.strides.batch = 0;
  check(forward(arguments));
  auto& keys = problem.k.values;
  std::copy_n(keys.begin(), keys.size() / 2, keys.begin() + std::ssize(keys) / 2);
  EXPECT_TRUE(is_accurate(problem, on_device.results()));
}

TEST_P(Attention, EmptyTensors) {
  Problem without_keys = make({.batch = 2, .queries = 37, .keys = 0, .heads = 2});
  EXPECT_TRUE(is_solved(without_keys));
  without_keys.sinks = {1, -2};
  EXPECT_TRUE(is_accurate(without_keys, solve(without_keys, Type::fp32)));
  EXPECT_TRUE(is_solved(make({.queries = 0, .keys = 5})));
  EXPECT_TRUE(is_solved(make({.batch = 0, .queries = 5, .keys = 5})));
}

TEST_P(Attention, RandomCombinations) {
  std::mt19937 random(GetParam().dim + static_cast<int>(GetParam().type));
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  for (int trial = 0; trial < (describe_device().is_simulated ? 4 : 40); ++trial) {
    const int kv_heads = 1 + below(2);
    const Sizes sizes{.batch = 1 + below(2),
                      .queries = 128 + below(200),
                      .keys = 1 + below(400),
                      .heads = kv_heads * (1 + below(3)),
                      .kv_heads = kv_heads,
                      .dim_shortfall = 8 * below(4),
                      .value_shortfall = 8 * below(4)};
    Arguments options{.mask = static_cast<Mask>(below(3)), .unnormalized = below(4) == 0};
    if (below(3) == 0) options.window = {.left = below(200), .right = below(50)};
    if (below(3) == 0) options.softcap = static_cast<float>(2 + below(50));
    Problem problem = make(sizes, options);
    if (below(3) == 0)
      problem.sinks = random_tensor({.seq = 1, .dim = sizes.heads}, problem.type, trial).values;
    EXPECT_TRUE(problem.sinks.empty() ? is_solved(problem)
                                      : is_accurate(problem, solve(problem, Type::fp32)))
        << "trial " << trial;
  }
}

INSTANTIATE_TEST_SUITE_P(, Attention, testing::ValuesIn(kernels_of_this_device()), name_of_kernel);

}  // namespace
}  // namespace fmha::host
