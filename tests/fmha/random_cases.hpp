#pragma once

#include <cuda/cmath>

#include "device_batch.hpp"
#include "support/dice.hpp"

// Seeded random choices of the features that every family of kernels has.
namespace fmha::host {

using support::Dice;

inline const DeviceDescription& device() {
  static const DeviceDescription description = describe_device();
  return description;
}

inline Arguments roll_options(Dice& dice) {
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

inline Layout roll_layout(Dice& dice) {
  Layout layout{
      .keys = dice.among({Keys::whole, Keys::padded, Keys::packed, Keys::paged, Keys::paged}),
      .packs_queries = dice.below(3) != 0,
      .page_tokens = dice.among({1, 4, 7, 24, 16, 16, 32, 48, 64, 256}),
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
inline std::vector<Lengths> roll_lengths(Dice& dice, const Heads& heads, const Layout& layout) {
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

// Each axis broadcasts or not.
inline Shape roll_extents(Dice& dice, Shape shape) {
  for (std::int64_t* extent : {&shape.batch, &shape.seq, &shape.heads}) {
    if (dice.one_in(3)) *extent = 1;
  }
  return shape;
}

// Neighbouring queries mostly share an end, so that some blocks are whole and some hidden.
inline MaskValues roll_ranges(Dice& dice, Shape scores) {
  const int keys = static_cast<int>(scores.dim);
  const int run = dice.among({1, 30, 1000});
  int ends[2] = {};
  scores.heads = 1;
  scores.dim = 2;
  return mask_of(Type::s32, roll_extents(dice, scores), [&](int, int token, int, int side) {
    if (token == 0 || dice.one_in(run)) {
      ends[side] = side == 0
                       ? dice.among({INT32_MIN, 0, dice.below(keys), dice.below(keys / 2 + 1)})
                       : dice.among({INT32_MAX, keys, keys, dice.below(keys + 9) - 4});
    }
    return ends[side];
  });
}

// In stripes of keys, it hides all, changes nothing, or varies.
inline MaskValues roll_bias(Dice& dice, const Shape& scores, Type q_type) {
  const Type type = dice.among({Type::u8, Type::fp32, q_type});
  const int stripe = dice.among({50, 200, 10'000});
  const int first_kind = dice.below(2);
  return mask_of(type, roll_extents(dice, scores), [&](int, int, int, int key) {
    const int kind = (first_kind + key / stripe) % 3;
    const bool hides = kind == 2 || (kind == 0 && dice.one_in(5));
    if (type == Type::u8) return hides ? 0.0 : (kind == 1 ? 1.0 : 1.0 + dice.below(255));
    if (hides) return -HUGE_VAL;
    return kind == 1 ? 0.0 : (dice.below(128) - 64) / 32.0;
  });
}

inline BatchMasks roll_masks(Dice& dice, const Batch& batch, const Layout& layout) {
  const Shape scores = scores_shape(batch, layout);
  BatchMasks masks{.block_queries = dice.among({1, 20, 64, 128}),
                   .block_keys = dice.among({32, 96, 128, 256})};
  if (element_count(scores) == 0) return masks;
  if (dice.one_in(2)) masks.key_ranges = roll_ranges(dice, scores);
  if (dice.one_in(2)) masks.bias = roll_bias(dice, scores, batch.front().type);
  if (dice.one_in(3)) {
    Shape blocks = scores;
    blocks.seq = cuda::ceil_div(scores.seq, masks.block_queries);
    blocks.dim = cuda::ceil_div(scores.dim, masks.block_keys);
    masks.block_states = mask_of(Type::u8, roll_extents(dice, blocks),
                                 [&](auto...) { return dice.one_in(3) ? 0 : 1; });
  }
  if (dice.one_in(4)) {
    const Shape words{.batch = scores.batch, .seq = scores.seq, .dim = dice.among({1, 2, 5})};
    masks.tree = mask_of(Type::s32, roll_extents(dice, words), [&](auto...) {
      return (dice.below(1 << 16) - (1 << 15)) * 65536.0 + dice.below(1 << 16);
    });
  }
  if (dice.one_in(4)) {
    const Shape slopes{.batch = std::ssize(batch), .seq = 1, .heads = scores.heads, .dim = 1};
    masks.alibi_slopes = mask_of(Type::fp32, roll_extents(dice, slopes),
                                 [&](auto...) { return dice.below(64) / 512.0; });
  }
  return masks;
}

}  // namespace fmha::host
