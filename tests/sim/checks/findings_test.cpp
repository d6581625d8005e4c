// How the command shows, folds and silences findings, and how it looks inside a kernel.

#include <gmock/gmock.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "sim/io/npy.hpp"
#include "support/scratch.hpp"

namespace {

using std::string;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Finds the line of examined.cu that ends with a remark.
string line_of(const string& remark) {
  std::ifstream source(EXAMINED_SOURCE);
  int number = 1;
  for (string line; std::getline(source, line) && !line.ends_with("// " + remark);) ++number;
  return "examined.cu:" + std::to_string(number);
}

class Findings : public testing::Test {
 protected:
  string run(const string& options, const string& mode, int exit_code,
             const string& program = "examined") {
    const auto result = scratch.run(PROGRAM_FOLDER "/tcgen05-sim",
                                    options + " -- '" PROGRAM_FOLDER "/" + program + "' " + mode);
    EXPECT_EQ(result.exit_code, exit_code) << options << '\n' << result.output;
    return result.output;
  }

  template <class T>
  std::vector<T> dumped(const string& name, const std::vector<std::int64_t>& shape = {}) {
    const npy::Array array = npy::read(scratch / name);
    EXPECT_TRUE(shape.empty() || array.shape == shape) << name;
    std::vector<T> values(array.data.size() / sizeof(T));
    std::memcpy(values.data(), array.data.data(), array.data.size());
    return values;
  }

  support::Scratch scratch;
};

TEST_F(Findings, AreFoldedByTheirWholeStacksAndGoOnIntoLaterKernels) {
  EXPECT_THAT(run("", "faults", 86),
              AllOf(HasSubstr(line_of("first overrun")), HasSubstr(line_of("second overrun")),
                    HasSubstr("| overrun(array);"), HasSubstr("[hang]"), HasSubstr("[shared-race]"),
                    HasSubstr("fix: put a barrier"), HasSubstr("4 errors, 1 warning\n")));
  EXPECT_THAT(run("--no-checks", "faults", 86), HasSubstr("3 errors, 0 warnings\n"));
}

TEST_F(Findings, AreSilencedByRuleOrPlace) {
  const string errors = "--silence hang --silence=shared-race@checks/examined.cu --silence all@" +
                        line_of("first overrun");
  EXPECT_THAT(run(errors, "faults", 86),
              AllOf(HasSubstr("1 error, 1 warning, 3 silenced"), Not(HasSubstr("[hang]"))));
  EXPECT_THAT(run(errors + " --silence global-out-of-bounds@amined.cu", "faults", 86),
              HasSubstr("3 silenced"));
  run(errors + " --silence global-out-of-bounds --json r.json", "faults", 0);
  const auto report = nlohmann::json::parse(scratch.read("r.json"));
  EXPECT_EQ(report["silenced"], 4);
  EXPECT_EQ(report["findings"].at(0)["rule"], "unwritten-read");
  run(errors + " --silence global-out-of-bounds --strict", "faults", 86);
}

TEST_F(Findings, AreSilencedByAFileOfVersionOne) {
  scratch.write("known.json",
                "\xEF\xBB\xBF"
                R"({"version": 1, "silence": [{"rule": "hang", "reason": "on purpose"},
    {"rule": "all", "file": "checks\\examined.cu", "line": )" +
                    line_of("first overrun").substr(12) + "}]}\r\n");
  EXPECT_THAT(run("--suppressions known.json", "faults", 86),
              HasSubstr("2 errors, 1 warning, 2 silenced"));
  for (const auto& [text, cause] : std::map<string, string>{
           {R"({"version": 2, "silence": []})", "reads up to 1"},
           {string(17 << 20, ' '), "longer than 16 MiB"},
           {R"({"version": 1, "silence": [{"rule": "hangs"}]})", R"(silence[0]: "hangs" is not)"},
           {R"({"version": 1, "silence": [{"rule": "hang", "line": 3}]})", "a line needs a file"},
           {R"({"version": 1, "silence": [{"rule": "hang", "path": "a.cu"}]})",
            "not one of its keys"},
           {"{\n\"version\": 1,", "line 2"}}) {
    scratch.write("bad.json", text);
    EXPECT_THAT(run("--suppressions bad.json", "product", 2),
                AllOf(HasSubstr("bad.json: "), HasSubstr(cause)));
  }
}

TEST_F(Findings, HaveLinesOfPtxWithoutLineInfo) {
  EXPECT_THAT(run("", "faults", 86, "examined-bare"), HasSubstr("compile with -lineinfo"));
  EXPECT_THAT(run("--ptx-folder kept", "faults", 86, "examined-bare"),
              AllOf(HasSubstr(".ptx:"), HasSubstr("| st.global.u32")));
}

TEST_F(Findings, ShowWhatAnMmaUsedAndMade) {
  run("--at " + line_of("product") + " --visit 2 --cta 1 --dump operands --dump-to out", "product",
      0);
  run("--at " + line_of("wait") + " --cta 1 --dump tmem --dump shared --dump-to out", "product", 0);
  const auto a = dumped<float>("out/a.npy", {128, 8});
  const auto b = dumped<float>("out/b.npy", {16, 8});
  const auto cells = dumped<float>("out/tmem.npy", {128, 512});
  for (int row = 0; row < 128; ++row) {
    for (int k = 0; k < 8; ++k) ASSERT_EQ(a[row * 8 + k], 1 + k / 4 * 512 + row * 4 + k % 4);
    for (int column = 0; column < 16; ++column) {
      double sum = 0;
      for (int k = 0; k < 8; ++k) sum += double{a[row * 8 + k]} * b[column * 8 + k];
      ASSERT_EQ(cells[row * 512 + column], sum) << row << ", " << column;
    }
  }
  EXPECT_EQ(dumped<float>("out/shared.npy").at(1024 / 4 + 700), 701);
}

TEST_F(Findings, TellWhoWrote) {
  const string at = "--at " + line_of("wait");
  EXPECT_THAT(run(at + " --who-wrote-tmem 100,15", "product", 0),
              AllOf(HasSubstr("at tcgen05.mma"), HasSubstr(line_of("product"))));
  EXPECT_THAT(run(at + " --who-wrote-tmem 100,16 --who-wrote-shared 1200 --who-wrote-shared 99999",
                  "product", 0),
              AllOf(HasSubstr("column 16 of tensor memory has not been written"),
                    HasSubstr(line_of("fill")), HasSubstr("99999 does not exist")));
  EXPECT_THAT(run(at + " --visit 99 --dump tmem", "product", 2), HasSubstr("never made visit 99"));
}

TEST_F(Findings, RefuseWrongOptions) {
  for (const char* options :
       {"--silence races", "--silence hang@a.cu:0", "--silence hang@", "--suppressions absent.json",
        "--dump tmem", "--at a.cu:1", "--at a.cu --dump tmem", "--at a.cu:1 --dump all",
        "--at a.cu:1 --who-wrote-tmem 128,0", "--at a.cu:1 --dump tmem --no-checks",
        "--at a.cu:1 --dump tmem --dump-to output.txt/in"})
    EXPECT_THAT(run(options, "faults", 2), Not(HasSubstr("[hang]")));
}

}  // namespace
