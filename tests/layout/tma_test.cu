// TMA knows nothing of SmemLayout, so a real Hopper card can confirm it for each element width.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include <layout/layout.hpp>
#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"

namespace layout {
namespace {

constexpr int kLines = 24;
constexpr int kLineBytes = 256;
constexpr int kBytes = kLines * kLineBytes;

__global__ void load_and_dump(const __grid_constant__ CUtensorMap map, SmemLayout tile,
                              unsigned char* dump) {
  __shared__ alignas(1024) unsigned char bytes[kBytes];
  __shared__ tcgen05::Mbarrier loaded;
  if (threadIdx.x == 0) {
    tcgen05::init_barriers(1, loaded);
    loaded.arrive_expect(kBytes);
    for (int panel = 0; panel < tile.panels(); ++panel) {
      tcgen05::tma_load<2>(&bytes[panel * tile.panel_bytes()], map, {panel * tile.panel_width(), 0},
                           loaded);
    }
  }
  __syncthreads();
  loaded.wait(0);
  for (auto i = threadIdx.x; i < kBytes; i += blockDim.x) dump[i] = bytes[i];
}

void expect_placed(Type type, Major major, Swizzle swizzle,
                   const std::vector<unsigned char>& source) {
  const int width = bits_of(type) / 8;
  const int length = kLineBytes / width;
  const bool by_rows = major == Major::k;
  const SmemLayout tile =
      smem_tile(type, by_rows ? kLines : length, by_rows ? length : kLines, major, swizzle);
  const support::DeviceBuffer<unsigned char> stored(source);
  const support::DeviceBuffer<unsigned char> dump(kBytes);
  CUtensorMap map{};
  const tcgen05::Status status =
      tcgen05::encode(tensor_map(tile, stored.data(), {{length, 1}, {kLines, length}}), map);
  ASSERT_TRUE(status.ok()) << status.message();
  load_and_dump<<<1, 128>>>(map, tile, dump.data());

  const std::vector<unsigned char> seen = dump.download();
  const Layout bytes = tile.in_bytes();
  for (int i = 0; i < kLines * length; ++i) {
    const std::int64_t at = by_rows ? bytes(i / length, i % length) : bytes(i % length, i / length);
    ASSERT_EQ(std::memcmp(&seen.at(at), &source[i * width], width), 0)
        << to_string(bytes) << " at element " << i;
  }
}

TEST(Tma, PutsEachElementWhereTheLayoutSays) {
  std::vector<unsigned char> source(kBytes);
  unsigned seed = 0;
  for (const Type type : {Type::e4m3, Type::bf16, Type::fp32}) {
    for (const Major major : {Major::k, Major::mn}) {
      for (const Swizzle swizzle :
           {Swizzle::none, Swizzle::bytes32, Swizzle::bytes64, Swizzle::bytes128}) {
        std::ranges::generate(source, std::mt19937(++seed));
        expect_placed(type, major, swizzle, source);
      }
    }
  }
}

}  // namespace
}  // namespace layout
