// A program for cli_test.cpp to run. Its argument says what it does; "fine" exits with 5.

#undef NDEBUG
#include <cassert>
#include <string>

__device__ __forceinline__ void store(int* address) { *address = 5; }

__global__ void write(int* array, int index) {
  assert(index >= 0);
  store(array + index);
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
  if (mode == "fine") write<<<1, 1>>>(array, 0);
  if (mode == "overrun") write<<<1, 1>>>(array, 4);
  if (mode == "assert") write<<<1, 1>>>(array, -1);
  int result = 0;
  cudaMemcpy(&result, array, sizeof result, cudaMemcpyDeviceToHost);
  return result;
}
