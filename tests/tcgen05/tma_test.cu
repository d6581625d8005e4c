// TMA, which Hopper has too.

#include <gtest/gtest.h>

#include <numeric>

#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

using support::DeviceBuffer;

constexpr int kBox[] = {8, 3, 2, 2, 2};
constexpr int kExtents[] = {12, 4, 3, 2, 3};
constexpr int kPaddedRow = 16;
constexpr int kMostElements = 256;

template <class T>
std::vector<T> counting(int size, int first) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), static_cast<T>(first));
  return values;
}

template <class T>
CUtensorMap map_of(TensorMapSpec spec, const DeviceBuffer<T>& tensor) {
  spec.data = tensor.data();
  spec.type = kTypeOf<T>;
  CUtensorMap map{};
  EXPECT_EQ(encode(spec, map).message(), "");
  return map;
}

// A box that hangs over an end of the first three axes. A store may not begin before the tensor.
template <int kRank>
struct Overhang {
  TensorMapSpec spec{.rank = kRank};
  Coordinates<kRank> origin{};
  int box_size = 1;
  int tensor_size = 1;

  explicit Overhang(bool is_stored) {
    const int at[] = {8, is_stored ? 2 : -1, 2, 0, 1};
    for (int axis = 0; axis < kRank; ++axis) {
      spec.axes[axis] = {.extent = kExtents[axis], .stride = tensor_size, .box = kBox[axis]};
      origin.at[axis] = at[axis];
      box_size *= kBox[axis];
      tensor_size *= axis == 0 ? kPaddedRow : kExtents[axis];
    }
  }

  // Where an element of the box lies in the tensor; -1 if outside.
  [[nodiscard]] std::int64_t offset_of(int element) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < kRank; element /= kBox[axis++]) {
      const int at = origin.at[axis] + element % kBox[axis];
      if (at < 0 || at >= kExtents[axis]) return -1;
      offset += at * spec.axes[axis].stride;
    }
    return offset;
  }
};

enum class Route : std::uint8_t { own, hinted, multicast, pair, pair_multicast };

// Each CTA of a pair gets the box. In the routes of a pair, rank 0 counts the bytes of both.
template <Route kRoute, int kRank>
__global__ void __cluster_dims__(2) load_box(const __grid_constant__ CUtensorMap map,
                                             Coordinates<kRank> origin, int count, float* out) {
  __shared__ alignas(128) float box[kMostElements];
  __shared__ Mbarrier loaded;
  const int rank = cluster_rank();
  const int boxes = kRoute < Route::pair ? 1 : rank == 0 ? 2 : 0;
  if (threadIdx.x == 0) {
    init_barriers(1, loaded);
    loaded.arrive_expect(boxes * count * sizeof(float));
    prefetch_tensormap(map);
    tma_prefetch(map, origin);
  }
  __syncwarp();
  barrier_cluster();
  if (threadIdx.x == 0) {
    if constexpr (kRoute == Route::own) {
      tma_load(box, map, origin, loaded);
    } else if constexpr (kRoute == Route::hinted) {
      tma_load(box, map, origin, loaded, cache_policy<static_cast<Eviction>(kRank % 3)>());
    } else if constexpr (kRoute == Route::multicast) {
      if (rank == 1) tma_load(box, map, origin, loaded, CtaMask{0b11});
    } else if constexpr (kRoute == Route::pair && kTargetHas<Feature::tcgen05>) {
      tma_load(box, map, origin, loaded.in_cta(0));
    } else if constexpr (kTargetHas<Feature::tcgen05>) {
      if (rank == 1) tma_load(box, map, origin, loaded.in_cta(0), CtaMask{0b11});
    }
    loaded.wait<Scope::cluster>(0);
  }
  __syncwarp();
  barrier_cluster();
  for (auto i = static_cast<int>(threadIdx.x); i < count; i += kWarpThreads)
    out[rank * count + i] = box[i];
}

template <Route kRoute, int kRank = 1>
void expect_loads() {
  const Overhang<kRank> box(false);
  const auto tensor = counting<float>(box.tensor_size, 1);
  const DeviceBuffer<float> source(tensor);
  const DeviceBuffer<float> out(2 * box.box_size);
  load_box<kRoute>
      <<<2, kWarpThreads>>>(map_of(box.spec, source), box.origin, box.box_size, out.data());
  std::vector<float> expected(2 * box.box_size);
  for (int i = 0; i < 2 * box.box_size; ++i) {
    if (const auto offset = box.offset_of(i % box.box_size); offset >= 0)
      expected[i] = tensor[offset];
  }
  EXPECT_EQ(out.download(), expected) << "rank " << kRank;
  if constexpr (kRank < kMaxTensorRank) expect_loads<kRoute, kRank + 1>();
}

TEST(Tma, LoadsBoxesOfEachRankAndFillsWithZeros) { expect_loads<Route::own>(); }
TEST(Tma, LoadsThemUnderEachCachePolicy) { expect_loads<Route::hinted>(); }
TEST(Tma, MulticastsThem) { expect_loads<Route::multicast>(); }

TEST(Tma, CountsAPairsBytesInOneCta) {
  if (support::sm_version() < 100) GTEST_SKIP() << "CTA pairs need Blackwell";
  expect_loads<Route::pair>();
  expect_loads<Route::pair_multicast>();
}

constexpr int kPlainStore = -1;

template <int kOperation, class T, int kRank>
__global__ void store_box(const __grid_constant__ CUtensorMap map, Coordinates<kRank> origin,
                          int count, const T* values) {
  __shared__ alignas(128) T box[kMostElements];
  for (int i = 0; i < count; ++i) box[i] = values[i];
  fence_proxy_async();
  if constexpr (kOperation == kPlainStore) {
    tma_store(map, origin, box);
  } else {
    tma_reduce<static_cast<TmaReduce>(kOperation)>(map, origin, box);
  }
  bulk_commit_group();
  bulk_wait_group();
}

// The values are small whole numbers of both signs, which every type holds and adds exactly.
template <int kOperation, class T, int kRank = 1>
void expect_stores(const auto& combine) {
  const Overhang<kRank> box(true);
  const auto scattered = [](int size, int step) {
    std::vector<int> values(size);
    for (int i = 0; i < size; ++i) values[i] = i * step % 199 - 99;
    return values;
  };
  std::vector<int> tensor = scattered(box.tensor_size, 37);
  const std::vector<int> values = scattered(box.box_size, 53);
  const DeviceBuffer<T> destination({tensor.begin(), tensor.end()});
  const DeviceBuffer<T> source({values.begin(), values.end()});
  store_box<kOperation>
      <<<1, 1>>>(map_of(box.spec, destination), box.origin, box.box_size, source.data());
  for (int i = 0; i < box.box_size; ++i) {
    if (const auto offset = box.offset_of(i); offset >= 0)
      tensor[offset] = combine(tensor[offset], values[i]);
  }
  const std::vector<T> result = destination.download();
  EXPECT_EQ(std::vector<int>(result.begin(), result.end()), tensor)
      << "rank " << kRank << ", operation " << kOperation;
  if constexpr (kRank < kMaxTensorRank) expect_stores<kOperation, T, kRank + 1>(combine);
}

TEST(Tma, StoresBoxesOfEachRankAndClipsThem) {
  expect_stores<kPlainStore, float>([](int, int value) { return value; });
}

constexpr int code_of(TmaReduce operation) { return static_cast<int>(operation); }

TEST(Tma, ReducesInTheTensorsType) {
  expect_stores<code_of(TmaReduce::add), float>(std::plus{});
  expect_stores<code_of(TmaReduce::add), int, 5>(std::plus{});
  expect_stores<code_of(TmaReduce::min), int, 5>([](int a, int b) { return std::min(a, b); });
  expect_stores<code_of(TmaReduce::max), int, 5>([](int a, int b) { return std::max(a, b); });
}

TEST(Tma, ReducesBitwise) {
  expect_stores<code_of(TmaReduce::bit_and), int, 5>(std::bit_and{});
  expect_stores<code_of(TmaReduce::bit_or), int, 5>(std::bit_or{});
  expect_stores<code_of(TmaReduce::bit_xor), int, 5>(std::bit_xor{});
}

// Moves runs of 64 values through one buffer, each in two copies that are expected separately.
__global__ void copy_runs(const int* in, int* out, int runs) {
  __shared__ alignas(16) int buffer[64];
  __shared__ Mbarrier loaded;
  init_barriers(1, loaded);
  fence_proxy_async_all();
  for (int run = 0; run < runs; ++run, in += 64, out += 64) {
    loaded.expect(sizeof(int) * 16);
    bulk_load(buffer, in, sizeof(int) * 16, loaded);
    loaded.arrive_expect(sizeof(int) * 48);
    bulk_load(buffer + 16, in + 16, sizeof(int) * 48, loaded);
    loaded.wait(run % 2);
    bulk_store(out, buffer, sizeof buffer);
    bulk_commit_group();
    bulk_wait_group_read();
  }
  bulk_wait_group();
}

TEST(Tma, CopiesRunsOfBytes) {
  const auto values = counting<int>(5 * 64, 7);
  const DeviceBuffer<int> in(values);
  const DeviceBuffer<int> out(values.size());
  copy_runs<<<1, 1>>>(in.data(), out.data(), 5);
  EXPECT_EQ(out.download(), values);
}

__global__ void add_twice(float* sums) {
  __shared__ alignas(16) float terms[32];
  terms[threadIdx.x] = static_cast<float>(threadIdx.x);
  fence_proxy_async();
  __syncwarp();
  if (threadIdx.x >= 2) return;
  bulk_add_f32(sums, terms, sizeof terms);
  bulk_commit_group();
  bulk_wait_group();
}

TEST(Tma, AddsRunsOfFloats) {
  std::vector<float> expected = counting<float>(32, 7);
  const DeviceBuffer<float> sums(expected);
  add_twice<<<1, 32>>>(sums.data());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += static_cast<float>(2 * i);
  EXPECT_EQ(sums.download(), expected);
}

// Copies the box out without its padding, which the barrier does not count either.
__global__ void load_padded(const __grid_constant__ CUtensorMap map, int bytes, std::uint8_t* out) {
  __shared__ alignas(128) std::uint8_t box[2 * 128];
  __shared__ Mbarrier loaded;
  init_barriers(1, loaded);
  loaded.arrive_expect(bytes);
  tma_load(box, map, Coordinates{0, 0}, loaded);
  loaded.wait(0);
  const int kept = bytes / 16;
  for (int i = 0; i < bytes; ++i) out[i] = box[i / kept * 16 + i % kept];
}

TEST(Tma, PadsEachSixteenNarrowValuesToSixteenBytes) {
  if (support::sm_version() < 100) GTEST_SKIP() << "padded types need Blackwell";
  for (const Type type : {Type::e2m1, Type::e3m2}) {
    const auto bytes = counting<std::uint8_t>(2 * 128 * bits_of(type) / 8, 1);
    const DeviceBuffer<std::uint8_t> in(bytes);
    const DeviceBuffer<std::uint8_t> out(bytes.size());
    CUtensorMap map;
    ASSERT_EQ(encode({.data = in.data(),
                      .type = type,
                      .rank = 2,
                      .axes = {{.extent = 128, .box = 128}, {.extent = 2, .stride = 128, .box = 2}},
                      .padded = true},
                     map)
                  .message(),
              "");
    load_padded<<<1, 1>>>(map, static_cast<int>(bytes.size()), out.data());
    EXPECT_EQ(out.download(), bytes) << name_of(type);
  }
}

}  // namespace
}  // namespace tcgen05
