#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "backward/dropout.cuh"
#include "backward/problem.hpp"
#include "softmax/arithmetic.cuh"

// Weights and their gradients under any of the options: the cap, the mask arrays, dropout and huge
// scores. It takes a few scores at a time, and asks nothing of how they lie, so that every kernel
// can use it.
namespace fmha::detail::backward {

/// A score's query and key, within their sequence. Either may lie past its end, within a tile.
struct Place {
  int query;
  int key;
};

/// One head of one sequence.
struct HeadOfSequence {
  const Problem& problem;
  const Tile& tile;
  int head;

  [[nodiscard]] TCGEN05_DEVICE std::int64_t block(int query) const {
    return problem.queries.block(tile.queries, head, query / kBlockRows);
  }
  [[nodiscard]] TCGEN05_DEVICE TensorRow row(int query) const {
    return {.batch = tile.queries.batch, .token = tile.queries.first + query, .head = head};
  }

  /// Whether the block mask and the tree leave a key that lies in its query's range.
  [[nodiscard]] TCGEN05_DEVICE bool is_left(Place at) const {
    const MaskArrays& masks = problem.masks;
    TensorRow in_tensor = row(at.query);
    bool is_seen = true;
    if (masks.tree.is_given()) {
      const auto bit = static_cast<unsigned>(at.key - tile.keys.length + tile.queries.length);
      if (bit / kWordKeys < static_cast<unsigned>(masks.tree_words))
        is_seen = (masks.tree.row<std::uint32_t>(in_tensor)[bit / kWordKeys] >> bit % 32 & 1) != 0;
    }
    if (masks.blocks.is_given()) {
      in_tensor.token = masks.block_queries.divide(in_tensor.token).quotient;
      const int column = masks.block_keys.divide(at.key).quotient;
      is_seen &= masks.blocks.row<std::uint8_t>(in_tensor)[column] != kHiddenBlock;
    }
    return is_seen;
  }

  /// What a bias of this type adds to a score. Past the sequence's ends it reads the nearest, so
  /// that no load needs a branch.
  template <class Stored>
  [[nodiscard]] TCGEN05_DEVICE float bias(Place at) const {
    const Stored value = problem.masks.bias.row<Stored>(row(min(at.query, tile.queries.length - 1)))[min(at.key, tile.keys.length - 1)];
    if constexpr (std::is_same_v<Stored, std::uint8_t>) {
      return value == 0 ? -INFINITY : 0;
    } else {
      return static_cast<float>(value);
    }
  }

  /// Calls `use(Stored{})` with the type of the bias, if there is one.
  template <class Element>
  TCGEN05_DEVICE void with_bias_type(const auto& use) const {
    if (!problem.masks.bias.is_given()) return;
    if (problem.masks.bias_type == Type::u8) return use(std::uint8_t{});
    if (problem.masks.bias_type == Type::fp32) return use(float{});
    use(Element{});
  }
};

/// All are 0 for a hidden key.
template <int kCount>
struct FeaturedWeights {
  float weight[kCount];    // P
  float kept[kCount];      // P after dropout
  float gradient[kCount];  // dS, which is the logit's gradient
  float slope[kCount];     // The cap's derivative
};

/// `scores` and `dp` are the two products. Each option has a loop of its own, so that its loads
/// are in flight together.
template <class Element, int kCount>
TCGEN05_DEVICE FeaturedWeights<kCount> featured_weights(const HeadOfSequence& of,
                                                        const Place (&places)[kCount],
                                                        const float* scores, const float* dp) {
  const Problem& problem = of.problem;
  const auto each = [&](const auto& body) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      body(i, places[i], static_cast<unsigned>(places[i].query) % kBlockRows);
  };
  // The places lie within one block of queries.
  const RowTerms& terms = problem.terms[of.block(places[0].query)];
  const RowExtras& extras = problem.extras[of.block(places[0].query)];
  FeaturedWeights<kCount> result;
  float logits[kCount];
  bool is_seen[kCount];
  float keep[kCount];
  each([&](int i, Place at, unsigned row) {
    is_seen[i] = (at.key >= terms.begin[row]) & (at.key < terms.end[row]);
    logits[i] = __fmul_rn(scores[i], problem.scale);  // Rounded, as a huge LSE was.
    result.slope[i] = keep[i] = 1;
  });
  if (problem.cap != 0) {
    each([&](int i, Place, unsigned) {
      logits[i] = softcap(logits[i], problem.cap, problem.inverse_cap);
      const float tanh = logits[i] * problem.inverse_cap;
      result.slope[i] = fmaf(-tanh, tanh, 1);
    });
  }
  of.with_bias_type<Element>([&]<class Stored>(Stored) {
    each([&](int i, Place at, unsigned) {
      const float bias = of.bias<Stored>(at);
      is_seen[i] &= bias != -INFINITY;
      logits[i] += bias;
    });
  });
  if (const MaskArray& slopes = problem.masks.slopes; slopes.is_given()) {
    const float slope =
        *slopes.row<float>({.batch = of.tile.sequence, .token = 0, .head = of.head});
    const int own_key =
        problem.mask.is_top_left ? 0 : of.tile.keys.length - of.tile.queries.length;
    each([&](int i, Place at, unsigned) {
      logits[i] = fmaf(-slope, fabsf(static_cast<float>(at.query + own_key - at.key)), logits[i]);
    });
  }
  if (problem.masks.blocks.is_given() || problem.masks.tree.is_given())
    each([&](int i, Place at, unsigned) { is_seen[i] = is_seen[i] && of.is_left(at); });
  if (problem.seed != nullptr) {
    each([&](int i, Place at, unsigned row) {
      const bool is_dropped = dropout_word(extras.dropout_key[row], at.key) < problem.drop_below;
      keep[i] = is_dropped ? 0 : problem.keep_scale;
    });
  }
  each([&](int i, Place, unsigned row) {
    // Beside a huge anchor a logit may be off by much, which must not overflow the weight.
    constexpr float kLargestExponent = 8;
    const float exponent = fmaf(logits[i] - extras.anchor[row], kLog2E, -terms.log2_sum[row]);
    const float weight = tcgen05::ex2_approx(tcgen05::min_nan(exponent, kLargestExponent));
    result.weight[i] = is_seen[i] ? weight : 0;
    result.kept[i] = result.weight[i] * keep[i];
    result.gradient[i] = is_seen[i] ? weight * fmaf(dp[i], keep[i], -terms.delta[row]) : 0;
    result.slope[i] = is_seen[i] ? result.slope[i] : 0;
  });
  return result;
}

}  // namespace fmha::detail::backward
