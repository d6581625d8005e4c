// Lanes as separate threads, the scopes of barriers, and the life of an mbarrier.

#include "sim/checks/verdict.hpp"

namespace support {
namespace {

using std::string;
using testing::HasSubstr;

const sim::Launch kWarp{.block = {32, 1, 1}};
const sim::Launch kTwoWarps{.block = {64, 1, 1}};
const sim::Launch kPair{.grid = {2, 1, 1}, .block = {1, 1, 1}, .cluster = {2, 1, 1}};
const string kLaneRace = "warning lane-race";
const string kSyncWarp = "bar.warp.sync -1;";
const string kArrive = "mbarrier.arrive.shared.b64 _, [bar];";
const string kClusterSync = "barrier.cluster.arrive; barrier.cluster.wait;";

// r1 and a1 address a word for each lane, and r2 and a2 that of the lane `distance` away.
string addresses(int distance = 1) {
  return "and.b32 r3, thread, 31; xor.b32 r4, r3, " + std::to_string(distance) +
         "; mad.lo.u32 r1, r3, 4, 1024; mad.lo.u32 r2, r4, 4, 1024;"
         "mad.wide.u32 a1, r3, 4, data; mad.wide.u32 a2, r4, 4, data;";
}

string init(int arrivals) {
  return in_thread(0, "mbarrier.init.shared.b64 [bar], " + std::to_string(arrivals) + ";") +
         "bar.sync 0;";
}

struct Memory {
  string write;
  string read_own;
  string read_other;
};
const Memory kMemories[] = {
    {"st.shared.u32 [r1], r2;", "ld.shared.u32 r5, [r1];", "ld.shared.u32 r5, [r2];"},
    {"st.global.u32 [a1], r2;", "ld.global.u32 r5, [a1];", "ld.global.u32 r5, [a2];"}};

TEST(Lanes, ExchangeOnlyAcrossASyncwarp) {
  const auto check = [](const Memory& memory) {
    const auto& [write, read_own, read_other] = memory;
    const string start = addresses() + write;
    EXPECT_EQ(verdict(kWarp, start + read_own), "");
    EXPECT_EQ(verdict(kWarp, start + kSyncWarp + read_other), "");
    EXPECT_EQ(verdict(kWarp, start + "bar.sync 0;" + read_other), "");
    EXPECT_EQ(verdict(kWarp, start + read_other), kLaneRace);
    EXPECT_EQ(verdict(kWarp, start + "shfl.sync.bfly.b32 r6, r3, 1, 31, -1;" + read_other),
              kLaneRace);
    EXPECT_EQ(verdict(kWarp, start + "vote.sync.any.pred p, 1, -1;" + read_other), kLaneRace);
    EXPECT_EQ(verdict(kWarp, start + kSyncWarp + read_other + "add.u32 r2, r2, 1;" + write),
              kLaneRace);
  };
  for (const Memory& memory : kMemories) check(memory);
}

TEST(Lanes, TheLaneThatEditsATensorMapMayReadIt) {
  const string edit =
      in_thread(3, "tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [shared], 0, 8;");
  const string read = "ld.shared.u32 r5, [shared+32];";
  EXPECT_EQ(verdict(kWarp, edit + in_thread(3, read)), "");
  EXPECT_EQ(verdict(kWarp, edit + in_thread(4, read)), kLaneRace);
}

TEST(Lanes, APartialSyncwarpOrdersOnlyItsMembers) {
  const string by_halves =
      "setp.lt.u32 p, thread, 16; selp.b32 r6, 0xffff, 0xffff0000, p; bar.warp.sync r6;";
  const auto check = [&](const Memory& memory) {
    const auto& [write, read_own, read_other] = memory;
    EXPECT_EQ(verdict(kWarp, addresses(8) + write + by_halves + read_other), "");
    EXPECT_EQ(verdict(kWarp, addresses(16) + write + by_halves + read_other), kLaneRace);
  };
  for (const Memory& memory : kMemories) check(memory);
}

TEST(Lanes, MayStoreToOneAddressOnlyOneValue) {
  EXPECT_EQ(
      verdict(kWarp,
              "st.shared.u32 [shared], 3; ld.shared.u32 r1, [shared]; st.global.u32 [data], r1;"),
      "");
  EXPECT_EQ(verdict(kWarp, "st.shared.u32 [shared], thread;"), kLaneRace);
  EXPECT_EQ(verdict(kWarp, "st.global.u32 [data], thread;"), kLaneRace);
}

TEST(Lanes, OneSignalsOrWaitsForTheRestOnlyAcrossASyncwarp) {
  for (const auto& [write, read_own, read_other] : kMemories) {
    const auto hand_over = [&, &write = write, &read = read_own](int arrivals, const string& signal,
                                                                 const string& wait) {
      return verdict(kTwoWarps, addresses() + init(arrivals) +
                                    only("lt", "thread, 32", write + signal) +
                                    only("ge", "thread, 32", wait + read));
    };
    const string one_waits = in_thread(32, await_bar());
    EXPECT_EQ(hand_over(32, kArrive, await_bar()), "");
    EXPECT_EQ(hand_over(1, kSyncWarp + in_thread(0, kArrive), one_waits + kSyncWarp), "");
    EXPECT_EQ(hand_over(1, in_thread(0, kArrive), await_bar()), kLaneRace);
    EXPECT_EQ(hand_over(32, kArrive, one_waits + "shfl.sync.idx.b32 r6, r3, 0, 31, -1;"),
              kLaneRace);
  }
}

TEST(Lanes, OneMaySignalItsOwnWrite) {
  EXPECT_EQ(verdict(kTwoWarps, init(1) + in_thread(3, "st.shared.u32 [shared], 1;" + kArrive) +
                                   await_bar() + "ld.shared.u32 r1, [shared];"),
            "");
}

TEST(Lanes, EachWaitsForItsOwnAsyncCopies) {
  const string copy = addresses() + "cp.async.ca.shared.global [r1], [a1], 4; cp.async.wait_all;";
  EXPECT_EQ(verdict(kWarp, copy + "ld.shared.u32 r5, [r1];"), "");
  EXPECT_EQ(verdict(kWarp, copy + kSyncWarp + "ld.shared.u32 r5, [r2];"), "");
  EXPECT_EQ(verdict(kWarp, copy + "ld.shared.u32 r5, [r2];"), kLaneRace);
}

TEST(Scopes, APeersWriteNeedsClusterScopeOnBothSides) {
  const auto check = [](const string& write, const string& read) {
    const auto hand_over = [&](const string& fence, const string& release, const string& wait) {
      return verdict(
          kPair,
          init(1) + kClusterSync +
              "mapa.shared::cluster.u32 r1, shared, 1; mapa.shared::cluster.u32 r2, bar, 1;" +
              in_cta(0, write + fence + "mbarrier.arrive" + release +
                            ".shared::cluster.b64 _, [r2];") +
              in_cta(1, wait + read) + kClusterSync);
    };
    const string narrow = "warning narrow-scope";
    const string fence = "fence.acq_rel.cluster;";
    EXPECT_EQ(hand_over("", ".release.cluster", await_bar(".acquire.cluster")), "");
    EXPECT_EQ(hand_over(fence, ".relaxed.cluster", await_bar(".relaxed.cluster") + fence), "");
    EXPECT_EQ(hand_over("", ".release.cluster", await_bar()), narrow);
    EXPECT_EQ(hand_over(fence, ".relaxed.cluster", await_bar()), narrow);
    EXPECT_EQ(hand_over("", ".relaxed.cluster", await_bar(".acquire.cluster")), narrow);
    EXPECT_EQ(hand_over("fence.mbarrier_init.release.cluster;", "", await_bar(".acquire.cluster")),
              narrow);
  };
  check("st.shared::cluster.u32 [r1], 1;", "ld.shared.u32 r3, [shared];");
  check("st.global.u32 [data], 1;", "ld.global.u32 r3, [data];");
}

TEST(Scopes, AFlagInSharedMemoryNeedsFences) {
  const auto hand_over = [](const string& before, const string& after) {
    return verdict(kTwoWarps, in_thread(0, "st.shared.u32 [shared+4], 0;") + "bar.sync 0;" +
                                  in_thread(0, "st.shared.u32 [shared], 1;" + before +
                                                   "st.volatile.shared.u32 [shared+4], 1;") +
                                  in_thread(32, poll("ld.volatile.shared", "[shared+4]") + after +
                                                    "ld.shared.u32 r1, [shared];"));
  };
  EXPECT_EQ(hand_over("membar.cta;", "membar.cta;"), "");
  EXPECT_EQ(hand_over("", "membar.cta;"), "warning narrow-scope");
  EXPECT_EQ(hand_over("membar.cta;", ""), "warning narrow-scope");
}

TEST(Mbarriers, AreNotMadeAnewWhileInUse) {
  const auto check = [](const string& reset) {
    const string use = init(1) + in_thread(0, kArrive) + await_bar();
    const string later = in_thread(0,
                                   "mov.u32 r1, 0; idle: nanosleep.u32 1; add.u32 r1, r1, 1; "
                                   "setp.lt.u32 p, r1, 20; @p bra idle;" +
                                       reset);
    EXPECT_EQ(verdict(kTwoWarps, use + later), "error mbarrier-in-use");
    EXPECT_EQ(verdict(kTwoWarps, use + "bar.sync 0;" + later), "");
  };
  check("mbarrier.inval.shared.b64 [bar];");
  check("mbarrier.init.shared.b64 [bar], 1;");
}

TEST(Mbarriers, ACommitThatMeetsAnInvalidatedOneIsAWarningUntilItsBytesAreReused) {
  const auto ending = [](const string& before, const string& after) {
    return verdict(
        kTwoWarps,
        init(1) + in_thread(0, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [bar];" +
                                   before + "mbarrier.inval.shared.b64 [bar];" + after));
  };
  const string renew = "mbarrier.init.shared.b64 [bar], 1;";
  EXPECT_EQ(ending("", ""), "warning mbarrier-in-use");
  EXPECT_EQ(ending(await_bar(), renew), "");
  EXPECT_THAT(ending("", renew), testing::HasSubstr("error mbarrier-"));
  EXPECT_THAT(ending("", "st.shared.b64 [bar], 0;"), testing::HasSubstr("error mbarrier-misuse"));
}

TEST(Mbarriers, AnOverrunIsAWarningIfItNeedsAStallAsLongAsACopy) {
  const auto two_phases = [](const string& signal) {
    PtxMachine machine{.launch = kTwoWarps};
    return verdict_of(machine.run(
        init(1) +
        in_thread(0, signal + await_bar() + "nanosleep.u32 1; nanosleep.u32 1;" + signal + R"(
      again: mbarrier.try_wait.parity.shared.b64 p, [bar], 1; @!p bra again;)") +
        in_thread(32, await_bar())));
  };
  EXPECT_EQ(two_phases(kArrive), "error phase-overrun");
  EXPECT_EQ(two_phases(R"(mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [shared], [data], 16, [bar];)"),
            "warning phase-overrun");
}

TEST(Mbarriers, AreNamedAsTheSourceNamesThem) {
  PtxMachine machine{.launch = kTwoWarps};
  EXPECT_THAT(machine.report(in_thread(0, "mbarrier.init.shared.b64 [bar], 64;") + kArrive),
              HasSubstr("the mbarrier at `bar` (shared address 17408)"));
}

TEST(Wgmma, ACopyOfItsAccumulatorIsAUse) {
  const sim::Launch hopper{.options = {.arch = 90}, .block = {128, 1, 1}};
  const string issue = in_thread(0, "st.bulk.weak.shared::cta [shared], 16384, 0;") +
                       R"(fence.proxy.async; bar.sync 0;
    wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {r1, r2}, 64, 64, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;)";
  const string wait = "wgmma.wait_group.sync.aligned 0;";
  const string copy = "mov.b32 r3, r1;";
  const string use = "st.global.u32 [mine], r3;";
  EXPECT_EQ(verdict(hopper, issue + wait + copy + use), "");
  EXPECT_EQ(verdict(hopper, issue + copy + wait + use), "error wgmma-race");
  // As a compiler joins two paths.
  EXPECT_EQ(verdict(hopper, "mov.b32 r3, 0;" + in_cta(0, issue + copy) + wait + use), "");
}

}  // namespace
}  // namespace support
