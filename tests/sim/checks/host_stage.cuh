#pragma once

// What the manual's snippets of host code find in scope.
namespace stage {

static __global__ void increment(int* words) { ++words[threadIdx.x]; }

struct Host {
  int* data = nullptr;
  int* pinned = nullptr;
  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  cudaEvent_t event = nullptr;

  Host() {
    cudaMalloc(&data, 32 * sizeof(int));
    cudaMallocHost(&pinned, 32 * sizeof(int));
    cudaMemset(data, 0, 32 * sizeof(int));
    cudaMemset(pinned, 0, 32 * sizeof(int));
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    cudaEventCreate(&event);
  }
};

}  // namespace stage
