// Layouts on the host, as run-time values and as constants.

#include <benchmark/benchmark.h>

#include <layout/layout.hpp>

namespace {

constexpr int kSide = 128;
constexpr layout::SmemLayout kTile =
    layout::smem_tile(layout::Type::bf16, kSide, kSide, layout::Major::k);

void evaluate_everywhere(benchmark::State& state, const auto& place_of) {
  for ([[maybe_unused]] auto pass : state) {
    for (int i = 0; i < kSide * kSide; ++i) {
      auto place = place_of(i / kSide, i % kSide);
      benchmark::DoNotOptimize(place);
    }
  }
  state.SetItemsProcessed(state.iterations() * kSide * kSide);
}

// The compiler must not learn the value.
void evaluate_at_run_time(benchmark::State& state, auto value) {
  benchmark::DoNotOptimize(value);
  evaluate_everywhere(state, value);
}

void constant_layout(benchmark::State& state) {
  evaluate_everywhere(
      state, [](int row, int column) { return layout::offset<kTile.unswizzled()>(row, column); });
}
void run_time_layout(benchmark::State& state) { evaluate_at_run_time(state, kTile.unswizzled()); }
void run_time_smem_tile(benchmark::State& state) { evaluate_at_run_time(state, kTile); }
void run_time_fragment(benchmark::State& state) {
  evaluate_at_run_time(state, layout::p_fragment({.m = kSide, .n = kSide}));
}

BENCHMARK(constant_layout);
BENCHMARK(run_time_layout);
BENCHMARK(run_time_smem_tile);
BENCHMARK(run_time_fragment);

}  // namespace
