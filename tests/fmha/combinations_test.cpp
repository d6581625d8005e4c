// Seeded random combinations of every feature, against fp64.

#include <cstdlib>
#include <random>

#include "device_batch.hpp"

namespace fmha::host {
namespace {

constexpr int kChunks = 16;

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int below(int bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

 private:
  std::mt19937 random_;
};

Heads roll_heads(Dice& dice) {
  Heads heads{.kv_heads = dice.among({1, 1, 2, 3}),
              .dim = dice.among({64, 64, 128, 128, 192, 256, 512})};
  heads.heads = heads.kv_heads * dice.among({1, 1, 2, 3, 4, 7, 8, 16, 71});
  heads.value_dim = heads.dim == 192 ? 128 : heads.dim;
  if (dice.one_in(3)) heads.dim -= 8 * dice.below(8);
  if (dice.one_in(4))
    heads.value_dim = 8 + 8 * dice.below(dice.one_in(3) ? 64 : heads.value_dim / 8);
  heads.type = dice.among({Type::bf16, Type::fp16});
  return heads;
}

Arguments roll_options(Dice& dice) {
  Arguments options{
      .mask = dice.among({Mask::none, Mask::causal, Mask::causal, Mask::causal_top_left})};
  if (dice.one_in(3)) options.window.left = dice.below(dice.among({10, 400}));
  if (dice.one_in(6)) options.window.right = dice.below(100);
  if (dice.one_in(4)) options.scale = dice.among({0.0F, -0.1F, 0.3F});
  if (dice.one_in(4)) options.softcap = static_cast<float>(2 + dice.below(50));
  options.unnormalized = dice.one_in(8);
  options.batch_invariant = dice.one_in(6);
  if (!options.batch_invariant && dice.one_in(3)) options.splits = 1 + dice.below(6);
  return options;
}

Layout roll_layout(Dice& dice) {
  Layout layout{
      .keys = dice.among({Keys::whole, Keys::padded, Keys::packed, Keys::paged, Keys::paged}),
      .packs_queries = dice.below(3) != 0,
      .page_tokens = dice.among({16, 16, 32, 48, 64, 256}),
      .heads_first = dice.one_in(2),
      .rows_before = dice.among({0, 0, 0, 3}),
      .rows_after = dice.among({0, 0, 2}),
      .out_is_fp32 = dice.one_in(4)};
  if (layout.keys == Keys::whole) layout.packs_queries = dice.one_in(4);
  // The simulator would have to fill 9 GiB.
  const int far_tensor = dice.below(100);
  if (!describe_device().is_simulated || std::getenv("FMHA_TEST_FAR_TENSORS") != nullptr)
    layout.far_tensor = far_tensor;
  return layout;
}

// Decodes, chunks and prefills, of a size that keeps the fp64 reference quick.
std::vector<Lengths> roll_lengths(Dice& dice, const Heads& heads, const Layout& layout) {
  const int most_queries =
      std::max(2, 60'000 / (heads.heads * (heads.dim + heads.value_dim) / 2 + 64));
  std::vector<Lengths> lengths(1 + dice.below(4));
  for (Lengths& each : lengths) {
    each.queries = dice.among({0, 1, 1, 1, 2, dice.below(std::min(most_queries, 20)),
                               dice.below(most_queries), dice.below(most_queries)});
    each.keys = dice.among({dice.below(20), each.queries, 128 * dice.below(3), dice.below(400),
                            dice.below(400), dice.below(each.queries > 2 ? 400 : 1500)});
    if (!layout.packs_queries) each.queries = lengths.front().queries;
    if (layout.keys == Keys::whole) each.keys = lengths.front().keys;
  }
  return lengths;
}

class Combinations : public testing::TestWithParam<int> {};

TEST_P(Combinations, AgreeWithFp64) {
  const int cases = describe_device().is_simulated ? 20 : 320;
  for (int seed = GetParam(); seed < cases * kChunks; seed += kChunks) {
    Dice dice(seed);
    const Heads heads = roll_heads(dice);
    const Arguments options = roll_options(dice);
    Layout layout = roll_layout(dice);
    Batch batch = random_batch(roll_lengths(dice, heads, layout), heads, options, seed);
    // A sink may dwarf a row's keys, and leave an output too small for fp16.
    const bool has_sinks = dice.one_in(4);
    layout.out_is_fp32 |= has_sinks;
    for (Problem& sequence : batch) {
      if (has_sinks)
        sequence.sinks = random_tensor({.seq = 1, .dim = heads.heads}, heads.type, seed).values;
      // A few values about 0 can all cancel, and a row's relative error then means nothing.
      for (float& value : sequence.v.values) value = heads.value_dim < 32 ? std::abs(value) : value;
    }
    EXPECT_TRUE(is_solved(batch, layout)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, Combinations, testing::Range(0, kChunks));

}  // namespace
}  // namespace fmha::host
