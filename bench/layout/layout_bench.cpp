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
      state, [](int row, int column) { return layout::offset<kTile.in_bytes()>(row, column); });
}
void run_time_layout(benchmark::State& state) { evaluate_at_run_time(state, kTile.in_bytes()); }
void run_time_smem_tile(benchmark::State& state) { evaluate_at_run_time(state, kTile); }
void run_time_fragment(benchmark::State& state) {
  evaluate_at_run_time(state, layout::p_fragment({.m = kSide, .n = kSide}));
}

void run_time_operation(benchmark::State& state, const char* left, const char* right,
                        layout::Layout (*operation)(const layout::Layout&, const layout::Layout&)) {
  const layout::Layout a = layout::parse(left);
  const layout::Layout b = layout::parse(right);
  for ([[maybe_unused]] auto pass : state) {
    layout::Layout result = operation(a, b);
    benchmark::DoNotOptimize(result);
  }
}

void parsing(benchmark::State& state) {
  for ([[maybe_unused]] auto pass : state) {
    layout::Layout result = layout::parse("Sw<3,3,3> o _0 o (_128,(_64,_2)):(_64,(_1,_8192))");
    benchmark::DoNotOptimize(result);
  }
}

BENCHMARK_CAPTURE(run_time_operation, composition, "(6,2):(8,2)", "(4,3):(3,1)",
                  layout::composition);
BENCHMARK_CAPTURE(run_time_operation, exhaustive_composition, "(64,128):(1,64)",
                  "Sw<1,12,1> o 8192:1", layout::composition);
BENCHMARK_CAPTURE(run_time_operation, logical_divide, "(4,2,3):(2,1,8)", "4:2",
                  layout::logical_divide);
BENCHMARK_CAPTURE(run_time_operation, logical_product, "(2,2):(4,1)", "6:1",
                  layout::logical_product);
BENCHMARK(parsing);
BENCHMARK(constant_layout);
BENCHMARK(run_time_layout);
BENCHMARK(run_time_smem_tile);
BENCHMARK(run_time_fragment);

}  // namespace
