// Copies whose source is chosen on the device: TMA gather and scatter, cp.async, and edited maps.

#include <gtest/gtest.h>

#include <numeric>

#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

using support::DeviceBuffer;

constexpr int kRows = 10;
constexpr int kColumns = 32;
constexpr int kWidth = 8;  // Of the box.

// Each element is its offset plus 1, so that a zero stands out.
std::vector<int> numbered() {
  std::vector<int> values(kRows * kColumns);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

CUtensorMap map_of_rows(const DeviceBuffer<int>& matrix) {
  CUtensorMap map{};
  const TensorMapSpec spec{.data = matrix.data(),
                           .type = Type::s32,
                           .rank = 2,
                           .axes = {{kColumns, 1, kWidth}, {kRows, kColumns, 1}}};
  EXPECT_EQ(encode(spec, map).message(), "");
  return map;
}

// CTA 1 gathers the rows, and scatters them once CTA 0 or it itself has seen them arrive.
template <bool kAsPair>
__global__ void __cluster_dims__(2)
    move_rows([[maybe_unused]] const __grid_constant__ CUtensorMap from,
              [[maybe_unused]] FourRows sources,
              [[maybe_unused]] const __grid_constant__ CUtensorMap to,
              [[maybe_unused]] FourRows destinations) {
  if constexpr (kTargetHas<Feature::tcgen05>) {
    __shared__ alignas(128) int rows[4][kWidth];
    __shared__ Mbarrier loaded;
    const bool waits = cluster_rank() == (kAsPair ? 0 : 1);
    init_barriers(1, loaded);
    if (waits) loaded.arrive_expect(sizeof rows);
    barrier_cluster();
    if (cluster_rank() == 1) {
      if constexpr (kAsPair) {
        tma_gather(rows, from, sources, loaded.in_cta(0), cache_policy<Eviction::first>());
      } else {
        tma_gather(rows, from, sources, loaded);
      }
    }
    if (waits) loaded.wait<Scope::cluster>(0);
    barrier_cluster();
    if (cluster_rank() == 1) {
      tma_scatter(to, destinations, rows);
      bulk_commit_group();
      bulk_wait_group();
    }
  }
}

TEST(Tma, GathersAndScattersRows) {
  if (support::sm_version() < 100) GTEST_SKIP() << "gather and scatter need Blackwell";
  constexpr FourRows kSources{.column = 8, .rows = {7, -1, 2, 5}};
  constexpr FourRows kDestinations{.column = 20, .rows = {1, 9, 4, kRows}};
  std::vector<int> expected(kRows * kColumns, -1);
  for (int i = 0; i < 3 * kWidth; ++i) {
    const int source = kSources.rows[i / kWidth];
    expected[kDestinations.rows[i / kWidth] * kColumns + kDestinations.column + i % kWidth] =
        source < 0 ? 0 : source * kColumns + kSources.column + i % kWidth + 1;
  }
  for (const auto kernel : {move_rows<false>, move_rows<true>}) {
    const DeviceBuffer<int> from(numbered());
    const DeviceBuffer<int> to(kRows * kColumns);
    kernel<<<2, 1>>>(map_of_rows(from), kSources, map_of_rows(to), kDestinations);
    EXPECT_EQ(to.download(), expected);
  }
}

// The lanes copy the pieces of an array in reverse, twice: whole, and then cut to `lane % 5`
// values.
template <int kValues>
__global__ void copy_pieces(const int* in, int* out) {
  constexpr int kCount = kWarpThreads * kValues;
  __shared__ alignas(16) int pieces[2 * kCount];
  __shared__ Mbarrier loaded;
  const int lane = lane_index();
  if (lane == 0) init_barriers(kWarpThreads, loaded);
  __syncwarp();
  const int* const source = in + (31 - lane) * kValues;
  cp_async<4 * kValues>(&pieces[lane * kValues], source);
  cp_async_commit_group();
  cp_async<4 * kValues>(&pieces[kCount + lane * kValues], source, 4 * min(lane % 5, kValues));
  cp_async_commit_group();
  cp_async_arrive(loaded);
  cp_async_wait_group<1>();
  __syncwarp();
  for (int i = lane; i < kCount; i += kWarpThreads) out[i] = pieces[i];
  loaded.wait(0);
  for (int i = kCount + lane; i < 2 * kCount; i += kWarpThreads) out[i] = pieces[i];
}

TEST(CpAsync, CopiesEachSizeAndFillsWithZeros) {
  const DeviceBuffer<int> in(numbered());
  for (const auto& [kernel, values] :
       {std::pair{&copy_pieces<1>, 1}, {&copy_pieces<2>, 2}, {&copy_pieces<4>, 4}}) {
    const int count = kWarpThreads * values;
    std::vector<int> expected(2 * count);
    for (int i = 0; i < count; ++i) {
      expected[i] = (31 - i / values) * values + i % values + 1;
      expected[count + i] = i % values < i / values % 5 ? expected[i] : 0;
    }
    const DeviceBuffer<int> out(2 * count);
    kernel<<<1, kWarpThreads>>>(in.data(), out.data());
    EXPECT_EQ(out.download(), expected) << values;
  }
}

// Turn t points one map at a matrix of t + 1 rows, 12 + 4t apart, and loads 4 rows from it. The
// last turn publishes the map with ordinary stores.
constexpr int kTurns = 3;
__global__ void load_groups(const __grid_constant__ CUtensorMap model, CUtensorMap* map,
                            const int* data, int* out) {
  __shared__ alignas(128) CUtensorMap edited;
  __shared__ alignas(128) int box[4 * kWidth];
  __shared__ Mbarrier loaded;
  const bool leads = lane_index() == 0;
  if (leads) edited = model, init_barriers(1, loaded), tensormap_replace_box<1>(edited, 4);
  for (int turn = 0; turn < kTurns; ++turn) {
    if (leads) {
      tensormap_replace_address(edited, data + 64 * turn);
      tensormap_replace_extent<0>(edited, kWidth - turn);
      tensormap_replace_extent<1>(edited, turn + 1);
      tensormap_replace_stride<1>(edited, (12 + 4 * turn) * sizeof(int));
    }
    __syncwarp();
    if (turn + 1 < kTurns) {
      tensormap_cp_fenceproxy(*map, edited);
    } else if (leads) {
      *map = edited;
      fence_tensormap_release();
    }
    if (leads) {
      fence_tensormap_acquire(*map);
      loaded.arrive_expect(sizeof box);
      tma_load(box, *map, Coordinates{0, 0}, loaded);
    }
    loaded.wait(turn % 2);
    out[turn * kWarpThreads + lane_index()] = box[lane_index()];
    __syncwarp();
  }
}

TEST(TensormapReplace, PointsOneMapAtSeveralMatrices) {
  const DeviceBuffer<int> data(numbered());
  const DeviceBuffer<CUtensorMap> map(1);
  const DeviceBuffer<int> out(kTurns * kWarpThreads);
  load_groups<<<1, kWarpThreads>>>(map_of_rows(data), map.data(), data.data(), out.data());
  std::vector<int> expected(kTurns * kWarpThreads);
  for (int i = 0; i < kTurns * kWarpThreads; ++i) {
    const int turn = i / kWarpThreads, row = i / kWidth % 4, column = i % kWidth;
    if (row <= turn && column < kWidth - turn)
      expected[i] = 64 * turn + row * (12 + 4 * turn) + column + 1;
  }
  EXPECT_EQ(out.download(), expected);
}

}  // namespace
}  // namespace tcgen05
