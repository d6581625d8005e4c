/// @file
/// Flash attention for Blackwell and Hopper. Plain C++20.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <fmha/tensor.hpp>
#include <tcgen05/status.hpp>

/// @cond
struct CUstream_st;  // NOLINT(readability-identifier-naming): what cudaStream_t points to
/// @endcond

/// Attention: softmax(scale Q K^T) V.
namespace fmha {

using tcgen05::Status;

/// Which keys a query may see.
enum class Mask : std::uint8_t {
  none,             ///< All.
  causal,           ///< Those up to its own, where the last query owns the last key.
  causal_top_left,  ///< Those up to its own, where the first query owns the first key.
};

/// How far a query sees from its own key, inclusively. The last query owns the last key.
struct Window {
  std::optional<std::int64_t> left{};   ///< Earlier keys; without a value, all.
  std::optional<std::int64_t> right{};  ///< Later keys; without a value, all.
};

/// Where the Blackwell kernel keeps the softmax weights P for the second product.
enum class PStorage : std::uint8_t {
  automatic,  ///< TMEM on Blackwell. The only choice on Hopper, which uses registers.
  tmem,       ///< Over the scores, for a TS MMA.
  smem,       ///< In shared memory, for an SS MMA.
};

/// Device memory that a call may use as it likes until it has finished.
struct Workspace {
  void* data = nullptr;   ///< Aligned to 16 bytes.
  std::size_t bytes = 0;  ///< At least workspace_bytes().
};

/// One attention problem. A query that sees no key gets zeros, and an LSE of minus infinity.
struct Arguments {
  Input q{};     ///< bf16 or fp16. `dim` is a multiple of 8, up to 256.
  Input k{};     ///< With q's type, batch and dim. Its heads divide q's, and serve them in groups.
  Input v{};     ///< With k's type, batch, seq and heads. `dim` is a multiple of 8, up to 256.
  Output out{};  ///< With q's batch, seq and heads, and v's dim. It has q's type, or is fp32.
  /// If not null, receives each row's natural log of the sum of exp(score), as (batch, heads, seq).
  float* lse = nullptr;
  Mask mask = Mask::none;          ///< Applies together with `window`.
  Window window{};                 ///< A sliding window.
  std::optional<float> scale{};    ///< Multiplies Q K^T. The default is 1 / sqrt(q.dim).
  std::optional<float> softcap{};  ///< Turns each scaled score s into softcap * tanh(s / softcap).
  /// If not null, a logit for each head of q, which joins every row's softmax but has no value.
  const float* sinks = nullptr;
  /// Writes exp(score - row maximum) times V, without dividing by the row's sum.
  bool unnormalized = false;
  PStorage p_storage = PStorage::automatic;  ///< Chooses between the Blackwell kernels.
  Workspace workspace{};                     ///< Needed where workspace_bytes() is not 0.
};

/// The workspace that forward() needs for these arguments on the current device.
std::size_t workspace_bytes(const Arguments& arguments);

/// Enqueues attention on a stream of the current device, which must be a Hopper (sm_90) or a
/// data-centre Blackwell (sm_100, sm_103). It neither allocates nor synchronises, may be captured
/// in a CUDA graph, and may be called from several threads. A failure enqueues nothing.
Status forward(const Arguments& arguments, CUstream_st* stream = nullptr);

}  // namespace fmha
