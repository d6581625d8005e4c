// The promised accuracy at the edges of the inputs that are accepted, on every kernel.

#include <gmock/gmock.h>

#include <algorithm>
#include <cfloat>
#include <string_view>

#include "device_batch.hpp"
#include "problem/types.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

using testing::Each;
using testing::IsNan;

float rounded(float value, Type type) { return from_bits(to_bits(value, type), type); }

class Accuracy : public testing::TestWithParam<const detail::KernelRow*> {
 protected:
  static const detail::Tiling& tiling() { return GetParam()->kernel.tiling; }
  static bool keeps_p_in_smem() { return std::string_view(GetParam()->name).starts_with("Smem"); }
  static bool can_split() {
    const std::string_view name = GetParam()->name;
    return name.starts_with("Varlen") || name.starts_with("Swapped") ||
           name.find("Decode") != std::string_view::npos;
  }

  // One head, with the kernel's full width in V, unsplit.
  static Problem make(Lengths lengths, Type type, Arguments options = {}, int value_dim = 0) {
    options.splits = options.splits.value_or(1);
    if (keeps_p_in_smem()) options.p_storage = PStorage::smem;
    const Heads heads{.heads = 1,
                      .dim = 16,
                      .value_dim = value_dim > 0 ? value_dim : tiling().value_slice,
                      .type = type};
    return random_batch({lengths}, heads, options)[0];
  }

  static Results<float> solve(const Problem& problem, bool in_fp32 = false) {
    Layout layout = kDense;
    layout.out_is_fp32 = in_fp32;
    return DeviceBatch({problem}, layout).solve(GetParam())[0];
  }

  static testing::AssertionResult is_solved(const Problem& problem, bool in_fp32 = false) {
    return is_accurate({problem}, {solve(problem, in_fp32)});
  }

  // Only this key has a first element, so it gains `leads[row]` on the others. Its value is 0.
  static void make_dominant(Problem& problem, int key, const std::vector<float>& leads) {
    for (std::size_t row = 0; row < leads.size(); ++row) problem.q.values[row * 16] = leads[row];
    for (std::size_t i = 0; i < problem.k.values.size(); i += 16) problem.k.values[i] = 0;
    std::fill_n(problem.k.values.begin() + 16 * key, 16, 0);
    problem.k.values[std::size_t{16} * key] = 4;
    std::fill_n(problem.v.values.begin() + problem.v.shape.dim * key, problem.v.shape.dim, 0);
  }
};

TEST_P(Accuracy, ANanOrInfiniteKeyReachesTheRowsThatSeeIt) {
  for (int key = 0; key < 8; ++key) {
    Problem problem = make({9, 9}, key % 2 == 0 ? Type::bf16 : Type::fp16, {.mask = Mask::causal});
    for (std::size_t row = 0; row < 9; ++row) problem.q.values[16 * row] = 1;
    for (const float poison : {NAN, INFINITY}) {
      problem.k.values[std::size_t{16} * key] = poison;
      const Results<float> results = solve(problem);
      const std::size_t unseeing = key * problem.v.shape.dim;
      EXPECT_THAT(std::span(results.out).first(unseeing), Each(testing::Not(IsNan()))) << key;
      EXPECT_THAT(std::span(results.out).subspan(unseeing), Each(IsNan())) << key;
      EXPECT_THAT(std::span(results.lse).subspan(key), Each(IsNan())) << key;
    }
  }
}

// Blocks run from the last to the first, so this one comes once the rows have a reference.
TEST_P(Accuracy, ANanKeyInALaterBlock) {
  for (const int splits : {1, can_split() ? 2 : 1}) {
    Problem problem = make({2, 520}, Type::bf16, {.unnormalized = splits == 2, .splits = splits});
    problem.k.values[16] = NAN;
    EXPECT_THAT(solve(problem).out, Each(IsNan()));
  }
}

TEST_P(Accuracy, ScoresBeyondFp32AreNotTakenForMasked) {
  for (const int splits : {1, can_split() ? 2 : 1}) {
    Problem problem = make({2, 260}, Type::bf16, {.splits = splits});
    std::ranges::fill(problem.q.values, 0x1p100F);
    std::ranges::fill(problem.k.values, -0x1p100F);
    EXPECT_THAT(solve(problem).out, Each(IsNan()));
  }
}

TEST_P(Accuracy, SmallWeightsBesideADominantKey) {
  constexpr int kKeys = 4096;
  for (const int key : {0, kKeys - 1}) {
    Problem problem = make({6, kKeys}, Type::fp16, {}, 32);
    make_dominant(problem, key, {8, 14, 16, 17, 18, 20});
    EXPECT_TRUE(is_solved(problem, true)) << key;
  }

  // Equal weights all round the same way. What is lost must be too small for fp32 beside V's 1.
  Problem problem = make({6, kKeys}, Type::fp16, {}, 32);
  std::ranges::fill(problem.q.values, 0);
  std::ranges::fill(problem.v.values, 1);
  make_dominant(problem, kKeys - 1, {16, 17, 18, 20, 23, 26});
  const std::vector<float> out = solve(problem, true).out;
  const std::vector<double> expected = reference(problem).out;
  for (std::size_t i = 0; i < out.size(); ++i)
    ASSERT_NEAR(out[i], expected[i], 1e-3 * expected[i] + 0x1p-25) << "row " << i / 32;
}

// In fp16 the sums of such a block overflow the test that speculation relies on.
TEST_P(Accuracy, EqualScoresAndRisingScores) {
  for (const Type type : {Type::bf16, Type::fp16}) {
    Problem problem = make({8, 900}, type, {}, 32);
    std::ranges::fill(problem.q.values, 0);
    for (std::size_t row = 0; row < 8; ++row) problem.q.values[row * 16] = static_cast<float>(row);
    for (std::size_t key = 0; key < 900; ++key)
      problem.k.values[key * 16] = -std::floor(static_cast<float>(key) / 128);
    EXPECT_TRUE(is_solved(problem));
  }
}

TEST_P(Accuracy, ValuesAtTheEdgesOfTheirType) {
  for (const auto& [type, largest] : {std::pair(Type::bf16, 0x1.FEp127F), {Type::fp16, 65504.F}}) {
    for (const int splits : {1, can_split() ? 3 : 1}) {
      // Rows with few keys are the ones whose rounded weights add up to more than their sum.
      Problem problem = make({128, 400}, type, {.scale = 1.0F, .splits = splits}, 32);
      for (std::size_t i = 0; i < problem.v.values.size(); ++i) {
        float& value = problem.v.values[i];
        value = i % 2 == 0 ? largest : -rounded(largest / (1 + std::abs(value)), type);
      }
      EXPECT_TRUE(is_solved(problem)) << name_of(type) << ", " << splits << " splits";
      problem.v.values[0] = INFINITY;
      std::ranges::fill(problem.q.values, 0);
      EXPECT_FALSE(std::isfinite(solve(problem).out[0]));
    }
  }
  for (const auto& [type, size] : {std::pair(Type::bf16, 1e-33F), {Type::fp16, 1e-6F}}) {
    Problem problem = make({4, 400}, type, {}, 32);
    for (float& value : problem.v.values) value = rounded(size * value, type);
    EXPECT_TRUE(is_solved(problem, true)) << name_of(type);
  }
}

TEST_P(Accuracy, SoftCapsOfAnySize) {
  for (const float cap : {FLT_MIN, 0.01F, 256.F, 300.F, 3e4F, 1e8F, FLT_MAX}) {
    // With this scale the scores reach past a quarter of the caps near 256.
    const float scale = cap >= 256 && cap <= 300 ? 8 : 0.25F;
    EXPECT_TRUE(is_solved(make({4, 130}, Type::fp16, {.scale = scale, .softcap = cap}, 32))) << cap;
  }
}

TEST_P(Accuracy, RowsOfSeveralSegments) {
  constexpr int kKeys = 2 * detail::Fp16::kSegmentKeys + 100;
  // The rows' largest scores lie in different segments, and the last row has huge ones.
  Problem problem = make({4, kKeys}, Type::fp16, {.mask = Mask::causal});
  for (std::size_t row = 0; row < 4; ++row) {
    problem.q.values[17 * row] = row == 3 ? 30'000 : 8;
    problem.k.values[16 * (row % 3 * detail::Fp16::kSegmentKeys + 9) + row] = row == 3 ? 900 : 5;
  }
  const Errors errors = measure_errors(problem, solve(problem));
  EXPECT_LT(errors.worst_row, error_limits(Type::fp16).overall);
}

TEST_P(Accuracy, RowsOfAMillionKeys) {
  if (describe_device().is_simulated)
    GTEST_SKIP() << "AccuracyOfLongRows does as much as is quick to simulate";
  if (std::string_view(GetParam()->name).starts_with("Warp"))
    GTEST_SKIP() << "this kernel takes no row of more than a segment for each warp";
  for (const Type type : {Type::bf16, Type::fp16}) {
    Problem problem = make({3, 1 << 20}, type, {}, 32);
    for (float& value : problem.v.values) value = std::abs(value);
    EXPECT_TRUE(is_solved(problem)) << name_of(type);
  }
}

INSTANTIATE_TEST_SUITE_P(, Accuracy, testing::ValuesIn(kernels_of_this_device()), name_of_kernel);

Batch long_row(int keys, Type type, const Arguments& options) {
  Batch batch = random_batch({{2, keys}}, {.heads = 1, .dim = 8, .type = type}, options);
  for (float& value : batch[0].v.values) value = std::abs(value);
  return batch;
}

// In one accumulator, positive values would come out 0.15% low.
TEST(AccuracyOfLongRows, SumsDoNotComeOutLow) {
  const Batch batch = long_row(1 << 18, Type::fp16, {.splits = 1});
  const Errors errors = measure_errors(batch[0], DeviceBatch(batch, kDense).solve()[0]);
  EXPECT_LT(errors.overall, error_limits(Type::fp16).overall);
  EXPECT_LT(errors.lse, 1e-4);
}

TEST(AccuracyOfLongRows, WithSplitsSinksAndPages) {
  for (const bool unnormalized : {false, true}) {
    Batch batch = long_row(40'000, Type::fp16, {.unnormalized = unnormalized, .splits = 2});
    batch[0].sinks = {11};
    EXPECT_TRUE(is_solved(batch));
  }
}

// The first block of each segment has scores of 0, and all others lie just under the threshold
// above.
TEST(AccuracyOfLongRows, TheLargestWeightsAndValuesStayFinite) {
  constexpr int kSegment = detail::Bf16::kSegmentKeys;
  Batch batch = long_row(4 * kSegment, Type::bf16, {.scale = 1.0F, .splits = 1});
  Problem& row = batch[0];
  std::ranges::fill(row.q.values, 1);
  std::ranges::fill(row.v.values, 0x1.FEp127F);
  for (std::size_t i = 0; i < row.k.values.size(); ++i)
    row.k.values[i] = i % 8 == 0 && i / 8 % kSegment < kSegment - 128 ? 3.4375F : 0;
  EXPECT_TRUE(is_solved(batch, kDense));
}

}  // namespace
}  // namespace fmha::host
