// Attention over no keys at all, for which no tensor map can be made.

#include <algorithm>

#include "common/cuda_status.hpp"
#include "common/output.cuh"

namespace fmha::detail {
namespace {

constexpr int kThreads = 256;

__global__ void write_empty_rows(const __grid_constant__ Problem problem, std::int64_t rows) {
  const std::int64_t step = std::int64_t{gridDim.x} * kThreads;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < rows; i += step) {
    Work work{};
    work.batch = static_cast<int>(i / problem.queries / problem.heads);
    work.head = static_cast<int>(i / problem.queries % problem.heads);
    const auto row = static_cast<int>(i % problem.queries);
    for (int column = 0; column < problem.value_dim; column += 4) {
      problem.out_is_fp32 ? OutputRow<float>(problem, work, row).store(column, uint4{})
                          : OutputRow<std::uint16_t>(problem, work, row).store(column, uint2{});
    }
    store_lse(problem, work, row, problem.sinks != nullptr ? problem.sinks[work.head] : -INFINITY);
  }
}

}  // namespace

Status forward_without_keys(const Call& call) {
  Problem problem = call.problem;
  std::int64_t rows = std::int64_t{problem.batch} * problem.heads * problem.queries;
  const auto ctas = static_cast<unsigned>(
      std::min<std::int64_t>((rows + kThreads - 1) / kThreads, call.device.sms));
  void* arguments[] = {&problem, &rows};
  return cuda_status(cudaLaunchKernel(write_empty_rows, ctas, kThreads, arguments, 0, call.stream),
                     "launch the attention kernel");
}

}  // namespace fmha::detail
