// The steps of the GEMM ladder beside cuBLAS, on the same square problems.

#include <algorithm>

#include "cublas_gemm.hpp"
#include "gpu_timing.hpp"
#include "operands.hpp"

namespace {

gemm::Extents square(const benchmark::State& state) {
  const auto extent = static_cast<int>(state.range());
  return {.m = extent, .n = extent, .k = extent};
}

void check_and_time(benchmark::State& state, const gemm::Operands& operands, const auto& launch) {
  const auto [m, n, k] = operands.problem().size;
  bench::check_and_time(state, "FLOP", 2.0 * m * n * k, launch,
                        [&] { return operands.verify().wrong == 0; });
}

void ladder(benchmark::State& state, const std::string& name) {
  if (!bench::require_gpu(state, 10, 10)) return;
  const gemm::Step& step = *std::ranges::find(gemm::steps(), name, &gemm::Step::name);
  const gemm::Operands operands(bench::wants_small_problem() ? step.tile : square(state),
                                step.format, step.epilogue);
  check_and_time(state, operands, [&] { step.launch(operands.problem()); });
}

void cublas(benchmark::State& state, gemm::Format format) {
  if (!bench::require_gpu(state, format == gemm::Format::nvfp4 ? 10 : 9, 10)) return;
  if (bench::Gpu::current().is_simulated())
    return state.SkipWithError("skipped: in the simulator, cuBLAS is a stand-in on the CPU");
  const gemm::Operands operands(square(state), format);
  check_and_time(state, operands, bench::cublas_gemm(operands.problem(), format));
}

void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(4096)->Arg(8192)->Apply(bench::sampled_on_gpu);
}

BENCHMARK_CAPTURE(ladder, , "tile")->Name("gemm/bf16/tile")->Apply(sizes);
BENCHMARK_CAPTURE(ladder, , "tma")->Name("gemm/bf16/tma")->Apply(sizes);
BENCHMARK_CAPTURE(ladder, , "pipeline")->Name("gemm/bf16/pipeline")->Apply(sizes);
BENCHMARK_CAPTURE(ladder, , "persistent")->Name("gemm/bf16/persistent")->Apply(sizes);
BENCHMARK_CAPTURE(ladder, , "pair")->Name("gemm/bf16/pair")->Apply(sizes);
BENCHMARK_CAPTURE(cublas, , gemm::Format::bf16)->Name("gemm/bf16/cuBLAS")->Apply(sizes);
BENCHMARK_CAPTURE(ladder, , "stream_k")->Name("gemm/bf16/stream_k_gelu")->Apply(sizes);
BENCHMARK_CAPTURE(ladder, , "nvfp4")->Name("gemm/nvfp4/pair")->Apply(sizes);
BENCHMARK_CAPTURE(cublas, , gemm::Format::nvfp4)->Name("gemm/nvfp4/cuBLAS")->Apply(sizes);

}  // namespace
