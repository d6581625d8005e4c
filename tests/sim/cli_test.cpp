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
