// Stream capture, which must behave alike on a card and in the simulator.

#include <gmock/gmock.h>

#include "support/device_buffer.hpp"

namespace {

using support::check;
using testing::ElementsAre;

__global__ void accumulate(int* sums, const int* terms, int factor) {
  sums[threadIdx.x] += factor * terms[threadIdx.x];
}

class Capture : public testing::Test {
 protected:
  Capture() {
    check(cudaStreamCreate(&first));
    check(cudaStreamCreate(&second));
    check(cudaEventCreate(&event));
  }
  ~Capture() override {
    cudaEventDestroy(event);
    cudaStreamDestroy(first);
    cudaStreamDestroy(second);
    cudaGetLastError();
  }

  void begin() { check(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal)); }
  void make_wait(cudaStream_t waiter, cudaStream_t awaited) {
    check(cudaEventRecord(event, awaited));
    check(cudaStreamWaitEvent(waiter, event));
  }
  void clear(cudaStream_t stream) {
    check(cudaMemsetAsync(sums.data(), 0, 3 * sizeof(int), stream));
  }

  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  cudaEvent_t event = nullptr;
  cudaGraph_t graph = nullptr;
  support::DeviceBuffer<int> sums{std::vector{5, 6, 7}};
  support::DeviceBuffer<int> terms{std::vector{0, 0, 0}};
};

TEST_F(Capture, RunsNothingUntilTheGraphIsLaunchedAndThenEachTime) {
  int* host = nullptr;
  check(cudaMallocHost(&host, 3 * sizeof(int)));
  int calls = 0;
  begin();
  make_wait(second, first);
  clear(first);
  check(cudaMemcpyAsync(terms.data(), host, 3 * sizeof(int), cudaMemcpyHostToDevice, second));
  make_wait(first, second);
  for (const int factor : {1, 10})
    accumulate<<<1, 3, 0, first>>>(sums.data(), terms.data(), factor);
  check(cudaLaunchHostFunc(first, [](void* count) { ++*static_cast<int*>(count); }, &calls));
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(second, &status));
  EXPECT_EQ(status, cudaStreamCaptureStatusActive);
  check(cudaStreamEndCapture(first, &graph));

  size_t nodes = 0;
  check(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT_EQ(nodes, 5U);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  EXPECT_THAT(sums.download(), ElementsAre(5, 6, 7));
  for (const int base : {1, 100}) {
    for (int i = 0; i < 3; ++i) host[i] = base + i;
    check(cudaGraphLaunch(executable, second));
    check(cudaStreamSynchronize(second));
    EXPECT_THAT(sums.download(), ElementsAre(11 * base, 11 * base + 11, 11 * base + 22));
  }
  EXPECT_EQ(calls, 2);
  check(cudaGraphExecDestroy(executable));
  check(cudaFreeHost(host));
}

TEST_F(Capture, MustJoinItsStreams) {
  begin();
  make_wait(second, first);
  clear(second);
  EXPECT_EQ(cudaStreamEndCapture(first, &graph), cudaErrorStreamCaptureUnjoined);
}

TEST_F(Capture, IsSpoiltByWaitingAllocatingAndTheLegacyStream) {
  void* memory = nullptr;
  const std::pair<std::function<cudaError_t()>, cudaError_t> cases[] = {
      {[&] { return cudaStreamSynchronize(first); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaMalloc(&memory, 16); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaMemsetAsync(sums.data(), 0, 4, cudaStreamLegacy); },
       cudaErrorStreamCaptureImplicit}};
  for (const auto& [call, error] : cases) {
    begin();
    EXPECT_EQ(call(), error);
    EXPECT_EQ(cudaStreamEndCapture(first, &graph), cudaErrorStreamCaptureInvalidated);
  }
  EXPECT_EQ(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal),
            cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(cudaGetLastError(), cudaErrorStreamCaptureUnsupported);
  EXPECT_THAT(sums.download(), ElementsAre(5, 6, 7));
}

}  // namespace
