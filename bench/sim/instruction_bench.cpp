// The simulator's speed on single instructions, on one core and with no checks.

#include <benchmark/benchmark.h>

#include "support/ptx_machine.hpp"

namespace {

constexpr int kRepeats = 200;

std::string repeated(const std::string& statements) {
  return "mov.u32 r15, 0; again:" + statements + "add.u32 r15, r15, 1; setp.lt.u32 q, r15, " +
         std::to_string(kRepeats) + "; @q bra again;";
}

// Returns the warp instructions of one run.
double simulate(benchmark::State& state, std::uint32_t threads, const std::string& statements) {
  support::PtxMachine machine;
  machine.launch.block = {threads, 1, 1};
  machine.launch.options.checks = false;
  sim::Outcome outcome;
  for ([[maybe_unused]] auto run : state) outcome = machine.run(statements);
  if (!outcome.findings.empty())
    state.SkipWithError(("WRONG: " + outcome.findings[0].message).c_str());
  return static_cast<double>(outcome.warp_instructions);
}

void softmax_instructions(benchmark::State& state) {
  std::string body;
  for (int i = 0; i < 16; ++i)
    body +=
        "fma.rn.f32 r2, r1, r1, r1; ex2.approx.ftz.f32 r3, r2; max.f32 r4, r2, r3; "
        "cvt.rn.bf16x2.f32 r5, r3, r4;";
  const double instructions = simulate(state, 256, "mov.f32 r1, 0.25;" + repeated(body));
  state.counters["instructions"] = {instructions, benchmark::Counter::kIsIterationInvariantRate};
}

void bf16_mma(benchmark::State& state) {
  simulate(state, 1,
           R"(mbarrier.init.shared.b64 [bar], 1; mov.u32 r1, shared;
    fill: st.shared.u32 [r1], 0x3F9A4011; add.u32 r1, r1, 4; setp.lt.u32 q, r1, 5120; @q bra fill; fence.proxy.async;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+8192], 128;)" +
               repeated("setp.ne.u32 p, r15, 0; tcgen05.mma.cta_group::1.kind::f16 [0], "
                        "0x400800800040, 0x400800800040, 0x08200490, p;") +
               R"(tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar];
    wait: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra wait;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 128;)");
  state.counters["FLOP"] = {2.0 * 128 * 128 * 16 * kRepeats,
                            benchmark::Counter::kIsIterationInvariantRate};
}

BENCHMARK(softmax_instructions)->Unit(benchmark::kMillisecond);
BENCHMARK(bf16_mma)->Unit(benchmark::kMillisecond);

}  // namespace
