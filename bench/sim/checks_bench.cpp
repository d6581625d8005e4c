// What the checks cost in time and memory on kernels that do little but access global memory, at
// one size and at ten times that.

#include <benchmark/benchmark.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "support/ptx_machine.hpp"

namespace {

constexpr std::uint32_t kThreads = 256;
constexpr std::uint32_t kWordsPerThread = 16;
constexpr double kMaxCost = 3;

// Each kernel has 16 words of input for each thread, and then one of output, at `a3`. r0 is the
// thread's place in the grid, and r15 the number of threads.
const std::string kStart = R"(mul.lo.u32 r15, %nctaid.x, 256; mad.wide.u32 a3, r15, 64, mine;
  mov.u32 r1, 0; mov.u32 r2, 0;)";

std::string loop(int laps, const std::string& body) {
  return "lap: " + body + "add.u32 r2, r2, 1; setp.lt.u32 p, r2, " + std::to_string(laps) +
         "; @p bra lap;";
}

const std::string kAddWord =
    "mad.wide.u32 a1, r3, 4, data; ld.global.u32 r4, [a1]; add.u32 r1, r1, r4;";
const std::string kStore = "st.global.u32 [a3], r1;";

std::string coalesced(int laps) {
  return loop(laps, "and.b32 r3, r2, 15; mad.lo.u32 r3, r3, r15, r0;" + kAddWord) + kStore;
}

// Each lane walks a row of its own.
std::string strided(int laps) {
  return loop(laps, "and.b32 r3, r2, 15; mad.lo.u32 r3, r0, 16, r3;" + kAddWord) + kStore;
}

std::string scattered(int laps) {
  return loop(laps,
              "mad.lo.u32 r3, r0, 40503, r2; mul.lo.u32 r3, r3, 2654435761; shl.b32 r5, r15, 4; "
              "mul.hi.u32 r3, r3, r5;" +
                  kAddWord) +
         kStore;
}

std::string histogram(int laps) {
  return loop(laps,
              "mad.lo.u32 r3, r0, 7, r2; and.b32 r3, r3, 255; mad.wide.u32 a1, r3, 4, data; "
              "red.global.add.u32 [a1], 1;");
}

// The last CTA to finish reads a word of each other's output.
std::string last_block(int laps) {
  return coalesced(laps) + R"(bar.sync 0; setp.ne.u32 p, thread, 0; @p bra end;
    mad.wide.u32 a1, r15, 68, data; membar.gl; atom.add.u32 r4, [a1], 256; add.u32 r4, r4, 256;
    setp.ne.u32 p, r4, r15; @p bra end; membar.gl;
    next: sub.u64 a1, a1, 1024; ld.global.u32 r5, [a1]; sub.u32 r4, r4, 256; setp.ne.u32 p, r4, 0; @p bra next; end:)";
}

struct Cost {
  double seconds = 0;
  double mib = 0;  // 0 if the run has findings.
};

// In a process of its own, since a peak never falls.
Cost cost_of(const std::string& kernel, std::uint32_t ctas, bool checks) {
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    support::PtxMachine machine;
    machine.launch.options.checks = checks;
    machine.launch.grid = {ctas, 1, 1};
    machine.launch.block = {kThreads, 1, 1};
    machine.words.resize(std::size_t{ctas} * kThreads * (kWordsPerThread + 1) + 1);
    _exit(machine.run(kStart + kernel).findings.empty() ? 0 : 1);
  }
  int status = 0;
  rusage usage{};
  if (wait4(child, &status, 0, &usage) != child || status != 0) return {};
  return {
      .seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
      .mib = static_cast<double>(usage.ru_maxrss) / 1024};
}

void global_checks(benchmark::State& state, std::string (*kernel)(int)) {
  const auto ctas = static_cast<std::uint32_t>(state.range(0));
  const std::string text = kernel(static_cast<int>(state.range(1)));
  for ([[maybe_unused]] auto run : state) {
    const Cost unchecked = cost_of(text, ctas, false);
    const Cost checked = cost_of(text, ctas, true);
    if (unchecked.mib == 0 || checked.mib == 0)
      return state.SkipWithError("WRONG: the kernel has findings");
    state.SetIterationTime(unchecked.seconds);
    state.counters["cost_of_checks"] = checked.seconds / unchecked.seconds;
    state.counters["MiB_of_data"] = ctas * kThreads * (kWordsPerThread + 1) * 4.0 / (1 << 20);
    state.counters["MiB_for_checks"] = checked.mib - unchecked.mib;
    if (checked.seconds > kMaxCost * unchecked.seconds) state.SetLabel("OVER the bound of 3");
  }
}

// The usual size; ten times the bytes; ten times the accesses to the same bytes.
void sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"ctas", "laps"})->Args({400, 16})->Args({4000, 16})->Args({400, 160});
  benchmark->UseManualTime()->Iterations(1)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(global_checks, coalesced, coalesced)->Apply(sizes);
BENCHMARK_CAPTURE(global_checks, strided, strided)->Apply(sizes);
BENCHMARK_CAPTURE(global_checks, scattered, scattered)->Apply(sizes);
BENCHMARK_CAPTURE(global_checks, histogram, histogram)->Apply(sizes);
BENCHMARK_CAPTURE(global_checks, last_block, last_block)->Apply(sizes);

}  // namespace
