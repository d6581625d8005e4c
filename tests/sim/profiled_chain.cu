// Kernels that use what earlier ones have written, for the tests of --sample.

#include <cuda_runtime.h>

#include <string_view>

namespace {

constexpr int kCtas = 1024;

template <class T>
__global__ void list_work(T* laps) {
  laps[blockIdx.x] = static_cast<T>(100 + blockIdx.x % 7);
}

// Only a CTA that no sample has writes the count.
__global__ void count_work(int* count) {
  if (blockIdx.x == kCtas - 3) *count = 100;
}

// It passes the values through shared memory, and takes as long whatever they are.
__global__ void reverse(const float* in, float* out) {
  __shared__ float staged[kCtas];
  staged[threadIdx.x] = 2 * in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = staged[kCtas - 1 - threadIdx.x];
}

template <class T>
__global__ void do_work(const T* laps, unsigned mask, float* out) {
  const auto own = static_cast<int>(laps[(blockIdx.x + 1) & mask]);
  float x = 1;
#pragma unroll 1
  for (int lap = 0; lap < own; ++lap) x = fmaf(x, x, 1);
  out[blockIdx.x] = x;
}

__global__ void look_up(const float* places, float* out) {
  out[threadIdx.x] = out[static_cast<unsigned>(places[threadIdx.x]) % kCtas + kCtas];
}

// It is too long to be run whole.
__global__ void count_slowly(int* count) {
  float x = 1;
#pragma unroll 1
  for (int lap = 0; lap < 100; ++lap) x = fmaf(x, x, 1);
  atomicAdd(count, x > 0 ? 1 : 2);
}

template <class T>
T* zeros() {
  T* memory = nullptr;
  cudaMalloc(&memory, 2 * kCtas * sizeof(T));
  cudaMemset(memory, 0, 2 * kCtas * sizeof(T));
  return memory;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view chain = argc > 1 ? argv[1] : "";
  int* integers = zeros<int>();
  float* first = zeros<float>();
  float* second = zeros<float>();
  float* out = zeros<float>();
  if (chain == "integers") {
    list_work<<<kCtas, 1>>>(integers);
    do_work<<<kCtas, 1>>>(integers, kCtas - 1, out);
  } else if (chain == "workspace") {
    list_work<<<kCtas, 1>>>(integers);
    list_work<<<kCtas, 1>>>(reinterpret_cast<float*>(integers + kCtas));
    do_work<<<kCtas, 1>>>(integers, kCtas - 1, out);
  } else if (chain == "one-writer") {
    count_work<<<kCtas, 1>>>(integers);
    do_work<<<kCtas, 1>>>(integers, 0, out);
  } else if (chain == "host") {
    count_slowly<<<1024 * kCtas, 1>>>(integers);
    int count = 0;
    cudaMemcpy(&count, integers, sizeof count, cudaMemcpyDeviceToHost);
    list_work<<<count / kCtas + 1, 1>>>(first);
  } else {
    list_work<<<kCtas, 1>>>(first);
    if (chain == "address") look_up<<<1, kCtas>>>(first, out);
    if (chain == "copy") cudaMemcpy(second, first, kCtas * sizeof(float), cudaMemcpyDeviceToDevice);
    if (chain != "copy") reverse<<<1, kCtas>>>(first, second);
    if (chain == "refilled") cudaMemset(second, 0, kCtas * sizeof(float));
    if (chain == "overwritten") reverse<<<1, kCtas>>>(out, second);
    if (chain != "data") do_work<<<kCtas, 1>>>(second, kCtas - 1, out);
  }
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
