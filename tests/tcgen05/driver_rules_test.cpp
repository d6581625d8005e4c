// validate() against the driver's own verdict. The simulator's driver states the rules separately.

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <sstream>
#include <thread>

#include <tcgen05/tensor_map.hpp>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

bool driver_accepts(const TensorMapSpec& spec) {
  void* function = nullptr;
  support::check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                                  cudaEnableDefault));
  const int bytes = bits_of(spec.type) / 8;
  cuuint64_t extents[kMaxTensorRank], strides[kMaxTensorRank];
  cuuint32_t box[kMaxTensorRank], steps[kMaxTensorRank];
  for (int i = 0; i < kMaxTensorRank; ++i) {
    extents[i] = spec.axes[i].extent, strides[i] = spec.axes[i].stride * bytes;
    box[i] = spec.axes[i].box, steps[i] = 1;
  }
  const CUtensorMapDataType type = bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                                                : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  CUtensorMap map;
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
             &map, type, spec.rank, const_cast<void*>(spec.data), extents, strides + 1, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, static_cast<CUtensorMapSwizzle>(spec.swizzle),
             CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// Each number is usually an ordinary one, and otherwise lies at a limit or just beyond it.
TensorMapSpec random_spec(const char* data, std::minstd_rand& engine) {
  const auto pick = [&](std::int64_t usual, std::initializer_list<std::int64_t> edges) {
    return engine() % 6 != 0 ? usual : edges.begin()[engine() % edges.size()];
  };
  constexpr Type kWidths[] = {Type::u8, Type::bf16, Type::fp32};
  TensorMapSpec spec{.data = data + pick(0, {8, 16}),
                     .type = kWidths[engine() % 3],
                     .rank = static_cast<int>(1 + engine() % kMaxTensorRank),
                     .swizzle = static_cast<Swizzle>(engine() % 4)};
  const std::int64_t too_far = (std::int64_t{1} << 43) / bits_of(spec.type);
  for (TensorAxis& axis : spec.axes) {
    axis = {.extent = pick(100, {0, 1, std::int64_t{1} << 32, (std::int64_t{1} << 32) + 1}),
            .stride = pick(4096, {0, 4, 8, 16, too_far - 16, too_far}),
            .box = static_cast<int>(pick(2, {0, 1, 3}))};
  }
  spec.axes[0].stride = 1;
  spec.axes[0].box = static_cast<int>(pick(16 << engine() % 3, {4, 8, 24, 128, 256, 272}));
  if (spec.axes[0].box <= 16) spec.axes[1].box = static_cast<int>(pick(8, {256, 257}));
  return spec;
}

std::string in_words(const TensorMapSpec& spec) {
  std::ostringstream text;
  text << name_of(spec.type) << " at " << spec.data << ", rows of " << row_bytes(spec.swizzle);
  for (int i = 0; i < spec.rank; ++i)
    text << " {" << spec.axes[i].extent << ", " << spec.axes[i].stride << ", " << spec.axes[i].box
         << "}";
  return text.str();
}

TEST(TensorMap, IsValidExactlyIfTheDriverAcceptsIt) {
  const support::DeviceBuffer<char> tensor(64);
  std::minstd_rand engine;
  int valid = 0;
  for (int i = 0; i < 1000; ++i) {
    const TensorMapSpec spec = random_spec(tensor.data(), engine);
    const Status status = validate(spec);
    EXPECT_EQ(status.ok(), driver_accepts(spec)) << in_words(spec) << ": " << status.message();
    valid += status.ok() ? 1 : 0;
  }
  EXPECT_GT(valid, 250);
  EXPECT_LT(valid, 750);
}

// These are the two sizes on either side of an H200's limit.
TEST(TensorMap, HasTheDriversLimitOnTheSizeOfABox) {
  const support::DeviceBuffer<char> tensor(64);
  for (const auto& [rows, planes] : {std::pair{228, 64}, {139, 105}}) {
    const TensorMapSpec spec{.data = tensor.data(),
                             .type = Type::u8,
                             .rank = 3,
                             .axes = {{.extent = 4096, .box = 16},
                                      {.extent = 4096, .stride = 1 << 14, .box = rows},
                                      {.extent = 4096, .stride = 1 << 26, .box = planes}}};
    EXPECT_EQ(driver_accepts(spec), rows == 228);
    EXPECT_EQ(validate(spec).ok(), rows == 228);
  }
}

TEST(Encode, WorksInAThreadThatHasNoContext) {
  const support::DeviceBuffer<float> data(64);
  const TensorMapSpec spec{.data = data.data(), .rank = 1, .axes = {{.extent = 128, .box = 64}}};
  CUtensorMap expected{};
  ASSERT_TRUE(encode(spec, expected).ok());
  std::jthread([&] {
    void* get_current = nullptr;
    support::check(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &get_current, 12000,
                                                    cudaEnableDefault));
    const auto current = [&] {
      CUcontext context = nullptr;
      reinterpret_cast<decltype(&cuCtxGetCurrent)>(get_current)(&context);
      return context;
    };
    auto* const before = current();
    CUtensorMap map{};
    EXPECT_EQ(encode(spec, map).message(), "");
    EXPECT_EQ(std::memcmp(&map, &expected, sizeof map), 0);
    EXPECT_EQ(current(), before);
  });
}

}  // namespace
}  // namespace tcgen05
