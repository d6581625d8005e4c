// Recursion and indirect calls, judged by the same code on the host. This is also built with -G.

#include <gmock/gmock.h>

#include "support/device_buffer.hpp"

namespace {

constexpr int kThreads = 40;

struct Link {
  const Link* previous;
  long long value;
};

__host__ __device__ __noinline__ long long descend(const Link* chain, int depth);

// Each frame holds a link that deeper ones read, and values that must outlive them.
__host__ __device__ __noinline__ long long branch(const Link* chain, int depth) {
  const Link link{.previous = chain, .value = 7 * depth + 1};
  const long long left = descend(&link, depth - 1);
  return depth % 3 == 0 ? 3 * left + branch(&link, depth - 2) + link.value : left - depth;
}

__host__ __device__ __noinline__ long long descend(const Link* chain, int depth) {
  if (depth > 0) return branch(chain, depth) ^ depth;
  long long total = 0;
  for (; chain != nullptr; chain = chain->previous) total = 5 * total + chain->value;
  return total;
}

__global__ void recurse(long long* out) {
  out[threadIdx.x] = descend(nullptr, static_cast<int>(threadIdx.x % 11));
}

TEST(Calls, RecurseToAnotherDepthInEachLane) {
  support::check(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  const support::DeviceBuffer<long long> out(kThreads);
  recurse<<<1, kThreads>>>(out.data());
  const auto values = out.download();
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(values[i], descend(nullptr, i % 11)) << i;
}

struct Shape {
  __device__ virtual int area(int size) const { return size * size; }
};

struct Halved : Shape {
  __device__ explicit Halved(const Shape* inner) : whole(inner) {}
  __device__ int area(int size) const override { return whole->area(size) / 2; }

  const Shape* whole;
};

__device__ int negate(int value) { return -value; }
__device__ int (*chosen)(int);
__device__ __managed__ int offset;

__global__ void choose() { chosen = negate; }

__global__ void dispatch(int* out) {
  const Shape square;
  const Halved half(&square);
  const Halved quarter(&half);
  const Shape* shapes[] = {&square, &half, &quarter};
  out[threadIdx.x] = chosen(shapes[threadIdx.x % 3]->area(static_cast<int>(threadIdx.x))) + offset;
}

TEST(Calls, GoThroughVirtualTablesAndAPointerThatAnotherKernelStored) {
  const support::DeviceBuffer<int> out(kThreads);
  offset = 9;
  choose<<<1, 1>>>();
  dispatch<<<1, kThreads>>>(out.data());
  const auto values = out.download();
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(values[i], 9 - (i * i >> i % 3)) << i;
}

}  // namespace
