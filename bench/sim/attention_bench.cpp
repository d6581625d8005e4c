// Simulated attention on all cores, beside OpenBLAS on the same two products.

#include <benchmark/benchmark.h>
#include <cblas.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <thread>

#include "support/scratch.hpp"

namespace {

constexpr int kTokens = 1024;
constexpr int kDim = 128;
constexpr int kRuns = 4;

// A head has work for four cores.
int heads() { return static_cast<int>(std::thread::hardware_concurrency() + 3) / 4; }

double blas_seconds() {
  std::vector<float> inputs(std::size_t{3} * kTokens * kDim);
  std::vector<float> scores(std::size_t{kTokens} * kTokens);
  std::vector<float> out(std::size_t{kTokens} * kDim);
  std::ranges::generate(inputs, [random = std::mt19937(kDim)]() mutable {
    return std::normal_distribution<float>()(random);
  });
  const float* q = inputs.data();
  const float* k = q + out.size();
  const float* v = k + out.size();
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int run = 0; run < 10 * kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, kTokens, kTokens, kDim, 1, q, kDim, k,
                kDim, 0, scores.data(), kTokens);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, kTokens, kDim, kTokens, 1, scores.data(),
                kTokens, v, kDim, 0, out.data(), kDim);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() * heads();
}

double simulated_seconds(const std::string& options, std::int64_t scale) {
  const auto result = support::Scratch().run(
      SIMULATOR, options + " --strict -- '" ATTENTION_JOB "' " + std::to_string(heads() * scale) +
                     ' ' + std::to_string(kRuns));
  return result.exit_code == 0 ? std::stod(result.output) : NAN;
}

void attention(benchmark::State& state, const std::string& arch) {
  for ([[maybe_unused]] auto run : state) {
    const double unchecked = simulated_seconds("--no-checks --arch " + arch, state.range(0));
    const double checked = simulated_seconds("--arch " + arch, state.range(0));
    if (std::isnan(unchecked + checked)) return state.SkipWithError("WRONG: the job fails");
    state.SetIterationTime(unchecked);
    state.counters["times_sgemm"] =
        unchecked / blas_seconds() / static_cast<double>(state.range(0));
    state.counters["cost_of_checks"] = checked / unchecked;
    state.SetLabel(std::string("OpenBLAS for ") + openblas_get_corename());
  }
}

BENCHMARK_CAPTURE(attention, blackwell, "sm_100a")
    ->ArgName("size")
    ->Arg(1)
    ->Arg(10)
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(attention, hopper, "sm_90a")
    ->ArgName("size")
    ->Arg(1)
    ->Arg(10)
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

}  // namespace
