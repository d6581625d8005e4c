// Seeded random combinations of every feature against fp64, on each FP8 kernel in turn. The
// environment variable FMHA_CASES says how many each gets.

#include <cmath>
#include <cstdlib>
#include <string_view>

#include "coded_batch.hpp"
#include "fmha/random_cases.hpp"
#include "fp8/kernel_table.hpp"

namespace fmha::host {
namespace {

using detail::KernelRow;

Heads roll_heads(Dice& dice, const KernelRow* kernel) {
  Heads heads{.kv_heads = dice.among({1, 2, 3}), .dim = dice.among({64, 128, 192, 256})};
  heads.value_dim = heads.dim == 192 ? 128 : heads.dim;
  if (kernel != nullptr) {
    heads.dim = kernel->kernel.tiling.head_dim;
    heads.value_dim = kernel->kernel.tiling.value_slice;
  }
  heads.heads = heads.kv_heads * dice.among({1, 1, 2, 3, 4, 7});
  if (dice.one_in(3)) heads.dim = 16 + 16 * dice.below(heads.dim / 16);
  if (dice.one_in(4)) heads.value_dim = 16 + 16 * dice.below(heads.value_dim / 16);
  heads.type = dice.among({Type::bf16, Type::fp16});
  return heads;
}

// They are no powers of two, and differ from each other.
MaskValues roll_descales(Dice& dice, const Batch& batch, double mean) {
  const Shape shape{
      .batch = std::ssize(batch), .seq = 1, .heads = batch.front().k.shape.heads, .dim = 1};
  return mask_of(Type::fp32, roll_extents(dice, shape),
                 [&](auto...) { return mean * (33 + 2 * dice.below(32)) / 64; });
}

// Gives a tensor codes of this size, and descales that undo it. Or leaves it without descales.
void roll_coding(Dice& dice, Batch& batch, Tensor Problem::* tensor, MaskValues& descales) {
  if (dice.one_in(6)) return;
  const float size = dice.among({0.5F, 8.F, 64.F});
  for (Problem& sequence : batch) {
    for (float& value : (sequence.*tensor).values) value *= size;
  }
  descales = roll_descales(dice, batch, 1 / size);
}

// Returns false if the kernel cannot run the case.
bool check_case(unsigned seed, const KernelRow* kernel) {
  Dice dice(seed);
  const Heads heads = roll_heads(dice, kernel);
  Arguments options = roll_options(dice);
  options.p_storage = PStorage::automatic;
  // Logits so far apart have dominant keys in many blocks.
  if (seed % 3 == 2) options.scale = 6 / std::sqrt(static_cast<float>(heads.dim));
  Layout layout = roll_layout(dice);
  bool has_masks = seed % 2 == 1;
  // Few of the cases would reach a dense kernel by chance.
  if (kernel != nullptr && std::string_view(kernel->name).starts_with("Dense")) {
    layout.keys = Keys::whole;
    layout.packs_queries = has_masks = false;
    options.splits = {};
  }
  Batch batch = random_batch(roll_lengths(dice, heads, layout), heads, options, seed);
  // A sink may dwarf a row's keys, and leave an output too small for fp16.
  const bool has_sinks = dice.one_in(4);
  layout.out_is_fp32 |= has_sinks;
  for (Problem& sequence : batch) {
    if (has_sinks)
      sequence.sinks = random_tensor({.seq = 1, .dim = heads.heads}, heads.type, seed).values;
    // A few values about 0 can all cancel, and a row's relative error then means nothing.
    for (float& value : sequence.v.values) value = heads.value_dim < 64 ? std::abs(value) : value;
  }
  MaskValues descales[3];
  roll_coding(dice, batch, &Problem::q, descales[0]);
  roll_coding(dice, batch, &Problem::k, descales[1]);
  roll_coding(dice, batch, &Problem::v, descales[2]);
  const BatchMasks masks = has_masks ? roll_masks(dice, batch, layout) : BatchMasks{};
  if (has_masks) batch = under_masks(std::move(batch), layout, masks);

  const Type any = dice.one_in(3) ? Type::e4m3 : heads.type;
  const Type q_type = kernel == nullptr ? any : query_type_for(*kernel, heads.type, any);
  CodedBatch coded(std::move(batch), q_type,
                   q_type != Type::e4m3 && dice.one_in(3) ? Type::e5m2 : Type::e4m3);
  coded.q_descales = descales[0];
  coded.k_descales = descales[1];
  coded.v_descales = descales[2];
  const auto results = coded.solve(layout, kernel, masks);
  if (results.empty()) return false;
  Batch real = coded.real();
  // Where P has 16 bits, the limits are those of 16 bits whatever q's type.
  if (kernel != nullptr && std::string_view(kernel->name).starts_with("Decode")) {
    for (Problem& sequence : real) sequence.q_codes = {};
  }
  EXPECT_TRUE(is_accurate(real, results)) << "seed " << seed;
  return true;
}

class Combinations : public testing::TestWithParam<const KernelRow*> {};

TEST_P(Combinations, AgreeWithFp64) {
  const KernelRow* kernel = GetParam();
  const char* cases = std::getenv("FMHA_CASES");
  int left = cases != nullptr ? std::stoi(cases) : (device().is_simulated ? 8 : 200);
  unsigned seed =
      kernel == nullptr ? 0 : 100'000 * (1 + kernel - detail::fp8::forward_kernels().data());
  for (int tries = 20 * left; left > 0 && tries > 0; --tries)
    left -= check_case(seed++, kernel) ? 1 : 0;
  EXPECT_EQ(left, 0) << "too few of the cases reach this kernel";
}

INSTANTIATE_TEST_SUITE_P(Forced, Combinations, testing::ValuesIn(fp8_kernels_of_this_device()),
                         name_of_kernel);
INSTANTIATE_TEST_SUITE_P(, Combinations, testing::Values(nullptr), name_of_kernel);

}  // namespace
}  // namespace fmha::host
