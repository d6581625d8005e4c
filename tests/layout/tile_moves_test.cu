// The moves of an SmemTile to and from global memory and registers, all of which Hopper has.

#include <numeric>

#include <layout/registers.hpp>
#include <layout/smem_tile.cuh>
#include <tcgen05/tcgen05.cuh>

#include "support/errors.hpp"
#include "support/tile_source.hpp"

namespace layout {
namespace {

using Bf16 = __nv_bfloat16;
using support::DeviceBuffer;
using tcgen05::Coordinates;
using tcgen05::StoreMap;

template <class Map = CUtensorMap>
Map encoded(const tcgen05::TensorMapSpec& spec) {
  Map map{};
  if (const tcgen05::Status status = tcgen05::encode(spec, map); !status.ok())
    throw std::runtime_error(status.message());
  return map;
}

template <Major kMajor>
struct Square {
  static constexpr auto kLayout = smem_tile<Bf16>(32, 32, kMajor, Swizzle::bytes32);
};

// Writes out the registers of each fragment, and stores the tile with its halves of K swapped.
template <class C>
__global__ void swap_fragments(const __grid_constant__ CUtensorMap from,
                               const __grid_constant__ StoreMap to, std::uint32_t* held) {
  __shared__ SmemTile<Bf16, C::kLayout> in;
  __shared__ SmemTile<Bf16, C::kLayout> out;
  __shared__ tcgen05::Mbarrier loaded;
  const auto once = tcgen05::cache_policy<tcgen05::Eviction::first>();
  if (threadIdx.x == 0) {
    tcgen05::init_barriers(1, loaded);
    loaded.arrive_expect(sizeof in);
    prefetch<C::kLayout>(from, Coordinates{0, 0}, once);
    load(in, from, loaded, {}, once);
  }
  __syncthreads();
  loaded.wait(0);
  const int row = 16 * tcgen05::warp_index();
  for (int column = 0; column < 32; column += 16) {
    std::uint32_t words[4];
    load_fragment(words, in, row, column);
    for (int i = 0; i < 4; ++i) held[8 * threadIdx.x + column / 4 + i] = words[i];
    store_fragment(out, words, row, 16 - column);
  }
  tcgen05::fence_proxy_async();
  __syncthreads();
  if (threadIdx.x == 0) {
    store(out, to, {}, once);
    tcgen05::bulk_commit_group();
    tcgen05::bulk_wait_group();
  }
}

template <Major kMajor>
void expect_fragments_moved() {
  using C = Square<kMajor>;
  const support::TileSource source(C::kLayout, 1);
  const DeviceBuffer<Bf16> stored(32 * 32);
  const DeviceBuffer<std::uint32_t> held(64 * 8);
  swap_fragments<C><<<1, 64>>>(
      source.map(), encoded<StoreMap>(tensor_map(C::kLayout, stored.data(), {{32, 1}, {32, 32}})),
      held.data());
  const auto bits = [&](int row, int column) {
    return __bfloat16_as_ushort(source.rows()[row * 32 + column]);
  };
  const auto words = held.download();
  for (int i = 0; i < 64 * 16; ++i) {
    const Element element = wgmma_fragment(32)(i / 16, i % 16);
    ASSERT_EQ(words[i / 2] >> (i % 2 * 16) & 0xFFFF, bits(element.row, element.column)) << i;
  }
  const auto result = stored.download();
  for (int i = 0; i < 32 * 32; ++i) {
    const auto [row, column] =
        kMajor == Major::k ? std::pair{i / 32, i % 32} : std::pair{i % 32, i / 32};
    ASSERT_EQ(__bfloat16_as_ushort(result[i]), bits(row, column ^ 16)) << i;
  }
}

TEST(TileMoves, FragmentsOfAKMajorTile) { expect_fragments_moved<Major::k>(); }
TEST(TileMoves, FragmentsOfAnMnMajorTile) { expect_fragments_moved<Major::mn>(); }

TEST(TileMoves, AStoreRefusesRowsThatItWouldOverrun) {
  const DeviceBuffer<float> matrix(8 * 8);
  StoreMap map{};
  const auto with_rows_of = [&](int length) {
    return encode(
        tensor_map(smem_tile<float>(8, 8, Major::k), matrix.data(), {{length, 1}, {8, 8}}), map);
  };
  EXPECT_TRUE(with_rows_of(4).ok());
  EXPECT_THAT(with_rows_of(5).message(), testing::HasSubstr("would overrun each row"));
}

// The tensor has 4 pages of 2 heads of 4 tokens. A page gives 8 lines: both heads of each token.
constexpr int kDim = 64;
constexpr int kPages = 4;
constexpr auto kPaged = smem_tile<std::int32_t>(8 * kPages, kDim, Major::k);

// Loads the pages in reverse, and adds the tile to a matrix.
__global__ void gather_and_add(const __grid_constant__ CUtensorMap pages,
                               const __grid_constant__ StoreMap sums) {
  __shared__ SmemTile<std::int32_t, kPaged> tile;
  __shared__ tcgen05::Mbarrier loaded;
  tcgen05::init_barriers(1, loaded);
  loaded.arrive_expect(sizeof tile);
  for (int i = 0; i < kPages; ++i)
    load_lines(tile, 8 * i, pages, loaded, Coordinates{0, 0, 0, kPages - 1 - i});
  loaded.wait(0);
  reduce<tcgen05::TmaReduce::add>(tile, sums);
  tcgen05::bulk_commit_group();
  tcgen05::bulk_wait_group();
}

TEST(TileMoves, LinesComeFromBoxesOfSeveralAxes) {
  constexpr int kCount = 8 * kPages * kDim;
  std::vector<std::int32_t> indices(kCount);
  std::iota(indices.begin(), indices.end(), 0);
  const DeviceBuffer<std::int32_t> pages(indices);
  const DeviceBuffer<std::int32_t> sums(indices);
  gather_and_add<<<1, 1>>>(
      encoded(tensor_map(kPaged, pages.data(),
                         {{kDim, 1}, {2, 4 * kDim, 2}, {4, kDim, 4}, {kPages, 8 * kDim}})),
      encoded<StoreMap>(tensor_map(kPaged, sums.data(), {{kDim, 1}, {8 * kPages, kDim}})));
  const auto result = sums.download();
  for (int i = 0; i < kCount; ++i) {
    const int line = i / kDim;
    const int from = (kPages - 1 - line / 8) * 8 + line % 2 * 4 + line % 8 / 2;
    ASSERT_EQ(result[i], i + from * kDim + i % kDim) << i;
  }
}

template <class T>
__global__ void round_row(Row<8> row, uint4* packed) {
  packed[0] = pack8<T>(row, 0);
  packed[1] = pack8_saturating<T>(row, 0);
}

template <class T>
void expect_rounded(float too_large, float largest) {
  const DeviceBuffer<T> packed(16);
  round_row<T><<<1, 1>>>({{1.5F, -3, too_large, -too_large, INFINITY, -INFINITY, NAN, largest}},
                         reinterpret_cast<uint4*>(packed.data()));
  const auto rounded = packed.download();
  const float expected[] = {1.5F, -3, INFINITY, -INFINITY, INFINITY, -INFINITY, NAN, largest,
                            1.5F, -3, largest,  -largest,  largest,  -largest,  NAN, largest};
  EXPECT_THAT(std::vector<float>(rounded.begin(), rounded.end()),
              testing::Pointwise(testing::NanSensitiveFloatEq(), expected));
}

TEST(Rows, OverflowToInfinityUnlessTheySaturate) {
  expect_rounded<__half>(65520, 65504);
  expect_rounded<Bf16>(0x1.FFp127F, 0x1.FEp127F);
}

TEST(TileMoves, AMapsBoxesMustFitTheTile) {
  EXPECT_REFUSED(tensor_map(kPaged, nullptr, {{64, 1, 64}, {32, 64}}), "panel width");
  EXPECT_REFUSED(tensor_map(kPaged, nullptr, {{64, 1}, {32, 64, 16}, {4, 4096, 4}}),
                 "no more lines than the tile has");
  EXPECT_REFUSED(tensor_map(kPaged, nullptr, {{64, 1}, {32, 64, -1}}), "must be positive");
}

TEST(TileMoves, AnAxisOfLengthOneMayHaveAnyStride) {
  const DeviceBuffer<std::int32_t> row(kDim);
  EXPECT_TRUE(validate(tensor_map(kPaged, row.data(), {{kDim, 1}, {1, 3}})).ok());
}

}  // namespace
}  // namespace layout
