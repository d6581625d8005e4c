// CUB's block and warp primitives and cooperative groups, judged on the host. This is also built
// with -G, where they are calls.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_scan.cuh>
#include <numeric>
#include <random>

#include "support/device_buffer.hpp"

namespace {

constexpr int kThreads = 96;
constexpr int kItems = 4;

using Values = std::vector<int>;

// Runs a kernel in place on one block, and a function on each run of `group` values on the host.
template <class Reference>
void expect_alike(void (*kernel)(int*), int count, int group, const Reference& reference) {
  Values values(count);
  std::mt19937 generator(group);
  for (int& value : values) value = static_cast<int>(generator() % 200'000) - 100'000;
  const support::DeviceBuffer<int> data(values);
  kernel<<<1, kThreads>>>(data.data());
  for (int first = 0; first < count; first += group)
    reference(values.begin() + first, values.begin() + first + group);
  EXPECT_EQ(data.download(), values);
}

__global__ void sort_and_scan(int* data) {
  int items[kItems];
  cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>().Load(data, items);
  cub::BlockRadixSort<int, kThreads, kItems>().Sort(items);
  cub::BlockScan<int, kThreads>().InclusiveSum(items, items);
  cub::BlockStore<int, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>().Store(data, items);
}

TEST(CubBlock, LoadsSortsScansAndStores) {
  expect_alike(sort_and_scan, kThreads * kItems, kThreads * kItems, [](auto first, auto last) {
    std::sort(first, last);
    std::partial_sum(first, last, first);
  });
}

__global__ void reduce(int* data) {
  const double sum = cub::BlockReduce<double, kThreads>().Sum(data[threadIdx.x]);
  if (threadIdx.x == 0) data[0] = static_cast<int>(sum);
}

TEST(CubBlock, Reduces) {
  expect_alike(reduce, kThreads, kThreads,
               [](auto first, auto last) { *first = std::accumulate(first, last, 0); });
}

__global__ void sort_and_scan_eights(int* data) {
  using Sort = cub::WarpMergeSort<int, 1, 8>;
  using Scan = cub::WarpScan<int, 8>;
  __shared__ Sort::TempStorage sort[kThreads / 8];
  __shared__ Scan::TempStorage scan[kThreads / 8];
  int items[] = {data[threadIdx.x]};
  Sort(sort[threadIdx.x / 8]).Sort(items, cuda::std::greater<>{});
  Scan(scan[threadIdx.x / 8]).ExclusiveSum(items[0], data[threadIdx.x]);
}

TEST(CubWarp, SortsAndScansPartsOfAWarp) {
  expect_alike(sort_and_scan_eights, kThreads, 8, [](auto first, auto last) {
    std::sort(first, last, std::greater<>{});
    std::exclusive_scan(first, last, first, 0);
  });
}

__global__ void largest_of_same_parity(int* data) {
  namespace groups = cooperative_groups;
  const auto warp = groups::tiled_partition<32>(groups::this_thread_block());
  const int value = data[threadIdx.x];
  data[threadIdx.x] =
      groups::reduce(groups::labeled_partition(warp, value & 1), value, groups::greater<int>());
}

TEST(CooperativeGroups, ReduceLabelledPartitions) {
  expect_alike(largest_of_same_parity, kThreads, 32, [](auto first, auto last) {
    int largest[] = {INT32_MIN, INT32_MIN};
    std::for_each(first, last,
                  [&](int value) { largest[value & 1] = std::max(largest[value & 1], value); });
    std::for_each(first, last, [&](int& value) { value = largest[value & 1]; });
  });
}

}  // namespace
