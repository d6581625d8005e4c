// Seeded random combinations of every feature against fp64, on each row of the kernel table in
// turn.

#include <string_view>

#include "random_cases.hpp"

namespace fmha::host {
namespace {

using detail::KernelRow;

Heads roll_heads(Dice& dice, const KernelRow* kernel) {
  Heads heads{.kv_heads = dice.among({1, 1, 2, 3}),
              .dim = dice.among({64, 64, 128, 128, 192, 256, 512})};
  if (kernel != nullptr) heads.dim = kernel->kernel.tiling.head_dim;
  heads.heads = heads.kv_heads * dice.among({1, 1, 2, 3, 4, 7, 8, 16, 71});
  // A kernel that packs no heads runs a whole work tile for each, which is slow to simulate.
  const std::string_view name = kernel == nullptr ? "" : kernel->name;
  if (device().is_simulated &&
      (name.find("Dense") != std::string_view::npos || name.starts_with("Smem")))
    heads.heads = std::min(heads.heads, 8 * heads.kv_heads);
  heads.value_dim = heads.dim == 192 ? 128 : heads.dim;
  if (dice.one_in(3)) heads.dim -= 8 * dice.below(8);
  if (dice.one_in(4))
    heads.value_dim = 8 + 8 * dice.below(dice.one_in(3) ? 64 : heads.value_dim / 8);
  heads.type = dice.among({Type::bf16, Type::fp16});
  return heads;
}

// Half of the cases have masks. It follows from the seed alone, so that may_suit() need not draw
// them.
bool has_masks(unsigned seed) { return seed % 2 == 1; }

struct Case {
  Batch batch;
  Layout layout;
  BatchMasks masks{};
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
  if (!has_masks(seed)) return {.batch = std::move(batch), .layout = layout};
  BatchMasks masks = roll_masks(dice, batch, layout);
  batch = under_masks(std::move(batch), layout, masks);
  return {.batch = std::move(batch), .layout = layout, .masks = std::move(masks)};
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
  if (has_masks(seed)) arguments.masks.tree = bshd(&kNeverRead, {.seq = 1, .dim = 1});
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
                                               .device = this_device(),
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
    const auto [batch, layout, masks] = roll_case(seed, kernel);
    DeviceBatch on_device(batch, layout, masks);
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
