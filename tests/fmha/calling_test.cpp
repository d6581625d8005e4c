// How forward() behaves towards its caller, on a device.

#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "device_problem.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

Problem small_problem() {
  const auto random = [](unsigned seed) {
    return random_tensor({.seq = 140, .heads = 2, .dim = 64}, Type::bf16, seed);
  };
  return {.q = random(1), .k = random(2), .v = random(3)};
}

bool is_right(const Problem& problem, const DeviceProblem& on_device) {
  return measure_errors(problem, on_device.results()).within(error_limits(problem.type));
}

TEST(Calling, RefusesHostMemoryByName) {
  const Problem problem = small_problem();
  const DeviceProblem on_device(problem, problem.type);
  Arguments arguments = on_device.arguments();
  arguments.v.data = problem.v.values.data();
  EXPECT_EQ(forward(arguments).message(), "v.data is host memory but must be device memory");
}

TEST(Calling, OnlyBlackwellLetsPBePlaced) {
  Problem problem = small_problem();
  problem.options.p_storage = PStorage::smem;
  const Status status = forward(DeviceProblem(problem, problem.type).arguments());
  EXPECT_EQ(status.code(),
            describe_device().major >= 10 ? Status::Code::ok : Status::Code::unsupported);
}

TEST(Calling, TheLseIsOptional) {
  const Problem problem = small_problem();
  const DeviceProblem on_device(problem, problem.type);
  Arguments arguments = on_device.arguments();
  arguments.lse = nullptr;
  check(forward(arguments));
  const Errors errors = measure_errors(problem, on_device.results());
  EXPECT_LT(errors.worst_row, error_limits(problem.type).worst_row);
  EXPECT_EQ(errors.lse, INFINITY);
}

// Such a thread has no current context, which the driver needs to make a tensor map.
TEST(Calling, AsAThreadsFirstUseOfCuda) {
  const Problem problem = small_problem();
  const DeviceProblem on_device(problem, problem.type);
  const Arguments& arguments = on_device.arguments();
  const Part part{.out = arguments.out, .lse = arguments.lse};
  std::jthread([&] { EXPECT_EQ(forward(arguments).message(), ""); }).join();
  std::jthread([&] {
    EXPECT_EQ(merge({&part, 1}, arguments.out, arguments.lse).message(), "");
  }).join();
  EXPECT_TRUE(is_right(problem, on_device));
}

TEST(Calling, SeveralThreadsOnTheirOwnStreams) {
  const Problem problem = small_problem();
  const auto call = [&] {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    const DeviceProblem on_device(problem, problem.type);
    check(forward(on_device.arguments(), stream));
    EXPECT_TRUE(is_right(problem, on_device));
    check(cudaStreamDestroy(stream));
  };
  const std::jthread threads[] = {std::jthread(call), std::jthread(call), std::jthread(call)};
}

}  // namespace
}  // namespace fmha::host
