// CUB's and Thrust's device-wide algorithms, judged by the standard library on the host.

#include <gmock/gmock.h>
#include <thrust/device_vector.h>
#include <thrust/functional.h>
#include <thrust/sort.h>
#include <thrust/transform_reduce.h>
#include <thrust/unique.h>

#include <algorithm>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>
#include <random>

#include "support/device_buffer.hpp"

namespace {

using support::DeviceBuffer;

// Many more tiles than SMs, the last one partial, so that tiles look back at unfinished ones.
constexpr int kCount = 100'003;

template <class T>
std::vector<T> random_values(int lowest, int highest, int count = kCount) {
  std::mt19937 generator(highest);
  std::uniform_int_distribution<int> distribution(lowest, highest);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(distribution(generator));
  return values;
}

template <class Algorithm>
void run_with_workspace(const Algorithm& algorithm) {
  size_t bytes = 0;
  support::check(algorithm(nullptr, bytes));
  const DeviceBuffer<char> workspace(bytes);
  support::check(algorithm(workspace.data(), bytes));
}

// The first place where two lists differ, or -1.
template <class T>
std::ptrdiff_t first_miss(const std::vector<T>& result, const std::vector<T>& expected) {
  const auto miss = std::mismatch(result.begin(), result.end(), expected.begin(), expected.end());
  return result == expected ? -1 : miss.first - result.begin();
}

std::vector<long long> scan_on_device(const std::vector<long long>& values, int count) {
  const DeviceBuffer<long long> data(values);
  run_with_workspace([&](void* workspace, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(workspace, bytes, data.data(), count);
  });
  return data.download();
}

TEST(Cub, ScansWithLookBack) {
  const auto values = random_values<long long>(1, INT32_MAX);
  auto expected = values;
  std::partial_sum(values.begin(), values.end(), expected.begin());
  EXPECT_EQ(first_miss(scan_on_device(values, kCount), expected), -1);
  // The control: a scan that stops one short is caught there.
  EXPECT_EQ(first_miss(scan_on_device(values, kCount - 1), expected), kCount - 1);
}

TEST(Cub, SortsPairsStablyByRadix) {
  const auto keys = random_values<float>(-20'000, 20'000);
  std::vector<int> order(kCount);
  std::iota(order.begin(), order.end(), 0);
  const DeviceBuffer<float> keys_in(keys);
  const DeviceBuffer<float> keys_out(kCount);
  const DeviceBuffer<int> order_in(order);
  const DeviceBuffer<int> order_out(kCount);
  run_with_workspace([&](void* workspace, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys_in.data(), keys_out.data(),
                                           order_in.data(), order_out.data(), kCount);
  });
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return keys[a] < keys[b]; });
  EXPECT_EQ(first_miss(order_out.download(), order), -1);
  auto sorted = keys;
  std::sort(sorted.begin(), sorted.end());
  EXPECT_EQ(first_miss(keys_out.download(), sorted), -1);
}

TEST(Cub, Reduces) {
  const auto values = random_values<int>(-9000, 10'000);
  const DeviceBuffer<int> data(values);
  const DeviceBuffer<int> sum(1);
  run_with_workspace([&](void* workspace, size_t& bytes) {
    return cub::DeviceReduce::Sum(workspace, bytes, data.data(), sum.data(), kCount);
  });
  EXPECT_EQ(sum.download()[0], std::accumulate(values.begin(), values.end(), 0));
}

struct IsMultipleOfThree {
  __host__ __device__ bool operator()(short value) const { return value % 3 == 0; }
};

TEST(Cub, Selects) {
  auto values = random_values<short>(-30'000, 30'000);
  const DeviceBuffer<short> data(values);
  const DeviceBuffer<short> selected(kCount);
  const DeviceBuffer<int> count(1);
  run_with_workspace([&](void* workspace, size_t& bytes) {
    return cub::DeviceSelect::If(workspace, bytes, data.data(), selected.data(), count.data(),
                                 kCount, IsMultipleOfThree{});
  });
  std::erase_if(values, std::not_fn(IsMultipleOfThree{}));
  EXPECT_EQ(count.download()[0], std::ssize(values));
  values.resize(kCount, -1);
  EXPECT_EQ(first_miss(selected.download(), values), -1);
}

TEST(Cub, CountsAHistogram) {
  constexpr int kBins = 100;
  const auto values = random_values<int>(-50, 1100);
  const DeviceBuffer<int> data(values);
  const DeviceBuffer<int> bins(kBins);
  run_with_workspace([&](void* workspace, size_t& bytes) {
    return cub::DeviceHistogram::HistogramEven(workspace, bytes, data.data(), bins.data(),
                                               kBins + 1, 0, 10 * kBins, kCount);
  });
  std::vector<int> expected(kBins);
  for (const int value : values) {
    if (value >= 0 && value < 10 * kBins) ++expected[value / 10];
  }
  EXPECT_EQ(bins.download(), expected);
}

struct ByLastDigits {
  __host__ __device__ bool operator()(int a, int b) const { return a % 1000 < b % 1000; }
};

struct Square {
  __host__ __device__ double operator()(int value) const { return 1.0 * value * value; }
};

TEST(Thrust, MergeSortsRemovesRepeatsAndReduces) {
  auto values = random_values<int>(0, 3000, 20'001);
  thrust::device_vector<int> data(values.begin(), values.end());
  thrust::stable_sort(data.begin(), data.end(), ByLastDigits{});
  data.erase(thrust::unique(data.begin(), data.end()), data.end());
  std::vector<int> result(data.size());
  thrust::copy(data.begin(), data.end(), result.begin());

  std::stable_sort(values.begin(), values.end(), ByLastDigits{});
  values.erase(std::unique(values.begin(), values.end()), values.end());
  EXPECT_EQ(first_miss(result, values), -1);
  // Every partial sum is a whole number below 2^53, so their order does not matter.
  EXPECT_EQ(thrust::transform_reduce(data.begin(), data.end(), Square{}, 0.0, cuda::std::plus<>{}),
            std::transform_reduce(values.begin(), values.end(), 0.0, std::plus<>{}, Square{}));
}

}  // namespace
