#pragma once

#include <cstdint>

#include <fmha/fmha.hpp>

#include "problem/mask_bounds.hpp"

namespace fmha::detail {

/// The longest axis. The sum of two positions then fits in an int.
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 29;
/// The most work tiles, or rows times splits, in one call.
inline constexpr double kMaxCount = 1 << 30;
inline constexpr int kMaxSplits = 128;
inline constexpr int kMaxMergedParts = 64;

/// In base 2; see Scoring::huge.
inline constexpr float kHugeLogit = 0x1p22F;

/// How Q K^T becomes a logit: first `transform`, then times a scale. That scale is positive, so the
/// masks and the maxima can work on the score before it.
struct Scoring {
  enum class Transform : std::uint8_t {
    none,
    multiply,  // score * inner
    softcap    // cap * tanh(score * inner / cap)
  };

  Transform transform;
  float inner;
  float cap;
  float inverse_cap;
  float scale;       // To natural logarithms.
  float log2_scale;  // To logarithms in base 2.
  /// How far a score may exceed its row's reference score before the row is rescaled.
  float rescale_threshold;
  /// Beyond this, a score times `log2_scale` has too few bits after the point to be subtracted.
  float huge;
};

/// What the kernels need of validated Arguments.
struct Problem {
  int batch;
  int heads;
  int kv_heads;
  int queries;
  int value_dim;
  MaskRule mask;
  MaskBounds bounds;  // If each batch entry is one whole sequence.
  Scoring scoring;
  const float* sinks;
  bool unnormalized;
  bool has_plain_rows;  // Neither of those two.
  bool needs_maxima;    // Of every key block, which rules out speculation.
  bool out_is_fp32;
  bool out_is_fp16;
  void* out;
  Strides out_strides;
  float* lse;
};

Problem make_problem(const Arguments& arguments);

inline bool is_empty(const Shape& shape) {
  return shape.batch == 0 || shape.seq == 0 || shape.heads == 0;
}

/// Whether the host knows every sequence's lengths, which are then all equal.
inline bool is_uniform(const Sequences& sequences) {
  return sequences.query_offsets == nullptr && sequences.key_offsets == nullptr &&
         sequences.key_lengths == nullptr;
}

}  // namespace fmha::detail
