// The example's grouped FP8 GEMM, on a layer of 32 experts with tokens routed at random.

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "gpu_timing.hpp"
#include "moe.hpp"

namespace {

using support::DeviceBuffer;
using Fp8 = __nv_fp8_e4m3;

template <class T>
std::vector<T> random_values(std::size_t count, std::minstd_rand& engine) {
  std::uniform_real_distribution<float> uniform(-2, 2);
  std::vector<T> values(count);
  for (T& value : values) value = T(uniform(engine));
  return values;
}

void grouped(benchmark::State& state) {
  if (!bench::require_gpu(state, 10, 10)) return;
  moe::Problem in{
      .tokens = static_cast<int>(state.range()), .top_k = 8, .experts = 32, .n = 1536, .k = 4096};
  if (bench::wants_small_problem())
    in = {.tokens = 200, .top_k = 2, .experts = 3, .n = 264, .k = 400};
  const std::size_t rows = std::size_t{1} * in.tokens * in.top_k;
  const std::size_t n = in.n;
  const std::size_t k = in.k;

  std::minstd_rand engine;
  const auto x = random_values<Fp8>(in.tokens * k, engine);
  const auto w = random_values<Fp8>(in.experts * n * k, engine);
  const auto x_scales = random_values<float>(in.tokens, engine);
  const auto w_scales = random_values<float>(in.experts * n, engine);
  std::vector<int> routing(rows);
  std::vector<int> offsets(in.experts + 1);
  for (int& expert : routing)
    expert = static_cast<int>(engine() % in.experts), ++offsets[expert + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int> choices(rows);
  std::iota(choices.begin(), choices.end(), 0);
  std::ranges::stable_sort(choices, {}, [&](int choice) { return routing[choice]; });

  const DeviceBuffer device_x(x), device_w(w);
  const DeviceBuffer device_x_scales(x_scales), device_w_scales(w_scales);
  const DeviceBuffer device_choices(choices), device_offsets(offsets);
  const DeviceBuffer<__nv_bfloat16> device_y(rows * n);
  in.x = device_x.data(), in.x_scales = device_x_scales.data();
  in.w = device_w.data(), in.w_scales = device_w_scales.data();
  in.choices = device_choices.data(), in.offsets = device_offsets.data(), in.y = device_y.data();
  const auto launch = [&] {
    if (const char* error = grouped_gemm(&in, nullptr)) throw std::runtime_error(error);
  };

  const auto is_right = [&] {
    const auto y = device_y.download();
    for (std::size_t at = 0; at < y.size(); at += (y.size() * k >> 24) | 1) {
      const std::size_t token = at / n / in.top_k;
      const std::size_t row = routing[at / n] * n + at % n;
      const double scale = double{x_scales[token]} * w_scales[row];
      double sum = 0;
      double magnitude = 0;
      for (std::size_t i = 0; i < k; ++i) {
        const double term = scale * float{x[token * k + i]} * float{w[row * k + i]};
        sum += term, magnitude += std::abs(term);
      }
      // y is rounded to 8 bits, and each 32 of K may cut off the last bit of an fp32 sum.
      if (!(std::abs(float{y[at]} - sum) <=
            std::abs(sum) * 0x1p-8 + magnitude * 0x1p-23 * (in.k / 32.0 + 4)))
        return false;
    }
    return true;
  };
  bench::check_and_time(state, "FLOP", 2.0 * static_cast<double>(rows * n * k), launch, is_right);
}

BENCHMARK(grouped)->Name("gemm/e4m3/moe")->Arg(256)->Arg(8192)->Apply(bench::sampled_on_gpu);

}  // namespace
