// fmha::mla::forward against fp64.

#include <algorithm>
#include <climits>
#include <cmath>

#include "host_call.hpp"
#include "support/dice.hpp"
#include "support/gpu.hpp"

namespace fmha::mla::host {
namespace {

using support::Dice;
using enum CacheFormat;

// Lists of random slots, which repeat and have holes.
HostPool listed(Dice& dice, const HostCache::Spec& spec, int queries, int width, int holes_one_in) {
  HostPool pool{.spec = spec, .width = width};
  for (int i = 0; i < queries * width; ++i)
    pool.entries.push_back(dice.one_in(holes_one_in) ? -1
                                                     : dice.below(spec.pages * spec.page_tokens));
  return pool;
}

// The entries beyond a sequence's length are no pages.
HostPool paged(Dice& dice, const HostCache::Spec& spec, const std::vector<int>& lengths) {
  HostPool pool{
      .spec = spec, .width = std::ranges::max(lengths) / spec.page_tokens + 1, .lengths = lengths};
  for (const int length : lengths) {
    for (int column = 0; column < pool.width; ++column)
      pool.entries.push_back(column * spec.page_tokens < length ? dice.below(spec.pages) : INT_MAX);
  }
  return pool;
}

HostCache::Spec roll_cache(Dice& dice, Type type, int dim) {
  const CacheFormat coded =
      dim == kValueDim
          ? dice.among({v4, v4, v41_footer, v41_inline, v41_fp4_footer, v41_fp4_inline})
          : v32;
  const int page_tokens = dice.among({1, 2, 5, 16, 64, 64, 256});
  return {.format = type == Type::bf16 && !dice.one_in(3) ? coded : plain,
          .type = type,
          .dim = dim,
          .pages = 1 + dice.below(500) / page_tokens,
          .page_tokens = page_tokens,
          .has_gaps = dice.one_in(2)};
}

void roll_lists(Dice& dice, HostCall& call, const HostCache::Spec& spec, int most_keys) {
  const int queries = call.batch * call.seq;
  const int width =
      dice.one_in(2) ? 64 * (1 + dice.below(most_keys / 64)) : 1 + dice.below(most_keys);
  HostPool& pool = call.pools.emplace_back(
      listed(dice, spec, queries, width, dice.among({1, 2, 50, INT_MAX, INT_MAX, INT_MAX})));
  if (dice.one_in(6))
    pool.entries[dice.below(queries * width)] =
        dice.among({-2, INT_MIN, INT_MAX, spec.pages * spec.page_tokens});
  if (dice.one_in(2)) return;
  for (int query = 0; query < queries; ++query) {
    pool.lengths.push_back(dice.one_in(8) ? 0 : dice.below(width + 1));
    for (int i = pool.lengths.back(); i < width; ++i)
      pool.entries[query * width + i] = dice.below(2 * spec.pages * spec.page_tokens);
  }
  if (dice.one_in(10)) pool.lengths[dice.below(queries)] = dice.among({-1, width + 1, INT_MAX});
}

void roll_pages(Dice& dice, HostCall& call, const HostCache::Spec& spec, int most_keys) {
  std::vector<int> lengths(call.batch);
  for (int& length : lengths) length = dice.below(dice.among({3, 130, most_keys, most_keys}));
  HostPool& pool = call.pools.emplace_back(paged(dice, spec, lengths));
  if (dice.one_in(10))
    pool.entries[dice.below(call.batch * pool.width)] = dice.among({-1, spec.pages});
  if (dice.one_in(10))
    pool.lengths[dice.below(call.batch)] = dice.among({-1, pool.width * spec.page_tokens + 1});
  call.mask = dice.among({Mask::none, Mask::causal});
}

HostCall roll_call(unsigned seed, bool is_small) {
  Dice dice(seed);
  HostCall call{.seed = seed,
                .batch = 1 + dice.below(4),
                .seq = dice.among({1, 1, 2, 3}),
                .heads = dice.among({1, 8, 16, 24, 32, 64, 64, 100, 128, 128})};
  if (!is_small && call.heads <= 8 && dice.one_in(2)) call.batch = 1 + dice.below(200);
  if (is_small && call.heads > 64) call.batch = 1;
  const Type type = dice.one_in(5) ? Type::fp16 : Type::bf16;
  const int dim = dice.among({512, 576});
  const int most_keys = dice.among({128, 700});
  call.is_dense = dice.one_in(3);
  (call.is_dense ? roll_pages : roll_lists)(dice, call, roll_cache(dice, type, dim), most_keys);
  if (!call.is_dense && dice.one_in(2)) roll_lists(dice, call, roll_cache(dice, type, dim), 128);
  call.has_heads_first = dice.one_in(3);
  call.out_is_fp32 = dice.one_in(4);
  call.q_size = dice.among({1.F, 1.F, 6.F});
  if (dice.one_in(4)) call.scale = dice.among({0.001F, 0.1F});
  call.convention = dice.among({Convention::fmha, Convention::flash_mla});
  for (int head = dice.one_in(2) ? call.heads : 0; head > 0; --head)
    call.sinks.push_back(
        dice.among({-INFINITY, INFINITY, 0.1F * static_cast<float>(dice.below(50)), -1.F}));
  return call;
}

const char* wanted_cases() { return std::getenv("FMHA_CASES"); }  // NOLINT(concurrency-mt-unsafe)

// The reference takes most of the time, so the seeds are dealt to tests that can run side by side,
// as GoogleTest's shards.
constexpr unsigned kParts = 10;
using RandomCalls = testing::TestWithParam<unsigned>;

TEST_P(RandomCalls, AgreeWithFp64) {
  const bool is_simulated = support::Gpu::current().is_simulated();
  const char* wanted = wanted_cases();
  const unsigned cases = wanted != nullptr ? std::stoul(wanted) : (is_simulated ? 40 : 3000);
  for (unsigned seed = 1 + GetParam(); seed <= cases; seed += kParts)
    ASSERT_TRUE(roll_call(seed, is_simulated).matches()) << "with the seed " << seed;
}

INSTANTIATE_TEST_SUITE_P(Mla, RandomCalls, testing::Range(0U, kParts));

constexpr HostCache::Spec kLatent{.dim = 576, .pages = 5, .page_tokens = 64};

struct TiledCall {
  const char* name;
  CacheFormat format;
  int dim;
  bool is_pair;  // Whether it has two row tiles.
};
using SeveralTiles = testing::TestWithParam<TiledCall>;

// The mutation test breaks the kernels under these calls. On three SMs, a CTA has long and short
// tiles, and goes round its rings.
TEST_P(SeveralTiles, AgreeWithFp64) {
  const auto [name, format, dim, is_pair] = GetParam();
  Dice dice(7);
  const HostCache::Spec spec{.format = format, .dim = dim, .pages = 5, .page_tokens = 64};
  std::vector<int> lengths{330, 20, 1, 130};
  if (!is_pair) lengths.insert(lengths.end(), {64, 700, 9});
  const HostCall call{.batch = static_cast<int>(lengths.size()),
                      .heads = is_pair ? 66 : 34,
                      .pools = {paged(dice, spec, lengths)},
                      .is_dense = true,
                      .q_size = 6};
  EXPECT_TRUE(call.matches());
}

INSTANTIATE_TEST_SUITE_P(Mla, SeveralTiles,
                         testing::Values(TiledCall{"plain_single", plain, 512, false},
                                         TiledCall{"plain_pair", plain, 576, true},
                                         TiledCall{"fp8_single", v32, 576, false},
                                         TiledCall{"fp8_pair", v32, 576, true}),
                         [](const auto& test) { return test.param.name; });

TEST(Mla, ANanInAListedKeyReachesItsRowsInEveryFormat) {
  Dice dice(1);
  for (const CacheFormat format :
       {plain, v32, v4, v41_footer, v41_inline, v41_fp4_footer, v41_fp4_inline}) {
    const HostCache::Spec spec{
        .format = format, .dim = format == v32 ? 576 : 512, .pages = 100, .page_tokens = 2};
    HostCall call{.batch = 2, .heads = 4, .pools = {listed(dice, spec, 2, 20, 5)}};
    call.nan_slot = call.pools[0].entries[7] = 3;
    EXPECT_TRUE(call.matches()) << static_cast<int>(format);
  }
}

TEST(Mla, HugeScoresLoseNothing) {
  Dice dice(2);
  const HostCall call{.heads = 8, .pools = {listed(dice, kLatent, 1, 600, 9)}, .q_size = 1e8F};
  EXPECT_TRUE(call.matches());
}

// Hopper passes the pieces of such rows as fp16.
TEST(Mla, SplitRowsKeepValuesOfAnySize) {
  Dice dice(5);
  for (const float size : {1e-25F, 1e30F}) {
    const HostCall call{.heads = 40,
                        .pools = {listed(dice, kLatent, 1, 520, 9)},
                        .q_size = 1 / size,
                        .key_size = size};
    EXPECT_TRUE(call.matches()) << size;
  }
}

// With enough SMs, a row has more pieces than the second kernel loads at once. That kernel deals
// its threads in other ways as the sequences become more.
TEST(Mla, RowsOfManyPiecesAreCombined) {
  Dice dice(8);
  const int sms = support::Gpu::current().sms;
  for (const int short_sequences : {0, sms / 4, sms}) {
    std::vector<int> lengths(short_sequences, 5);
    lengths.push_back(2400);
    for (const int heads : {3, 33}) {
      const HostCall call{.batch = short_sequences + 1,
                          .heads = heads,
                          .pools = {paged(dice, kLatent, lengths)},
                          .is_dense = true,
                          .q_size = 3,
                          .sinks = std::vector<float>(heads, 8)};
      EXPECT_TRUE(call.matches()) << heads << " heads, " << short_sequences << " short sequences";
    }
  }
}

// More than a segment in one CTA, both where the row is whole there and where it is split too.
TEST(Mla, LongRowsKeepTheirAccuracy) {
  Dice dice(3);
  const bool is_simulated = support::Gpu::current().is_simulated();
  HostCache::Spec spec = kLatent;
  spec.type = Type::fp16;
  const int sms = support::Gpu::current().sms;
  const std::vector<int> lengths(is_simulated ? 2 : sms / 8, is_simulated ? 4200 * sms : 1 << 17);
  EXPECT_TRUE((HostCall{.batch = static_cast<int>(lengths.size()),
                        .heads = 1,
                        .pools = {paged(dice, spec, lengths)},
                        .is_dense = true,
                        .q_size = 0.1F,
                        .key_mean = 3}
                   .matches()));
  EXPECT_TRUE((HostCall{
      .batch = sms, .heads = 2, .pools = {listed(dice, spec, sms, 8300, 99)}, .sinks = {9, -1}}
                   .matches()));
}

TEST(Mla, SplitRowsOfSeveralSegmentsKeepTheirAccuracyInBf16) {
  const int sms = support::Gpu::current().sms;
  if (wanted_cases() == nullptr || sms > 8)
    GTEST_SKIP() << "slow: needs FMHA_CASES, and few SMs, since each takes 17,000 keys";
  Dice dice(6);
  EXPECT_TRUE((HostCall{.heads = 40,
                        .pools = {paged(dice, kLatent, {17000 * sms})},
                        .is_dense = true,
                        .q_size = 0.1F,
                        .key_mean = 3}
                   .matches()));
}

TEST(Mla, EqualCallsGiveEqualBits) {
  Dice dice(4);
  const HostCall call{.batch = 2,
                      .pools = {paged(dice, kLatent, {900, 30})},
                      .is_dense = true,
                      .out_is_fp32 = true};
  const Results first = call.run();
  const Results second = call.run();
  EXPECT_EQ(first.out, second.out);
  EXPECT_EQ(first.lse, second.lse);
}

}  // namespace
}  // namespace fmha::mla::host
