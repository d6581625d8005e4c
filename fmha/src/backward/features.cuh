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

  /// Past the sequence's ends, the arrays are read at the nearest place, so no load needs a branch.
  [[nodiscard]] TCGEN05_DEVICE Place nearest(Place at) const {
    return {min(at.query, tile.queries.length - 1), min(at.key, tile.keys.length - 1)};
  }

  /// Whether the block mask and the tree leave a key.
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

  /// What a bias of this type adds to a score.
  template <class Stored>
  [[nodiscard]] TCGEN05_DEVICE float bias(Place at) const {
    return added_by(problem.masks.bias.row<Stored>(row(at.query))[at.key]);
  }

  template <class Stored>
  [[nodiscard]] TCGEN05_DEVICE static float added_by(Stored value) {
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

/// One query's part of its RowTerms.
struct QueryTerms {
  float log2_sum;
  float delta;
  KeyRange keys;

  TCGEN05_DEVICE static QueryTerms of(const RowTerms& terms, unsigned row) {
    return {terms.log2_sum[row], terms.delta[row], {terms.begin[row], terms.end[row]}};
  }
};

/// A few scores, whose places lie within one block of queries. Each option has a loop of its own,
/// so that its loads are in flight together, and so that it costs nothing where it is off.
///
/// They lie as a `Fragment`'s first `kCount`. Its rows are keys if `kByKeys`.
template <class Element, class Fragment, int kCount, bool kByKeys>
class FeaturedScores {
 public:
  TCGEN05_DEVICE FeaturedScores(const HeadOfSequence& of, Place first)
      : of_(of),
        problem_(of.problem),
        extras_(of.problem.extras[of.block(first.query)]),
        first_(first) {}

  [[nodiscard]] TCGEN05_DEVICE Place place(int i) const {
    return {first_.query + offset(i).query, first_.key + offset(i).key};
  }
  /// Its query, within the block.
  [[nodiscard]] TCGEN05_DEVICE unsigned row(int i) const {
    return static_cast<unsigned>(first_.query) % kBlockRows + offset(i).query;
  }

  /// Takes the two products, and `terms_of(i)`. All the results are 0 for a hidden key.
  TCGEN05_DEVICE void weigh(const float* scores, const float* dp, bool has_huge_rows,
                            const auto& terms_of) {
    float logits[kCount];
    each([&](int i) {
      logits[i] = __fmul_rn(scores[i], problem_.scale);  // Rounded, as a huge LSE was.
      gradients[i] = dp[i];
    });
    if (is_capped()) cap(logits);
    if (problem_.masks.is_given) add_arrays(logits);
    if (has_huge_rows) each([&](int i) { logits[i] -= extras_.anchor[row(i)]; });
    if (has_dropout()) {
      each([&](int i) {
        const std::uint32_t word = dropout_word(extras_.dropout_key[row(i)], place(i).key);
        keeps[i] = word < problem_.drop_below ? 0 : problem_.keep_scale;
        gradients[i] *= keeps[i];
      });
    }
    each([&](int i) {
      const QueryTerms terms = terms_of(i);
      const int key = place(i).key;
      const bool is_seen =
          (key >= terms.keys.begin) & (key < terms.keys.end) & (logits[i] != -INFINITY);
      // Beside a huge anchor a logit may be off by much, which must not overflow the weight.
      constexpr float kLargestExponent = 8;
      const float exponent = fmaf(logits[i], kLog2E, -terms.log2_sum);
      const float weight = tcgen05::ex2_approx(tcgen05::min_nan(exponent, kLargestExponent));
      weights[i] = is_seen ? weight : 0;
      gradients[i] = is_seen ? weight * (gradients[i] - terms.delta) : 0;
    });
  }

  [[nodiscard]] TCGEN05_DEVICE bool is_capped() const { return problem_.cap != 0; }
  [[nodiscard]] TCGEN05_DEVICE bool has_dropout() const { return problem_.seed != nullptr; }

  TCGEN05_DEVICE static void each(const auto& body) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) body(i);
  }

  float weights[kCount];    // P
  float gradients[kCount];  // dS, which is the logit's gradient
  float squares[kCount];    // With a cap: tanh squared, which is 1 less the cap's derivative.
  float keeps[kCount];      // With dropout: what multiplies P.

 private:
  TCGEN05_DEVICE static Place offset(int i) {
    const int down = Fragment::slot(i) * Fragment::kRowStep;
    return kByKeys ? Place{Fragment::key(i), down} : Place{down, Fragment::key(i)};
  }

  TCGEN05_DEVICE void cap(float (&logits)[kCount]) {
    each([&](int i) {
      logits[i] = softcap(logits[i], problem_.cap, problem_.inverse_cap);
      const float tanh = logits[i] * problem_.inverse_cap;
      squares[i] = fminf(tanh * tanh, 1);  // A hidden key's may be NaN.
    });
  }

  // A hidden key gets minus infinity.
  TCGEN05_DEVICE void add_arrays(float (&logits)[kCount]) const {
    const MaskArrays& masks = problem_.masks;
    of_.with_bias_type<Element>([&]<class Stored>(Stored) {
      const Place first = of_.nearest(first_);
      const Place room{of_.tile.queries.length - 1 - first.query,
                       of_.tile.keys.length - 1 - first.key};
      const Stored* start = masks.bias.row<Stored>(of_.row(first.query)) + first.key;
      const std::int64_t stride = masks.bias.strides.seq / std::int64_t{sizeof(Stored)};
      each([&](int i) {
        const Stored* own_row = start + min(offset(i).query, room.query) * stride;
        const float bias =
            HeadOfSequence::added_by(own_row[static_cast<unsigned>(min(offset(i).key, room.key))]);
        logits[i] = bias == -INFINITY ? bias : logits[i] + bias;
      });
    });
    if (masks.slopes.is_given()) {
      const Tile& tile = of_.tile;
      const float slope =
          *masks.slopes.row<float>({.batch = tile.sequence, .token = 0, .head = of_.head});
      const int own_key = problem_.mask.is_top_left ? 0 : tile.keys.length - tile.queries.length;
      each([&](int i) {
        const int distance = place(i).query + own_key - place(i).key;
        logits[i] = fmaf(-slope, fabsf(static_cast<float>(distance)), logits[i]);
      });
    }
    if (problem_.has_block_mask || masks.tree.is_given()) {
      // This is long and rare, so it is not unrolled.
      std::uint32_t left = 0;
#pragma unroll 1
      for (int i = 0; i < kCount; ++i) left |= (of_.is_left(of_.nearest(place(i))) ? 1U : 0U) << i;
      each([&](int i) {
        if ((left & 1U << i) == 0) logits[i] = -INFINITY;
      });
    }
  }

  const HeadOfSequence& of_;
  const Problem& problem_;
  const RowExtras& extras_;
  Place first_;
};

}  // namespace fmha::detail::backward
