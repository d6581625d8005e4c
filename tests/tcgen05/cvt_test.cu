// The oracle is the toolkit's host code for each type.

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <cmath>

#include <tcgen05/cvt.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

using support::DeviceBuffer;

// Every value with four bits of fraction from 2^-20 to 2^20, so with all ties, paired at a
// distance.
std::vector<float2> pairs() {
  constexpr int kCount = 40 * 16;
  const auto value = [](int i) {
    return std::ldexp(1 + static_cast<float>(i % 16) / 16, i / 16 - 20);
  };
  std::vector<float2> all{{0, INFINITY}};
  for (int i = 0; i < kCount; ++i) all.push_back({value(i), -value(i * 7 % kCount)});
  return all;
}

template <Type kType>
__global__ void round_trip([[maybe_unused]] const float2* in, [[maybe_unused]] uint2* out) {
  if constexpr (bits_of(kType) == 8 || kTargetHas<Feature::narrow_floats>) {
    const std::uint16_t pair = cvt_x2<kType>(in[threadIdx.x].x, in[threadIdx.x].y);
    out[threadIdx.x] = {pair, cvt_f16x2<kType>(pair)};
  }
}

template <Type kType, class Pair>
void expect_round_trip() {
  const auto inputs = pairs();
  const DeviceBuffer<float2> in(inputs);
  const DeviceBuffer<uint2> out(inputs.size());
  round_trip<kType><<<1, inputs.size()>>>(in.data(), out.data());
  const auto results = out.download();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Pair expected(inputs[i]);
    const __half2_raw widened = static_cast<__half2>(expected);
    ASSERT_EQ(results[i].x, expected.__x) << name_of(kType) << " of pair " << i;
    ASSERT_EQ(results[i].y, widened.x | std::uint32_t{widened.y} << 16) << name_of(kType);
  }
}

TEST(Cvt, RoundsToEightBitsAndBack) {
  expect_round_trip<Type::e4m3, __nv_fp8x2_e4m3>();
  expect_round_trip<Type::e5m2, __nv_fp8x2_e5m2>();
}

TEST(Cvt, RoundsToSixAndFourBitsAndBack) {
  if (support::sm_version() < 100) GTEST_SKIP() << "these types need Blackwell";
  expect_round_trip<Type::e2m3, __nv_fp6x2_e2m3>();
  expect_round_trip<Type::e3m2, __nv_fp6x2_e3m2>();
  expect_round_trip<Type::e2m1, __nv_fp4x2_e2m1>();
}

__global__ void round_scales([[maybe_unused]] const float2* in, [[maybe_unused]] uint2* out) {
  if constexpr (kTargetHas<Feature::narrow_floats>) {
    const std::uint16_t pair = cvt_ue8m0x2(in[threadIdx.x].x, -in[threadIdx.x].y);
    out[threadIdx.x] = {pair, cvt_bf16x2_from_ue8m0(pair)};
  }
}

TEST(Cvt, RoundsScalesUp) {
  if (support::sm_version() < 100) GTEST_SKIP() << "ue8m0 needs Blackwell";
  auto inputs = pairs();
  inputs.erase(inputs.begin());
  const DeviceBuffer<float2> in(inputs);
  const DeviceBuffer<uint2> out(inputs.size());
  round_scales<<<1, inputs.size()>>>(in.data(), out.data());
  const auto results = out.download();
  const auto code = [](double scale) {
    return static_cast<unsigned>(127 + std::ceil(std::log2(scale)));
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const unsigned first = code(inputs[i].x), second = code(-inputs[i].y);
    ASSERT_EQ(results[i].x, first | second << 8) << i;
    ASSERT_EQ(results[i].y, first << 7 | second << 23) << i;
  }
}

}  // namespace
}  // namespace tcgen05
