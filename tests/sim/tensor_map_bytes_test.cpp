// Every word of a tensor map, as the driver of an H200 writes it.

#include <cuda.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace {

using Words = std::array<std::uint32_t, 32>;

// Encoding follows no pointer.
void* tensor() { return std::bit_cast<void*>(std::uint64_t{0x7F1234567800}); }

struct Tiled {
  int type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  std::vector<cuuint64_t> extents{64, 32};
  std::array<cuuint64_t, 4> strides{256};
  std::array<cuuint32_t, 5> box{16, 8};
  std::array<cuuint32_t, 5> steps{1, 1};
  int interleave = 0;
  int swizzle = 0;
  int promotion = 0;
  int fill = 0;
};

Words words_of(const Tiled& map) {
  CUtensorMap result{};
  EXPECT_EQ(cuTensorMapEncodeTiled(&result, static_cast<CUtensorMapDataType>(map.type),
                                   map.extents.size(), tensor(), map.extents.data(),
                                   map.strides.data(), map.box.data(), map.steps.data(),
                                   static_cast<CUtensorMapInterleave>(map.interleave),
                                   static_cast<CUtensorMapSwizzle>(map.swizzle),
                                   static_cast<CUtensorMapL2promotion>(map.promotion),
                                   static_cast<CUtensorMapFloatOOBfill>(map.fill)),
            CUDA_SUCCESS);
  return std::bit_cast<Words>(result);
}

// Of the default map, with other values in the words that say its format.
Words usual(std::uint32_t format, std::uint32_t box_bytes = 0x100, std::uint32_t period = 0x10) {
  return {0x34567800, 0x7F12, format, 0x10,      0, 0, 0,         0, 0x3F,  0x1F,
          0,          0,      0,      0xF000000, 7, 0, box_bytes, 0, period};
}

class TensorMapBytes : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxCreate(&context_, nullptr, 0, 0), CUDA_SUCCESS);
    int major = 0;
    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    if (major != 9) GTEST_SKIP() << "the words are Hopper's";
  }
  void TearDown() override { cuCtxDestroy(context_); }

 private:
  CUcontext context_ = nullptr;
};

TEST_F(TensorMapBytes, EachType) {
  constexpr std::uint32_t kFormats[] = {0x10,  0x90,  0x110, 0x190, 0x210,   0x290,  0x310,
                                        0x390, 0x490, 0x510, 0x410, 0x10390, 0x10410};
  constexpr std::uint32_t kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  for (int type = 0; type < std::ssize(kFormats); ++type)
    EXPECT_EQ(words_of({.type = type}), usual(kFormats[type], 128 * kBytes[type])) << type;
}

TEST_F(TensorMapBytes, SwizzlePromotionAndFill) {
  for (int mode = 1; mode <= 3; ++mode) {
    EXPECT_EQ(words_of({.swizzle = mode}), usual(0x310 | mode << 13, 0x100, 0x80 << mode));
    EXPECT_EQ(words_of({.promotion = mode}), usual(0x310 | mode << 17));
  }
  EXPECT_EQ(words_of({.fill = 1}), usual(0x8310));
}

TEST_F(TensorMapBytes, FiveAxesWithLongStridesAndSteps) {
  for (std::uint32_t interleave = 0; interleave <= 2; ++interleave) {
    EXPECT_EQ(words_of({.extents = {16, 3, 4, 5, 6},
                        .strides = {32, 1UL << 36, 3UL << 37, 1UL << 39},
                        .box = {16, 2, 3, 4, 5},
                        .steps = {1, 2, 3, 4, 5},
                        .interleave = static_cast<int>(interleave),
                        .swizzle = 1}),
              (Words{0x34567800, 0x7F12, 0x2340 | interleave << 11, 2, 0, 0, 0, 0x8610, 0xF, 2, 3,
                     4, 5, 0xF004688, 0x4030201, 0, 0x20, 0, 0x100}));
  }
}

TEST_F(TensorMapBytes, Im2col) {
  constexpr cuuint64_t kExtents[] = {64, 9, 7, 2};
  constexpr cuuint64_t kStrides[] = {128, 2048, 32768};
  constexpr int kLower[] = {-1, -2};
  constexpr int kUpper[] = {3, -4};
  constexpr cuuint32_t kSteps[] = {1, 2, 3, 1};
  CUtensorMap map{};
  ASSERT_EQ(cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, tensor(), kExtents,
                                    kStrides, kLower, kUpper, 32, 128, kSteps, {}, {}, {}, {}),
            CUDA_SUCCESS);
  EXPECT_EQ(std::bit_cast<Words>(map),
            (Words{0x34567800, 0x7F12, 0x331, 8, 0x80, 0x800, 0, 0, 0x3F, 8, 6, 1, 0, 0x1F000088,
                   0xFC03FEFF, 0x7F, 0x2000, 0, 0x10}));
}

}  // namespace
