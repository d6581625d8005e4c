// Causal attention from plain C++. With Q = 0, each token's output is the mean of the values so
// far.

#include <cuda_bf16.h>
#include <cuda_runtime_api.h>

#include <iostream>

#include <fmha/fmha.hpp>

int main() {
  constexpr fmha::Shape kShape{.batch = 1, .seq = 200, .heads = 2, .dim = 128};
  constexpr int kPerToken = kShape.heads * kShape.dim;
  constexpr int kCount = kShape.seq * kPerToken;
  void* memory = nullptr;
  if (cudaMallocManaged(&memory, sizeof(__nv_bfloat16) * 4 * kCount) != cudaSuccess) {
    std::cerr << "This needs a Hopper or Blackwell GPU, or tcgen05-sim.\n";
    return 1;
  }
  auto* q = static_cast<__nv_bfloat16*>(memory);
  auto* k = q + kCount;
  auto* v = k + kCount;
  auto* out = v + kCount;
  for (int i = 0; i < kCount; ++i) {
    q[i] = 0;
    k[i] = v[i] = i / kPerToken;
  }

  const fmha::Status status = fmha::forward({.q = fmha::bshd(q, kShape),
                                             .k = fmha::bshd(k, kShape),
                                             .v = fmha::bshd(v, kShape),
                                             .out = fmha::bshd(out, kShape),
                                             .mask = fmha::Mask::causal});
  if (!status.ok()) std::cerr << status.message() << '\n';

  if (!status.ok() || cudaDeviceSynchronize() != cudaSuccess) return 1;
  const float last = out[kCount - 1];
  std::cout << "the mean of 0 to 199 is " << last << '\n';
  return last == 99.5F ? 0 : 1;
}
