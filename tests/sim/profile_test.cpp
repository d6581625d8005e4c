#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/scratch.hpp"

namespace {

using nlohmann::json;
using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

constexpr double kLaunchCycles = 3400;  // Of a kernel that uses global memory.

// From what the unit alone allows, to a tenth more.
auto is_just_above(double least) { return AllOf(Ge(least), Le(1.1 * least)); }

class Profile : public testing::Test {
 protected:
  void SetUp() override {
    if (scratch.run("sh", "-c 'command -v nvdisasm'").exit_code != 0)
      GTEST_SKIP() << "it needs nvdisasm on the PATH";
  }

  support::Scratch::Run run(const std::string& options, const std::string& program) {
    return scratch.run(PROGRAM_FOLDER "/tcgen05-sim",
                       options + " -- " PROGRAM_FOLDER "/" + program);
  }

  json launches(const std::string& options, const std::string& program) {
    const auto result = run("--profile p.json " + options, program);
    EXPECT_EQ(result.exit_code, 0) << result.output;
    return json::parse(scratch.read("p.json")).at("launches");
  }

  static double work_of(const json& launch) {
    return launch.at("cycles").get<double>() - kLaunchCycles;
  }

  static double cycles_in(const json& launch, const char* unit) {
    return launch.at("units").at(unit).get<double>() * launch.at("cycles").get<double>();
  }

  support::Scratch scratch;
};

TEST_F(Profile, ExponentialsTakeEachCardsInterval) {
  constexpr double kForEachScheduler = 4 * 4 * 1001;  // Warps, chains and laps.
  for (const auto& [card, interval] : {std::pair{"b200", 8}, {"b300", 4}, {"h200", 8}}) {
    const json launch =
        launches(std::string("--sms 148 --sample --card ") + card, "profiled exponentials")[0];
    EXPECT_THAT(work_of(launch), is_just_above(interval * kForEachScheduler)) << card;
    EXPECT_GT(launch["units"]["MUFU"], 0.85) << card;
    EXPECT_EQ(launch["bound"], "MUFU") << card;
  }
}

TEST_F(Profile, ACopyTakesDramsTimeAtAnyClock) {
  // DRAM loses an eighth by turning between reads and writes, and some writes stay in L2.
  constexpr double kMicroseconds = 1.12 * 1.9 * 148 * 512 * 4 * 64 * 16 / 7.2e6;
  for (const int megahertz : {1965, 1500}) {
    const json launch =
        launches("--sample --clock " + std::to_string(megahertz), "profiled stream")[0];
    EXPECT_THAT(work_of(launch) / megahertz,
                testing::DoubleNear(kMicroseconds, 0.03 * kMicroseconds));
    EXPECT_EQ(launch["bound"], "DRAM");
  }
}

TEST_F(Profile, AWarpsEqualStoresAreOneButItsReductionsAreNot) {
  constexpr double kOneCopy = 32768.0 / 32;
  const json both = launches("--sample", "profiled copies");
  EXPECT_NEAR(cycles_in(both[0], "TMA and the port to L2"), kOneCopy, 8);
  EXPECT_NEAR(cycles_in(both[1], "TMA and the port to L2"), 32 * kOneCopy, 8);
}

TEST_F(Profile, BothSidesOfADivergentBranchTakeTime) {
  constexpr double kFmaLatency = 4;
  const json launch = launches("", "profiled diverge")[0];
  EXPECT_THAT(work_of(launch), AllOf(Ge(2 * 10000 * kFmaLatency), Le(3 * 10000 * kFmaLatency)));
  EXPECT_EQ(launch["bound"], "latency");
}

TEST_F(Profile, NamesTheLineOfABankConflict) {
  const json both = launches("", "profiled transpose");
  ASSERT_EQ(both[0]["bank_conflicts"].size(), 1U);
  const json& conflict = both[0]["bank_conflicts"][0];
  EXPECT_EQ(conflict["wavefronts"], 32 * 32);
  EXPECT_EQ(conflict["without_conflicts"], 32);
  const json& place = conflict["locations"][0];
  EXPECT_THAT(scratch.run("sed", "-n " + place["line"].dump() + "p " + place["file"].dump()).output,
              HasSubstr("By columns."));
  EXPECT_EQ(both[1]["bank_conflicts"].size(), 0U);
  EXPECT_LT(both[1]["cycles"], both[0]["cycles"]);
}

TEST_F(Profile, CountsTheUseOfLocalMemory) {
  EXPECT_FALSE(launches("", "profiled local")[0]["spills"].empty());
  EXPECT_TRUE(launches("", "profiled diverge")[0]["spills"].empty());
}

TEST_F(Profile, ASampleGivesTheTimeOfTheWhole) {
  const json whole = launches("", "profiled waves")[0];
  const json sample = launches("--sample", "profiled waves")[0];
  EXPECT_EQ(sample["cycles"], whole["cycles"]);
  EXPECT_EQ(sample["sampled"], true);
  EXPECT_EQ(whole["sampled"], false);
  EXPECT_THAT(run("--sample --profile p.json", "profiled waves").output,
              HasSubstr("outputs are not computed"));
}

// Two waves are nearly one period of it, so a regular sample would see only its long CTAs.
TEST_F(Profile, UnevenCtasTakeAsLongAsTheirMean) {
  const double even = work_of(launches("--sample", "profiled mean")[0]);
  EXPECT_NEAR(work_of(launches("--sample", "profiled sawtooth")[0]), even, 0.1 * even);
}

// Two waves whose work rises evenly end after a half and a whole CTA of the longest. In the other
// order each SM gets one long and one short CTA. That is a ratio of 1.5. But the sample has a CTA
// from each eighth of a wave, so it may miss the longest by a sixteenth, at either end.
TEST_F(Profile, LongCtasThatStartLateDelayTheEnd) {
  const json both = launches("--sample", "profiled ramp");
  EXPECT_THAT(work_of(both[0]) / work_of(both[1]), AllOf(Ge((1.5 - 0.0625) / 1.0625), Le(1.5)));
}

// An H200 takes 1.03 cycles an instruction in a loop of 16 KiB, and 2.78 in one of 64 KiB.
TEST_F(Profile, ALoopThatOverflowsTheInstructionCacheIsSlower) {
  const json both = launches("--card h200", "profiled long-loop");
  EXPECT_NEAR(work_of(both[0]) / (100 * 1024), 1.03, 0.05);
  EXPECT_NEAR(work_of(both[1]) / (100 * 4096), 2.78, 0.1);
  EXPECT_EQ(both[1]["roles"][0]["waits"][0]["what"], "the instruction cache");
}

// An H200 takes 3.5 cycles for each.
TEST_F(Profile, FloatAtomicsAtOneAddressTakeTurns) {
  const json launch = launches("--sample", "profiled sum")[0];
  EXPECT_NEAR(work_of(launch) / (148 * 512), 3.5, 0.6);
  EXPECT_EQ(launch["bound"], "atomics");
}

// An H200 takes 570 cycles for two warps' 256 FMAs.
TEST_F(Profile, AnOuterProductsOperandsComeFromTheReuseCache) {
  EXPECT_NEAR(work_of(launches("--card h200", "profiled outer-product")[0]) / 50, 570, 60);
}

TEST_F(Profile, TheHighHalfOfAProductTakesFourCycles) {
  const json launch = launches("--card h200", "profiled high-products")[0];
  EXPECT_THAT(work_of(launch), is_just_above(4 * 4 * 1024));
}

TEST_F(Profile, EveryDivisionIsOnThePath) {
  constexpr double kReciprocal = 8;
  const json launch = launches("--card h200", "profiled divide")[0];
  EXPECT_NEAR(cycles_in(launch, "MUFU"), 800 * kReciprocal, 4 * kReciprocal);
}

TEST_F(Profile, LanesThatReadInPairsAreServedTwiceAsFast) {
  constexpr double kLoads = 16 * 256;
  const json both = launches("--card h200", "profiled vectors");
  EXPECT_THAT(work_of(both[0]), is_just_above(4 * kLoads));
  EXPECT_THAT(work_of(both[1]), is_just_above(2 * kLoads));
}

// An H200 takes 1660 cycles a lap in a table of 8 MiB, and 5040 in one of 128.
TEST_F(Profile, AGatherIsSlowerIfItsTableOverflowsL2) {
  const json both = launches("--card h200 --sample", "profiled gather");
  EXPECT_NEAR(work_of(both[0]) / 32, 1660, 166);
  EXPECT_NEAR(work_of(both[1]) / 32, 5040, 504);
  EXPECT_EQ(both[1]["bound"], "DRAM");
}

// Four times the bytes, which are fetched twice and not once.
TEST_F(Profile, BytesThatL2HasDroppedAreFetchedAgain) {
  const json both = launches("--card h200 --sample", "profiled twice");
  EXPECT_NEAR(cycles_in(both[1], "DRAM") / cycles_in(both[0], "DRAM"), 8, 0.1);
}

// Alone, each of a lap's eight waits for its latency of 48 cycles.
TEST_F(Profile, WgmmasThatPtxasHasSerialisedWaitForEachOther) {
  const json both = launches("--card h200", "profiled-wgmma");
  EXPECT_GT((work_of(both[1]) - work_of(both[0])) / 100, 7 * 48);
}

TEST_F(Profile, CtasThatTakeOthersOverGetTheirShareOfASample) {
  const double whole = work_of(launches("", "profiled-take-over")[0]);
  EXPECT_NEAR(work_of(launches("--sample", "profiled-take-over")[0]), whole, 0.02 * whole);
}

TEST_F(Profile, CtasThatShareOutWorkAreNotSampled) {
  const json all = launches("--sample", "profiled tickets");
  EXPECT_EQ(all[0]["sampled"], false) << "in two waves";
  EXPECT_EQ(all[1]["sampled"], false) << "in one wave";
  EXPECT_EQ(all[2]["sampled"], true) << "its atomic does not run";
}

TEST_F(Profile, AnAtomicWhoseResultIsUnusedIsSampled) {
  EXPECT_EQ(launches("--sample", "profiled atom")[0]["sampled"], true);
}

TEST_F(Profile, AKernelThatListsWorkRunsWhole) {
  const json whole = launches("--card h200", "profiled-chain integers");
  const json sample = launches("--card h200 --sample", "profiled-chain integers");
  EXPECT_EQ(sample[0]["sampled"], false);
  EXPECT_EQ(sample[1]["sampled"], true);
  EXPECT_EQ(sample[1]["cycles"], whole[1]["cycles"]);
  const json beside = launches("--card h200 --sample", "profiled-chain workspace");
  EXPECT_EQ(beside[1]["sampled"], false) << "it writes floats beside the list";
  EXPECT_EQ(beside[2]["sampled"], true);
}

TEST_F(Profile, RefusesATimeThatDependsOnIncompleteOutput) {
  const std::pair<std::string, const char*> cases[] = {{"kernel", "list_work<float>"},
                                                       {"copy", "list_work<float>"},
                                                       {"address", "list_work<float>"},
                                                       {"one-writer", "count_work"},
                                                       {"host", "count_slowly"}};
  for (const auto& [chain, culprit] : cases) {
    const auto result = run("--card h200 --sample --profile p.json", "profiled-chain " + chain);
    EXPECT_NE(result.exit_code, 0) << chain;
    EXPECT_THAT(result.output,
                testing::ContainsRegex(std::string("output of kernel [^,]*") + culprit));
    EXPECT_THAT(scratch.read("p.json"), testing::Not(HasSubstr("do_work"))) << chain;
  }
}

TEST_F(Profile, IncompleteOutputThatSteersNothingIsHarmless) {
  for (const auto& [chain, count] : {std::pair{"data", 2U}, {"refilled", 3U}, {"overwritten", 4U}})
    EXPECT_EQ(launches("--card h200 --sample", std::string("profiled-chain ") + chain).size(),
              count);
}

// An H200 takes 32 cycles if the lanes' lines meet in one bank, and 8 if they do not.
TEST_F(Profile, L1HasBanksAndLooksUpFourLinesAtOnce) {
  constexpr double kLoads = 16 * 64;
  const json both = launches("--card h200", "profiled strided");
  EXPECT_THAT(cycles_in(both[0], "shared memory and L1") / kLoads, testing::DoubleNear(32, 1));
  EXPECT_THAT(cycles_in(both[1], "shared memory and L1") / kLoads, testing::DoubleNear(8, 1));
}

// A warp's four stores fill four lines, each of which takes four cycles and one for its mask.
// That makes 20 cycles if all are joined, and 80 if none is. An H200 takes 30.
TEST_F(Profile, QueuedStoresToOneSectorAreJoined) {
  const json launch = launches("--card h200", "profiled pieces")[0];
  EXPECT_THAT(cycles_in(launch, "TMA and the port to L2") / 32, AllOf(Ge(20), Le(30)));
}

// An H200 takes 830 to 940 cycles for each.
TEST_F(Profile, GuardedAtomicsThatAcquireAndReleaseWaitInTurn) {
  EXPECT_NEAR(work_of(launches("--card h200", "profiled ordered-atomics")[0]) / 32, 900, 120);
}

// Lanes that had not rejoined would each run the rest of the path. One is 16 times the other.
TEST_F(Profile, DivergedLanesRejoinInALongPath) {
  const json both = launches("--card h200", "profiled rejoin");
  EXPECT_NEAR(cycles_in(both[1], "issue slots") / cycles_in(both[0], "issue slots"), 16, 1);
}

TEST_F(Profile, InstructionsThatPtxasHasMovedAcrossBranchesAreFound) {
  EXPECT_EQ(launches("", "profiled guarded")[0]["path_found"], 1);
}

TEST_F(Profile, AGuardedLastStoreIsOnThePath) {
  const json launch = launches("--card h200", "profiled last-store")[0];
  EXPECT_NEAR(cycles_in(launch, "TMA and the port to L2"), 2048 * 4 / 32.0, 2);
}

TEST_F(Profile, CopiesIntoOneBankTakeTurns) {
  constexpr const char* kShared = "shared memory and L1";
  const json both = launches("--card h200", "profiled copy-words");
  EXPECT_NEAR(cycles_in(both[0], kShared) - cycles_in(both[1], kShared), 32 * 31, 4);
}

// An H200 takes 18,800 cycles, though all 32 MiB stay in L2.
TEST_F(Profile, WritesAndMissesShareL2) {
  EXPECT_NEAR(launches("--card h200 --sample", "profiled copy-once")[0]["cycles"], 18800, 940);
}

// An H200 gives some SMs six CTAs, and not five.
TEST_F(Profile, AnSmTakesAsManyOfTheLastWaveAsItHasRoomFor) {
  const json both = launches("--card h200 --sample", "profiled last-wave");
  EXPECT_NEAR(work_of(both[1]) / work_of(both[0]), 1.5, 0.05);
}

TEST_F(Profile, ATimelineHasEachUnitAndWarpInOrder) {
  ASSERT_EQ(run("--trace t.json", "example-gemm-pipeline").exit_code, 0);
  const json trace = json::parse(scratch.read("t.json"));
  std::vector<std::string> names;
  std::map<std::pair<int, int>, double> ends;
  for (const json& event : trace.at("traceEvents")) {
    names.push_back(event["ph"] == "M" ? event["args"]["name"] : event["name"]);
    if (event["ph"] != "X") continue;
    double& end = ends[{event["pid"], event["tid"]}];
    EXPECT_GE(event["ts"].get<double>() + 1e-6, end) << event;
    end = event["ts"].get<double>() + event["dur"].get<double>();
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"tensor core", "TMA"}));
  EXPECT_THAT(names, testing::Contains(testing::StartsWith("waits for mbarrier")));
}

TEST_F(Profile, RefusesOptionsThatDoNotGoTogether) {
  const std::pair<const char*, const char*> cases[] = {
      {"--sample", "needs --profile"},
      {"--profile p.json --card h200 --arch sm_100a", "the h200 is sm_90a"},
      {"--profile p.json --arch sm_110a", "no card"},
      {"--profile p.json --card a100", "a100"},
      {"--profile p.json --trace p.json", "p.json"},
      {"--profile absent/p.json", "cannot write"},
      {"--profile " PROGRAM_FOLDER "/profiled", "the program"}};
  for (const auto& [options, cause] : cases) {
    const auto result = run(options, "profiled local");
    EXPECT_EQ(result.exit_code, 2) << options;
    EXPECT_THAT(result.output, HasSubstr(cause));
  }
}

}  // namespace
