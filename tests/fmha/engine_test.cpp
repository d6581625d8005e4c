// What an inference engine relies on: equal bits, graphs, the workspace, and merging.

#include <gmock/gmock.h>

#include <algorithm>

#include "device_batch.hpp"
#include "problem/types.hpp"
#include "reference.hpp"
#include "support/device_buffer.hpp"

namespace fmha::host {
namespace {

using testing::HasSubstr;

Tensor tokens_of(const Tensor& tensor, int begin, int end) {
  Shape shape = tensor.shape;
  shape.seq = end - begin;
  return {.shape = shape, .values = {tensor.row(0, begin, 0), tensor.row(0, end, 0)}};
}

// The mutation test breaks the varlen kernels on these. The parameter is the head dim.
class Varlen : public testing::TestWithParam<int> {};

TEST_P(Varlen, SeveralWorkTilesForEachCta) {
  const int keys = describe_device().is_simulated ? 300 : 3000;
  const std::vector<Lengths> lengths{{keys, keys}, {1, 9 * keys + 9}, {3, 20}, {70, 200},
                                     {1, 5},       {2, 140},          {1, 1},  {1, 130}};
  const Batch batch =
      random_batch(lengths, {.heads = 3, .dim = GetParam()}, {.mask = Mask::causal});
  EXPECT_TRUE(is_solved(batch));
}

INSTANTIATE_TEST_SUITE_P(, Varlen, testing::Values(64, 128, 512),
                         testing::PrintToStringParamName());

// The lanes that combine a row divide into 1 to 16 groups, and several warps share a few rows.
TEST(Engine, AnyNumberOfSplitsIsCombined) {
  for (const auto& [splits, queries] : {std::pair{8, 1}, {9, 9}, {17, 1}, {33, 2}, {128, 1}}) {
    EXPECT_TRUE(is_solved(random_batch({{queries, 128 * splits}},
                                       {.heads = 2, .kv_heads = 1, .dim = 40}, {.splits = splits})))
        << splits;
  }
}

TEST(Engine, EqualCallsGiveEqualBits) {
  DeviceBatch on_device(random_batch({{1, 2100}, {90, 300}, {2, 1100}}, {.heads = 4}), {});
  const auto first = on_device.solve();
  for (int run = 0; run < (describe_device().is_simulated ? 1 : 50); ++run)
    ASSERT_EQ(on_device.solve(), first);
}

// On a card each call gets only some of the SMs at first, so its CTAs must not wait for the rest.
TEST(Engine, SplitCallsShareTheDevice) {
  const bool is_simulated = describe_device().is_simulated;
  const int keys = is_simulated ? 1100 : 40000;
  DeviceBatch calls[] = {
      {random_batch({{1, 2 * keys}, {2, keys}}, {.heads = 4}), {}},
      {random_batch({{1, 3 * keys}}), {.keys = Keys::whole, .packs_queries = false}},
      {random_batch({{3, keys}, {1, 9}}, {.dim = 128}), {}}};
  std::vector<std::vector<Results<float>>> alone;
  std::vector<cudaStream_t> streams;
  for (DeviceBatch& call : calls) {
    alone.push_back(call.solve());
    check(cudaStreamCreate(&streams.emplace_back()));
    check(cudaMemset(call.arguments.lse, 0xFF, sizeof(float)));
  }
  for (int round = 0; round < (is_simulated ? 1 : 300); ++round) {
    for (std::size_t i = 0; i < streams.size(); ++i) check(forward(calls[i].arguments, streams[i]));
  }
  for (std::size_t i = 0; i < streams.size(); ++i) {
    EXPECT_EQ(calls[i].results(), alone[i]);
    check(cudaStreamDestroy(streams[i]));
  }
}

// The large scale makes the rows rescale.
TEST(Engine, ARowHasTheSameBitsPrefilledDecodedOrInCompany) {
  constexpr int kTokens = 290;
  for (const auto& [dim, value_dim] :
       {std::pair(64, 64), {128, 128}, {192, 128}, {256, 256}, {512, 512}}) {
    for (const Window window : {Window{}, {.left = 150}}) {
      const Heads heads{.heads = dim == 64 ? 7 : 1, .dim = dim, .value_dim = value_dim};
      const Arguments options{
          .mask = Mask::causal, .window = window, .scale = 0.6F, .batch_invariant = true};
      const Batch prefill = random_batch({{kTokens, kTokens}}, heads, options);
      const Results<float> whole =
          DeviceBatch(prefill, {.keys = Keys::whole, .packs_queries = false}).solve()[0];
      const Tensor rows{.shape = prefill[0].out_shape(), .values = whole.out};

      const int tokens[] = {0, 127, 128, 200, kTokens - 1};
      Batch decode;
      for (const int token : tokens) {
        Problem& step = decode.emplace_back(prefill[0]);
        step.q = tokens_of(step.q, token, token + 1);
        step.k = tokens_of(step.k, 0, token + 1);
        step.v = tokens_of(step.v, 0, token + 1);
      }
      const auto alone = DeviceBatch(decode, {}).solve();
      decode.push_back(random_batch({{dim == 64 ? 140 : 10, 150}}, heads, options, 1)[0]);
      const auto in_company =
          DeviceBatch(decode, {.keys = Keys::packed, .heads_first = true}).solve();
      for (std::size_t i = 0; i < std::size(tokens); ++i) {
        EXPECT_TRUE(alone[i].out == tokens_of(rows, tokens[i], tokens[i] + 1).values)
            << "dim " << dim << ", token " << tokens[i];
        EXPECT_EQ(alone[i].lse[0], whole.lse[tokens[i]]);
        EXPECT_TRUE(in_company[i] == alone[i]);
      }
    }
  }
}

// The prefill's tile has keys in two segments. The first rows see only the earlier one, and the
// last rows only the later.
TEST(Engine, SegmentsLeaveARowsBitsAlone) {
  constexpr int kQueries = 100;
  constexpr int kKeys = detail::Fp16::kSegmentKeys + 70;
  const Arguments options{.mask = Mask::causal, .window = {.left = 40}, .batch_invariant = true};
  const Batch prefill =
      random_batch({{kQueries, kKeys}}, {.heads = 1, .type = Type::fp16}, options);
  const Results<float> whole = DeviceBatch(prefill, {.out_is_fp32 = true}).solve()[0];
  EXPECT_TRUE(is_accurate(prefill, {whole}));
  for (const int token : {0, 50, kQueries - 1}) {
    Problem step = prefill[0];
    step.q = tokens_of(step.q, token, token + 1);
    step.k = tokens_of(step.k, 0, kKeys - kQueries + token + 1);
    step.v = tokens_of(step.v, 0, kKeys - kQueries + token + 1);
    const Results<float> alone = DeviceBatch({step}, {.out_is_fp32 = true}).solve()[0];
    EXPECT_EQ(alone.out, tokens_of({prefill[0].out_shape(), whole.out}, token, token + 1).values);
    EXPECT_EQ(alone.lse[0], whole.lse[token]);
  }
}

// The simulator, and on a card compute-sanitizer's initcheck, would report it.
TEST(Engine, TheWorkspaceIsWrittenBeforeItIsRead) {
  EXPECT_TRUE(is_solved(random_batch({{1, 2100}, {9, 30}}), {.fills_workspace = false}));
  EXPECT_TRUE(is_solved(random_batch({{1, 2100}}),
                        {.keys = Keys::whole, .packs_queries = false, .fills_workspace = false}));
}

TEST(Engine, AGraphReplaysWithOtherLengths) {
  DeviceBatch on_device(random_batch({{2, 700}, {2, 700}, {2, 700}, {2, 700}}), {});
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(forward(on_device.arguments, stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  for (const Batch& batch : {random_batch({{1, 2795}, {1, 1}, {0, 0}, {6, 4}}),
                             random_batch({{5, 16}, {1, 1384}, {1, 1400}, {1, 0}})}) {
    on_device.refill(batch);
    for (int replay = 0; replay < 2; ++replay) {
      check(cudaGraphLaunch(executable, stream));
      EXPECT_TRUE(is_accurate(batch, on_device.results()));
    }
  }
  check(cudaGraphExecDestroy(executable));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
}

TEST(Engine, OnlyAUniformBatchDoesWithoutAWorkspace) {
  // With fewer rows, Hopper would join the splits in shared memory.
  const Batch batch = random_batch({{17, 2100}}, {.dim = 256});
  DeviceBatch uniform(batch, {.keys = Keys::whole, .packs_queries = false});
  ASSERT_GT(uniform.arguments.workspace.bytes, 16U);
  uniform.arguments.workspace.bytes = 16;
  EXPECT_THAT(forward(uniform.arguments).message(),
              HasSubstr("workspace.bytes is 16 but must be at least"));
  uniform.arguments.workspace = {};
  EXPECT_TRUE(is_accurate(batch, uniform.solve()));
  DeviceBatch paged(batch, {});
  paged.arguments.workspace = {};
  EXPECT_THAT(forward(paged.arguments).message(), HasSubstr("workspace.bytes is 0"));
}

TEST(Engine, TheWorkspaceDoesNotGrowWithQueriesTimesKeys) {
  const std::int32_t never_read = 0;
  const auto bytes_for = [&](std::int64_t tokens, std::optional<int> splits) {
    const Shape shape{.seq = tokens, .heads = 32, .dim = 128};
    return workspace_bytes(
        {.q = {.shape = shape},
         .k = {.shape = shape},
         .v = {.shape = shape},
         .out = {.shape = shape, .strides = bshd_strides(shape)},
         .sequences = {.count = 8, .query_offsets = &never_read, .key_offsets = &never_read},
         .splits = splits});
  };
  EXPECT_EQ(bytes_for(1 << 22, {}), bytes_for(1 << 14, {}));
  EXPECT_LT(bytes_for(1 << 22, 1), 1024U);
  EXPECT_NEAR(static_cast<double>(bytes_for(1 << 14, 4)), 4 * 32 * (128 + 2) * sizeof(float) << 14,
              1024);
}

TEST(Engine, MergeJoinsPartsOfAnyTypeAndSkipsEmptyOnes) {
  const Problem whole = random_batch({{9, 90}}, {.heads = 3, .dim = 136, .type = Type::fp16})[0];
  const auto solve_keys = [&](int begin, int end, Type type) {
    Problem part = whole;
    part.k = tokens_of(whole.k, begin, end);
    part.v = tokens_of(whole.v, begin, end);
    auto on_device =
        std::make_unique<DeviceProblem>(part, type, begin == 0 ? bshd_strides : bhsd_strides);
    check(forward(on_device->arguments()));
    return on_device;
  };
  const std::unique_ptr<DeviceProblem> solved[] = {
      solve_keys(0, 50, Type::fp32), solve_keys(50, 51, Type::fp16), solve_keys(51, 90, Type::fp32),
      solve_keys(0, 0, Type::fp16), solve_keys(0, 0, Type::fp32)};
  std::vector<Part> parts;
  for (const auto& each : solved)
    parts.push_back({.out = each->arguments().out, .lse = each->arguments().lse});
  const Arguments& empty = solved[3]->arguments();
  check(cudaMemset(empty.out.data, 0xFF, element_count(empty.out.shape) * 2));

  check(merge(parts, solved[0]->arguments().out, solved[0]->arguments().lse));
  EXPECT_TRUE(is_accurate({whole}, {solved[0]->results()}));
  check(merge(std::span(parts).last(2), empty.out, empty.lse));
  EXPECT_THAT(solved[3]->results().out, testing::Each(0));
  EXPECT_THAT(solved[3]->results().lse, testing::Each(-INFINITY));
}

// Merges two parts of one row, whose values are 1 and 3. Returns its first value and its LSE.
std::pair<float, float> merged(float first_lse, float second_lse) {
  constexpr Shape kRow{.seq = 1, .dim = 8};
  std::vector<float> values(8, 1);
  values.resize(16, 3);
  values.insert(values.end(), {first_lse, second_lse});
  const support::DeviceBuffer memory(values);
  float* data = memory.data();
  const Part parts[] = {{.out = bshd(data, kRow), .lse = data + 16},
                        {.out = bshd(data + 8, kRow), .lse = data + 17}};
  check(merge(parts, bshd(data, kRow), data + 16));
  values = memory.download();
  return {values[0], values[16]};
}

TEST(Engine, MergeGivesNanWhereTheLsesAreTooCoarseToWeighTheParts) {
  using testing::FloatNear, testing::IsNan, testing::Pair;
  EXPECT_THAT(merged(9000, 9001), Pair(FloatNear(2.46212F, 1e-5F), FloatNear(9001.313F, 1e-3F)));
  for (const float lse : {1e5F, -1e7F, 1e30F}) {
    EXPECT_THAT(merged(lse, lse), Pair(IsNan(), IsNan())) << lse;
    EXPECT_THAT(merged(lse, std::nextafter(lse, 0.0F)), Pair(IsNan(), IsNan())) << lse;
    // One part dwarfs the other however they were rounded.
    EXPECT_THAT(merged(lse, lse - std::abs(lse) / 100), Pair(1, lse));
    EXPECT_THAT(merged(-INFINITY, lse), Pair(3, lse));
  }
  EXPECT_THAT(merged(INFINITY, 2), Pair(3, 2));
  EXPECT_THAT(merged(NAN, 2), Pair(IsNan(), IsNan()));
}

}  // namespace
}  // namespace fmha::host
