// Three calls of NVIDIA's libraries that the simulator must report, in this order.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <curand.h>

int main() {
  constexpr int kCount = 64;
  void* memory = nullptr;
  cudaMalloc(&memory, kCount * sizeof(float));
  auto* values = static_cast<float*>(memory);
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);

  curandGenerator_t generator = nullptr;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  curandSetStream(generator, stream);
  curandGenerateUniform(generator, values, kCount);

  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  float factor = 2;
  cublasSscal(handle, kCount, &factor, values, 1);  // Nothing orders it after the generator.
  cublasSscal(handle, kCount, &factor, values, 2);  // It runs off the allocation.
  cublasSnrm2(handle, kCount, values, 1, &factor);  // It is not served.
}
