// Lanes, warps and clusters that go their own ways.

#include <gmock/gmock.h>

#include <numeric>

#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using testing::Each;

TEST(Threads, ALaneThatSpinsLetsItsSiblingRun) {
  support::PtxMachine machine;
  EXPECT_EQ(machine.report(
                R"(st.shared.u32 [shared], 0; bar.sync 0; setp.eq.u32 p, thread, 31; @p bra signal;
    spin: ld.volatile.shared.u32 r1, [shared]; setp.eq.u32 q, r1, 0; @q bra spin;
    st.global.u32 [mine], r1; exit;
    signal: st.volatile.shared.u32 [shared], 9;)"),
            "");
  EXPECT_THAT(std::span(machine.words).first(31), Each(9U));
}

TEST(Threads, LanesMeetAtDifferentWarpBarriersAndForgetThoseThatExit) {
  support::PtxMachine machine;
  EXPECT_EQ(
      machine.report(
          R"(setp.ge.u32 p, thread, 20; @p bra leave; setp.eq.u32 p, thread, 19; @p bra writer;
    bar.warp.sync -1; ld.shared.u32 r1, [shared]; bra join;
    writer: st.shared.u32 [shared], 5; bar.warp.sync -1; mov.u32 r1, 5;
    join: redux.sync.add.u32 r1, r1, -1; st.global.u32 [mine], r1;
    leave:)"),
      "");
  EXPECT_THAT(std::span(machine.words).first(20), Each(100U));
}

TEST(Threads, ATryWaitThatIsOnlyAPeekGivesUp) {
  support::PtxMachine machine;
  EXPECT_EQ(
      machine.report(
          R"(mbarrier.init.shared.b64 [bar], 32; mbarrier.try_wait.parity.shared.b64 p, [bar], 0;
    mbarrier.arrive.shared.b64 a0, [bar]; mbarrier.test_wait.shared.b64 q, [bar], a0;
    selp.b32 r1, 10, 20, p; selp.b32 r2, 1, 2, q; add.u32 r1, r1, r2; st.global.u32 [mine], r1;)"),
      "");
  EXPECT_THAT(std::span(machine.words).first(32), Each(21U));
}

TEST(Threads, AClusterSharesItsMemory) {
  support::PtxMachine machine{.launch = {.grid = {8, 1, 1}, .cluster = {4, 1, 1}}};
  EXPECT_EQ(
      machine.report(
          R"(mov.u32 r1, shared; xor.b32 r2, %cluster_ctarank, 3; mapa.shared::cluster.u32 r1, r1, r2;
    barrier.cluster.arrive; barrier.cluster.wait; st.shared::cluster.u32 [r1], cta;
    barrier.cluster.arrive; barrier.cluster.wait; ld.shared.u32 r1, [shared]; st.global.u32 [mine], r1;)"),
      "");
  for (unsigned cta = 0; cta < 8; ++cta) EXPECT_EQ(machine.words[cta], cta ^ 3);
}

TEST(Threads, RunningClustersTakeOverThoseThatWait) {
  support::PtxMachine machine{.launch = {.options = {.sms = 2}, .grid = {9, 1, 1}}};
  EXPECT_EQ(
      machine.report(
          R"(.reg .b128 answer; mbarrier.init.shared.b64 [bar], 1; mov.u32 r1, cta; mov.u32 r2, 0; add.u32 r3, cta, 1;
    work: mad.wide.u32 a0, r1, 4, data; red.global.add.u32 [a0], r3;
    mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [shared], [bar];
    again: mbarrier.try_wait.parity.shared.b64 q, [bar], r2; @!q bra again; xor.b32 r2, r2, 1;
    ld.shared.b128 answer, [shared]; clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, answer;
    clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 r1, answer; fence.proxy.async; @p bra work;)"),
      "");
  EXPECT_THAT(std::span(machine.words).first(9), Each(testing::AnyOf(1U, 2U)));
}

TEST(Threads, ASeedFixesTheOrderOfAtomics) {
  const auto tickets = [](std::uint64_t seed) {
    support::PtxMachine machine{.launch = {.options = {.seed = seed}, .grid = {100, 1, 1}}};
    machine.run("atom.global.add.u32 r1, [data+1000], 1; st.global.u32 [mine], r1;");
    return std::vector(machine.words.begin(), machine.words.begin() + 100);
  };
  std::vector<std::uint32_t> each_once(100);
  std::iota(each_once.begin(), each_once.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(tickets(7), each_once));
  EXPECT_EQ(tickets(7), tickets(7));
  EXPECT_NE(tickets(7), tickets(8));
}

}  // namespace
}  // namespace sim
