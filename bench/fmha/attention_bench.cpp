// Prefill in bf16, with 16,384 tokens a batch and heads x dim = 2048.

#include <map>

#include "device_problem.hpp"
#include "gpu_timing.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

constexpr std::int64_t kTokens = 16384;
constexpr std::int64_t kWidth = 2048;

// Every case has equally many values, so they are drawn once.
Problem make_problem(const Shape& shape, Mask mask) {
  static std::map<std::pair<std::int64_t, unsigned>, Tensor> drawn;
  const auto random = [&](unsigned seed) {
    Tensor& tensor = drawn[{element_count(shape), seed}];
    if (tensor.values.empty()) tensor = random_tensor(shape, Type::bf16, seed);
    return Tensor{.shape = shape, .values = tensor.values};
  };
  return {.q = random(1), .k = random(2), .v = random(3), .options = {.mask = mask}};
}

// fp64 is too slow for the whole result. The last queries of the last sequence see the most keys.
bool last_rows_are_right(const Problem& problem, const Results<float>& results) {
  constexpr std::int64_t kRows = 2;
  const Shape& shape = problem.q.shape;
  const auto last_tokens = [&](const std::vector<float>& values, std::int64_t count) {
    return Tensor{.shape = {.seq = count, .heads = shape.heads, .dim = shape.dim},
                  .values = {values.end() - count * shape.heads * shape.dim, values.end()}};
  };
  Results<float> tail{.out = last_tokens(results.out, kRows).values, .lse = {}};
  for (std::int64_t head = 0; head < shape.heads; ++head) {
    const auto end = results.lse.end() - (shape.heads - 1 - head) * shape.seq;
    tail.lse.insert(tail.lse.end(), end - kRows, end);
  }
  const Problem part{.q = last_tokens(problem.q.values, kRows),
                     .k = last_tokens(problem.k.values, shape.seq),
                     .v = last_tokens(problem.v.values, shape.seq),
                     .options = problem.options};
  return measure_errors(part, tail).within(error_limits(part.type));
}

void prefill(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const std::int64_t dim = state.range(0);
  const std::int64_t seq = state.range(1);
  const bool causal = state.range(2) != 0;
  const Shape shape =
      describe_device().is_simulated
          ? Shape{.seq = seq / 64, .dim = dim}
          : Shape{.batch = kTokens / seq, .seq = seq, .heads = kWidth / dim, .dim = dim};
  const Problem problem = make_problem(shape, causal ? Mask::causal : Mask::none);
  const DeviceProblem on_device(problem, problem.type);
  const auto launch = [&] { check(forward(on_device.arguments())); };
  launch();
  const double flop = (causal ? 2.0 : 4.0) * static_cast<double>(element_count(shape) * shape.seq);
  last_rows_are_right(problem, on_device.results())
      ? bench::time_on_gpu(state, "FLOP", flop, launch)
      : state.SkipWithError("WRONG result");
}

BENCHMARK(prefill)
    ->ArgNames({"dim", "seq", "causal"})
    ->ArgsProduct({{64, 128, 256}, {1024, 4096, 16384}, {0, 1}})
    ->Apply(bench::sampled_on_gpu);

}  // namespace
}  // namespace fmha::host
