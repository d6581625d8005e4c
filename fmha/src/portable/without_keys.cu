// Attention over no keys at all, for which no tensor map can be made.

#include "epilogue/output.cuh"
#include "problem/call.hpp"
#include "problem/launch.cuh"
#include "schedule/planner.cuh"

namespace fmha::detail {
namespace {

constexpr int kThreads = 256;

TCGEN05_HOST_DEVICE std::int64_t rows_of(const Problem& problem) {
  return std::int64_t{problem.batch} * problem.heads * problem.queries;
}

struct Parameters {
  Problem problem;
  Batch batch;
};

__global__ void write_empty_rows(const __grid_constant__ Parameters in) {
  const Problem& problem = in.problem;
  follow_previous_kernel();
  // Only for the faults that it finds.
  __shared__ Planner<kThreads> planner;
  if (blockIdx.x == 0 && in.batch.planned != nullptr) planner.plan(in.batch, problem);

  const std::int64_t step = std::int64_t{gridDim.x} * kThreads;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < rows_of(problem);
       i += step) {
    const auto batch = static_cast<int>(i / problem.queries / problem.heads);
    const Query query{.token = static_cast<int>(i % problem.queries),
                      .head = static_cast<int>(i / problem.queries % problem.heads),
                      .exists = true};
    for (int column = 0; column < problem.value_dim; column += 4) {
      problem.out_is_fp32
          ? output_row<float>(problem, batch, query, 0).store(column, uint4{})
          : output_row<std::uint16_t>(problem, batch, query, 0).store(column, uint2{});
    }
    store_lse(problem, batch, query,
              problem.sinks != nullptr ? problem.sinks[query.head] : -INFINITY);
  }
}

}  // namespace

Status forward_without_keys(const Call& call) {
  const auto ctas =
      least<std::int64_t>((rows_of(call.problem) + kThreads - 1) / kThreads, call.device.sms);
  return launch(write_empty_rows, {.ctas = static_cast<int>(ctas), .threads = kThreads},
                Parameters{.problem = call.problem, .batch = call.batch}, call.stream);
}

}  // namespace fmha::detail
