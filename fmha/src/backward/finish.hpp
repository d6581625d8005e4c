#pragma once

#include "backward/pass.hpp"

// The kernels that follow the passes. Each adds in a fixed order.
namespace fmha::detail::backward {

/// Rounds the fused pass's dQ, and lists the tiles that the other passes must compute again.
Status finish_fused_dq(const Problem& problem, Type type, const Output& dq, CUstream_st* stream);

/// Adds up the dense fp32 parts that a split pass wrote, and rounds them into `gradient`.
Status add_splits(const Target& parts, int splits, const Output& gradient, CUstream_st* stream);

Status write_sink_gradients(const Problem& problem, float* dsinks, CUstream_st* stream);

Status write_bias_gradient(const Problem& problem, const Arguments& arguments,
                           const Gradients& gradients, CUstream_st* stream);

}  // namespace fmha::detail::backward
