#pragma once

#include <cstddef>
#include <cstdint>

#include <fmha/fmha.hpp>

#include "problem/divisor.hpp"
#include "problem/rows.hpp"

namespace fmha::detail {

/// The keys that one word of a tree has bits for. A block mask's blocks are whole words.
inline constexpr int kWordKeys = 32;

/// One of the arrays in fmha::Masks.
struct MaskArray {
  const std::byte* data = nullptr;
  Strides strides{};  // In bytes, and 0 along an axis that broadcasts.

  [[nodiscard]] TCGEN05_HOST_DEVICE bool is_given() const { return data != nullptr; }

  template <class T>
  [[nodiscard]] TCGEN05_HOST_DEVICE const T* row(TensorRow at) const {
    return reinterpret_cast<const T*>(data + at.batch * strides.batch + at.token * strides.seq +
                                      at.head * strides.heads);
  }
};

/// What the kernels need of validated fmha::Masks.
struct MaskArrays {
  MaskArray ranges;
  MaskArray bias;
  MaskArray blocks;
  MaskArray tree;
  MaskArray slopes;
  Divisor block_queries{1};
  Divisor block_keys{1};
  int tree_words;
  int max_keys;  // Of a sequence: those that the bias and the blocks have columns for.
  Type bias_type;
  bool hides_keys;  // If so, the lengths do not tell whether a query sees any key.
  bool is_given;    // Any of the arrays.
};

MaskArray make_mask_array(const Input& view);
MaskArrays make_mask_arrays(const Masks& masks);

inline bool has_masks(const Masks& masks) {
  return masks.key_ranges.data != nullptr || masks.bias.data != nullptr ||
         masks.blocks.states.data != nullptr || masks.tree.data != nullptr ||
         masks.alibi_slopes.data != nullptr;
}

/// Whether something is added to the scores, which must then be scaled first.
inline bool adds_to_scores(const Masks& masks) {
  return (masks.bias.data != nullptr && masks.bias.type != Type::u8) ||
         masks.alibi_slopes.data != nullptr;
}

}  // namespace fmha::detail
