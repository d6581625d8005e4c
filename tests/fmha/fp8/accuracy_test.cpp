// The inputs on which FP8 attention is known to go wrong, on every kernel.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <string_view>

#include "coded_batch.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

using testing::Each;
using testing::IsNan;

constexpr int kDim = 16;

MaskValues one_descale(double value) { return {.shape = {.seq = 1, .dim = 1}, .values = {value}}; }

class Accuracy : public testing::TestWithParam<const detail::KernelRow*> {
 protected:
  static bool is_named(std::string_view start) {
    return std::string_view(GetParam()->name).starts_with(start);
  }
  // The simulator's is still long enough for each fault to show several times over.
  static int long_row() { return describe_device().is_simulated ? 1 << 12 : 1 << 18; }

  // A cache that is widened has P in fp16, whose range ends before the last three rows' leads.
  static int queries() { return is_named("Decode") || is_named("Widened") ? 13 : 16; }

  // One head, unsplit. Its first channel is free for a test to use.
  static Problem make(Lengths lengths, Arguments options = {}) {
    options.splits = 1;
    const Heads heads{.heads = 1, .dim = kDim, .value_dim = GetParam()->kernel.tiling.value_slice};
    Problem problem = random_batch({lengths}, heads, options)[0];
    for (Tensor* tensor : {&problem.q, &problem.k}) {
      for (std::size_t i = 0; i < tensor->values.size(); i += kDim) tensor->values[i] = 0;
    }
    return problem;
  }

  static CodedBatch coded(const Problem& problem, Type cache = Type::e4m3) {
    return {{problem}, query_type_for(*GetParam(), Type::bf16, Type::bf16), cache};
  }

  static Results<float> solve(const CodedBatch& batch) {
    Layout layout = kDense;
    layout.out_is_fp32 = true;
    return batch.solve(layout, GetParam()).at(0);
  }

  static testing::AssertionResult is_solved(const CodedBatch& batch) {
    return is_accurate(batch.real(), {solve(batch)});
  }
};

// Hopper's FP8 accumulator would drop more and more of each term as its sum grows.
TEST_P(Accuracy, HoldsForValuesWithAMean) {
  Problem problem = make({.queries = 4, .keys = long_row()});
  for (float& value : problem.v.values) value += 3;
  const CodedBatch batch = coded(problem);
  EXPECT_LT(measure_errors(batch.real().front(), solve(batch)).worst_row, 6e-3);
}

// The dominant keys have no value, so all of the output comes from the small weights. They lead by
// 6 in the first row and by 45 in the last, where e4m3 spans 12.
Problem with_dominant_keys(Problem problem, const std::vector<int>& keys, float mean) {
  const float queries[] = {4, 4.5, 5, 5.5, 6, 6.5, 7, 7.5, 8, 9, 10, 12, 14, 18, 24, 30};
  for (std::int64_t row = 0; row < problem.q.shape.seq; ++row)
    problem.q.values[row * kDim] = queries[row % std::size(queries)];
  for (float& value : problem.v.values) value += mean;
  for (const int key : keys) {
    problem.k.values[std::size_t{kDim} * key] = 6;
    std::fill_n(problem.v.values.begin() + problem.v.shape.dim * key, problem.v.shape.dim, 0);
  }
  return problem;
}

// With few keys, the dominant ones' own block is most of the row.
TEST_P(Accuracy, KeepsSmallWeightsBesideDominantKeys) {
  const auto expect_kept = [](int keys, std::initializer_list<int> dominant, float mean) {
    const CodedBatch batch = coded(with_dominant_keys(
        make({.queries = queries(), .keys = keys}, {.scale = 0.25}), dominant, mean));
    const Errors errors = measure_errors(batch.real().front(), solve(batch));
    EXPECT_LT(errors.worst_row, 0.035) << keys << " keys, from key " << *dominant.begin();
  };
  expect_kept(long_row(), {0}, 2);
  expect_kept(long_row() / 8, {long_row() / 8 - 1}, 2);
  expect_kept(120, {77}, 0);
  expect_kept(300, {0, 1, 2, 3}, 2);
  expect_kept(300, {5, 130, 131, 299}, 2);
}

// Whole blocks lead here, so no key dominates its own. The blocks before and after them give all of
// the output, and each row needs another scale for those.
TEST_P(Accuracy, KeepsSmallBlocksBesideLargeOnes) {
  std::vector<int> leading(256);
  std::iota(leading.begin(), leading.end(), 256);
  const CodedBatch batch = coded(
      with_dominant_keys(make({.queries = queries(), .keys = 768}, {.scale = 0.25}), leading, 2));
  EXPECT_LT(measure_errors(batch.real().front(), solve(batch)).worst_row, 0.035);
}

// A language model's rows also favour their last few keys. Those are no reason to drop the weights
// beside a sink, unless they outweigh them by far. Each row has another ratio of the two leads.
TEST_P(Accuracy, KeepsSmallWeightsBesideSinksWhenRecentKeysLead) {
  const auto expect_kept = [](int keys, int sink_period) {
    Problem problem = make({.queries = 16, .keys = keys}, {.scale = 0.25});
    for (std::size_t row = 0; row < 16; ++row) {
      problem.q.values[row * kDim] = 9;
      problem.q.values[row * kDim + 1] = 2 + static_cast<float>(row) / 2;
    }
    for (float& value : problem.v.values) value += 2;
    for (std::int64_t key = 0; key < keys; ++key) {
      problem.k.values[key * kDim + 1] = key >= keys - 8 ? 4 : 0;
      if (key % sink_period != 0) continue;
      problem.k.values[key * kDim] = 6;
      std::fill_n(problem.v.values.begin() + problem.v.shape.dim * key, problem.v.shape.dim, 0);
    }
    const CodedBatch batch = coded(problem);
    EXPECT_LT(measure_errors(batch.real().front(), solve(batch)).worst_row, 0.035)
        << keys << " keys, a sink in every " << sink_period;
  };
  expect_kept(264, 264);
  expect_kept(long_row() + 8, long_row() * 2);
  expect_kept(4104, 257);
}

// The second row sees only the sink and one more key.
TEST_P(Accuracy, KeepsSmallWeightsFromTheFirstRowsOn) {
  Problem problem = with_dominant_keys(
      make({.queries = 12, .keys = 12}, {.mask = Mask::causal, .scale = 0.25}), {0}, 2);
  EXPECT_TRUE(is_solved(coded(problem)));
}

// Each row has two of its own, at other places in a block. Their weights are not rounded.
TEST_P(Accuracy, AddsTheValuesOfDominantKeys) {
  Problem problem = make({.queries = kDim, .keys = 512}, {.scale = 0.25});
  for (float& value : problem.k.values) value /= 4;
  std::ranges::fill(problem.q.values, 0);
  for (std::size_t row = 0; row < kDim; ++row) {
    problem.q.values[row * kDim + row] = 8;
    problem.k.values[row * 33 * kDim + row] = 9;
    problem.k.values[(row * 33 ^ 42) * kDim + row] = 8;
  }
  const CodedBatch batch = coded(problem);
  EXPECT_LT(measure_errors(batch.real().front(), solve(batch)).worst_row, 1e-3);
}

// As in most blocks of a language model.
TEST_P(Accuracy, TakesScoresThatAreAllNegative) {
  Problem problem = make({.queries = 8, .keys = 600}, {.scale = 0.25});
  for (std::size_t row = 0; row < 8; ++row) problem.q.values[row * kDim] = -static_cast<float>(row);
  for (std::size_t key = 0; key < 600; ++key) problem.k.values[key * kDim] = 4;
  const CodedBatch batch = coded(problem);
  const Errors errors = measure_errors(batch.real().front(), solve(batch));
  EXPECT_LT(errors.worst_row, 0.035);
  EXPECT_LT(errors.lse, 2e-3);
}

// Blocks go from the last to the first, so each row's maximum rises or falls all the way, at a
// rate of its own. A reference that lagged too far would saturate the weights.
TEST_P(Accuracy, FollowsAMaximumThatMoves) {
  Problem problem = make({.queries = 16, .keys = 1024}, {.scale = 0.25});
  for (std::size_t row = 0; row < 16; ++row)
    problem.q.values[row * kDim] = static_cast<float>(row) - 6;
  for (std::size_t key = 0; key < 1024; ++key)
    problem.k.values[key * kDim] = 8 - static_cast<float>(key) / 64;
  EXPECT_TRUE(is_solved(coded(problem)));
}

// Each row has one key that is far ahead of the others.
TEST_P(Accuracy, TakesHugeLogitsOfEitherSign) {
  for (const double descale : {1e9, 1e25}) {
    Problem problem = make({.queries = 2, .keys = 300});
    std::ranges::fill(problem.q.values, 0);
    problem.q.values[0] = 3;
    problem.q.values[kDim] = -3;
    for (std::size_t key = 0; key < 300; ++key) problem.k.values[key * kDim] = 2;
    problem.k.values[std::size_t{70} * kDim] = 3;
    problem.k.values[std::size_t{200} * kDim] = 1;
    CodedBatch batch = coded(problem);
    batch.k_descales = one_descale(descale);
    EXPECT_LT(measure_errors(batch.real().front(), solve(batch)).worst_row, 1e-5) << descale;
  }
}

TEST_P(Accuracy, TakesADescaleOfZeroButNoneBelow) {
  CodedBatch batch = coded(make({.queries = 5, .keys = 140}, {.mask = Mask::causal}));
  batch.q_descales = one_descale(0);
  EXPECT_TRUE(is_solved(batch));
  for (MaskValues* descales : {&batch.q_descales, &batch.k_descales, &batch.v_descales}) {
    *descales = one_descale(-1);
    EXPECT_THAT(solve(batch).out, Each(IsNan()));
    *descales = {};
  }
}

TEST_P(Accuracy, PassesNanOn) {
  // Some keys' exponentials do without MUFU, and would make it 0.
  for (const std::size_t key : {17, 77, 79, 130}) {
    Problem problem = make({.queries = 2, .keys = 200});
    problem.k.values[key * kDim + 3] = NAN;
    EXPECT_THAT(solve(coded(problem)).out, Each(IsNan())) << "key " << key;
  }
}

// Each query sees one key, so it gets that key's value.
TEST_P(Accuracy, ReadsEveryCodeOfV) {
  for (const Type type : {Type::e4m3, Type::e5m2}) {
    if (type == Type::e5m2 && !is_named("Decode") && !is_named("Widened")) continue;
    Problem problem = make({.queries = 16, .keys = 16}, {.window = {.left = 0, .right = 0}});
    for (std::size_t i = 0; i < problem.v.values.size(); ++i) {
      const float value = from_bits(i * 7 % 256, type);
      problem.v.values[i] = std::isfinite(value) ? value : 0;
    }
    const CodedBatch batch = coded(problem, type);
    const std::vector<float> out = solve(batch).out;
    for (std::size_t i = 0; i < out.size(); ++i)
      ASSERT_NEAR(out[i], problem.v.values[i], std::abs(problem.v.values[i]) * 4e-3) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(, Accuracy, testing::ValuesIn(fp8_kernels_of_this_device()),
                         name_of_kernel);

// They become fp16 on their way, whose range is far narrower.
TEST(Decoding, TakesQueriesFromAllOfBf16sRange) {
  Batch batch = random_batch({{.queries = 1, .keys = 150}}, {.heads = 4, .kv_heads = 4});
  const double sizes[] = {0x1p-80, 0x1p-20, 0x1p20, 0x1p80};
  for (std::size_t i = 0; i < batch[0].q.values.size(); ++i)
    batch[0].q.values[i] *= static_cast<float>(sizes[i / 64]);
  CodedBatch coded(batch, Type::bf16, Type::e4m3);
  coded.q_descales = mask_of(Type::fp32, {.seq = 1, .heads = 4, .dim = 1},
                             [&](int, int, int head, int) { return 1 / sizes[head]; });
  EXPECT_TRUE(is_accurate(coded.real(), {coded.solve({}).at(0)}));
}

TEST(BatchInvariance, GivesADecodedRowTheBitsOfItsPrefill) {
  // At the larger scale, some of a warp's rows have dominant keys and others have none.
  for (const auto& [q_type, scale] :
       {std::pair{Type::e4m3, 0.125F}, {Type::e4m3, 0.6F}, {Type::bf16, 0.125F}}) {
    const Arguments options{.mask = Mask::causal, .scale = scale, .batch_invariant = true};
    CodedBatch prefill(random_batch({{.queries = 140, .keys = 300}}, {.heads = 1}, options), q_type,
                       Type::e4m3);
    prefill.k_descales = one_descale(1.3);
    CodedBatch decode = prefill;
    Tensor& q = decode.codes[0].q;
    q.values.erase(q.values.begin(), q.values.end() - q.shape.dim);
    q.shape.seq = 1;
    const std::vector<float> all = prefill.solve(kDense).at(0).out;
    EXPECT_EQ(decode.solve({}).at(0).out, std::vector(all.end() - q.shape.dim, all.end()));
  }
}

}  // namespace
}  // namespace fmha::host
