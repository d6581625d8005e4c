// In bf16: prefill, with 16,384 tokens a batch and heads x dim = 2048, and decode.

#include <map>

#include "device_problem.hpp"
#include "gpu_timing.hpp"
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

// fp64 is too slow for the whole result. The last queries of the last sequence see the most keys.
bool last_rows_are_right(const Problem& problem, const Results<float>& results) {
  const Shape& shape = problem.q.shape;
  const std::int64_t rows = std::min<std::int64_t>(shape.seq, 2);
  const auto last_tokens = [](const Tensor& tensor, std::int64_t count) {
    const Shape tail{.seq = count, .heads = tensor.shape.heads, .dim = tensor.shape.dim};
    return Tensor{.shape = tail,
                  .values = {tensor.values.end() - element_count(tail), tensor.values.end()}};
  };
  Results<float> tail{.out = last_tokens({.shape = shape, .values = results.out}, rows).values,
                      .lse = {}};
  for (std::int64_t head = 0; head < shape.heads; ++head) {
    const auto end = results.lse.end() - (shape.heads - 1 - head) * shape.seq;
    tail.lse.insert(tail.lse.end(), end - rows, end);
  }
  const std::int64_t keys = problem.k.shape.seq;
  const Problem part{.q = last_tokens(problem.q, rows),
                     .k = last_tokens(problem.k, keys),
                     .v = last_tokens(problem.v, keys),
                     .options = problem.options};
  return measure_errors(part, tail).within(error_limits(part.type));
}

void check_and_time(benchmark::State& state, const Problem& problem, const char* counter,
                    std::int64_t amount) {
  const DeviceProblem on_device(problem, problem.type);
  const auto launch = [&] { check(forward(on_device.arguments())); };
  bench::check_and_time(state, counter, static_cast<double>(amount), launch,
                        [&] { return last_rows_are_right(problem, on_device.results()); });
}

void prefill(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const std::int64_t dim = state.range(0);
  const std::int64_t seq = state.range(1);
  const bool causal = state.range(2) != 0;
  const Shape shape =
      bench::wants_small_problem()
          ? Shape{.seq = seq / 64, .dim = dim}
          : Shape{.batch = kTokens / seq, .seq = seq, .heads = kWidth / dim, .dim = dim};
  check_and_time(state, make_problem(shape, shape, causal ? Mask::causal : Mask::none), "FLOP",
                 (causal ? 2 : 4) * element_count(shape) * shape.seq);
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
BENCHMARK(decode)
    ->ArgNames({"batch", "keys"})
    ->Args({1, 131072})
    ->Args({8, 32768})
    ->Args({64, 8192})
    ->Args({256, 1024})
    ->Apply(bench::sampled_on_gpu);

}  // namespace
}  // namespace fmha::host
