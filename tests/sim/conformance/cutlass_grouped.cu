// CUTLASS's grouped GEMM, judged on the host.

#include <span>

#include "sim/conformance/cutlass_cases.cuh"
#include "sim/conformance/cutlass_judge.cuh"

// CUTLASS's kernel lacks a `template` keyword, which nvcc forgives. clang-tidy does not, and so is
// shown an empty kernel.
#ifdef __clang__
using GroupedKernel = conformance::Builder<conformance::Grouped>::Gemm::GemmKernel;
template <>
__global__ void cutlass::device_kernel<GroupedKernel>(const GroupedKernel::Params /*params*/) {}
#endif

namespace conformance {
namespace {

using Gemm = Builder<Grouped>::Gemm;
using Input = Grouped::A;
using Shape = Grouped::Problem::UnderlyingProblemShape;
using Strides = Gemm::GemmKernel::InternalStrideA;

struct Group {
  Group(int m, int n, int k)
      : shape(m, n, k), a(m, k, m), b(n, k, n + 1), d(static_cast<std::size_t>(m) * n) {}

  Shape shape;
  Operand<Input> a;
  Operand<Input> b;
  support::DeviceBuffer<std::uint8_t> device_a = a.upload(false);
  support::DeviceBuffer<std::uint8_t> device_b = b.upload(false);
  support::DeviceBuffer<float> d;
};

// One value of each group's, on the device.
template <class T>
support::DeviceBuffer<T> gathered(std::span<const Group> groups, const auto& value_of) {
  std::vector<T> values;
  for (const Group& group : groups) values.push_back(value_of(group));
  return support::DeviceBuffer<T>(values);
}

TEST(Cutlass, EachGroupMatchesTheHost) {
  const Group groups[] = {
      {200, 264, 520}, {72, 128, 64}, {392, 136, 712}, {128, 40, 8}, {136, 392, 264}};
  const auto shapes = gathered<Shape>(groups, [](const Group& group) { return group.shape; });
  const auto a = gathered<const Input*>(groups, [](const Group& group) {
    return reinterpret_cast<const Input*>(group.device_a.data());
  });
  const auto b = gathered<const Input*>(groups, [](const Group& group) {
    return reinterpret_cast<const Input*>(group.device_b.data());
  });
  const auto d = gathered<float*>(groups, [](const Group& group) { return group.d.data(); });
  const auto input_strides =
      gathered<Strides>(groups, [](const Group& group) { return Strides{group.a.k, {}, {}}; });
  const auto d_strides = gathered<Strides>(
      groups, [](const Group& group) { return Strides{cute::get<1>(group.shape), {}, {}}; });

  cutlass::KernelHardwareInfo device;
  device.sm_count = cutlass::KernelHardwareInfo::query_device_multiprocessor_count();
  run<Gemm>({gemm::GemmUniversalMode::kGrouped,
             {static_cast<int>(std::size(groups)), shapes.data(), nullptr},
             {a.data(), input_strides.data(), b.data(), input_strides.data()},
             {{1.0F, 0.0F}, nullptr, d_strides.data(), d.data(), d_strides.data()},
             device});
  for (const Group& group : groups) expect_product(group.d, group.a, group.b);
}

}  // namespace
}  // namespace conformance
