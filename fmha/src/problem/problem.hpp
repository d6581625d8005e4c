#pragma once

#include <cstdint>

#include <fmha/fmha.hpp>

#include "problem/mask_bounds.hpp"

namespace fmha::detail {

// Sums of two positions then fit in 32 bits.
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 29;
/// Of units of work, and of split rows.
inline constexpr double kMaxCount = 1 << 30;

/// The extents of one unit of work, and of one step of it.
struct Tiling {
  int tile_rows;
  int tiles;
  int keys;
  int value_slice;

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int rows() const { return tile_rows * tiles; }
};

/// Weights may reach 2^8 before a row is rescaled: rare enough to cost nothing, and safe in fp16.
inline constexpr int kLog2Slack = 8;

/// How Q K^T becomes a logit in base 2: first `transform`, then times `scale`, which is positive so
/// that maxima and masks can work on the unscaled value.
struct Scoring {
  enum class Transform : std::uint8_t { none, multiply, tanh };

  Transform transform;
  float inner;  // The factor inside the transform.
  float scale;
  float slack;  // How far a score may exceed the one that its row's weights are relative to.
  float huge;  // Beyond it, a score times `scale` has too few bits after the point to be an offset.
};

/// What the kernels need of validated Arguments.
struct Problem {
  int batch;
  int heads;
  int kv_heads;
  int queries;
  int value_dim;
  Masking masking;
  Band band;  // If each batch entry is one whole sequence.
  Scoring scoring;
  const float* sinks;
  bool unnormalized;
  bool needs_maxima;  // Of every key block, so a kernel may not bet on its offsets.
  bool out_is_fp32;
  void* out;
  Strides out_strides;
  float* lse;
};

Problem make_problem(const Arguments& arguments);

/// Fails if the dense form would have more units than an int can count.
Status check_dense_size(const Problem& problem, const Tiling& tiling);

}  // namespace fmha::detail
