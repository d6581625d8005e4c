// The grouped FP8 GEMM of a mixture-of-experts layer. Each token goes to `top_k` experts, and each
// such choice c = token * top_k + i gives a row:
//
//     y[c] = x_scales[token] * x[token] times (w_scales[expert] * w[expert]) transposed
#pragma once

#include <cuda_runtime_api.h>

namespace moe {

// All arrays are row-major, in device memory. moe.py repeats these fields.
struct Problem {
  int tokens, top_k, experts, n, k;
  const void* x{};          // (tokens, k) of e4m3
  const float* x_scales{};  // (tokens)
  const void* w{};          // (experts, n, k) of e4m3
  const float* w_scales{};  // (experts, n)
  const int* choices{};     // (tokens * top_k): every choice, sorted by its expert.
  const int* offsets{};  // (experts + 1): where each expert's choices begin, and the last ones end.
  void* y{};             // (tokens * top_k, n) of bf16
};

}  // namespace moe

// Queues the kernel. Returns null, or a message that lasts until this thread's next call.
extern "C" const char* grouped_gemm(const moe::Problem* problem, cudaStream_t stream);
