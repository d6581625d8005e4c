// What orders two accesses, and what does not. docs/rules.md has the plain case of each rule.

#include <gmock/gmock.h>

#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using std::string;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// Three warps, of which p, q and `third` pick the first threads. `bar` and `other` expect one
// arrival.
const string kStart = R"(.reg .pred third, done; .shared .b64 other; .shared .b32 base;
  setp.eq.u32 p, thread, 0; setp.eq.u32 q, thread, 32; setp.eq.u32 third, thread, 64;
  @p mbarrier.init.shared.b64 [bar], 1; @p mbarrier.init.shared.b64 [other], 1;
  @p st.bulk.weak.shared::cta [shared], 16384, 0; fence.proxy.async;
  setp.lt.u32 done, thread, 32; @done tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [base], 64; bar.sync 0;)";
const string kEnd =
    "bar.sync 0; setp.lt.u32 done, thread, 32; @done tcgen05.dealloc.cta_group::1.sync.aligned.b32 "
    "0, 64;";
const string kDescriptor = "0x400800800040";

string wait(const string& who, const string& barrier) {
  return "{ @!" + who + " bra skip; again: mbarrier.try_wait.parity.shared.b64 done, [" + barrier +
         "], 0; @!done bra again; skip: }";
}
string arrive(const string& who, const string& barrier) {
  return "@" + who + " mbarrier.arrive.shared.b64 _, [" + barrier + "];";
}
string commit(const string& who, const string& barrier) {
  return "@" + who + " tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [" +
         barrier + "];";
}
string mma(const string& who, int n, const string& a = kDescriptor) {
  return "@" + who + " tcgen05.mma.cta_group::1.kind::f16 [0], " + a + ", " + kDescriptor + ", " +
         std::to_string(0x08000490 | n / 8 << 17) + ", 0;";
}

// The rules that are broken, which must be the same under every schedule.
std::set<string> rules_broken_by(const string& statements) {
  const string program = kStart + statements + kEnd;
  std::set<std::set<string>> verdicts;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    support::PtxMachine machine{.launch = {.options = {.seed = seed}, .block = {96, 1, 1}}};
    std::set<string> rules;
    for (const Finding& finding : machine.run(program).findings) {
      if (finding.severity != Severity::note) rules.insert(finding.rule);
    }
    verdicts.insert(rules);
  }
  EXPECT_EQ(verdicts.size(), 1U) << statements;
  return *verdicts.begin();
}

TEST(Ordering, FollowsAChainOfBarriers) {
  const string write = "@p st.shared.u32 [shared], 1;";
  const string read = wait("third", "other") + "@third ld.shared.u32 r1, [shared];";
  EXPECT_THAT(
      rules_broken_by(write + arrive("p", "bar") + wait("q", "bar") + arrive("q", "other") + read),
      IsEmpty());
  EXPECT_THAT(
      rules_broken_by(write + arrive("p", "bar") + arrive("q", "other") + wait("q", "bar") + read),
      ElementsAre("shared-race"));
  EXPECT_THAT(
      rules_broken_by(arrive("p", "bar") + write + wait("q", "bar") + arrive("q", "other") + read),
      ElementsAre("shared-race"));
}

TEST(Ordering, TellsBytesApart) {
  EXPECT_THAT(rules_broken_by("@p st.shared.u8 [shared+2], 1; @q st.shared.u16 [shared], 2;"),
              IsEmpty());
  EXPECT_THAT(rules_broken_by("@p st.shared.u8 [shared+1], 1; @q st.shared.u16 [shared], 2;"),
              ElementsAre("shared-race"));
  EXPECT_THAT(rules_broken_by("red.shared.add.u32 [shared], 1;"), IsEmpty());
}

TEST(Ordering, HonoursThePipelinedPairs) {
  const string finish = commit("p", "bar") + wait("p", "bar");
  const string copy = "@p tcgen05.cp.cta_group::1.128x256b [32], " + kDescriptor + ";";
  EXPECT_THAT(rules_broken_by(mma("p", 16) + mma("p", 16) + finish), IsEmpty());
  EXPECT_THAT(rules_broken_by(mma("p", 16) + mma("p", 32) + finish), ElementsAre("tmem-race"));
  EXPECT_THAT(rules_broken_by(copy + mma("p", 16, "[32]") + finish), IsEmpty());
}

TEST(Ordering, ACommitCoversOnlyItsOwnThreadsWork) {
  const string issue = mma("p", 16) + "bar.sync 0;";
  EXPECT_THAT(rules_broken_by(issue + commit("p", "bar") + wait("q", "bar")), IsEmpty());
  EXPECT_THAT(rules_broken_by(issue + commit("q", "bar") + wait("q", "bar")),
              Contains("tmem-race"));
}

TEST(Ordering, AnOperandIsInUseUntilItsCommitIsAwaited) {
  const string issue = mma("p", 16) + commit("p", "bar");
  const string overwrite = "@p st.shared.u32 [shared+100], 1;";
  EXPECT_THAT(rules_broken_by(issue + wait("p", "bar") + overwrite), IsEmpty());
  EXPECT_THAT(rules_broken_by(issue + overwrite + wait("p", "bar")), ElementsAre("shared-race"));
}

TEST(Ordering, AProxyFenceMustLieOnThePath) {
  const string write = "@q st.shared.u32 [shared], 1;";
  const string fence = "@q fence.proxy.async;";
  const string use = wait("p", "other") + mma("p", 16) + commit("p", "bar") + wait("p", "bar");
  EXPECT_THAT(rules_broken_by(write + fence + arrive("q", "other") + use), IsEmpty());
  EXPECT_THAT(rules_broken_by(fence + write + arrive("q", "other") + use),
              ElementsAre("missing-proxy-fence"));
  EXPECT_THAT(rules_broken_by(write + arrive("q", "other") + fence + use),
              ElementsAre("missing-proxy-fence"));
}

TEST(Setmaxnreg, WarnsUnlessTheBoundsFixTheRegisterCount) {
  for (const auto& [bounds, is_kept] :
       std::map<string, bool>{{"", false},
                              {".maxntid 384", false},
                              {".reqntid 32", false},
                              {".maxntid 384 .minnctapersm 1", true},
                              {".maxnreg 168", true}}) {
    support::PtxMachine machine{.bounds = bounds};
    const string report = machine.report("setmaxnreg.dec.sync.aligned.u32 40;");
    EXPECT_EQ(report.starts_with("setmaxnreg: ptxas ignores"), !is_kept) << bounds << report;
  }
}

TEST(Ordering, ASeedReplaysItsReport) {
  const auto report = [](std::uint64_t seed) {
    support::PtxMachine machine{
        .launch = {.options = {.seed = seed}, .grid = {8, 1, 1}, .block = {256, 1, 1}}};
    return machine.report("st.shared.u32 [shared], thread;");
  };
  std::set<string> reports;
  for (std::uint64_t seed = 1; seed < 6; ++seed) {
    EXPECT_EQ(report(seed), report(seed));
    reports.insert(report(seed));
  }
  EXPECT_GT(reports.size(), 1U);
}

}  // namespace
}  // namespace sim
