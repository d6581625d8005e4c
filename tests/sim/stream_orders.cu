// A program for stream_race_test.cpp. `stream-orders NAME` leaves some work unordered, and
// `stream-orders NAME ok` orders it.

#include <csignal>
#include <cstring>
#include <string>
#include <thread>
#include <tuple>

namespace {

constexpr int kWords = 32;
constexpr size_t kBytes = kWords * sizeof(int);

__managed__ int total[kWords];

__global__ void fill(int* words) { words[threadIdx.x] = 1; }
__global__ void copy(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void count(int* counter) { atomicAdd(counter, 1); }
__global__ void fill_and_signal(int* words, volatile int* flag) {
  words[0] = 1;
  __threadfence_system();
  *flag = 1;
}

int* a = nullptr;
int* b = nullptr;
int* pinned = nullptr;
cudaStream_t first = nullptr;
cudaStream_t second = nullptr;
cudaStream_t loner = nullptr;  // It does not wait for the legacy stream.
cudaEvent_t event = nullptr;
bool ok = false;

void make_wait(cudaStream_t waiter, cudaStream_t awaited) {
  cudaEventRecord(event, awaited);
  cudaStreamWaitEvent(waiter, event);
}

void host_reads(const volatile int* words, int size = kWords) {
  for (int i = 0; i < size; ++i) std::ignore = words[i] + 0;
}

void launch_captured(cudaStream_t stream, void (*record)()) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  record();
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int i = 0; i < 2; ++i) cudaGraphLaunch(executable, stream);
}

void order_streams(const std::string& name) {
  if (name == "event") {
    fill<<<1, kWords, 0, first>>>(a);
    if (ok) make_wait(loner, first), make_wait(second, loner);
    copy<<<1, kWords, 0, second>>>(b, a);
  } else if (name == "early-event") {
    cudaEventRecord(event, first);
    copy<<<1, kWords, 0, first>>>(b, a);
    if (ok) cudaEventRecord(event, first);
    cudaEventSynchronize(event);
    cudaMemsetAsync(a, 0, kBytes, second);
  } else if (name == "legacy") {
    cudaMemset(a, 0, kBytes);
    fill<<<1, kWords, 0, ok ? first : loner>>>(a);
    int words[kWords];
    cudaMemcpy(words, a, kBytes, cudaMemcpyDeviceToHost);
  } else if (name == "per-thread") {
    std::thread([] { fill<<<1, kWords, 0, cudaStreamPerThread>>>(a); }).join();
    copy<<<1, kWords, 0, ok ? cudaStreamLegacy : cudaStreamPerThread>>>(b, a);
  } else if (name == "rows") {
    cudaMemset2DAsync(a, 32, 0, ok ? 16 : 20, 4, first);
    cudaMemset2DAsync(a + 4, 32, 1, 16, 4, second);
  } else if (name == "atomics") {
    count<<<1, 1, 0, first>>>(a);
    (ok ? count : fill)<<<1, 1, 0, second>>>(a);
  } else if (name == "free") {
    cudaMallocAsync(&a, kBytes, first);
    make_wait(second, first);
    fill<<<1, kWords, 0, second>>>(a);
    cudaFreeAsync(a, ok ? second : first);
  } else if (name == "branches") {
    launch_captured(first, [] {
      make_wait(second, first);
      fill<<<1, kWords, 0, second>>>(a);
      if (ok) make_wait(first, second);
      copy<<<1, kWords, 0, first>>>(b, a);
      make_wait(first, second);
    });
  } else if (name == "after-graph") {
    launch_captured(second, [] { fill<<<1, kWords, 0, first>>>(a); });
    copy<<<1, kWords, 0, ok ? second : first>>>(b, a);
  }
}

void order_host(const std::string& name) {
  if (name == "pinned") {
    fill<<<1, kWords>>>(pinned);
    if (ok) cudaDeviceSynchronize();
    host_reads(pinned);
  } else if (name == "legacy-wait") {
    fill<<<1, kWords>>>(pinned);
    cudaStreamSynchronize(ok ? first : loner);
    host_reads(pinned);
  } else if (name == "download") {
    launch_captured(first, [] { cudaMemcpyAsync(pinned, a, kBytes, cudaMemcpyDefault, first); });
    cudaStreamSynchronize(ok ? first : second);
    host_reads(pinned);
  } else if (name == "upload") {
    cudaMemcpyAsync(a, pinned, kBytes, cudaMemcpyDefault, first);
    host_reads(pinned);
    if (ok) cudaStreamSynchronize(first);
    pinned[3] = 3;
  } else if (name == "half") {
    fill<<<1, kWords / 2, 0, first>>>(pinned);
    fill<<<1, kWords / 2, 0, second>>>(pinned + kWords / 2);
    cudaStreamSynchronize(first);
    host_reads(pinned, ok ? kWords / 2 : kWords);
  } else if (name == "managed") {
    count<<<1, 1>>>(total);
    if (ok) cudaFree(b);
    host_reads(total, 1);
  } else if (name == "flag") {
    ok ? fill_and_signal<<<1, 1>>>(pinned, pinned + 1) : fill<<<1, 2>>>(pinned);
    while (*static_cast<volatile int*>(pinned + 1) == 0) {
    }
    host_reads(pinned);
  } else if (name == "crash") {
    std::signal(SIGSEGV, [](int) { std::_Exit(9); });
    fill<<<1, kWords>>>(pinned);
    std::raise(SIGSEGV);
  }
}

}  // namespace

int main(int argc, char** argv) {
  ok = argc > 2;
  cudaMalloc(&a, kBytes);
  cudaMalloc(&b, kBytes);
  cudaMallocHost(&pinned, kBytes);
  std::memset(pinned, 0, kBytes);
  cudaMemcpy(a, pinned, kBytes, cudaMemcpyDefault);
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaStreamCreateWithFlags(&loner, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  order_streams(argv[1]);
  order_host(argv[1]);
  return cudaGetLastError() == cudaSuccess ? cudaDeviceSynchronize() : 1;
}
