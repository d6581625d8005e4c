#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "support/tile_source.hpp"

namespace layout {
namespace {

using Bf16 = __nv_bfloat16;

constexpr int kN = 64;
constexpr int kK = 96;

/// How A reaches the MMA.
enum class Route : std::uint8_t { direct, through_smem, through_tmem };

template <int kRows, Major kMajor, Swizzle kSwizzle, bool kWs = false>
struct Case {
  static constexpr int kM = kRows;
  static constexpr int kDepth = kSwizzle == Swizzle::bytes128 ? 64 : kK;
  static constexpr auto kA = smem_tile<Bf16>(kM, kDepth, kMajor, kSwizzle);
  static constexpr auto kB = smem_tile<Bf16>(kN, kDepth, kMajor, kSwizzle);
  static constexpr auto kD = c_fragment({.m = kM, .n = kN, .weight_stationary = kWs});
};

// Writes every cell of D's columns, as (lane, column).
template <class C, Route kRoute>
__global__ void multiply(const __grid_constant__ CUtensorMap a_map,
                         const __grid_constant__ CUtensorMap b_map, float* cells) {
  __shared__ SmemTile<Bf16, C::kA> a;
  __shared__ SmemTile<Bf16, C::kB> b;
  __shared__ tcgen05::Mbarrier loaded;
  __shared__ tcgen05::Mbarrier done;
  __shared__ tcgen05::Address tmem;
  const bool first_warp = tcgen05::warp_index() == 0;
  if (first_warp) tcgen05::alloc<128>(tmem);
  if (threadIdx.x == 0) tcgen05::init_barriers(1, loaded, done);
  tcgen05::sync_cta();
  const TmemTile<float, C::kD> d{tmem};
  const TmemTile<Bf16, p_fragment({.m = 128, .n = C::kDepth})> p{d.end()};
  const TmemTile<float, c_fragment({.m = 128, .n = kN})> all_lanes{tmem};
  if constexpr (C::kM < 128) store_row(all_lanes, Row<kN>{});  // The MMA leaves some of them.

  if (threadIdx.x == 0) {
    loaded.arrive_expect(sizeof a + sizeof b);
    load(a, a_map, loaded);
    load(b, b_map, loaded);
  }
  loaded.wait(0);
  if constexpr (kRoute != Route::direct) {
    Row<C::kDepth> row;
    for (int k = 0; k < C::kDepth; ++k) {
      Bf16& element = a(static_cast<int>(threadIdx.x), k);
      row[k] = element;
      element = 0;
    }
    if constexpr (kRoute == Route::through_smem) store_row(a, row);
    __syncwarp();
    if constexpr (kRoute == Route::through_tmem) store_row(p, row);
  }
  tcgen05::sync_cta();
  if (first_warp && tcgen05::elect_one()) {
    if constexpr (kRoute == Route::through_tmem) {
      mma(d, p, b, Accumulate::no);
    } else {
      mma(d, a, b, Accumulate::no, {.begin = 0, .end = 16});
      mma(d, a, b, Accumulate::yes, {.begin = 16, .end = C::kDepth});
    }
    tcgen05::commit(done);
  }
  done.wait(0);
  __syncwarp();
  tcgen05::fence_after_thread_sync();
  const auto lane = load_row(all_lanes);
  for (int column = 0; column < kN; ++column) cells[threadIdx.x * kN + column] = lane[column];
  tcgen05::sync_cta();
  if (first_warp) tcgen05::dealloc<128>(tmem);
}

template <class C, Route kRoute = Route::direct>
void expect_product() {
  SCOPED_TRACE(to_string(C::kA.in_bytes()));
  const support::TileSource a(C::kA, 1);
  const support::TileSource b(C::kB, 2);
  const support::DeviceBuffer<float> device_cells(128 * kN);
  multiply<C, kRoute><<<1, 128>>>(a.map(), b.map(), device_cells.data());
  const auto cells = device_cells.download();
  std::vector<float> d;
  for (int i = 0; i < C::kM * kN; ++i) {
    const TmemPosition at = C::kD(i / kN, i % kN);
    d.push_back(cells[at.lane * kN + at.column]);
  }
  EXPECT_TRUE(support::is_product(d, a.rows(), b.rows(), C::kDepth));
}

template <Major kMajor>
void expect_each_swizzle() {
  expect_product<Case<128, kMajor, Swizzle::none>>();
  expect_product<Case<128, kMajor, Swizzle::bytes32>>();
  expect_product<Case<128, kMajor, Swizzle::bytes64>>();
  expect_product<Case<128, kMajor, Swizzle::bytes128>>();
}

TEST(Tiles, KMajorOperandsGoFromTmaToMma) { expect_each_swizzle<Major::k>(); }
TEST(Tiles, MnMajorOperandsGoFromTmaToMma) { expect_each_swizzle<Major::mn>(); }
TEST(Tiles, SixtyFourRowsLandWhereTheFragmentSays) {
  expect_product<Case<64, Major::k, Swizzle::bytes64>>();
}
TEST(Tiles, AWeightStationaryFragmentGetsThatInstruction) {
  expect_product<Case<32, Major::k, Swizzle::bytes64, true>>();
  expect_product<Case<64, Major::k, Swizzle::bytes128, true>>();
  expect_product<Case<128, Major::k, Swizzle::bytes64, true>, Route::through_tmem>();
}
TEST(Tiles, ThreadsWriteAnOperandToSharedMemory) {
  expect_product<Case<128, Major::k, Swizzle::bytes64>, Route::through_smem>();
}
TEST(Tiles, ThreadsWriteAnOperandToTensorMemory) {
  expect_product<Case<128, Major::mn, Swizzle::bytes32>, Route::through_tmem>();
}

constexpr auto kGathered = smem_tile<Bf16>(16, 128, Major::k);

// Line i of the tile is row 5i mod 16.
__global__ void gather(const __grid_constant__ CUtensorMap map, Bf16* out) {
  __shared__ SmemTile<Bf16, kGathered> tile;
  __shared__ tcgen05::Mbarrier loaded;
  tcgen05::init_barriers(1, loaded);
  loaded.arrive_expect(sizeof tile);
  for (int line = 0; line < 16; line += 4) {
    const auto row = [&](int i) { return 5 * (line + i) % 16; };
    gather_lines(tile, line, map, loaded, {.column = 0, .rows = {row(0), row(1), row(2), row(3)}});
  }
  loaded.wait(0);
  for (int i = 0; i < 16 * 128; ++i) out[i] = tile(i / 128, i % 128);
}

TEST(Tiles, GatheredRowsLandWhereTheLayoutSays) {
  const auto matrix = support::random_values<Bf16>(16 * 128, 3);
  const support::DeviceBuffer<Bf16> stored(matrix);
  const support::DeviceBuffer<Bf16> out(matrix.size());
  CUtensorMap map{};
  ASSERT_TRUE(encode(tensor_map(kGathered, stored.data(), {{128, 1}, {16, 128, 1}}), map).ok());
  gather<<<1, 1>>>(map, out.data());
  const auto tile = out.download();
  for (int i = 0; i < 16 * 128; ++i)
    ASSERT_EQ(float{tile[i]}, float{matrix[5 * (i / 128) % 16 * 128 + i % 128]}) << i;
}

}  // namespace
}  // namespace layout
