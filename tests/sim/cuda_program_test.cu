// Ordinary CUDA C++, which must behave alike on a card and in the simulator.

#include <gtest/gtest.h>

#include "support/device_buffer.hpp"

namespace {

__constant__ int weights[4];
__device__ int counter = 100;

struct Pair {
  double first;
  int second;
};

__device__ __noinline__ Pair swap_halves(Pair pair) {
  return {.first = 1.0 * pair.second, .second = static_cast<int>(pair.first)};
}
__device__ __noinline__ int twice(int value) { return 2 * value; }
__device__ __noinline__ int square(int value) { return value * value; }
__device__ int (*functions[])(int) = {twice, square};

__global__ void mixed_features(int* out) {
  extern __shared__ int staged[];
  const auto thread = static_cast<int>(threadIdx.x + blockDim.x * threadIdx.y);
  int scratch[16];
  for (int i = 0; i < 16; ++i) scratch[i] = i * weights[i % 4];
  staged[thread] =
      functions[thread % 2](swap_halves({.first = 1.0 * scratch[thread % 16], .second = 0}).second);
  __syncthreads();
  out[blockIdx.y * 50 + thread] = staged[49 - thread];
  atomicAdd(&counter, 1);
}

TEST(CudaProgram, CallsVariablesAndLocalArraysWork) {
  const int host_weights[] = {3, -1, 4, 2};
  support::check(cudaMemcpyToSymbol(weights, host_weights, sizeof host_weights));
  const support::DeviceBuffer<int> out(150);
  mixed_features<<<dim3(1, 3), dim3(10, 5), 50 * sizeof(int)>>>(out.data());
  const auto values = out.download();
  for (int i = 0; i < 150; ++i) {
    const int source = 49 - i % 50;
    const int value = source % 16 * host_weights[source % 4];
    EXPECT_EQ(values[i], source % 2 == 0 ? 2 * value : value * value);
  }
  int count = 0;
  support::check(cudaMemcpyFromSymbol(&count, counter, sizeof count));
  EXPECT_EQ(count, 250);
}

__global__ void greet(long long big) {
  printf("%s %5.2f|%-4d|%llx|%c%%\n", "hello", 2.5F, -7, big, 'x');
}

TEST(CudaProgram, Prints) {
  testing::internal::CaptureStdout();
  greet<<<1, 1>>>(0x123456789ALL);
  support::check(cudaDeviceSynchronize());
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "hello  2.50|-7  |123456789a|x%\n");
}

__global__ void count_up(int* out) { out[threadIdx.x] = static_cast<int>(threadIdx.x) + 1; }

TEST(CudaProgram, AKernelWritesRegisteredMemoryBeforeACallback) {
  std::vector<int> values(4);
  support::check(cudaHostRegister(values.data(), 3 * sizeof(int), cudaHostRegisterMapped));
  int* mapped = nullptr;
  support::check(cudaHostGetDevicePointer(&mapped, values.data(), 0));
  count_up<<<1, 3>>>(mapped);
  const auto add_up = [](cudaStream_t, cudaError_t, void* data) {
    int* words = static_cast<int*>(data);
    words[3] = words[0] + words[1] + words[2];
  };
  support::check(cudaStreamAddCallback(nullptr, add_up, values.data(), 0));
  support::check(cudaDeviceSynchronize());
  EXPECT_EQ(values, (std::vector{1, 2, 3, 6}));

  EXPECT_EQ(cudaHostRegister(&values[2], sizeof(int), 0), cudaErrorHostMemoryAlreadyRegistered);
  EXPECT_EQ(cudaFree(values.data()), cudaErrorInvalidValue);
  support::check(cudaHostUnregister(values.data()));
  EXPECT_EQ(cudaHostUnregister(values.data()), cudaErrorHostMemoryNotRegistered);
  cudaGetLastError();
}

TEST(CudaProgram, HintsAreAccepted) {
  cudaMemPool_t pool = nullptr;
  std::uint64_t threshold = UINT64_MAX;
  support::check(cudaDeviceGetDefaultMemPool(&pool, 0));
  EXPECT_EQ(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold),
            cudaSuccess);
  EXPECT_EQ(cudaDeviceSetCacheConfig(cudaFuncCachePreferShared), cudaSuccess);
  EXPECT_EQ(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 0), cudaSuccess);
}

TEST(CudaProgram, BadCallsReturnErrors) {
  greet<<<1, 1025>>>(0);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  greet<<<1, 1, 49 * 1024>>>(0);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  const support::DeviceBuffer<char> buffer(16);
  const std::vector<char> source(1 << 22);
  EXPECT_EQ(cudaMemcpy(buffer.data(), source.data(), source.size(), cudaMemcpyHostToDevice),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace
