// attention_bench.cpp's prefill in e4m3 and with block scales, and its decode from an e4m3 cache.

#include <cuda_fp4.h>

#include <algorithm>

#include <fmha/fp8.hpp>

#include "device_problem.hpp"
#include "gpu_timing.hpp"
#include "quantized_problem.hpp"
#include "reference.hpp"
#include "support/device_buffer.hpp"

namespace fmha::host {
namespace {

// The codes are made on the host, since the model wants one launch for each case.
Input upload_codes(Tensor& tensor, Type type, DeviceProblem& owner) {
  std::vector<std::uint8_t> codes(tensor.values.size() * bits_of(type) / 8);
  for (std::size_t i = 0; i < tensor.values.size(); ++i) {
    float& value = tensor.values[i];
    if (type == Type::e2m1) {
      const __nv_fp4_e2m1 code(value);
      codes[i / 2] |= code.__x << i % 2 * 4;
      value = static_cast<float>(code);
    } else {
      codes[i] = to_bits(value, type);
      value = from_bits(codes[i], type);
    }
  }
  return {.data = owner.upload(codes.data(), codes.size()),
          .type = type,
          .shape = tensor.shape,
          .strides = bshd_strides(tensor.shape)};
}

// The time does not depend on the scales, so each is 1.
const void* upload_block_scales(const Shape& shape, fp8::Blocks blocks, DeviceProblem& owner) {
  constexpr int kOneInUe8m0 = 127;
  const std::vector<std::uint8_t> ones(
      fp8::block_scale_bytes(shape, blocks),
      blocks == fp8::Blocks::mxfp8 ? kOneInUe8m0 : to_bits(1, Type::e4m3));
  return owner.upload(ones.data(), ones.size());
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

void check_and_time(benchmark::State& state, std::string_view format_name, const Shape& queries,
                    const Shape& keys, Mask mask) {
  const Format& format = *std::ranges::find(kFormats, format_name, &Format::name);
  const bool has_blocks = format.blocks != fp8::Blocks::none;
  if (!bench::require_gpu(state, has_blocks ? 10 : 9, 10)) return;
  Problem problem{.q = random_tensor(queries, Type::bf16, 1),
                  .k = random_tensor(keys, Type::bf16, 2),
                  .v = random_tensor(keys, Type::bf16, 3),
                  .options = {.mask = mask}};
  problem.q_codes = format.q;
  DeviceProblem on_device(problem, Type::bf16);
  Arguments arguments = on_device.arguments();
  if (format.q != Type::bf16) arguments.q = upload_codes(problem.q, format.q, on_device);
  arguments.k = upload_codes(problem.k, format.k, on_device);
  arguments.v = upload_codes(problem.v, format.v, on_device);
  fp8::Descales descales{.blocks = format.blocks};
  if (has_blocks) {
    descales.q_blocks = upload_block_scales(queries, format.blocks, on_device);
    descales.k_blocks = upload_block_scales(keys, format.blocks, on_device);
  }
  const std::size_t bytes = fp8::workspace_bytes(arguments, descales);
  const support::DeviceBuffer<std::uint8_t> workspace(bytes + 1);
  arguments.workspace = {.data = workspace.data(), .bytes = bytes};

  const bool decodes = queries.seq == 1;
  const std::int64_t flop = (mask == Mask::causal ? 2 : 4) * element_count(queries) * keys.seq;
  bench::check_and_time(
      state, decodes ? "bytes" : "FLOP",
      static_cast<double>(decodes ? 2 * element_count(keys) : flop),
      [&] { check(fp8::forward(arguments, descales)); },
      [&] { return last_query_is_right(std::move(problem), on_device.results().out); });
}

void prefill_in(std::string_view format, benchmark::State& state) {
  const std::int64_t dim = state.range(0);
  const std::int64_t seq = state.range(1);
  const Shape shape =
      bench::wants_small_problem()
          ? Shape{.seq = seq / 128, .dim = dim}
          : Shape{.batch = 16384 / seq, .seq = seq, .heads = 2048 / dim, .dim = dim};
  check_and_time(state, format, shape, shape, state.range(2) != 0 ? Mask::causal : Mask::none);
}

void e4m3_prefill(benchmark::State& state) { prefill_in("e4m3", state); }
void mxfp8_prefill(benchmark::State& state) { prefill_in("mxfp8", state); }
void nvfp4_prefill(benchmark::State& state) { prefill_in("nvfp4", state); }

void e4m3_decode(benchmark::State& state) {
  Shape keys{.batch = state.range(0), .seq = state.range(1), .heads = 8, .dim = 128};
  if (bench::wants_small_problem()) keys = {.seq = keys.seq / 128, .dim = keys.dim};
  check_and_time(state, "e4m3-cache",
                 {.batch = keys.batch, .seq = 1, .heads = 4 * keys.heads, .dim = keys.dim}, keys,
                 Mask::none);
}

template <int kDim>
void prefill_shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"dim", "seq", "causal"})->ArgsProduct({{kDim}, {4096, 16384}, {0, 1}});
  bench::sampled_on_gpu(benchmark);
}

BENCHMARK(e4m3_prefill)->Apply(prefill_shapes<128>)->Apply(prefill_shapes<256>);
BENCHMARK(mxfp8_prefill)->Apply(prefill_shapes<128>);
BENCHMARK(nvfp4_prefill)->Apply(prefill_shapes<128>);
BENCHMARK(e4m3_decode)
    ->ArgNames({"batch", "keys"})
    ->Args({1, 131072})
    ->Args({256, 1024})
    ->Apply(bench::sampled_on_gpu);

}  // namespace
}  // namespace fmha::host
