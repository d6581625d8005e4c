// The simulator's memory, with checks on, as a kernel's loop and its grid grow.

#include <benchmark/benchmark.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/ptx_machine.hpp"

namespace {

constexpr long kSlackKib = 1024;

// Each lap has a copy, an MMA, a load of its result, and the barriers between them.
std::string pipeline(int laps) {
  return R"(.shared .b64 done; setp.eq.u32 p, thread, 0; mov.u32 r15, 0;
    @p mbarrier.init.shared.b64 [bar], 1; @p mbarrier.init.shared.b64 [done], 1;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+8192], 32; bar.sync 0;
    lap: and.b32 r14, r15, 1; @p mbarrier.arrive.expect_tx.shared.b64 _, [bar], 4096;
    @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [shared], [data], 4096, [bar];
    loaded: mbarrier.try_wait.parity.shared.b64 q, [bar], r14; @!q bra loaded;
    @p tcgen05.mma.cta_group::1.kind::f16 [0], 0x400800800040, 0x400800800040, 0x08020490, 0;
    @p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [done];
    multiplied: mbarrier.try_wait.parity.shared.b64 q, [done], r14; @!q bra multiplied;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [0]; tcgen05.wait::ld.sync.aligned; bar.sync 0;
    add.u32 r15, r15, 1; setp.lt.u32 q, r15, )" +
         std::to_string(laps) + R"(; @q bra lap;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;)";
}

// In a process of its own, since a peak never falls. 0 if the run has findings.
long peak_kib(int laps, std::uint32_t ctas) {
  const pid_t child = fork();
  if (child == 0) {
    support::PtxMachine machine;
    machine.words.resize(1024);
    machine.launch.options.sms = 4;
    machine.launch.grid = {ctas, 1, 1};
    _exit(machine.run(pipeline(laps)).findings.empty() ? 0 : 1);
  }
  int status = 0;
  rusage usage{};
  return wait4(child, &status, 0, &usage) == child && status == 0 ? usage.ru_maxrss : 0;
}

void memory_growth(benchmark::State& state) {
  for ([[maybe_unused]] auto run : state) {
    const long small = peak_kib(100, 8);
    const long large = peak_kib(static_cast<int>(state.range(0)), state.range(1));
    state.counters["KiB_more"] = static_cast<double>(large - small);
    if (small == 0 || large == 0 || large - small > kSlackKib)
      state.SkipWithError("WRONG: the kernel fails, or memory grows");
  }
}

BENCHMARK(memory_growth)
    ->ArgNames({"laps", "ctas"})
    ->Args({20'000, 4})
    ->Args({2, 4096})
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

}  // namespace
