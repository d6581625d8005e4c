#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

#include "support/device_buffer.hpp"

namespace bench {

using support::Gpu;

/// Adds a rate's share of the maker's figure, for the cards that are known.
inline void report_share_of_peak(benchmark::State& state, const Gpu& gpu, std::string_view counter,
                                 double rate) {
  struct Rating {
    const char* name;
    double bf16_flop;
    double bytes;
  };
  constexpr Rating kRatings[] = {{"H100 80GB HBM3", 989e12, 3.35e12},
                                 {"NVIDIA H200", 989e12, 4.8e12},
                                 {"NVIDIA B200", 2250e12, 8e12}};
  for (const Rating& rating : kRatings) {
    if (!gpu.name.ends_with(rating.name)) continue;
    if (counter == "FLOP") state.counters["of_bf16_peak"] = rate / rating.bf16_flop;
    if (counter == "bytes") state.counters["of_memory_peak"] = rate / rating.bytes;
  }
}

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
  double seconds = 0;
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
    seconds += milliseconds * 1e-3 / kLaunches;
  }
  support::check(cudaEventDestroy(start));
  support::check(cudaEventDestroy(end));
  state.counters[counter] = {amount, benchmark::Counter::kIsIterationInvariantRate | flags};
  report_share_of_peak(state, gpu, counter,
                       amount * static_cast<double>(state.iterations()) / seconds);
  state.SetLabel(gpu.name);
}

/// Whether modelled.py runs this program. The simulator then runs only a sample of each launch.
inline bool is_modelled() { return std::getenv("TCGEN05_BENCH_MODELLED") != nullptr; }

/// Whether a case should shrink its problem, since the simulator has to run all of it.
inline bool wants_small_problem() { return Gpu::current().is_simulated() && !is_modelled(); }

/// Launches once, asks `is_right`, and then calls time_on_gpu(). A sampled launch has no result to
/// check and no time, so that case hands its amount to modelled.py instead.
void check_and_time(benchmark::State& state, const char* counter, double amount, const auto& launch,
                    const auto& is_right) {
  launch();
  if (is_modelled()) return state.SkipWithError((std::to_string(amount) + ' ' + counter).c_str());
  is_right() ? time_on_gpu(state, counter, amount, launch) : state.SkipWithError("WRONG result");
}

inline void sampled_on_gpu(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(4)->Unit(benchmark::kMicrosecond);
}

}  // namespace bench
