#include <gmock/gmock.h>

#include <atomic>
#include <cmath>

#include "host_problem.hpp"
#include "progress.hpp"
#include "support/scratch.hpp"
#include "tensor_file.hpp"

namespace fmha::host {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Not;

void write_npy(const std::filesystem::path& path, const Array& array) {
  npy::write(std::array{npy_file(path, array)});
}

Array read_npy(const std::filesystem::path& path) { return read_array({path}); }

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

TEST_F(Command, TheBasicOneSaysWhatItLacks) {
  const std::string files = "--q q.npy --k k.npy --v v.npy --device sim --check";
  EXPECT_THAT(scratch.run(BASIC_COMMAND, files).output, HasSubstr("PASS"));
  const auto [exit_code, output] = scratch.run(BASIC_COMMAND, files + " --dtype e4m3");
  EXPECT_EQ(exit_code, 1);
  EXPECT_THAT(output, HasSubstr("without the kernels for FP8; `make command`"));
}

TEST_F(Command, WritesAndChecksGradients) {
  std::vector<float> dout(16);
  dout[0] = 10;
  dout[9] = 5;
  write_npy(scratch / "dout.npy", {.shape = {2, 8}, .values = dout});
  const auto [exit_code, output] = run_on_files("--dout dout.npy --dk dk.npy --dv dv.npy --check");
  EXPECT_EQ(exit_code, 0) << output;
  EXPECT_THAT(output, HasSubstr("dq against fp64"));
  EXPECT_THAT(read_npy(scratch / "dk.npy").shape, ElementsAre(5, 16));
  // Each key has a fifth of each query's weight.
  const Array dv = read_npy(scratch / "dv.npy");
  EXPECT_THAT(dv.shape, ElementsAre(5, 8));
  EXPECT_THAT(std::vector(dv.values.begin() + 32, dv.values.begin() + 35),
              ElementsAre(FloatNear(2, 0.01), FloatNear(1, 0.01), 0));

  EXPECT_THAT(run_on_files("--dout v.npy").output, HasSubstr("but the output's is (2, 8)"));
  EXPECT_THAT(run_on_files("--dout dout.npy --dq dout.npy").output, HasSubstr("also an input"));
  EXPECT_THAT(run_on_files("--dout dout.npy --dq out.npy").output,
              HasSubstr("another file than --out"));
  EXPECT_THAT(run_on_files("--dq dq.npy").output, HasSubstr("--dout"));
}

TEST_F(Command, ChecksGradientsOnARealModelsTensors) {
  const auto [exit_code, output] =
      run("--q '" CAPTURE_FOLDER "/q.npy' --k '" CAPTURE_FOLDER "/k.npy' --v '" CAPTURE_FOLDER
          "/v.npy' --dout '" CAPTURE_FOLDER "/q.npy' --mask causal");
  EXPECT_EQ(exit_code, 0) << output;
  EXPECT_THAT(output, HasSubstr("dv against fp64"));
}

TEST_F(Command, PassesOnARealModelsTensors) {
  const auto [exit_code, output] =
      run("--q '" CAPTURE_FOLDER "/q.npy' --k '" CAPTURE_FOLDER "/k.npy' --v '" CAPTURE_FOLDER
          "/v.npy' --mask causal --dtype fp16 --check");
  EXPECT_EQ(exit_code, 0) << output;
  EXPECT_THAT(output, HasSubstr("PASS"));
}

TEST_F(Command, SaysWhatEachFormatCostsOnARealModelsTensors) {
  const auto cost_of = [&](const std::string& format) {
    const auto [exit_code, output] =
        run("--q '" CAPTURE_FOLDER "/q.npy' --k '" CAPTURE_FOLDER "/k.npy' --v '" CAPTURE_FOLDER
            "/v.npy' --mask causal --dtype " +
            format);
    EXPECT_EQ(exit_code, 0) << output;
    EXPECT_THAT(output,
                testing::AllOf(HasSubstr("dim 64, " + format + ", causal"), HasSubstr("PASS")));
    const std::string words = "against the inputs as given: relative L2 ";
    return std::stod(output.substr(output.find(words) + words.size()));
  };
  const double e4m3 = cost_of("e4m3");
  EXPECT_NEAR(e4m3, 0.08, 0.005);
  EXPECT_LT(cost_of("e4m3-cache"), e4m3);
  EXPECT_GT(cost_of("nvfp4"), 2 * e4m3);
}

TEST_F(Command, RefusesWhatAFormatDoesNotServe) {
  EXPECT_THAT(run_on_files("--dtype e4m3").output,
              HasSubstr("v.dim is 8 but must be a multiple of 16"));
  EXPECT_EQ(run_on_files("--dtype e4m3 --p smem").exit_code, 2);
  EXPECT_THAT(run_on_files("--dtype mxfp8 --bias k.npy").output,
              HasSubstr("mxfp8 serves neither --bias"));
}

TEST_F(Command, HonoursEachOption) {
  EXPECT_THAT(first_column("--mask causal --lse lse.npy"), ElementsAre(1.5, 2));
  const Array lse = read_npy(scratch / "lse.npy");
  EXPECT_THAT(lse.shape, ElementsAre(1, 1, 2));
  EXPECT_THAT(lse.values,
              ElementsAre(FloatNear(std::log(4.0F), 1e-4), FloatNear(std::log(5.0F), 1e-4)));
  EXPECT_THAT(first_column("--mask=causal-top-left --p smem"), ElementsAre(0, 0.5));
  EXPECT_THAT(first_column("--window 1,0 --scale -1 --softcap 30"), ElementsAre(2.5, 3.5));
  EXPECT_THAT(first_column("--window=-1,0 --unnormalized --dtype fp16"), ElementsAre(6, 10));
  write_npy(scratch / "sinks.npy", {.shape = {1}, .values = {std::log(5.0F)}});
  EXPECT_THAT(first_column("--sinks sinks.npy"), ElementsAre(1, 1));
}

TEST_F(Command, TakesABiasThatBroadcasts) {
  const auto with = [&](const Array& bias, const std::string& more = "") {
    write_npy(scratch / "bias.npy", bias);
    return first_column("--bias bias.npy" + more);
  };
  constexpr float kNo = -INFINITY;
  EXPECT_THAT(with({.shape = {5}, .values = {0, kNo, kNo, kNo, std::log(3.0F)}}),
              ElementsAre(FloatNear(3, 5e-3), FloatNear(3, 5e-3)));
  EXPECT_THAT(with({.shape = {1, 2, 1}, .values = {kNo, 0}}, " --window 1,0"), ElementsAre(0, 3.5));
  write_npy(scratch / "bias.npy", {.shape = {5, 2}, .values = std::vector<float>(10)});
  EXPECT_THAT(run_on_files("--bias bias.npy").output,
              HasSubstr("bias.npy has the shape (5, 2) but must broadcast to (batch, heads, "
                        "queries, keys), which is (1, 1, 2, 5)"));
  EXPECT_THAT(run_on_files("--bias out.npy").output, HasSubstr("it is also an input"));
}

TEST_F(Command, TakesKeyRanges) {
  const std::int64_t ends[] = {-7, 2, 3, std::int64_t{1} << 40};
  const auto bytes = std::as_bytes(std::span(ends));
  npy::write(std::array{npy::File{
      .path = scratch / "ranges.npy",
      .array = {.dtype = "<i8", .shape = {1, 2, 2}, .data = {bytes.begin(), bytes.end()}}}});
  EXPECT_THAT(first_column("--key-ranges ranges.npy"), ElementsAre(0.5, 3.5));
  EXPECT_THAT(run_on_files("--key-ranges q.npy").output,
              HasSubstr("its type is '<f4' but must be an integer"));
  EXPECT_EQ(run_on_files("--key-ranges ranges.npy --p smem").exit_code, 2);
}

TEST_F(Command, ExitsOneOnAMiss) {
  write_npy(scratch / "k.npy", {.shape = {5, 16}, .values = std::vector<float>(80, NAN)});
  const auto [exit_code, output] = run_on_files("--check");
  EXPECT_EQ(exit_code, 1);
  EXPECT_THAT(output, HasSubstr("FAIL"));
  EXPECT_THAT(output, HasSubstr("wrong rows: 2 of 2: queries all"));
}

TEST_F(Command, JudgesAnotherKernelsOutput) {
  Array out{.shape = {2, 8}, .values = std::vector<float>(16, 2)};
  const auto judge = [&] {
    write_npy(scratch / "theirs.npy", out);
    return run("--q q.npy --k k.npy --v v.npy --judge theirs.npy");
  };
  EXPECT_EQ(judge().exit_code, 0);
  out.values[13] = 3;
  EXPECT_EQ(judge().exit_code, 1);
  EXPECT_THAT(judge().output, HasSubstr("wrong rows: 1 of 2: queries 1\n  wrong columns: 5\n"));
  out.shape = {8, 2};
  EXPECT_THAT(judge().output, HasSubstr("has the shape (8, 2) but the output's is (2, 8)"));
}

// Each query sees only its own key, so the output is V.
TEST_F(Command, TakesHeadsFirstAndTheWidestDim) {
  Array values{.shape = {2, 2, 3, 512}, .values = std::vector<float>(2 * 2 * 3 * 512)};
  for (std::size_t i = 0; i < values.values.size(); ++i) values.values[i] = i % 251;
  write_npy(scratch / "v.npy", values);
  write_npy(scratch / "q.npy", {.shape = values.shape, .values = std::vector<float>(6144)});
  std::filesystem::copy(scratch / "q.npy", scratch / "k.npy",
                        std::filesystem::copy_options::overwrite_existing);
  const auto [exit_code, output] = run_on_files("--heads-first --window 0,0 --lse lse.npy");
  ASSERT_EQ(exit_code, 0) << output;
  EXPECT_THAT(output, HasSubstr("batch 2, 2 heads, 3 queries x 3 keys, dim 512"));
  EXPECT_EQ(read_npy(scratch / "out.npy").shape, values.shape);
  EXPECT_EQ(read_npy(scratch / "out.npy").values, values.values);
  EXPECT_THAT(read_npy(scratch / "lse.npy").shape, ElementsAre(2, 2, 3));

  write_npy(scratch / "q.npy", {.shape = {2, 2, 1, 512}, .values = std::vector<float>(2048)});
  EXPECT_THAT(run_on_files("").output, HasSubstr("would fit with --heads-first"));
}

// Each query sees only its own key, so the output is V.
TEST_F(Command, TakesThreeAxes) {
  const Array values{.shape = {2, 3, 8},
                     .values = random_tensor({.seq = 6, .dim = 8}, Type::bf16, 1).values};
  for (const char* name : {"q.npy", "k.npy", "v.npy"}) write_npy(scratch / name, values);
  for (const auto& [order, heads, seq] :
       {std::tuple("", 3, 2), std::tuple("--heads-first", 2, 3)}) {
    const auto [exit_code, output] =
        run_on_files(order + std::string(" --window 0,0 --lse lse.npy"));
    ASSERT_EQ(exit_code, 0) << output;
    EXPECT_THAT(read_npy(scratch / "lse.npy").shape, ElementsAre(1, heads, seq));
    EXPECT_EQ(read_npy(scratch / "out.npy").shape, values.shape);
    EXPECT_THAT(read_npy(scratch / "out.npy").values,
                testing::Pointwise(FloatNear(1e-5), values.values));
  }
}

TEST_F(Command, PassesWhateverTheLogitsSize) {
  for (const float size : {10.0F, 100.0F, 10000.0F}) {
    unsigned seed = 0;
    for (const char* name : {"q.npy", "k.npy", "v.npy"}) {
      Array array{.shape = {8, 64},
                  .values = random_tensor({.seq = 8, .dim = 64}, Type::bf16, ++seed).values};
      for (float& value : array.values) value *= seed == 3 ? 1 : size;
      write_npy(scratch / name, array);
    }
    const auto [exit_code, output] = run_on_files("--check");
    EXPECT_EQ(exit_code, 0) << output;

    Array out = read_npy(scratch / "out.npy");
    out.values[70] += 0.25F;
    write_npy(scratch / "out.npy", out);
    EXPECT_THAT(run("--q q.npy --k k.npy --v v.npy --judge out.npy").output,
                HasSubstr("wrong rows: 1 of 8: queries 1"));
  }
}

TEST_F(Command, SeesOneFileThroughAnySpelling) {
  namespace fs = std::filesystem;
  fs::copy(ARCHIVE_FOLDER "/stored.npz", scratch / "archive");
  fs::create_hard_link(scratch / "q.npy", scratch / "hard.npy");
  fs::create_symlink("k.npy", scratch / "soft.npy");
  fs::create_symlink("out.npy", scratch / "dangling.npy");
  fs::create_directory_symlink(".", scratch / "here");
  for (const char* arguments :
       {"--lse hard.npy", "--lse soft.npy", "--lse here/v.npy", "--sinks archive:k --lse archive"})
    EXPECT_THAT(run_on_files(arguments).output, HasSubstr("it is also an input")) << arguments;
  for (const char* arguments :
       {"--lse dangling.npy", "--lse here/out.npy", "--lse /dev/stdout", "--lse output.txt"})
    EXPECT_EQ(run_on_files(arguments).exit_code, 2) << arguments;
  EXPECT_FALSE(fs::exists(scratch / "out.npy"));
}

TEST_F(Command, FailsIfItsReportIsLost) {
  write_npy(scratch / "out.npy", {.shape = {2, 8}, .values = std::vector<float>(16, 2)});
  const auto [exit_code, output] = scratch.run(
      "sh", "-c '" FMHA_COMMAND " --q q.npy --k k.npy --v v.npy --judge out.npy >/dev/full'");
  EXPECT_EQ(exit_code, 1);
  EXPECT_THAT(output, HasSubstr("cannot write standard output"));
}

TEST_F(Command, WritesAllOutputsOrNone) {
  scratch.write("out.npy", "precious");
  const std::string queries = scratch.read("q.npy");
  EXPECT_THAT(run_on_files("--lse absent/lse.npy").output,
              HasSubstr("cannot write absent/lse.npy"));
  EXPECT_THAT(run_on_files("--lse /dev/full").output, HasSubstr("No space left"));
  EXPECT_THAT(run_on_files("--lse ./q.npy").output, HasSubstr("it is also an input"));
  EXPECT_EQ(scratch.read("out.npy"), "precious");
  EXPECT_EQ(scratch.read("q.npy"), queries);
  for (const auto& entry : std::filesystem::directory_iterator(scratch / "."))
    EXPECT_NE(entry.path().extension(), ".tmp");
}

TEST_F(Command, ShowsProgressOnlyOfLongWork) {
  std::atomic<int> calls = 0;
  const Progress::Work work{.name = "working", .rows = 8, .rows_done = [&] { return 2 * ++calls; }};
  std::FILE* log = std::fopen((scratch / "log").c_str(), "w");
  ASSERT_NE(log, nullptr);
  {
    const Progress brief(work, log, std::chrono::hours(1));
  }
  EXPECT_EQ(calls, 0);
  {
    const Progress lengthy(work, log, std::chrono::milliseconds(1));
    while (calls < 2) std::this_thread::yield();
  }
  std::fclose(log);
  EXPECT_THAT(scratch.read("log"),
              testing::ContainsRegex("working: 25% .2 of 8 rows. after .*working: 50%"));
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

TEST_F(Command, AttendsToListedKeysWithEitherKernel) {
  const auto list = [&](std::vector<std::int32_t> keys) {
    const auto bytes = std::as_bytes(std::span(keys));
    npy::write(std::vector<npy::File>{
        {.path = scratch / "i.npy",
         .array = {.dtype = "<i4", .shape = {2, 1, 4}, .data = {bytes.begin(), bytes.end()}}}});
    return run("--q q.npy --k k.npy --indices i.npy --check");
  };
  for (const std::int64_t dim : {576, 64}) {
    write_npy(scratch / "q.npy",
              {{2, 1, 3, dim}, random_tensor({2, 1, 3, dim}, Type::bf16, 1).values});
    write_npy(scratch / "k.npy",
              {{2, 9, 1, dim}, random_tensor({2, 9, 1, dim}, Type::bf16, 2).values});
    const auto [exit_code, output] = list({8, -1, 2, 2, 0, 5, 7, -1});
    EXPECT_EQ(exit_code, 0) << output;
    EXPECT_EQ(output.find("latent kernel") != std::string::npos, dim == 576);
  }
  EXPECT_THAT(list({8, -1, 2, 2, 0, 9, 7, -1}).output,
              HasSubstr("lists the key 9, but there are 9"));
}

TEST_F(Command, ExitsTwoOnAWrongCommandLine) {
  for (const char* arguments : {"--q q.npy", "--mask sideways", "--window 3", "--window=-2,0",
                                "--scale nan", "--softcap 0", "--out o.npy", "extra"}) {
    EXPECT_EQ(run(arguments).exit_code, 2) << arguments;
  }
  for (const char* arguments :
       {"--lse ./out.npy", "--lse lse.safetensors", "--judge out.npy", "--sinks ''"})
    EXPECT_EQ(run_on_files(arguments).exit_code, 2) << arguments;
  EXPECT_EQ(run("--help").exit_code, 0);
}

}  // namespace
}  // namespace fmha::host
