// attention_bench.cpp's prefill in e4m3, and its decode from an e4m3 cache.

#include <fmha/fp8.hpp>

#include "device_problem.hpp"
#include "gpu_timing.hpp"
#include "reference.hpp"
#include "support/device_buffer.hpp"

namespace fmha::host {
namespace {

// The codes are made on the host, since the model wants one launch for each case.
Input upload_codes(Tensor& tensor, DeviceProblem& owner) {
  std::vector<std::uint8_t> codes(tensor.values.size());
  for (std::size_t i = 0; i < codes.size(); ++i) {
    codes[i] = to_bits(tensor.values[i], Type::e4m3);
    tensor.values[i] = from_bits(codes[i], Type::e4m3);
  }
  return {.data = owner.upload(codes.data(), codes.size()),
          .type = Type::e4m3,
          .shape = tensor.shape,
          .strides = bshd_strides(tensor.shape)};
}

// fp64 is too slow for the whole result. This query sees all of the last sequence's keys.
bool last_query_is_right(Problem problem, std::vector<float> out) {
  problem.q.shape.seq = 1;
  for (Tensor* tensor : {&problem.q, &problem.k, &problem.v}) {
    tensor->shape.batch = 1;
    tensor->values.erase(tensor->values.begin(),
                         tensor->values.end() - element_count(tensor->shape));
  }
  out.erase(out.begin(), out.end() - element_count(problem.q.shape));
  return measure_errors(problem, {.out = out, .lse = {}}).within(error_limits(problem));
}

void check_and_time(benchmark::State& state, const Shape& queries, Type q_type, const Shape& keys,
                    Mask mask) {
  if (!bench::require_gpu(state, 9, 10)) return;
  Problem problem{.q = random_tensor(queries, Type::bf16, 1),
                  .k = random_tensor(keys, Type::bf16, 2),
                  .v = random_tensor(keys, Type::bf16, 3),
                  .options = {.mask = mask}};
  problem.q_codes = q_type;
  DeviceProblem on_device(problem, Type::bf16);
  Arguments arguments = on_device.arguments();
  if (q_type == Type::e4m3) arguments.q = upload_codes(problem.q, on_device);
  arguments.k = upload_codes(problem.k, on_device);
  arguments.v = upload_codes(problem.v, on_device);
  const std::size_t bytes = fp8::workspace_bytes(arguments, {});
  const support::DeviceBuffer<std::uint8_t> workspace(bytes + 1);
  arguments.workspace = {.data = workspace.data(), .bytes = bytes};

  const bool decodes = queries.seq == 1;
  const std::int64_t flop = (mask == Mask::causal ? 2 : 4) * element_count(queries) * keys.seq;
  bench::check_and_time(
      state, decodes ? "bytes" : "FLOP",
      static_cast<double>(decodes ? 2 * element_count(keys) : flop),
      [&] { check(fp8::forward(arguments, {})); },
      [&] { return last_query_is_right(std::move(problem), on_device.results().out); });
}

void e4m3_prefill(benchmark::State& state) {
  const std::int64_t dim = state.range(0);
  const std::int64_t seq = state.range(1);
  const Shape shape =
      bench::wants_small_problem()
          ? Shape{.seq = seq / 128, .dim = dim}
          : Shape{.batch = 16384 / seq, .seq = seq, .heads = 2048 / dim, .dim = dim};
  check_and_time(state, shape, Type::e4m3, shape, state.range(2) != 0 ? Mask::causal : Mask::none);
}

void e4m3_decode(benchmark::State& state) {
  Shape keys{.batch = state.range(0), .seq = state.range(1), .heads = 8, .dim = 128};
  if (bench::wants_small_problem()) keys = {.seq = keys.seq / 128, .dim = keys.dim};
  check_and_time(state, {.batch = keys.batch, .seq = 1, .heads = 4 * keys.heads, .dim = keys.dim},
                 Type::bf16, keys, Mask::none);
}

BENCHMARK(e4m3_prefill)
    ->ArgNames({"dim", "seq", "causal"})
    ->ArgsProduct({{128, 256}, {4096, 16384}, {0, 1}})
    ->Apply(bench::sampled_on_gpu);
BENCHMARK(e4m3_decode)
    ->ArgNames({"batch", "keys"})
    ->Args({1, 131072})
    ->Args({256, 1024})
    ->Apply(bench::sampled_on_gpu);

}  // namespace
}  // namespace fmha::host
