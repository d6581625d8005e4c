// Hopper reads the same shared-memory layouts as Blackwell, so a real card can confirm them.

#include <layout/layout.hpp>

#include "sm90/wgmma.cuh"
#include "support/tile_source.hpp"

namespace fmha::detail {
namespace {

using Bf16 = __nv_bfloat16;
using layout::Major;
using layout::Swizzle;

constexpr int kN = 128;
constexpr int kK = 128;
constexpr auto kFragment = layout::wgmma_fragment(kN);

template <Major kMajor, Swizzle kSwizzle>
struct Case {
  static constexpr auto kA = layout::smem_tile<Bf16>(wgmma::kRows, kK, Major::k, kSwizzle);
  static constexpr auto kB = layout::smem_tile<Bf16>(kN, kK, kMajor, kSwizzle);

  struct Shared {
    layout::SmemTile<Bf16, kA> a;
    layout::SmemTile<Bf16, kB> b;
    tcgen05::Mbarrier loaded;
  };
};

template <class C>
__global__ void multiply(const __grid_constant__ CUtensorMap a_map,
                         const __grid_constant__ CUtensorMap b_map, float* from_smem,
                         float* from_registers) {
  extern __shared__ __align__(1024) std::byte bytes[];
  auto& [a, b, loaded] = *reinterpret_cast<typename C::Shared*>(bytes);
  if (threadIdx.x == 0) {
    tcgen05::init_barriers(1, loaded);
    loaded.arrive_expect(sizeof a + sizeof b);
    load(a, a_map, loaded);
    load(b, b_map, loaded);
  }
  __syncthreads();
  loaded.wait(0);

  const auto row = [](int i) {
    return static_cast<int>(layout::offset<kFragment.row>(threadIdx.x, i));
  };
  const auto column = [](int i) {
    return static_cast<int>(layout::offset<kFragment.column>(threadIdx.x, i));
  };
  std::uint32_t packed[kK / 4];
#pragma unroll
  for (int i = 0; i < kK / 2; i += 2)
    packed[i / 2] = layout::pack<Bf16>(a(row(i), column(i)), a(row(i + 1), column(i + 1)));

  float first[kN / 2] = {};
  float second[kN / 2] = {};
  wgmma::mma(first, a, b, false);
  wgmma::mma(second, packed, b, false);
  wgmma::wait_group<0>(first, second, packed);
#pragma unroll
  for (int i = 0; i < kN / 2; ++i) {
    from_smem[row(i) * kN + column(i)] = first[i];
    from_registers[row(i) * kN + column(i)] = second[i];
  }
}

template <class C>
void expect_product() {
  SCOPED_TRACE(to_string(C::kB.in_bytes()));
  const support::TileSource a(C::kA, 1);
  const support::TileSource b(C::kB, 2);
  const support::DeviceBuffer<float> from_smem(wgmma::kRows * kN);
  const support::DeviceBuffer<float> from_registers(wgmma::kRows * kN);
  support::check(cudaFuncSetAttribute(multiply<C>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      sizeof(typename C::Shared)));
  multiply<C><<<1, 128, sizeof(typename C::Shared)>>>(a.map(), b.map(), from_smem.data(),
                                                      from_registers.data());
  EXPECT_TRUE(support::is_product(from_smem.download(), a.rows(), b.rows(), kK));
  EXPECT_TRUE(support::is_product(from_registers.download(), a.rows(), b.rows(), kK));
}

template <Major kMajor>
void expect_each_swizzle() {
  expect_product<Case<kMajor, Swizzle::none>>();
  expect_product<Case<kMajor, Swizzle::bytes32>>();
  expect_product<Case<kMajor, Swizzle::bytes64>>();
  expect_product<Case<kMajor, Swizzle::bytes128>>();
}

TEST(Wgmma, ReadsKMajorTiles) { expect_each_swizzle<Major::k>(); }
TEST(Wgmma, ReadsMnMajorTiles) { expect_each_swizzle<Major::mn>(); }

}  // namespace
}  // namespace fmha::detail
