// Runs attention at dim 128 on 1024 queries and keys, and prints the seconds of the best run.
// Usage: attention-job HEADS RUNS

#include <cuda_bf16.h>
#include <cuda_runtime_api.h>

#include <chrono>
#include <iostream>
#include <random>
#include <span>

#include <fmha/fmha.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const fmha::Shape shape{.seq = 1024, .heads = std::stoi(argv[1]), .dim = 128};
  const std::size_t count = shape.seq * shape.heads * shape.dim;
  void* memory = nullptr;
  if (cudaMallocManaged(&memory, 4 * count * sizeof(__nv_bfloat16)) != cudaSuccess) return 1;
  auto* q = static_cast<__nv_bfloat16*>(memory);
  std::mt19937 random(shape.heads);
  std::normal_distribution<float> normal;
  for (__nv_bfloat16& value : std::span(q, 3 * count)) value = normal(random);

  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int run = 0; run < std::stoi(argv[2]); ++run) {
    const auto start = std::chrono::steady_clock::now();
    const fmha::Status status = fmha::forward({.q = fmha::bshd(q, shape),
                                               .k = fmha::bshd(q + count, shape),
                                               .v = fmha::bshd(q + 2 * count, shape),
                                               .out = fmha::bshd(q + 3 * count, shape)});
    if (!status.ok() || cudaDeviceSynchronize() != cudaSuccess) return 1;
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::cout << best.count() << '\n';
}
