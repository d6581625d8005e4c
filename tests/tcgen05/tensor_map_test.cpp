#include <cuda.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include <tcgen05/tensor_map.hpp>

namespace tcgen05 {
namespace {

TEST(TensorMap, NamesTheBrokenRule) {
  alignas(16) static constexpr char kData[32] = {};
  const auto message_after = [](const std::function<void(TensorMapSpec&)>& change) {
    TensorMapSpec spec{.data = kData,
                       .rank = 2,
                       .axes = {{.extent = 100, .box = 64}, {.extent = 7, .stride = 104, .box = 8}},
                       .swizzle = Swizzle::bytes128};
    change(spec);
    return validate(spec).message();
  };
  using Spec = TensorMapSpec;
  EXPECT_EQ(message_after([](Spec&) {}), "");
  EXPECT_EQ(message_after([](Spec& s) { s.rank = 6; }), "rank is 6 but must be from 1 to 5");
  EXPECT_EQ(message_after([](Spec& s) { s.data = kData + 2; }),
            "data must be a device address aligned to 16 bytes");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].extent = 0; }),
            "axes[1].extent is 0 but must be from 1 to 2^32");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].box = 257; }),
            "axes[1].box is 257 but must be from 1 to 256");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[0].stride = 2; }),
            "axes[0].stride is 2 but must be 1");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[0].box = 4; }),
            "axes[0].box is 4 but must span a multiple of 16 bytes");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].stride = 100; }),
            "axes[1].stride is 100 but must span a multiple of 16 bytes below 2^40");
  EXPECT_EQ(message_after([](Spec& s) { s.swizzle = Swizzle::bytes64; }),
            "axes[0].box is 64 but must not be wider than the swizzle");
  EXPECT_EQ(message_after([](Spec& s) { s.rank = 3, s.axes[2] = {.stride = 8, .box = 228}; }), "");
  EXPECT_EQ(message_after([](Spec& s) { s.rank = 3, s.axes[2] = {.stride = 8, .box = 229}; }),
            "the box's size is 234496 but must be at most 233472 bytes (228 KiB)");
}

TEST(TensorMap, NamesTheBrokenRuleOfNarrowTypes) {
  alignas(32) static constexpr char kData[32] = {};
  const auto message_after = [](const std::function<void(TensorMapSpec&)>& change) {
    TensorMapSpec spec{
        .data = kData,
        .type = Type::e3m2,
        .rank = 2,
        .axes = {{.extent = 256, .box = 128}, {.extent = 7, .stride = 256, .box = 8}}};
    change(spec);
    return validate(spec).message();
  };
  using Spec = TensorMapSpec;
  EXPECT_EQ(message_after([](Spec&) {}), "");
  EXPECT_EQ(message_after([](Spec& s) { s.padded = false; }), "a 6-bit type must be padded");
  EXPECT_EQ(message_after([](Spec& s) { s.type = Type::u8; }),
            "only types of 4 or 6 bits can be padded");
  EXPECT_EQ(message_after([](Spec& s) { s.data = kData + 16; }),
            "data must be aligned to 32 bytes for a padded type");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[0].extent = 192; }),
            "axes[0].extent is 192 but must be a multiple of 128 if padded");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[0].box = 64; }),
            "axes[0].box is 64 but must be 128 if padded");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].stride = 320; }),
            "axes[1].stride is 320 but must span a multiple of 32 bytes if padded");
  EXPECT_EQ(message_after([](Spec& s) { s.swizzle = Swizzle::bytes64; }),
            "a padded type needs no swizzle or one of 128 bytes");
  EXPECT_EQ(
      message_after([](Spec& s) { s.type = Type::e2m1, s.padded = false, s.axes[0].extent = 33; }),
      "axes[0].extent is 33 but must be even for a 4-bit type");
}

int driver_version = 0;

CUresult encode_as_ones(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                        const cuuint64_t*, const cuuint32_t*, const cuuint32_t*,
                        CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                        CUtensorMapFloatOOBfill) {
  std::ranges::fill(map->opaque, ~0ULL);
  return CUDA_SUCCESS;
}

TEST(TensorMap, ClearsOneBitOfSmallTensorsUnderOldDrivers) {
  alignas(16) static constexpr char kData[16] = {};
  const auto cleared = [](int version, int last_row) {
    driver_version = version;
    CUtensorMap map{};
    const TensorAxis rows{.extent = 2, .stride = 64 * 1024 - 8};
    EXPECT_TRUE(
        encode({.data = kData, .rank = 2, .axes = {{.extent = last_row, .box = 8}, rows}}, map)
            .ok());
    return ~map.opaque[1];
  };
  EXPECT_EQ(cleared(13010, 7), 1U << 21);
  EXPECT_EQ(cleared(13010, 8), 0U);  // It spans 128 KiB exactly.
  EXPECT_EQ(cleared(13020, 7), 0U);
}

}  // namespace
}  // namespace tcgen05

// This program's own driver, in place of the runtime's.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
cudaError_t cudaDriverGetVersion(int* version) {
  *version = tcgen05::driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* /*symbol*/, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  *function = reinterpret_cast<void*>(tcgen05::encode_as_ones);
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
