// The algebra gives the same at compile time, on the host, and on the device with run-time values.

#include <gtest/gtest.h>

#include <layout/layout.hpp>

#include "support/device_buffer.hpp"

namespace layout {
namespace {

__host__ __device__ constexpr Layout divided(const Layout& a, const Layout& b) {
  return logical_divide(a, b);
}

constexpr Layout kMatrix = nest(strided(4, 2), strided(2, 1), strided(3, 8));
constexpr Layout kTile = strided(4, 2);
constexpr Layout kAtCompileTime = divided(kMatrix, kTile);

__global__ void work_out(const Layout* operands, Layout* result, std::uint32_t* offsets) {
  if (threadIdx.x == 0) *result = divided(operands[0], operands[1]);
  offsets[threadIdx.x] = offset<kAtCompileTime>(threadIdx.x);
}

TEST(DeviceAlgebra, AgreesWithTheHostAndTheCompiler) {
  const support::DeviceBuffer<Layout> operands(std::vector{kMatrix, kTile});
  const support::DeviceBuffer<Layout> result(1);
  const support::DeviceBuffer<std::uint32_t> offsets(24);
  work_out<<<1, 24>>>(operands.data(), result.data(), offsets.data());
  const Layout on_host = parse("logical_divide((4,2,3):(2,1,8), 4:2)");
  EXPECT_EQ(to_string(on_host), "((2,2),(2,3)):((4,1),(2,8))");
  EXPECT_EQ(to_string(result.download()[0]), to_string(on_host));
  const auto values = offsets.download();
  for (int i = 0; i < 24; ++i) EXPECT_EQ(values[i], on_host(i));
}

}  // namespace
}  // namespace layout
