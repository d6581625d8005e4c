#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <string>
#include <thread>

#include "support/device_buffer.hpp"

namespace bench {

struct Gpu {
  std::string name;
  int major = 0;  // 0 if there is none.
  int sms = 0;

  [[nodiscard]] bool is_simulated() const { return name.starts_with("tcgen05-sim"); }

  static Gpu current() {
    cudaDeviceProp properties{};
    if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return {};
    return {
        .name = properties.name, .major = properties.major, .sms = properties.multiProcessorCount};
  }
};

/// Skips the benchmark, with the reason, unless the GPU's major version is in this range.
inline bool require_gpu(benchmark::State& state, int oldest, int newest) {
  const Gpu gpu = Gpu::current();
  if (gpu.major >= oldest && gpu.major <= newest) return true;
  state.SkipWithError(oldest == 10 ? "skipped: needs a data-centre Blackwell GPU"
                                   : "skipped: needs a Hopper or data-centre Blackwell GPU");
  return false;
}

/// Times `launch` with GPU events, and reports `amount` for each launch as the rate `counter`.
/// Each sample is short and follows a rest, since a card at its power limit slows down.
void time_on_gpu(benchmark::State& state, const char* counter, double amount, const auto& launch,
                 benchmark::Counter::Flags flags = benchmark::Counter::kDefaults) {
  constexpr int kLaunches = 10;
  const Gpu gpu = Gpu::current();
  if (gpu.is_simulated()) {
    state.SkipWithError("ran correctly in the simulator, which gives no rate");
    return;
  }
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  support::check(cudaEventCreate(&start));
  support::check(cudaEventCreate(&end));
  for ([[maybe_unused]] auto sample : state) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    launch();  // Keeps the GPU busy while the timed launches are enqueued.
    support::check(cudaEventRecord(start));
    for (int i = 0; i < kLaunches; ++i) launch();
    support::check(cudaEventRecord(end));
    support::check(cudaEventSynchronize(end));
    float milliseconds = 0;
    support::check(cudaEventElapsedTime(&milliseconds, start, end));
    state.SetIterationTime(milliseconds * 1e-3 / kLaunches);
  }
  support::check(cudaEventDestroy(start));
  support::check(cudaEventDestroy(end));
  state.counters[counter] = {amount, benchmark::Counter::kIsIterationInvariantRate | flags};
  state.SetLabel(gpu.name);
}

inline void sampled_on_gpu(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(4)->Unit(benchmark::kMicrosecond);
}

}  // namespace bench
