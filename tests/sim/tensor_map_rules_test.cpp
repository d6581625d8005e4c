// The tensor maps that <cuda.h> forbids, each beside one that it allows.

#include <cuda.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <functional>
#include <vector>

namespace {

struct Map {
  int type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  cuuint32_t rank = 3;
  std::size_t offset = 0;
  std::array<cuuint64_t, 3> extents{256, 4, 2};
  std::array<cuuint64_t, 2> strides{512, 2048};
  std::array<cuuint32_t, 3> box{16, 4, 1};
  int interleave = 0;
  int swizzle = 0;
  int promotion = 0;
  int fill = 0;
};

class TensorMapRules : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxCreate(&context, nullptr, 0, 0), CUDA_SUCCESS);
    ASSERT_EQ(cuMemAlloc(&memory, 8192), CUDA_SUCCESS);
    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  }
  void TearDown() override { cuCtxDestroy(context); }

  [[nodiscard]] CUresult encode(const Map& map) const {
    const std::array<cuuint32_t, 3> steps{1, 1, 1};
    CUtensorMap result;
    return cuTensorMapEncodeTiled(&result, static_cast<CUtensorMapDataType>(map.type), map.rank,
                                  std::bit_cast<void*>(memory + map.offset), map.extents.data(),
                                  map.strides.data(), map.box.data(), steps.data(),
                                  static_cast<CUtensorMapInterleave>(map.interleave),
                                  static_cast<CUtensorMapSwizzle>(map.swizzle),
                                  static_cast<CUtensorMapL2promotion>(map.promotion),
                                  static_cast<CUtensorMapFloatOOBfill>(map.fill));
  }

  void expect_refused(const Map& allowed,
                      const std::vector<std::function<void(Map&)>>& changes) const {
    EXPECT_EQ(encode(allowed), CUDA_SUCCESS);
    for (std::size_t i = 0; i < changes.size(); ++i) {
      Map map = allowed;
      changes[i](map);
      EXPECT_EQ(encode(map), CUDA_ERROR_INVALID_VALUE) << "change " << i;
    }
  }

  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  int major = 0;
};

TEST_F(TensorMapRules, EachEnumMustBeInRange) {
  expect_refused({.promotion = 3, .fill = 1},
                 {[](Map& map) { map.type += 256; }, [](Map& map) { map.interleave = 3; },
                  [](Map& map) { map.swizzle = 7; }, [](Map& map) { map.promotion = 128; },
                  [](Map& map) { map.fill = 2; }});
}

TEST_F(TensorMapRules, InterleavingNeedsThreeAxesAndItsOwnAlignment) {
  expect_refused({.offset = 16, .interleave = 1}, {[](Map& map) { map.rank = 2; }});
  expect_refused({.offset = 32, .interleave = 2, .swizzle = 1},
                 {[](Map& map) { map.offset = 16; }, [](Map& map) { map.strides[0] += 16; }});
  // <cuda.h> asks for the swizzle of 32 bytes here, but an H200's driver takes none as well.
  EXPECT_EQ(encode({.offset = 32, .interleave = 2}), CUDA_SUCCESS);
}

TEST_F(TensorMapRules, PackedTypesNeedBlackwellAndHaveRulesOfTheirOwn) {
  const Map packed{.type = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, .box = {32, 4, 1}};
  if (major == 9) {
    EXPECT_NE(encode(packed), CUDA_SUCCESS);
    EXPECT_NE(encode({.swizzle = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B}), CUDA_SUCCESS);
    return;
  }
  expect_refused(packed, {[](Map& map) { map.extents[0] = 255; }, [](Map& map) { map.fill = 1; }});
  expect_refused({.type = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, .box = {128, 4, 1}, .swizzle = 4},
                 {[](Map& map) { map.strides[0] += 16; }, [](Map& map) { map.offset = 16; },
                  [](Map& map) { map.extents[0] = 192; }, [](Map& map) { map.box[0] = 64; },
                  [](Map& map) { map.swizzle = 5; }, [](Map& map) { map.swizzle = 6; }});
  expect_refused({.type = CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, .box = {128, 4, 1}, .swizzle = 6},
                 {[](Map& map) { map.interleave = 1; }, [](Map& map) { map.swizzle = 5; }});
}

}  // namespace
