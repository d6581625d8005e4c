// Holds bank_cost() to a real card: an SM serves one pass each cycle.

#include <layout/layout.hpp>

#include "gpu_timing.hpp"

namespace {

constexpr int kThreads = 1024;
constexpr int kLoadsPerRepeat = 8;

template <int kWidth>
__device__ unsigned load(unsigned address) {
  unsigned words[4] = {};
  if constexpr (kWidth == 4) {
    asm volatile("ld.volatile.shared.b32 %0, [%1];" : "=r"(words[0]) : "r"(address));
  } else if constexpr (kWidth == 8) {
    asm volatile("ld.volatile.shared.v2.b32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address));
  } else {
    asm volatile("ld.volatile.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  }
  return words[0] ^ words[1] ^ words[2] ^ words[3];
}

template <int kWidth>
__global__ void __launch_bounds__(kThreads)
    repeat_loads(const unsigned* offsets, int repeats, long long* cycles, unsigned* sink) {
  __shared__ alignas(1024) unsigned memory[2048];
  for (auto i = threadIdx.x; i < 2048; i += kThreads) memory[i] = i;
  const auto address =
      static_cast<unsigned>(__cvta_generic_to_shared(memory)) + offsets[threadIdx.x % 32];
  __syncthreads();
  const long long start = clock64();
  unsigned sum = 0;
  for (int i = 0; i < repeats; ++i) {
#pragma unroll
    for (int j = 0; j < kLoadsPerRepeat; ++j) sum += load<kWidth>(address);
  }
  sink[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) *cycles = clock64() - start;
}

void bank_passes(benchmark::State& state, const char* access_text, int width) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const bench::Gpu gpu = bench::Gpu::current();
  const int repeats = gpu.is_simulated() ? 1 : 256;
  const layout::Layout access = layout::parse(access_text);
  std::vector<unsigned> offsets(32);
  for (int lane = 0; lane < 32; ++lane) offsets[lane] = access(lane);
  const support::DeviceBuffer<unsigned> device_offsets(offsets);
  const support::DeviceBuffer<long long> cycles(1);
  const support::DeviceBuffer<unsigned> sink(kThreads);
  const auto kernel =
      width == 4 ? repeat_loads<4> : (width == 8 ? repeat_loads<8> : repeat_loads<16>);

  double measured = 0;
  for ([[maybe_unused]] auto sample : state) {
    kernel<<<1, kThreads>>>(device_offsets.data(), repeats, cycles.data(), sink.data());
    measured =
        static_cast<double>(cycles.download()[0]) * 32 / kThreads / repeats / kLoadsPerRepeat;
  }
  const int predicted = layout::bank_cost(access, width).passes;
  state.counters["predicted"] = predicted;
  state.SetLabel(std::string(access_text) + " on " + gpu.name);
  if (gpu.is_simulated()) return;
  state.counters["cycles"] = measured;
  if (std::abs(measured - predicted) > 0.25)
    state.SkipWithError(("WRONG: " + std::to_string(measured) + " cycles").c_str());
}

BENCHMARK_CAPTURE(bank_passes, row_of_4, "32:4", 4)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, broadcast_of_4, "(8,4):(0,4)", 4)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, every_sixth_of_4, "32:24", 4)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, column_of_4, "32:128", 4)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, swizzled_column_of_4, "Sw<5,2,5> o 32:128", 4)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, row_of_8, "32:8", 8)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, column_of_8, "32:64", 8)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, row_of_16, "32:16", 16)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, column_of_16, "32:128", 16)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, half_swizzled_column_of_16, "Sw<2,4,3> o 32:128", 16)->Iterations(2);
BENCHMARK_CAPTURE(bank_passes, swizzled_column_of_16, "Sw<3,4,3> o 32:128", 16)->Iterations(2);

}  // namespace
