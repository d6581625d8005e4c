// In bf16: prefill and its backward pass, with 16,384 tokens a batch and heads x dim = 2048, and
// decode.

#include <map>

#include "device_problem.hpp"
#include "gpu_timing.hpp"
#include "gradients.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

constexpr std::int64_t kTokens = 16384;
constexpr std::int64_t kWidth = 2048;

// Many cases have equally many values, so those are drawn once.
Problem make_problem(const Shape& queries, const Shape& keys, Mask mask) {
  static std::map<std::pair<std::int64_t, unsigned>, Tensor> drawn;
  const auto random = [&](const Shape& shape, unsigned seed) {
    Tensor& tensor = drawn[{element_count(shape), seed}];
    if (tensor.values.empty()) tensor = random_tensor(shape, Type::bf16, seed);
    return Tensor{.shape = shape, .values = tensor.values};
  };
  return {.q = random(queries, 1),
          .k = random(keys, 2),
          .v = random(keys, 3),
          .options = {.mask = mask}};
}

Tensor last_tokens(const Shape& shape, const std::vector<float>& values, std::int64_t count) {
  const Shape tail{.seq = count, .heads = shape.heads, .dim = shape.dim};
  return {.shape = tail, .values = {values.end() - element_count(tail), values.end()}};
}

// fp64 is too slow for the whole result. The last queries of the last sequence see the most keys.
Problem last_queries(const Problem& problem) {
  const auto last = [](const Tensor& tensor, std::int64_t most) {
    return last_tokens(tensor.shape, tensor.values, std::min(tensor.shape.seq, most));
  };
  return {.q = last(problem.q, 2),
          .k = last(problem.k, INT64_MAX),
          .v = last(problem.v, INT64_MAX),
          .options = problem.options};
}

bool last_rows_are_right(const Problem& problem, const Results<float>& results) {
  const Shape& shape = problem.q.shape;
  const Problem part = last_queries(problem);
  const std::int64_t rows = part.q.shape.seq;
  Results<float> tail{.out = last_tokens(shape, results.out, rows).values, .lse = {}};
  for (std::int64_t head = 0; head < shape.heads; ++head) {
    const auto end = results.lse.end() - (shape.heads - 1 - head) * shape.seq;
    tail.lse.insert(tail.lse.end(), end - rows, end);
  }
  return measure_errors(part, tail).within(error_limits(part.type));
}

void check_and_time(benchmark::State& state, const Problem& problem, const char* counter,
                    std::int64_t amount) {
  const DeviceProblem on_device(problem, problem.type);
  const auto launch = [&] { check(forward(on_device.arguments())); };
  bench::check_and_time(state, counter, static_cast<double>(amount), launch,
                        [&] { return last_rows_are_right(problem, on_device.results()); });
}

Problem prefill_problem(const benchmark::State& state) {
  const std::int64_t dim = state.range(0);
  const std::int64_t seq = state.range(1);
  const Shape shape =
      bench::wants_small_problem()
          ? Shape{.seq = seq / 64, .dim = dim}
          : Shape{.batch = kTokens / seq, .seq = seq, .heads = kWidth / dim, .dim = dim};
  return make_problem(shape, shape, state.range(2) != 0 ? Mask::causal : Mask::none);
}

std::int64_t forward_flop(const Problem& problem) {
  const Shape& shape = problem.q.shape;
  return (problem.options.mask == Mask::causal ? 2 : 4) * element_count(shape) * shape.seq;
}

void prefill(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const Problem problem = prefill_problem(state);
  check_and_time(state, problem, "FLOP", forward_flop(problem));
}

// Only dq can be checked from a few queries.
void gradients(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const Problem problem = prefill_problem(state);
  const Shape& shape = problem.q.shape;
  const Tensor dout = random_tensor(shape, problem.type, 4);
  DeviceProblem on_device(problem, problem.type);
  check(forward(on_device.arguments()));
  const DeviceGradients pass(on_device, dout, problem.type);
  const auto last_dq_is_right = [&] {
    const Problem part = last_queries(problem);
    const std::int64_t rows = part.q.shape.seq;
    const std::vector<float> unchecked(part.k.values.size());
    const GradientError error = measure_gradients(
        part, last_tokens(shape, dout.values, rows),
        {last_tokens(shape, pass.results()[0], rows).values, unchecked, unchecked})[0];
    return error.relative < error.limit;
  };
  bench::check_and_time(
      state, "FLOP", 2.5 * static_cast<double>(forward_flop(problem)),
      [&] { check(pass.backward()); }, last_dq_is_right);
}

// Counts the bytes of K and V.
void decode(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const Shape keys =
      bench::wants_small_problem()
          ? Shape{.seq = state.range(1) / 64, .dim = 128}
          : Shape{.batch = state.range(0), .seq = state.range(1), .heads = 8, .dim = 128};
  const Shape queries{.batch = keys.batch, .seq = 1, .heads = 4 * keys.heads, .dim = keys.dim};
  check_and_time(state, make_problem(queries, keys, Mask::none), "bytes", 4 * element_count(keys));
}

BENCHMARK(prefill)
    ->ArgNames({"dim", "seq", "causal"})
    ->ArgsProduct({{64, 128, 256, 512}, {1024, 4096, 16384}, {0, 1}})
    ->Apply(bench::sampled_on_gpu);
BENCHMARK(gradients)
    ->ArgNames({"dim", "seq", "causal"})
    ->ArgsProduct({{64, 128, 256}, {4096, 16384}, {0, 1}})
    ->Apply(bench::sampled_on_gpu);
BENCHMARK(decode)
    ->ArgNames({"batch", "keys"})
    ->Args({1, 131072})
    ->Args({8, 32768})
    ->Args({64, 8192})
    ->Args({256, 1024})
    ->Apply(bench::sampled_on_gpu);

}  // namespace
}  // namespace fmha::host
