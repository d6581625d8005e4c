// Seeded random combinations of every feature against fp64, on each row of the kernel table in
// turn.

#include <random>

#include "device_batch.hpp"

namespace fmha::host {
namespace {

const DeviceDescription& device() {
  static const DeviceDescription description = describe_device();
  return description;
}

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

using detail::KernelRow;

Heads roll_heads(Dice& dice, const KernelRow* kernel) {
  Heads heads{.kv_heads = dice.among({1, 1, 2, 3}),
              .dim = dice.among({64, 64, 128, 128, 192, 256, 512})};
  if (kernel != nullptr) heads.dim = kernel->kernel.tiling.head_dim;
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
  if (device().major != 9 && dice.one_in(4)) options.p_storage = PStorage::smem;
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
  if (!device().is_simulated) layout.far_tensor = far_tensor;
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

struct Case {
  Batch batch;
  Layout layout;
};

Case roll_case(unsigned seed, const KernelRow* kernel) {
  Dice dice(seed);
  const Heads heads = roll_heads(dice, kernel);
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
  return {.batch = std::move(batch), .layout = layout};
}

// Asked before the tensors are drawn, since a dense kernel can run few of the cases.
bool may_suit(unsigned seed, const KernelRow* kernel) {
  Dice dice(seed);
  const Heads heads = roll_heads(dice, kernel);
  Arguments arguments = roll_options(dice);
  const Layout layout = roll_layout(dice);
  const Lengths first = roll_lengths(dice, heads, layout).front();
  static constexpr std::int32_t kNeverRead = 0;
  if (layout.packs_queries || layout.keys != Keys::whole)
    arguments.sequences.key_lengths = &kNeverRead;
  const auto view = [&](int tokens, int count, int dim) {
    const Shape shape{.seq = tokens, .heads = count, .dim = dim};
    return Output{.type = heads.type, .shape = shape, .strides = bshd_strides(shape)};
  };
  arguments.q = view(first.queries, heads.heads, heads.dim);
  arguments.k = view(first.keys, heads.kv_heads, heads.dim);
  arguments.v = view(first.keys, heads.kv_heads, heads.value_dim);
  arguments.out = view(first.queries, heads.heads, heads.value_dim);
  arguments.out.type = Type::fp32;
  if (arguments.p_storage == PStorage::smem && !supports(arguments).ok()) return false;
  return kernel == nullptr || kernel->can_run({.arguments = arguments,
                                               .problem = detail::make_problem(arguments),
                                               .device = {.capability = 10 * device().major},
                                               .stream = nullptr,
                                               .has_workspace = true});
}

class Combinations : public testing::TestWithParam<const KernelRow*> {};

TEST_P(Combinations, AgreeWithFp64) {
  const KernelRow* kernel = GetParam();
  const int wanted = device().is_simulated ? 22 : 350;
  const unsigned first_seed =
      kernel == nullptr ? 0 : 100'000 * (1 + kernel - detail::forward_kernels().data());
  int with_queries = 0;
  for (unsigned seed = first_seed; with_queries < wanted && seed < first_seed + 100'000; ++seed) {
    if (!may_suit(seed, kernel)) continue;
    const auto [batch, layout] = roll_case(seed, kernel);
    DeviceBatch on_device(batch, layout);
    EXPECT_TRUE(is_accurate(batch, on_device.solve(kernel))) << "seed " << seed;
    EXPECT_EQ(on_device.faults(), 0U) << "seed " << seed;
    with_queries += on_device.arguments.q.shape.seq > 0 ? 1 : 0;
  }
  EXPECT_EQ(with_queries, wanted) << "too few of the cases reach this kernel";
}

INSTANTIATE_TEST_SUITE_P(Forced, Combinations, testing::ValuesIn(kernels_of_this_device()),
                         name_of_kernel);
INSTANTIATE_TEST_SUITE_P(, Combinations, testing::Values(nullptr), name_of_kernel);

}  // namespace
}  // namespace fmha::host
