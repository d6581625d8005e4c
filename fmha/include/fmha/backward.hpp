/// @file
/// Training: the gradients of attention, and dropout. Plain C++20.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <fmha/fmha.hpp>

namespace fmha {

/// Zeroes weights at random after the softmax, and divides the others by 1 - probability.
struct Dropout {
  float probability = 0;  ///< From 0 to 1.
  /// In device memory, so that a CUDA graph can be replayed with another. Whether a weight is kept
  /// depends only on it, on the row's place in q, and on the key's place in its sequence.
  const std::uint64_t* seed = nullptr;
};

/// What backward() needs beside the Arguments of the forward pass. Each gradient has the shape of
/// its tensor and is overwritten. Those of q, k and v have q's type, or are fp32.
struct Gradients {
  Input dout{};                 ///< With out's shape and q's type.
  const float* dlse = nullptr;  ///< If not null, a gradient that arrives through the LSE.
  Output dq{};                  ///< A query that sees no key gets zeros.
  Output dk{};                  ///< So does a key that no query sees.
  Output dv{};                  ///< With dk's type.
  float* dsinks = nullptr;      ///< If not null, receives the gradient of each head's sink.
  /// If its data is not null, it receives the gradient of a bias of floats, summed over the axes on
  /// which its extent is 1. It has the bias's shape, and q's type or fp32.
  Output dbias{};
  Dropout dropout{};  ///< That of the forward pass.
  /// For ring attention: `out` and `lse` were merged with those over other keys, and dq is only
  /// these keys' share. The kernels then cannot check a row's sums, so an offset that the keys or
  /// the values share costs accuracy, as it does in FlashAttention.
  bool are_keys_partial = false;
};

/// Whether backward() serves such a problem, and if not, why. It takes what forward() does, except
/// for dims above 256, pages and unnormalised results. The rest is as for supports().
Status supports_backward(const Arguments& arguments, const Gradients& gradients,
                         std::optional<int> compute_capability = {});

/// The workspace that backward() needs, as workspace_bytes() gives forward()'s.
std::size_t backward_workspace_bytes(const Arguments& arguments, const Gradients& gradients);

/// Enqueues the backward pass. `arguments` are those of the forward pass, whose `out` and `lse` are
/// now read, with a workspace of backward_workspace_bytes(). It has forward()'s manners, and equal
/// calls give equal bits. A bad offset or length makes all of dq, dk and dv NaN.
Status backward(const Arguments& arguments, const Gradients& gradients,
                CUstream_st* stream = nullptr);

/// The workspace that forward_with_dropout() needs.
std::size_t dropout_workspace_bytes(const Arguments& arguments);

/// forward() with dropout, for the problems that backward() serves. `lse` must be given, and is
/// that of the softmax before dropout.
Status forward_with_dropout(const Arguments& arguments, const Dropout& dropout,
                            CUstream_st* stream = nullptr);

}  // namespace fmha
