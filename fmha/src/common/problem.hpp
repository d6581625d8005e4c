#pragma once

#include <cstdint>

#include <fmha/fmha.hpp>

namespace fmha::detail {

/// Query `row` sees the keys from `row + first_offset` to `row + last_offset` that exist.
struct Band {
  int first_offset;
  int last_offset;
  int keys;

  [[nodiscard]] TCGEN05_HOST_DEVICE int first_key(int row) const {
    return row + first_offset > 0 ? row + first_offset : 0;
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE int last_key(int row) const {
    return row + last_offset < keys ? row + last_offset : keys - 1;
  }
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
};

/// What the kernels need of validated Arguments.
struct Problem {
  int batch;
  int heads;
  int kv_heads;
  int queries;
  int value_dim;
  Band band;
  Scoring scoring;
  const float* sinks;
  bool unnormalized;
  bool out_is_fp32;
  void* out;
  Strides out_strides;
  float* lse;
};

struct DeviceInfo {
  int ordinal = 0;
  int major = 0;
  int minor = 0;
  int sms = 0;
};

/// A validated call, on its way to a kernel.
struct Call {
  const Arguments& arguments;
  Problem problem;
  DeviceInfo device;
  CUstream_st* stream;
};

Problem make_problem(const Arguments& arguments);

// Each picks its kernel and launches it.
Status forward_sm90(const Call& call);
Status forward_sm100(const Call& call);
Status forward_without_keys(const Call& call);

}  // namespace fmha::detail
