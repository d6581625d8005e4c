#include "schedule/static_schedule.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "schedule/batch.hpp"

namespace fmha::detail {
namespace {

constexpr Tiling kTiling{
    .tile_rows = 64, .tiles = 2, .keys = 128, .head_dim = 64, .value_slice = 64};
constexpr int kSms = 132;

struct Deal {
  std::set<std::tuple<int, int, int>> distinct_tiles;
  int tiles = 0;
  std::vector<int> blocks_by_cta;
};

Deal deal_causal(const Shape& shape, const Window& window = {}) {
  const Arguments arguments{.q = {.shape = shape},
                            .k = {.shape = shape},
                            .v = {.shape = shape},
                            .mask = Mask::causal,
                            .window = window};
  const Problem problem = make_problem(arguments);
  StaticSchedule schedule;
  EXPECT_TRUE(schedule.plan(problem, kTiling, kSms).ok());
  Deal deal;
  for (int cta = 0; cta < schedule.ctas(); ++cta) {
    int& blocks = deal.blocks_by_cta.emplace_back();
    for (StaticSchedule::Position at{.rank = cta}; schedule.has(at);
         at = schedule.after(at), ++deal.tiles) {
      const DenseTile work = schedule.tile<kTiling>(at, problem);
      EXPECT_TRUE(work.batch < shape.batch && work.head < shape.heads &&
                  work.first_token < shape.seq);
      deal.distinct_tiles.emplace(work.batch, work.head, work.first_token);
      blocks += work.blocks.last - work.blocks.first + 1;
    }
  }
  return deal;
}

TEST(Schedule, DealsEachWorkTileOnce) {
  const Deal deal = deal_causal({.batch = 3, .seq = 9000, .heads = 7, .dim = 128});
  EXPECT_EQ(deal.tiles, 3 * 7 * 71);
  EXPECT_EQ(std::ssize(deal.distinct_tiles), deal.tiles);
}

TEST(Schedule, EvensOutACausalMask) {
  for (const int seq : {1024, 3000, 4096, 9000, 16384, 50000}) {
    for (const int heads : {8, 13, 32}) {
      const auto blocks =
          deal_causal({.batch = 1 + 16383 / seq, .seq = seq, .heads = heads, .dim = 64})
              .blocks_by_cta;
      const double mean = 1.0 * std::reduce(blocks.begin(), blocks.end()) / kSms;
      EXPECT_LT(std::ranges::max(blocks), 1.03 * mean + 1)
          << seq << " tokens, " << heads << " heads";
    }
  }
}

TEST(Schedule, EvensOutAWindow) {
  for (const int left : {1023, 4095}) {
    for (const int heads : {13, 16, 32}) {
      const auto blocks =
          deal_causal({.seq = 16384, .heads = heads, .dim = 64}, {.left = left}).blocks_by_cta;
      const double mean = 1.0 * std::reduce(blocks.begin(), blocks.end()) / kSms;
      const int blocks_of_a_tile = cuda::ceil_div(left, kTiling.keys) + 1;
      EXPECT_LT(std::ranges::max(blocks), mean + blocks_of_a_tile)
          << left << " keys, " << heads << " heads";
    }
  }
}

TEST(Splits, FillTheLastWaveOfAUniformBatch) {
  constexpr int kKvHeads = 8;
  for (const int sequences : {1, 3, 8, 9, 20, 35, 64}) {
    const Shape keys{.batch = sequences, .seq = 32768, .heads = kKvHeads, .dim = 64};
    const Arguments arguments{
        .q = {.shape = {.batch = sequences, .seq = 1, .heads = 32, .dim = 64}},
        .k = {.shape = keys},
        .v = {.shape = keys}};
    auto batch = Batch();
    ASSERT_TRUE(
        describe_batch(arguments, make_problem(arguments), kTiling, kSms, true, batch).ok());
    EXPECT_EQ(batch.max_work_tiles, sequences * kKvHeads * batch.max_splits);
    EXPECT_GT(batch.max_work_tiles, 0.88 * cuda::ceil_div(batch.max_work_tiles, kSms) * kSms)
        << sequences;
  }
}

TEST(KeyBlocks, SegmentsAreCutAtFixedBlocks) {
  const KeyBlocks all{.first = 5, .last = 16};
  const auto segment = [&](int index) {
    const KeyBlocks blocks = all.segment<8>(index);
    return std::tuple(blocks.first, blocks.last, blocks.resumes(), blocks.continues());
  };
  EXPECT_EQ(segment(0), std::tuple(16, 16, false, true));
  EXPECT_EQ(segment(1), std::tuple(8, 15, true, true));
  EXPECT_EQ(segment(2), std::tuple(5, 7, true, false));
  EXPECT_FALSE((KeyBlocks{.first = 8, .last = 15}.segment<8>(0).is_segment()));
}

TEST(Divisor, IsExactBelow2To31) {
  for (const int divisor : {1, 2, 3, 7, 132, 641, 65537, (1 << 30) - 1, 1 << 30}) {
    for (const int dividend :
         {0, 1, divisor - 1, divisor, INT32_MAX / divisor * divisor - 1, INT32_MAX}) {
      const auto [quotient, remainder] = Divisor(divisor).divide(dividend);
      EXPECT_EQ(std::pair(quotient, remainder), std::pair(dividend / divisor, dividend % divisor));
    }
  }
}

}  // namespace
}  // namespace fmha::detail
