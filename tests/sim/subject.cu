// A program for cli_test.cpp to run. Its argument says what it does; "fine" exits with 5.

#undef NDEBUG
#include <cassert>
#include <string>

__device__ __forceinline__ void store(int* address) { *address = 5; }

__global__ void write(int* array, int index) {
  assert(index >= 0);
  store(array + index);
}

// Its body is compiled only for the targets whose names end in `a`.
__global__ void guarded([[maybe_unused]] int* array) {
#ifdef __CUDA_ARCH_SPECIFIC__
  array[4] = 1;
#endif
}

// ptxas gives it over 64 registers, since volatile accesses keep their order.
__global__ void hold_many(volatile int* array) {
  int held[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) held[i] = array[i % 4];
#pragma unroll
  for (int i = 0; i < 100; ++i) array[i % 4] = held[99 - i];
}

// `how` says whether the program learns of the refusal. Returns its exit code.
int launch_too_large(int* array, const std::string& how) {
  int index = 0;
  void* arguments[] = {static_cast<void*>(&array), &index};
  if (how.find("call") == std::string::npos) {
    write<<<1, 1, 100'000>>>(array, index);
  } else {
    const cudaError_t error = cudaLaunchKernel(write, 1, 1, arguments, 100'000);
    if (how == "call-failing") return error == cudaSuccess ? 0 : 3;
    if (how == "call-naming") cudaGetErrorName(error);
  }
  if (how == "fetched") cudaGetLastError();
  if (how == "quitting") std::_Exit(3);
  return cudaDeviceSynchronize();
}

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "idle") return 0;
  int* array = nullptr;
  cudaMalloc(&array, 4 * sizeof(int));
  if (mode == "ipc") cudaIpcCloseMemHandle(array);
  if (mode == "graph") {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    if (cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal) != cudaSuccess) return 1;
    write<<<1, 1>>>(array, 0);
    cudaStreamEndCapture(nullptr, &graph);
    cudaMemset(array, 0, sizeof(int));
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, nullptr);
  }
  if (mode == "refused") return launch_too_large(array, argv[2]);
  if (mode == "guarded") guarded<<<1, 1>>>(array);
  if (mode == "registers") hold_many<<<1, 1024>>>(array);
  if (mode == "fine") write<<<1, 1>>>(array, 0);
  if (mode == "overrun") write<<<1, 1>>>(array, 4);
  if (mode == "assert") write<<<1, 1>>>(array, -1);
  int result = 0;
  cudaMemcpy(&result, array, sizeof result, cudaMemcpyDeviceToHost);
  return result;
}
