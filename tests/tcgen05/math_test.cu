#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include <tcgen05/math.cuh>

#include "support/device_buffer.hpp"

namespace tcgen05 {
namespace {

using testing::NanSensitiveFloatEq;

struct Results {
  float ex2, lg2, rcp, tanh;
  float max_nan, min_nan, max3, min3, max3_nan, min3_nan;
  float2 sum, product, fused;
};

__global__ void compute(const float3* inputs, Results* results) {
  const auto [x, y, z] = inputs[threadIdx.x];
  results[threadIdx.x] = {.ex2 = ex2_approx(x),
                          .lg2 = lg2_approx(fabsf(x)),
                          .rcp = rcp_approx(x),
                          .tanh = tanh_approx(x),
                          .max_nan = max_nan(x, y),
                          .min_nan = min_nan(x, y),
                          .max3 = max3(x, y, z),
                          .min3 = min3(x, y, z),
                          .max3_nan = max3_nan(x, y, z),
                          .min3_nan = min3_nan(x, y, z),
                          .sum = add_f32x2({x, y}, {y, z}),
                          .product = mul_f32x2({x, y}, {y, z}),
                          .fused = fma_f32x2({x, y}, {y, z}, {z, x})};
}

std::vector<Results> results_of(const std::vector<float3>& inputs) {
  const support::DeviceBuffer<float3> stored(inputs);
  const support::DeviceBuffer<Results> results(inputs.size());
  compute<<<1, inputs.size()>>>(stored.data(), results.data());
  return results.download();
}

std::vector<float3> random_inputs(unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> value(-8, 8);
  std::vector<float3> inputs(512);
  for (float3& input : inputs) input = {value(random), value(random), value(random)};
  return inputs;
}

TEST(Math, ApproximationsKeepTheirBounds) {
  const auto inputs = random_inputs(1);
  const auto results = results_of(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double x = inputs[i].x;
    const double logarithm = std::log2(std::abs(x));
    EXPECT_NEAR(results[i].ex2, std::exp2(x), std::exp2(x) * 0x1p-22);
    EXPECT_NEAR(results[i].lg2, logarithm, std::max(1.0, std::abs(logarithm)) * 0x1p-22);
    EXPECT_NEAR(results[i].rcp, 1 / x, std::abs(1 / x) * 0x1p-23);
    EXPECT_NEAR(results[i].tanh, std::tanh(x), std::abs(std::tanh(x)) * 0x1p-11);
  }
}

TEST(Math, PairsAreRoundedAsSingleValuesAre) {
  const auto inputs = random_inputs(2);
  const auto results = results_of(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto [x, y, z] = inputs[i];
    const Results& got = results[i];
    EXPECT_THAT(
        (std::vector{got.sum.x, got.sum.y, got.product.x, got.product.y, got.fused.x, got.fused.y}),
        testing::ElementsAre(x + y, y + z, x * y, y * z, std::fma(x, y, z), std::fma(y, z, x)));
  }
}

TEST(Math, OnlyTheNanFormsLetANanWin) {
  auto inputs = random_inputs(3);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if ((i & 1) != 0) inputs[i].x = NAN;
    if ((i & 2) != 0) inputs[i].y = NAN;
    if ((i & 4) != 0) inputs[i].z = NAN;
  }
  const auto results = results_of(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto [x, y, z] = inputs[i];
    const float largest = std::fmax(std::fmax(x, y), z);
    const float smallest = std::fmin(std::fmin(x, y), z);
    EXPECT_THAT(results[i].max3, NanSensitiveFloatEq(largest));
    EXPECT_THAT(results[i].min3, NanSensitiveFloatEq(smallest));
    EXPECT_THAT(results[i].max3_nan, NanSensitiveFloatEq(i % 8 == 0 ? largest : NAN));
    EXPECT_THAT(results[i].min3_nan, NanSensitiveFloatEq(i % 8 == 0 ? smallest : NAN));
    EXPECT_THAT(results[i].max_nan, NanSensitiveFloatEq(i % 4 == 0 ? std::max(x, y) : NAN));
    EXPECT_THAT(results[i].min_nan, NanSensitiveFloatEq(i % 4 == 0 ? std::min(x, y) : NAN));
  }
}

}  // namespace
}  // namespace tcgen05
