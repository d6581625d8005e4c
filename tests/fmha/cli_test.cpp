#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "npy.hpp"
#include "support/scratch.hpp"

namespace fmha::host {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Not;

class Command : public testing::Test {
 protected:
  // Two queries and five keys whose scores are all 0, with V[j] = j.
  void SetUp() override {
    std::vector<float> values;
    for (int key = 0; key < 5; ++key) values.insert(values.end(), 8, static_cast<float>(key));
    write_npy(scratch / "q.npy", {.shape = {2, 16}, .values = std::vector<float>(32)});
    write_npy(scratch / "k.npy", {.shape = {5, 16}, .values = std::vector<float>(80, 1)});
    write_npy(scratch / "v.npy", {.shape = {5, 8}, .values = values});
  }

  support::Scratch::Run run(const std::string& arguments) {
    return scratch.run(FMHA_COMMAND, arguments);
  }
  support::Scratch::Run run_on_files(const std::string& arguments) {
    return run("--q q.npy --k=k.npy --v v.npy --out out.npy " + arguments);
  }

  std::vector<float> first_column(const std::string& arguments) {
    const auto [exit_code, output] = run_on_files(arguments + " --check");
    EXPECT_EQ(exit_code, 0) << output;
    const Array out = read_npy(scratch / "out.npy");
    EXPECT_THAT(out.shape, ElementsAre(2, 8));
    return {out.values.at(0), out.values.at(8)};
  }

  support::Scratch scratch;
};

TEST_F(Command, RunsTheSixBuiltInCases) {
  const auto [exit_code, output] = run("--device sim");
  EXPECT_EQ(exit_code, 0) << output;
  for (const char* dim : {"64", "128", "256"}) {
    for (const char* storage : {"TMEM", "SMEM"}) {
      EXPECT_THAT(output, HasSubstr(std::string("dim ") + dim + ", bf16, unnormalised, P in " +
                                    storage + "\n  Blackwell kernel, simulated"));
    }
  }
  EXPECT_THAT(output, Not(HasSubstr("TFLOP")));
}

TEST_F(Command, PassesOnARealModelsTensors) {
  const auto [exit_code, output] =
      run("--q '" CAPTURE_FOLDER "/q.npy' --k '" CAPTURE_FOLDER "/k.npy' --v '" CAPTURE_FOLDER
          "/v.npy' --mask causal --dtype fp16 --check");
  EXPECT_EQ(exit_code, 0) << output;
  EXPECT_THAT(output, HasSubstr("PASS"));
}

TEST_F(Command, HonoursEachOption) {
  EXPECT_THAT(first_column("--mask causal --lse lse.npy"), ElementsAre(1.5, 2));
  const Array lse = read_npy(scratch / "lse.npy");
  EXPECT_THAT(lse.shape, ElementsAre(1, 1, 2));
  EXPECT_THAT(lse.values,
              ElementsAre(FloatNear(std::log(4.0F), 1e-4), FloatNear(std::log(5.0F), 1e-4)));
  EXPECT_THAT(first_column("--mask=causal-top-left --p smem"), ElementsAre(0, 0.5));
  EXPECT_THAT(first_column("--window 1,0 --scale -1 --softcap 30"), ElementsAre(2.5, 3.5));
  EXPECT_THAT(first_column("--window=-1,0 --unnormalized"), ElementsAre(6, 10));
  write_npy(scratch / "sinks.npy", {.shape = {1}, .values = {std::log(5.0F)}});
  EXPECT_THAT(first_column("--sinks sinks.npy"), ElementsAre(1, 1));
}

TEST_F(Command, ExitsOneOnAMiss) {
  write_npy(scratch / "k.npy", {.shape = {5, 16}, .values = std::vector<float>(80, NAN)});
  const auto [exit_code, output] = run_on_files("--check");
  EXPECT_EQ(exit_code, 1);
  EXPECT_THAT(output, HasSubstr("FAIL"));
}

TEST_F(Command, ExplainsBadInputAndKeepsOldOutput) {
  scratch.write("out.npy", "precious");
  const auto complaint = [&](const Array& keys, const std::string& arguments) {
    write_npy(scratch / "k.npy", keys);
    const auto [exit_code, output] = run_on_files(arguments);
    EXPECT_EQ(exit_code, 1);
    return output;
  };
  EXPECT_THAT(complaint({.shape = {5, 8}, .values = std::vector<float>(40)}, ""),
              HasSubstr("k.dim is 8 but q.dim is 16"));
  EXPECT_THAT(complaint({.shape = {80}, .values = std::vector<float>(80)}, ""),
              HasSubstr("k.npy has the shape (80) but must be"));
  EXPECT_THAT(complaint({.shape = {5, 16}, .values = std::vector<float>(80, 1e6)}, "--dtype fp16"),
              HasSubstr("too large for fp16"));
  EXPECT_THAT(complaint({.shape = {5, 16}, .values = std::vector<float>(80)}, "--sinks v.npy"),
              HasSubstr("has 40 values but q has 1 heads"));
  EXPECT_EQ(scratch.read("out.npy"), "precious");
}

TEST_F(Command, ExitsTwoOnAWrongCommandLine) {
  for (const char* arguments : {"--q q.npy", "--mask sideways", "--window 3", "--window=-2,0",
                                "--scale nan", "--softcap 0", "--out o.npy", "extra"}) {
    EXPECT_EQ(run(arguments).exit_code, 2) << arguments;
  }
  EXPECT_EQ(run("--help").exit_code, 0);
}

}  // namespace
}  // namespace fmha::host
