#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/scratch.hpp"

namespace {

using testing::HasSubstr;

class Simulator : public testing::Test {
 protected:
  support::Scratch::Run run(const std::string& arguments) {
    return scratch.run(PROGRAM_FOLDER "/tcgen05-sim", arguments);
  }

  void expect(const std::string& options, const std::string& program, const std::string& mode,
              int exit_code, const std::string& text) {
    const auto result = run(options + " -- '" PROGRAM_FOLDER "/" + program + "' " + mode);
    EXPECT_EQ(result.exit_code, exit_code) << result.output;
    EXPECT_THAT(result.output, HasSubstr(text));
  }

  nlohmann::json findings() {
    return nlohmann::json::parse(scratch.read("report.json")).at("findings");
  }

  support::Scratch scratch;
};

TEST_F(Simulator, ExitsAsTheProgramDid) {
  expect("--json=report.json --seed 3 --sms=1 --pedantic", "subject", "fine", 5, "");
  EXPECT_EQ(findings(), nlohmann::json::array());
  expect("--arch sm_103a", "subject-lz4", "fine", 5, "");
  EXPECT_EQ(run("-- echo --seed '[a,b]'").output, "--seed [a,b]\n");
}

TEST_F(Simulator, CapturesStreamZeroOnlyIfItIsTheThreadsOwn) {
  expect("", "subject-lz4", "graph", 5, "");
  expect("", "subject", "graph", 1, "");
}

TEST_F(Simulator, ReportsAnErrorWithItsInlineStack) {
  expect("--json report.json", "subject", "overrun", 86,
         "overrun an allocation of 16 bytes, in kernel write(int*, int) [global-out-of-bounds]");
  const auto finding = findings().at(0);
  EXPECT_EQ(finding["rule"], "global-out-of-bounds");
  EXPECT_EQ(finding["severity"], "error");
  EXPECT_THAT(finding["locations"][0]["file"].get<std::string>(), testing::EndsWith("subject.cu"));
  EXPECT_EQ(finding["locations"][0]["line"], 7);
  EXPECT_EQ(finding["locations"][1]["line"], 11);
  expect("", "subject", "assert", 86, "subject.cu:10: assertion `index >= 0` failed");
}

TEST_F(Simulator, NamesWhatItCannotRun) {
  expect("", "subject", "ipc", 87, "subject calls cudaIpcCloseMemHandle");
  expect("", "subject-static", "fine", 87, "-cudart shared");
  expect("", "subject-static", "idle", 0, "");
  expect("", "subject-without-ptx", "fine", 87,
         "no PTX; compile it with -gencode arch=compute_100a,code=compute_100a");
  expect("--arch sm_90a", "subject", "fine", 87, "PTX only for compute_100a");
}

TEST_F(Simulator, ChecksTheCodeThatAGpuWouldRunOrSaysThatItCannot) {
  expect("", "subject", "guarded", 86, "[global-out-of-bounds]");
  expect("--arch sm_90a", "subject-hopper", "guarded", 86, "[global-out-of-bounds]");
  expect("", "subject-fallback", "guarded", 87,
         "a GPU would run the machine code for sm_100a, but the program has PTX only for "
         "compute_100; compile it with -gencode arch=compute_100a,code=compute_100a");
  expect("--arch sm_103a", "subject-fallback", "guarded", 87, "sm_100a does not run on sm_103a");
  expect("", "subject-hopper", "guarded", 87, "pass --arch sm_90a");
}

TEST_F(Simulator, ReportsARefusedLaunchUnlessTheProgramLearnsOfIt) {
  for (const std::string how : {"ignored", "quitting", "call-ignored"}) {
    expect("--json report.json", "subject", "refused " + how, 86,
           "kernel write(int*, int) never ran, and the program did not notice: the launch failed "
           "with cudaErrorInvalidValue, since 100000 bytes of dynamic shared memory");
    EXPECT_EQ(findings().at(0)["rule"], "refused-launch");
  }
  expect("", "subject", "refused fetched", 0, "");
  expect("", "subject", "refused call-naming", 0, "");
  expect("", "subject", "refused call-failing", 3, "");
  expect("--silence refused-launch", "subject", "refused ignored", 0, "1 silenced");
}

TEST_F(Simulator, TakesRegistersFromTheMachineCodeOrFromPtxas) {
  expect("--arch sm_90a", "subject-hopper", "registers", 86, "cudaErrorLaunchOutOfResources");
  expect("", "subject", "registers", 86, "__launch_bounds__(1024) makes it fit");
}

TEST_F(Simulator, FailsIfItCannotRecordAFinding) {
  const auto run_after = [&](const std::string& commands) {
    return run("--arch sm_90a -- sh -c '(" + commands +
               "; " PROGRAM_FOLDER "/subject-hopper overrun) 2>&1 | cat; true'");
  };
  const auto result = run_after("trap \"\" XFSZ; ulimit -f 0");
  EXPECT_EQ(result.exit_code, 87);
  EXPECT_THAT(result.output, HasSubstr("some findings could not be recorded"));
  EXPECT_THAT(run_after("unset TCGEN05_SIM_SESSION").output, HasSubstr("has lost TCGEN05_SIM"));
}

TEST_F(Simulator, NeverWritesItsReportOverAnInput) {
  const std::string text = R"({"version": 1, "silence": []})";
  scratch.write("input", text);
  std::filesystem::permissions(scratch / "input", std::filesystem::perms::owner_all);
  for (const std::string arguments :
       {"-- ./input", "-- cat input", "-- true --data=./input", "-- sh -c 'wc <input'",
        "-- cat <input", "--suppressions input -- true"}) {
    const auto result = run("--json input " + arguments);
    EXPECT_EQ(result.exit_code, 2) << arguments;
    EXPECT_THAT(result.output, HasSubstr("--json: writing input would overwrite"));
    EXPECT_EQ(scratch.read("input"), text);
  }
  EXPECT_EQ(run("--json /dev/null -- cat /dev/null").exit_code, 0);
}

TEST_F(Simulator, ExitsTwoOnAWrongCommandLine) {
  for (const char* arguments : {"", "--", "true", "--arch sm_120 -- true", "--sms 0 -- true",
                                "--seed -1 -- true", "-- ./absent", "--launch absent.json",
                                "--launch a.json -- true", "--json absent/r.json -- true"}) {
    EXPECT_EQ(run(arguments).exit_code, 2) << arguments;
  }
}

}  // namespace
