#include "problem/masks.hpp"

#include <algorithm>

#include "problem/problem.hpp"

namespace fmha::detail {

MaskArray make_mask_array(const Input& view) {
  if (view.data == nullptr) return {};
  const auto bytes = [&](std::int64_t extent, std::int64_t stride) {
    return extent <= 1 ? 0 : stride * (bits_of(view.type) / 8);
  };
  return {.data = static_cast<const std::byte*>(view.data),
          .strides = {.batch = bytes(view.shape.batch, view.strides.batch),
                      .seq = bytes(view.shape.seq, view.strides.seq),
                      .heads = bytes(view.shape.heads, view.strides.heads)}};
}

MaskArrays make_mask_arrays(const Masks& masks) {
  const BlockMask& blocks = masks.blocks;
  MaskArrays arrays{.ranges = make_mask_array(masks.key_ranges),
                    .bias = make_mask_array(masks.bias),
                    .blocks = make_mask_array(blocks.states),
                    .tree = make_mask_array(masks.tree),
                    .slopes = make_mask_array(masks.alibi_slopes),
                    .block_queries = Divisor(),
                    .block_keys = Divisor(),
                    .tree_words = static_cast<int>(masks.tree.shape.dim),
                    .max_keys = 0,
                    .bias_type = masks.bias.type,
                    .hides_keys = false,
                    .is_given = has_masks(masks)};
  std::int64_t max_keys = arrays.bias.is_given() ? masks.bias.shape.dim : kMaxExtent;
  if (arrays.blocks.is_given()) {
    arrays.block_queries = Divisor(blocks.queries);
    arrays.block_keys = Divisor(blocks.keys);
    max_keys = std::min(max_keys, blocks.states.shape.dim * blocks.keys);
  }
  arrays.max_keys = static_cast<int>(max_keys);
  arrays.hides_keys = arrays.ranges.is_given() || arrays.bias.is_given() ||
                      arrays.blocks.is_given() || arrays.tree.is_given();
  return arrays;
}

}  // namespace fmha::detail
