// TMA, mbarriers and rings, which Hopper has too.

#include <gtest/gtest.h>

#include <numeric>

#include <tcgen05/fence.cuh>
#include <tcgen05/ring.cuh>
#include <tcgen05/tma.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

constexpr int kBox[] = {8, 3, 2, 2, 2};
constexpr int kExtents[] = {10, 4, 3, 2, 3};
constexpr int kOrigin[] = {4, -1, 2, 0, 1};  // Hangs over an end of the first three axes.
constexpr int kPaddedRow = 12;

template <int kRank>
__global__ void copy_box(const __grid_constant__ CUtensorMap map, Coordinates<kRank> origin,
                         int count, float* out) {
  __shared__ alignas(128) float box[256];
  __shared__ Mbarrier loaded;
  init_barriers(1, loaded);
  fence_proxy_async();
  prefetch_tensormap(map);
  tma_prefetch(map, origin);
  loaded.arrive_expect(count * sizeof(float));
  tma_load(box, map, origin, loaded);
  loaded.wait(0);
  for (int i = 0; i < count; ++i) out[i] = box[i];
}

template <int kRank>
void expect_box() {
  SCOPED_TRACE(testing::Message() << "rank " << kRank);
  TensorMapSpec spec{.type = Type::fp32, .rank = kRank};
  Coordinates<kRank> origin{};
  int count = 1;
  int size = 1;
  for (int axis = 0; axis < kRank; ++axis) {
    spec.axes[axis] = {.extent = kExtents[axis], .stride = size, .box = kBox[axis]};
    origin.at[axis] = kOrigin[axis];
    count *= kBox[axis];
    size *= axis == 0 ? kPaddedRow : kExtents[axis];
  }
  std::vector<float> tensor(size);
  std::iota(tensor.begin(), tensor.end(), 1.0F);
  const support::DeviceBuffer<float> source(tensor);
  const support::DeviceBuffer<float> out(count);
  spec.data = source.data();
  CUtensorMap map;
  ASSERT_EQ(encode(spec, map).message(), "");
  copy_box<<<1, 1>>>(map, origin, count, out.data());

  std::vector<float> expected;
  for (int i = 0; i < count; ++i) {
    bool inside = true;
    std::int64_t offset = 0;
    for (int axis = 0, rest = i; axis < kRank; rest /= kBox[axis++]) {
      const int at = kOrigin[axis] + rest % kBox[axis];
      inside &= at >= 0 && at < kExtents[axis];
      offset += at * spec.axes[axis].stride;
    }
    expected.push_back(inside ? tensor[offset] : 0);
  }
  EXPECT_EQ(out.download(), expected);
}

TEST(Tma, LoadsBoxesOfEachRankAndFillsWithZeros) {
  expect_box<1>();
  expect_box<2>();
  expect_box<3>();
  expect_box<4>();
  expect_box<5>();
}

// One warp produces squares and another copies them out, through fewer buffers than there are.
template <int kStages>
__global__ void hand_over(int count, int* out) {
  __shared__ Ring<kStages> ring;
  __shared__ int buffers[kStages];
  if (threadIdx.x == 0) ring.init(1, 1);
  __syncthreads();
  const bool produces = warp_index() == 0;
  if (!elect_one()) return;
  RingCursor<kStages> at;
  for (int i = 0; i < count; ++i, ++at) {
    if (produces) {
      ring.wait_empty(at);
      buffers[at.stage()] = i * i;
      ring.full(at).arrive();
    } else {
      ring.wait_full(at);
      out[i] = buffers[at.stage()];
      ring.empty(at).arrive();
    }
  }
}

TEST(Ring, KeepsOrderOverManyLaps) {
  constexpr int kCount = 50;
  std::vector<int> expected(kCount);
  for (int i = 0; i < kCount; ++i) expected[i] = i * i;
  for (const auto kernel : {hand_over<1>, hand_over<2>, hand_over<3>}) {
    const support::DeviceBuffer<int> out(kCount);
    kernel<<<1, 64>>>(kCount, out.data());
    EXPECT_EQ(out.download(), expected);
  }
}

}  // namespace
}  // namespace tcgen05
