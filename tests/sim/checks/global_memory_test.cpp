// The PTX memory model in global memory: each kind of fault beside its correct forms.

#include "sim/checks/verdict.hpp"

namespace support {
namespace {

using std::string;
using testing::AllOf;
using testing::HasSubstr;

const string kRace = "error global-race";
const string kFlag = "[data+1020]";
const string kWrite = "st.global.u32 [data], 7;";
const string kRead = "ld.global.u32 r1, [data];";
const string kRelease = "st.release.gpu.u32 [data+1020], 1;";
const string kRelaxed = "st.relaxed.gpu.u32 [data+1020], 1;";
const string kAcquire = poll("ld.acquire.gpu", kFlag);
const string kFence = "fence.acq_rel.gpu;";

sim::Launch grid(std::uint32_t ctas, std::uint32_t threads, std::uint32_t cluster = 1) {
  return {.grid = {ctas, 1, 1}, .block = {threads, 1, 1}, .cluster = {cluster, 1, 1}};
}

string between_ctas(const string& first, const string& second, std::uint32_t threads = 1) {
  return verdict(grid(2, threads), in_cta(0, first) + in_cta(1, second));
}

TEST(GlobalMemory, WarpsOfACtaNeedABarrier) {
  for (const auto& [first, second] : {std::pair(kWrite, kRead), std::pair(kRead, kWrite),
                                      std::pair(kWrite, string("st.global.u8 [data+3], 1;"))}) {
    EXPECT_EQ(verdict(grid(1, 64), in_thread(0, first) + in_thread(32, second)), kRace);
    EXPECT_EQ(verdict(grid(1, 64), in_thread(0, first) + "bar.sync 0;" + in_thread(32, second)),
              "");
    EXPECT_EQ(between_ctas(first + "bar.sync 0;", "bar.sync 0;" + second), kRace);
  }
  EXPECT_EQ(between_ctas("st.global.u8 [data], 1;", "st.global.u8 [data+1], 2;"), "");
}

TEST(GlobalMemory, CtasThatNeverRunTogetherStillRace) {
  sim::Launch one_sm = grid(40, 1);
  one_sm.options.sms = 1;
  EXPECT_EQ(verdict(one_sm, in_cta(0, kWrite) + in_cta(39, kRead)), kRace);
  EXPECT_EQ(verdict(one_sm, kRead + "bar.sync 0;" + in_cta(39, kWrite)), kRace);
}

TEST(GlobalMemory, ReadsOfOneCtaDoNotHideAnothers) {
  sim::Launch one_sm = grid(2, 1024);
  one_sm.options.sms = 1;
  EXPECT_EQ(verdict(one_sm, kRead + "bar.sync 0;" + in_cta(1, in_thread(0, kWrite))), kRace);
}

TEST(GlobalMemory, StoresOfOneValueDoNotRace) {
  EXPECT_EQ(verdict(grid(100, 1), kWrite + kRead), "");
  EXPECT_EQ(verdict(grid(3, 1), "st.global.u32 [data], cta;"), kRace);
}

TEST(GlobalMemory, AFlagNeedsAReleaseAndAnAcquire) {
  const string relaxed_poll = poll("ld.relaxed.gpu", kFlag);
  EXPECT_EQ(between_ctas(kWrite + kRelease, kAcquire + kRead), "");
  EXPECT_EQ(between_ctas(kWrite + kFence + kRelaxed, relaxed_poll + kFence + kRead), "");
  EXPECT_EQ(between_ctas(kWrite + "membar.gl; st.volatile.u32 [data+1020], 1;",
                         poll("ld.volatile", kFlag) + "membar.sys;" + kRead),
            "");
  EXPECT_EQ(between_ctas(kWrite + kRelaxed, kAcquire + kRead), kRace);
  EXPECT_EQ(between_ctas(kWrite + kRelease, relaxed_poll + kRead), kRace);
  EXPECT_EQ(between_ctas(kFence + kWrite + kRelaxed, kAcquire + kRead), kRace);
  EXPECT_EQ(between_ctas(kRelease + kWrite, kAcquire + kRead), kRace);
  EXPECT_EQ(between_ctas(kWrite + kRelease, kFence + relaxed_poll + kRead), kRace);
  EXPECT_EQ(between_ctas(kWrite + "fence.acq_rel.cta;" + kRelaxed, kAcquire + kRead), kRace);
  EXPECT_EQ(between_ctas(kWrite + kRelease, relaxed_poll + "fence.acq_rel.cluster;" + kRead),
            kRace);
}

TEST(GlobalMemory, WhatACardIsUnlikelyToBreakIsAWarning) {
  const string relaxed_poll = poll("ld.relaxed.gpu", kFlag);
  EXPECT_EQ(between_ctas(kWrite + kRelease, relaxed_poll + "ld.global.cg.u32 r1, [data];"),
            "warning global-race");
  EXPECT_EQ(between_ctas(kRead + kRelaxed, relaxed_poll + kWrite), "warning global-race");
  EXPECT_EQ(verdict(grid(2, 1), kRead + "atom.cas.b32 r2, [data], r1, cta;"),
            "warning global-race");
}

TEST(GlobalMemory, OneThreadSynchronisesForItsCta) {
  const string write = "st.global.u32 [mine], 7;";
  const string read = "ld.global.u32 r1, [mine+-256];";
  const string consumer = in_thread(0, kAcquire) + "bar.sync 0;" + read;
  EXPECT_EQ(between_ctas(write + "bar.sync 0;" + in_thread(0, kRelease), consumer, 64), "");
  EXPECT_EQ(
      between_ctas(write + kFence + "bar.sync 0;" + in_thread(0, "red.add.u32 [data+1020], 1;"),
                   consumer, 64),
      "");
  EXPECT_THAT(between_ctas(write + in_thread(0, kRelease), consumer, 64), HasSubstr(kRace));
  EXPECT_THAT(between_ctas(write + "bar.sync 0;" + in_thread(0, kRelease),
                           in_thread(0, kAcquire) + read, 64),
              HasSubstr(kRace));
}

TEST(GlobalMemory, OrderPassesThroughOtherCtasAndThroughAtomics) {
  const string relay = kAcquire + "st.release.gpu.u32 [data+1016], 1;";
  EXPECT_EQ(verdict(grid(3, 1), in_cta(0, kWrite + kRelease) + in_cta(1, relay) +
                                    in_cta(2, poll("ld.acquire.gpu", "[data+1016]") + kRead)),
            "");
  const auto last_block = [](const string& before, const string& after) {
    return verdict(
        grid(100, 1),
        "st.global.u32 [mine], 1;" + before + "atom.add.u32 r2, [data+1020], 1;" +
            only("eq", "r2, 99",
                 after +
                     "st.global.u32 [data+1020], 0; ld.global.v4.u32 {r3, r4, r5, r6}, [data];"));
  };
  EXPECT_EQ(last_block(kFence, kFence), "");
  EXPECT_EQ(last_block("", kFence), kRace);
  EXPECT_EQ(last_block(kFence, ""), kRace);
}

TEST(GlobalMemory, FlagsNeverAlias) {
  const string consumer =
      "{ again: ld.acquire.gpu.u8 r9, [data+1021]; setp.eq.u32 p, r9, 0; @p bra again; }" + kRead;
  const string producer = in_cta(0, kWrite + "st.release.gpu.u8 [data+1020], 1;");
  EXPECT_EQ(verdict(grid(3, 1), producer + in_cta(1, "st.release.gpu.u8 [data+1021], 1;") +
                                    in_cta(2, consumer)),
            kRace);
  EXPECT_EQ(
      verdict(
          grid(1, 64),
          R"(mad.lo.u32 r2, thread, 12, 2048; st.volatile.shared.u32 [r2], 0; bar.sync 0;)" +
              only("lt", "thread, 32", "st.shared.u32 [r2+4], 1; st.volatile.shared.u32 [r2], 1;") +
              only("ge", "thread, 32",
                   "nanosleep.u32 1; ld.volatile.shared.u32 r3, [r2]; ld.shared.u32 r3, "
                   "[r2+-380];")),
      "error shared-race");
}

TEST(GlobalMemory, AtomicsRaceWithPlainAccessesAndAcrossTheirScope) {
  EXPECT_EQ(verdict(grid(4, 64), "red.add.u32 [data], 1;"), "");
  EXPECT_EQ(verdict(grid(1, 64), "red.cta.add.u32 [data], 1;"), "");
  EXPECT_EQ(verdict(grid(2, 1), "red.cta.add.u32 [data], 1;"), kRace);
  EXPECT_EQ(verdict(grid(2, 1), in_cta(0, kWrite) + "red.add.u32 [data], 1;"), kRace);
  EXPECT_EQ(verdict(grid(2, 1), "atom.add.u32 r2, [data], 1;" + in_cta(1, kRead)), kRace);
  EXPECT_THAT(verdict(grid(1, 64), in_thread(0, "st.shared.u32 [shared], 0;") +
                                       "bar.warp.sync -1; red.shared.add.u32 [shared], 1;"),
              HasSubstr("error shared-race"));
}

TEST(GlobalMemory, BulkCopiesNeedAProxyFenceAndAFullWait) {
  const string load =
      R"(mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [shared], [data], 16, [bar];)" +
      await_bar();
  const string fence = "fence.proxy.async.global;";
  EXPECT_EQ(verdict(grid(1, 1), kWrite + fence + load + kWrite), "");
  EXPECT_EQ(verdict(grid(1, 1), kWrite + "fence.proxy.async.shared::cta;" + load),
            "error missing-proxy-fence");
  EXPECT_EQ(between_ctas(kWrite + fence + kRelease, kAcquire + load), "");
  EXPECT_EQ(between_ctas(kWrite + kRelease, kAcquire + fence + load), "");
  EXPECT_EQ(between_ctas(kWrite + kRelease, fence + kAcquire + load), "error missing-proxy-fence");

  const string store = R"(st.shared.v4.u32 [shared], {1, 2, 3, 4}; fence.proxy.async;
    cp.async.bulk.global.shared::cta.bulk_group [data], [shared], 16; cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.read 0;)";
  EXPECT_EQ(between_ctas(store + kRelease, kAcquire + kRead), kRace);
  EXPECT_EQ(between_ctas(store + "cp.async.bulk.wait_group 0;" + kRelease, kAcquire + kRead), "");
  EXPECT_EQ(verdict(grid(1, 1), store + kRead), kRace);
  EXPECT_EQ(verdict(grid(3, 1), R"(st.shared.v4.u32 [shared], {1, 2, 3, 4}; fence.proxy.async;
    cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [data], [shared], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)"),
            "");
}

TEST(GlobalMemory, ANonCoherentLoadMustNotFollowAWrite) {
  const string load = "ld.global.nc.u32 r1, [data];";
  EXPECT_EQ(between_ctas(kWrite + kRelease, kAcquire + load), "warning non-coherent-load");
  EXPECT_EQ(verdict(grid(1, 1), load + kWrite), "");
}

TEST(GlobalMemory, AFindingNamesTheBytesAndTheFlag) {
  PtxMachine machine{.launch = grid(2, 1)};
  EXPECT_THAT(machine.report(in_cta(0, "st.global.u32 [data+8], 7;" + kRelaxed) +
                             in_cta(1, kAcquire + "ld.global.u32 r1, [data+8];")),
              AllOf(HasSubstr("bytes 8..11 of a buffer in argument 1"),
                    HasSubstr("may return the old value"),
                    HasSubstr("st.relaxed.gpu.u32: then writes a flag")));
}

// Kernels in one stream, each after the first a dependent launch. Returns the last one's verdict.
string last_of(const std::vector<string>& kernels) {
  PtxMachine machine{.launch = grid(1, 1)};
  string last;
  for (const sim::Outcome& outcome : machine.run_dependents(kernels)) last = verdict_of(outcome);
  return last;
}

TEST(DependentLaunch, WaitsBeforeItTouchesWhatEarlierKernelsDo) {
  const string wait = "griddepcontrol.wait;";
  const string trigger = "griddepcontrol.launch_dependents;";
  const string early = "error dependent-launch";
  EXPECT_EQ(last_of({kWrite, wait + kRead}), "");
  EXPECT_EQ(last_of({kWrite, kRead + wait + kWrite}), early);
  EXPECT_EQ(last_of({kWrite, "ld.volatile.u32 r1, [data];" + wait}), early);
  EXPECT_EQ(last_of({kWrite, wait + "ld.global.nc.u32 r1, [data];"}), "warning non-coherent-load");
  EXPECT_EQ(last_of({trigger + kRead, kWrite + wait}), early);
  EXPECT_EQ(last_of({kRead, kWrite + wait}), "");
  EXPECT_EQ(last_of({kWrite, trigger + wait, kRead}), early);
  EXPECT_EQ(last_of({kWrite, wait + trigger, kRead}), "");
  EXPECT_EQ(last_of({trigger + kWrite + kRelease, kAcquire + kRead}), "");
}

}  // namespace
}  // namespace support
