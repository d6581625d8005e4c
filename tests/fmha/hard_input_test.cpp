// The kinds of input on which attention libraries have gone wrong.

#include <gmock/gmock.h>

#include <algorithm>

#include "device_batch.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Keys kRaggedKeys[] = {Keys::padded, Keys::packed, Keys::paged};

// Q = 0 and V[j] = j, so each row is the mean position of the keys that it sees.
std::vector<float> mean_positions(Lengths lengths, const Arguments& options, const Layout& layout) {
  Batch batch = random_batch({lengths}, {.heads = 1, .dim = 8}, options);
  std::ranges::fill(batch[0].q.values, 0);
  for (int i = 0; i < 8 * lengths.keys; ++i)
    batch[0].v.values[i] = std::floor(static_cast<float>(i) / 8);
  const std::vector<float> out = DeviceBatch(batch, layout).solve()[0].out;
  std::vector<float> means;
  for (std::size_t i = 0; i < out.size(); i += 8) means.push_back(out[i]);
  return means;
}

TEST(HardInput, MasksHaveTheirStatedEdges) {
  for (const Layout& layout : {kDense, Layout{}}) {
    EXPECT_THAT(mean_positions({2, 5}, {.mask = Mask::causal}, layout), ElementsAre(1.5, 2));
    EXPECT_THAT(mean_positions({2, 5}, {.mask = Mask::causal_top_left}, layout),
                ElementsAre(0, 0.5));
    EXPECT_EQ(mean_positions({8, 8}, {.mask = Mask::causal, .window = {.left = 3}}, layout).back(),
              5.5);
    EXPECT_THAT(
        mean_positions({2, 5}, {.mask = Mask::causal_top_left, .window = {.left = 1}}, layout),
        ElementsAre(0, 0.5));
    EXPECT_THAT(
        mean_positions({4, 2}, {.mask = Mask::causal_top_left, .window = {.left = 1}}, layout),
        ElementsAre(0, 0.5, 1, 0));
    for (const float scale : {0.0F, -1.0F})
      EXPECT_THAT(mean_positions({4, 4}, {.mask = Mask::causal, .scale = scale}, layout),
                  ElementsAre(0, 0.5, 1, 1.5));
  }
}

TEST(HardInput, RowsThatSeeNoKeyAreZero) {
  for (const int splits : {1, 3}) {
    const Batch batch = random_batch({{5, 2}, {1, 0}, {300, 170}, {1, 7}}, {.heads = 1},
                                     {.mask = Mask::causal, .splits = splits});
    for (const Keys keys : kRaggedKeys) {
      const auto results = DeviceBatch(batch, {.keys = keys}).solve();
      EXPECT_TRUE(is_accurate(batch, results));
      EXPECT_THAT(std::span(results[0].out).first(192), Each(0));
      EXPECT_TRUE(std::ranges::equal(std::span(results[0].out).subspan(192, 64),
                                     std::span(batch[0].v.values).first(64)));
      EXPECT_THAT(results[1].lse, ElementsAre(-INFINITY));
    }
  }
}

TEST(HardInput, EmptySequencesBatchesAndCaches) {
  EXPECT_TRUE(
      is_solved(random_batch({{0, 9}, {0, 0}, {0, 40}, {1, 33}}, {.heads = 21, .kv_heads = 7})));
  EXPECT_TRUE(is_solved(random_batch({{0, 9}, {0, 0}})));
  EXPECT_TRUE(is_solved(random_batch({{0, 9}}), {.rows_after = 200}));
  const Batch batch = random_batch({{3, 0}, {2, 0}});
  DeviceBatch without_pages(batch, {});
  without_pages.arguments.k.shape.batch = without_pages.arguments.v.shape.batch = 0;
  EXPECT_TRUE(is_accurate(batch, without_pages.solve()));
}

TEST(HardInput, APagedBatchOfNoSequences) {
  DeviceBatch on_device(random_batch({{1, 20}}), {.packs_queries = false});
  Arguments arguments = on_device.arguments;
  arguments.q.shape.batch = arguments.out.shape.batch = 0;
  // Frameworks give an empty array a null pointer.
  arguments.sequences = {.pages = {.columns = 4}};
  EXPECT_EQ(forward(arguments).message(), "");
}

TEST(HardInput, PaddingRowsAreZero) {
  EXPECT_TRUE(is_solved(random_batch({{500, 90}, {444, 70}}),
                        {.keys = Keys::packed, .rows_before = 1, .rows_after = 2}));
}

TEST(HardInput, WhatUnusedSlotsHoldChangesNoBit) {
  for (const Window window : {Window{}, {.left = 128}, {.left = 2}}) {
    const Batch batch =
        random_batch({{1, 32}, {1, 13}, {70, 96}, {3, 1000}}, {.heads = 6, .kv_heads = 2},
                     {.mask = Mask::causal, .window = window});
    for (const Keys keys : kRaggedKeys) {
      const auto with_zeros = DeviceBatch(batch, {.keys = keys, .filler = 0}).solve();
      EXPECT_TRUE(is_accurate(batch, with_zeros));
      EXPECT_EQ(DeviceBatch(batch, {.keys = keys, .filler = NAN}).solve(), with_zeros);
      EXPECT_EQ(DeviceBatch(batch, {.keys = keys, .filler = INFINITY}).solve(), with_zeros);
    }
  }
  EXPECT_TRUE(is_solved(random_batch({{130, 600}}, {}, {.window = {.left = 100}}), kDense));
}

TEST(HardInput, ANeighbourOfNanChangesNoBit) {
  Batch batch = random_batch({{9, 300}, {5, 21}, {40, 300}}, {}, {.scale = 1.0F});
  const auto before = DeviceBatch(batch, {.keys = Keys::packed}).solve();
  for (Tensor* tensor : {&batch[1].q, &batch[1].k, &batch[1].v})
    std::ranges::fill(tensor->values, NAN);
  const auto after = DeviceBatch(batch, {.keys = Keys::packed}).solve();
  EXPECT_EQ(after[0], before[0]);
  EXPECT_EQ(after[2], before[2]);
}

// Only the first element of each query and key is not 0, so fp32 holds the scores exactly.
TEST(HardInput, HugeScoresOfEitherSign) {
  for (const Type type : {Type::bf16, Type::fp16}) {
    for (const auto& [layout, splits] : {std::pair(kDense, 1), {Layout{}, 1}, {Layout{}, 3}}) {
      Batch batch = random_batch({{130, 520}}, {.heads = 1, .type = type},
                                 {.scale = type == Type::bf16 ? 0.37F : 37.0F, .splits = splits});
      Problem& sequence = batch[0];
      std::ranges::fill(sequence.q.values, 0);
      for (std::size_t row = 0; row < 130; ++row)
        sequence.q.values[row * 64] =
            std::ldexp(row % 2 == 0 ? 1.25F : -1.5F,
                       static_cast<int>(row / 2 % (type == Type::bf16 ? 65 : 25)) - 10);
      for (std::size_t key = 0; key < 520; ++key)
        sequence.k.values[key * 64] =
            16384.0F + 128.0F * static_cast<float>(key * 7 % 5 + (key % 260 < 100 ? 2 : 0));
      const Results<float> results = DeviceBatch(batch, layout).solve()[0];
      EXPECT_LT(measure_errors(sequence, results).worst_row, error_limits(type).worst_row)
          << splits;
      const std::vector<double> lse = reference(sequence).lse;
      for (std::size_t row = 0; row < 130; ++row)
        ASSERT_NEAR(results.lse[row], lse[row], 2e-3 + 1e-6 * std::abs(lse[row])) << row;
    }
  }
}

TEST(HardInput, CombinationsThatOthersAcceptedUntested) {
  EXPECT_TRUE(is_solved(random_batch({{1, 2600}, {2, 900}, {1, 17}}, {.heads = 4})));
  EXPECT_TRUE(
      is_solved(random_batch({{129, 769}}, {.heads = 1, .dim = 64, .value_dim = 128}), kDense));
  EXPECT_TRUE(is_solved(random_batch({{3, 257}}, {.dim = 192, .value_dim = 128})));
  EXPECT_TRUE(is_solved(random_batch({{40, 257}}, {.dim = 16, .value_dim = 32})));
  EXPECT_TRUE(is_solved(random_batch({{1, 200}, {2, 70}}, {.heads = 128, .dim = 512})));
}

// More of each than fit in a grid's y or z. The simulator gets fewer, but more than one scan takes.
TEST(HardInput, NoGridLimitShows) {
  const int many = describe_device().is_simulated ? 1100 : 80'000;
  const Heads narrow{.heads = 1, .dim = 8, .value_dim = 32};
  std::vector<Lengths> lengths(many);
  for (int i = 0; i < many; ++i)
    lengths[i] = {.queries = describe_device().is_simulated && i % 9 != 0 ? 0 : 2,
                  .keys = 1 + i % 16};
  EXPECT_TRUE(is_solved(random_batch(lengths, narrow), {.keys = Keys::packed}));
  if (describe_device().is_simulated) return;
  EXPECT_TRUE(is_solved(random_batch(std::vector<Lengths>(many, {4, 4}), narrow), kDense));
  EXPECT_TRUE(is_solved(
      random_batch({{2, 3}}, {.heads = many, .kv_heads = many, .dim = 8, .value_dim = 32}),
      kDense));
}

TEST(HardInput, MillionsOfKeys) {
  if (describe_device().is_simulated) GTEST_SKIP() << "it would take the simulator minutes";
  EXPECT_TRUE(
      is_solved(random_batch({{1, 3'000'000}, {2, 5}}, {.heads = 1, .dim = 8, .value_dim = 32})));
}

TEST(HardInput, OffsetsBeyond32Bits) {
  if (describe_device().is_simulated) GTEST_SKIP() << "the simulator would have to fill 9 GiB";
  for (int tensor = 0; tensor < 4; ++tensor) {
    EXPECT_TRUE(is_solved(random_batch({{1, 700}, {30, 90}}), {.far_tensor = tensor}));
    EXPECT_TRUE(is_solved(random_batch({{130, 200}, {130, 200}}),
                          {.keys = Keys::whole, .packs_queries = false, .far_tensor = tensor}));
  }
}

}  // namespace
}  // namespace fmha::host
