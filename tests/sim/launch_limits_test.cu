// The launches that a GPU refuses, and how many CTAs it holds. A card and the simulator must agree.

#include <cooperative_groups.h>
#include <gmock/gmock.h>

#include "support/device_buffer.hpp"

namespace {

constexpr int kHeld = 120;

// Volatile accesses keep their order, so all the values are in registers at once.
__global__ void hold_many(volatile float* data) {
  float held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i] = data[i];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) data[kHeld + threadIdx.x] = held[kHeld - 1 - i];
}

__global__ void idle() {}

#ifndef __clang__
__block_size__((32, 1, 1), (2, 1, 1))
#endif
    __global__ void number_ctas(unsigned* sizes) {
  if (threadIdx.x == 0) sizes[blockIdx.x] = 1000 * gridDim.x + blockDim.x;
}

// Each CTA reads what its neighbour wrote before the grid's barrier.
__global__ void rotate(unsigned* words) {
  if (threadIdx.x == 0) words[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) words[gridDim.x + blockIdx.x] = words[(blockIdx.x + 1) % gridDim.x];
}

template <class Kernel>
int ctas_per_sm(Kernel kernel, int threads, size_t shared_bytes = 0) {
  int ctas = -1;
  EXPECT_EQ(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&ctas, kernel, threads, shared_bytes),
            cudaSuccess);
  return ctas;
}

TEST(LaunchLimits, RegistersBoundTheBlock) {
  cudaFuncAttributes attributes{};
  ASSERT_EQ(cudaFuncGetAttributes(&attributes, hold_many), cudaSuccess);
  EXPECT_THAT(attributes.numRegs, testing::AllOf(testing::Gt(kHeld), testing::Le(128)));
  EXPECT_EQ(attributes.maxThreadsPerBlock, 512);
  support::DeviceBuffer<float> data(std::vector<float>(kHeld + 1024));
  hold_many<<<1, 513>>>(data.data());
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchOutOfResources);
  hold_many<<<1, 512>>>(data.data());
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

TEST(LaunchLimits, OccupancyIsTheLeastOfWhatEachResourceAllows) {
  EXPECT_EQ(ctas_per_sm(idle, 1), 32);
  EXPECT_EQ(ctas_per_sm(idle, 640), 3);
  EXPECT_EQ(ctas_per_sm(idle, 32, 40'000), 5);
  EXPECT_EQ(ctas_per_sm(idle, 32, 50'000), 0);
  EXPECT_EQ(ctas_per_sm(hold_many, 96), 5);
  EXPECT_EQ(ctas_per_sm(hold_many, 1024), 0);
}

TEST(LaunchLimits, ACooperativeGridMayFillTheGpuAndNoMore) {
  int sms = 0;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  const unsigned ctas = sms * ctas_per_sm(rotate, 32, 40'000);
  const support::DeviceBuffer<unsigned> words(2UL * ctas);
  unsigned* data = words.data();
  void* arguments[] = {static_cast<void*>(&data)};
  cudaLaunchCooperativeKernel(rotate, ctas + 1, 32, arguments, 40'000);
  EXPECT_EQ(cudaGetLastError(), cudaErrorCooperativeLaunchTooLarge);
  cudaLaunchCooperativeKernel(rotate, ctas, 32, arguments, 40'000);
  const auto result = words.download();
  for (unsigned cta = 0; cta < ctas; ++cta) EXPECT_EQ(result[ctas + cta], (cta + 1) % ctas);
}

TEST(LaunchLimits, AFixedBlockSizeMakesTheGridCountClusters) {
  support::DeviceBuffer<unsigned> sizes(std::vector<unsigned>(7));
  number_ctas<<<3, 1>>>(sizes.data());
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_THAT(sizes.download(), testing::ElementsAre(6032, 6032, 6032, 6032, 6032, 6032, 0));
}

}  // namespace
