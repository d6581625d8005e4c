// Races between streams, and between a stream and the host. stream_orders.cu has the programs.

#include <gmock/gmock.h>

#include "support/scratch.hpp"

namespace {

using testing::HasSubstr;

support::Scratch::Run run(const std::string& arguments) {
  return support::Scratch().run(PROGRAM_FOLDER "/tcgen05-sim",
                                "--strict -- '" PROGRAM_FOLDER "/stream-orders' " + arguments);
}

void expect_race(const std::string& name, const std::string& text) {
  const auto wrong = run(name);
  EXPECT_EQ(wrong.exit_code, 86) << name;
  EXPECT_THAT(wrong.output, HasSubstr(text)) << name;
  const auto right = run(name + " ok");
  EXPECT_EQ(right.exit_code, 0) << name;
  EXPECT_EQ(right.output, "") << name;
}

TEST(StreamRaces, AreFoundUnlessEventsOrTheLegacyStreamOrderTheWork) {
  expect_race("event", "a race on bytes 0..127 of an allocation of 128: no event or wait orders");
  expect_race("event", "at st.global.u32: writes them\n");
  expect_race("event", "| __global__ void fill(");
  expect_race("early-event", "orders a memset in stream 2 after kernel");
  expect_race("legacy", "in stream 3 after a memset in the default stream [stream-race]");
  expect_race("legacy", "orders a copy in the default stream after kernel");
  expect_race("per-thread", "in stream 4 [stream-race]");
  expect_race("rows", "bytes 16..19 of");
  expect_race("atomics", "[stream-race]");
  expect_race("free", "orders cudaFreeAsync in stream 1 after");
}

TEST(StreamRaces, AreFoundWithinAndAroundAGraph) {
  expect_race("branches", "in node 2 of a graph in stream 1 after");
  expect_race("after-graph", "in node 1 of a graph in stream 2 [stream-race]");
}

TEST(HostRaces, AreFoundAtTheByteThatTheHostTouches) {
  expect_race("pinned", "the host reads byte 0 of an allocation of 128 before it has waited for");
  expect_race("legacy-wait", "in the default stream [host-race]");
  expect_race("download", "waited for a copy in node 1 of a graph in stream 1 [host-race]");
  expect_race("upload", "the host writes byte 12 of");
  expect_race("managed", "[host-race]");
  expect_race("flag", "the host reads byte 4 of");
#ifdef __x86_64__
  expect_race("half", "the host reads byte 64 of");
#endif
}

TEST(HostRaces, LeaveOtherFaultsToTheProgram) { EXPECT_EQ(run("crash").exit_code, 9); }

}  // namespace
