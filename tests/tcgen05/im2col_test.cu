// TMA's im2col mode, against the indices of a convolution.

#include <gmock/gmock.h>

#include <numeric>

#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

using support::DeviceBuffer;
using testing::HasSubstr;

constexpr int kChannels = 8, kWidth = 7, kHeight = 5, kImages = 3;
constexpr int kCount = kChannels * kWidth * kHeight * kImages;
constexpr int kBox = 4, kPixels = 24;

Im2colSpec images_at(const void* data) {
  return {.tensor = {.data = data,
                     .type = Type::s32,
                     .rank = 4,
                     .axes = {{kChannels, 1, kBox},
                              {kWidth, kChannels},
                              {kHeight, kChannels * kWidth},
                              {kImages, kChannels * kWidth * kHeight}}},
          .pixels = kPixels};
}

__global__ void copy_pixels(const __grid_constant__ CUtensorMap from, Im2colOrigin<4> source,
                            const __grid_constant__ CUtensorMap to, Coordinates<4> destination) {
  __shared__ alignas(128) int pixels[kPixels][kBox];
  __shared__ Mbarrier loaded;
  init_barriers(1, loaded);
  loaded.arrive_expect(sizeof pixels);
  tma_load_im2col(pixels, from, source, loaded);
  loaded.wait(0);
  tma_store_im2col(to, destination, pixels);
  bulk_commit_group();
  bulk_wait_group();
}

// The filter is 3 x 3 with a padding of 1, and has a stride of 2 along the width. So the output is
// 4 x 5. The copy takes tap (0, 2) for the outputs from 6 on, which reach into the second image.
// Output 6 is (2, 1), so its window begins at (3, 0).
TEST(Im2col, GivesOneTapsInputForARunOfOutputs) {
  std::vector<int> input(kCount);
  std::iota(input.begin(), input.end(), 1);
  const DeviceBuffer from(input);
  const DeviceBuffer<int> to(kCount);
  Im2colSpec convolved = images_at(from.data());
  convolved.windows[0] = {.lower = -1, .upper = -1, .step = 2};
  convolved.windows[1] = {.lower = -1, .upper = -1};
  CUtensorMap from_map{}, to_map{};
  ASSERT_EQ(encode_im2col(convolved, from_map).message(), "");
  ASSERT_EQ(encode_im2col(images_at(to.data()), to_map).message(), "");
  copy_pixels<<<1, 1>>>(from_map, {.at = {4, 3, 0, 0}, .offsets = {0, 2}}, to_map, {0, 2, 3, 0});

  std::vector<int> expected(kCount, -1);
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    const int output = 6 + pixel;
    const int x = output % 4 * 2 - 1, y = output / 4 % 5 - 1 + 2, image = output / 20;
    for (int channel = 0; channel < kBox; ++channel) {
      expected[(3 * kWidth + 2 + pixel) * kChannels + channel] =
          x < 0 || y >= kHeight
              ? 0
              : input[((image * kHeight + y) * kWidth + x) * kChannels + 4 + channel];
    }
  }
  EXPECT_EQ(to.download(), expected);
}

TEST(Im2col, ABrokenRuleIsNamed) {
  const DeviceBuffer<int> images(kCount);
  const auto refusal = [&](const auto& change) {
    Im2colSpec spec = images_at(images.data());
    change(spec);
    return validate_im2col(spec).message();
  };
  EXPECT_THAT(refusal([](auto& s) { s.tensor.rank = 2; }), HasSubstr("from 3 to 5"));
  EXPECT_THAT(refusal([](auto& s) { s.pixels = 1025; }), HasSubstr("from 1 to 1024"));
  EXPECT_THAT(refusal([](auto& s) { s.tensor.axes[2].box = 2; }), HasSubstr("left at 1"));
  EXPECT_THAT(refusal([](auto& s) { s.windows[1].upper = 128; }), HasSubstr("-128 to 127"));
  EXPECT_THAT(refusal([](auto& s) { s.windows[1].upper = -5; }), HasSubstr("holds no pixel"));
  EXPECT_THAT(refusal([](auto& s) { s.windows[0].step = 9; }), HasSubstr("from 1 to 8"));
}

}  // namespace
}  // namespace tcgen05
