#include <gmock/gmock.h>

#include "sim/trace/recorder.hpp"
#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using Kind = TracedEvent::Kind;
using testing::ElementsAre;

// Warp 0 issues a copy on each of three laps, and warp 1 waits for it.
constexpr const char* kPipeline = R"(setp.eq.u32 p, thread, 0; mov.u32 r1, 0;
  @p mbarrier.init.shared.b64 [bar], 1; bar.sync 0;
  lap: @p mbarrier.arrive.expect_tx.shared.b64 _, [bar], 256;
  @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [shared], [data], 256, [bar];
  setp.lt.u32 q, thread, 32; @q bra join; and.b32 r2, r1, 1;
  again: mbarrier.try_wait.parity.shared.b64 q, [bar], r2; @!q bra again;
  join: bar.sync 0; add.u32 r1, r1, 1; setp.lt.u32 q, r1, 3; @q bra lap;)";

Trace trace_of(std::uint64_t seed) {
  TraceRecorder recorder(std::array<std::uint64_t, 1>{1});
  support::PtxMachine machine{.launch = {.options = {.seed = seed},
                                         .grid = {3, 1, 1},
                                         .block = {64, 1, 1},
                                         .observers = {&recorder}}};
  EXPECT_EQ(machine.report(kPipeline), "");
  return recorder.trace();
}

std::vector<TracedEvent> events_of(const WarpTrace& warp, Kind kind) {
  std::vector<TracedEvent> events;
  std::ranges::copy_if(warp.events, std::back_inserter(events),
                       [&](const TracedEvent& event) { return event.kind == kind; });
  return events;
}

std::vector<std::uint32_t> ops_of(const WarpTrace& warp) {
  std::vector<std::uint32_t> ops;
  for (const TracedRun& run : warp.path) {
    for (std::uint32_t i = 0; i < run.ops; ++i) ops.push_back(run.first_op + i);
  }
  return ops;
}

TEST(Trace, JoinsEachWaitToTheOperationThatEndsIt) {
  const Trace trace = trace_of(0);
  ASSERT_EQ(trace.size(), 1U);
  const WarpTrace& producer = trace.at(1).warps.at(0).at(0);
  const WarpTrace& consumer = trace.at(1).warps.at(0).at(1);
  const auto arrivals = events_of(producer, Kind::mbarrier_arrive);
  const auto waits = events_of(consumer, Kind::mbarrier_wait);
  ASSERT_THAT((std::array{producer.operations.size(), arrivals.size(), waits.size()}),
              ElementsAre(3, 3, 3));
  for (std::uint32_t lap = 0; lap < 3; ++lap) {
    const TracedOperation& copy = producer.operations[lap];
    EXPECT_EQ(copy.unit, Unit::bulk_load);
    EXPECT_THAT((std::array{copy.shared_bytes, copy.global_bytes}), ElementsAre(256, 256));
    EXPECT_THAT(copy.signalled_phases, ElementsAre(waits[lap].index));
    EXPECT_EQ(arrivals[lap].index, waits[lap].index);
    EXPECT_EQ(trace.at(1).phases.at(waits[lap].index).signals, 2U);
    EXPECT_EQ(ops_of(consumer).at(waits[lap].step), waits[0].op);
  }
}

TEST(Trace, HasEachWarpsPathWhateverTheSchedule) {
  const auto warps = trace_of(0).at(1).warps.at(0);
  EXPECT_EQ(ops_of(warps[1]).size() - ops_of(warps[0]).size(), 3U * 3U);  // The branch's three ops.
  for (std::uint64_t seed = 1; seed < 4; ++seed)
    EXPECT_EQ(ops_of(trace_of(seed).at(1).warps.at(0).at(1)), ops_of(warps[1]));
}

}  // namespace
}  // namespace sim
