// Bare PTX, by `tcgen05-sim --launch`.

#include <gmock/gmock.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "sim/io/npy.hpp"
#include "support/scratch.hpp"

namespace {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

constexpr const char* kPtx = R"(.version 9.0
.target sm_100a
.address_size 64
.entry scale(.param .u64 from, .param .u64 to, .param .s32 factor) .reqntid 3 {
  .reg .b32 i, x, f; .reg .b64 a, b; mov.u32 i, %ctaid.x; mov.u32 x, %tid.x;
  mad.lo.u32 i, i, 3, x; ld.param.u64 a, [from]; ld.param.u64 b, [to];
  mad.wide.u32 a, i, 4, a; mad.wide.u32 b, i, 4, b; ld.param.s32 f, [factor];
  ld.global.s32 x, [a]; mov.u32 i, %cluster_ctarank; mad.lo.s32 x, x, f, i;
  st.global.s32 [b], x;
}
.entry echo(.param .align 8 .b8 fields[32], .param .u64 to) {
  .reg .b64 a, b, x; .reg .b32 i; mov.u32 i, %tid.x;
  mov.u64 a, fields; mad.wide.u32 a, i, 8, a; ld.param.u64 x, [a];
  ld.param.u64 b, [to]; mad.wide.u32 b, i, 8, b; st.global.u64 [b], x;
}
.extern .shared .align 128 .b8 tile[];
.entry box(.param .u64 map, .param .u64 to) {
  .reg .b64 m, b; .reg .pred done; .shared .b64 bar;
  ld.param.u64 m, [map]; ld.param.u64 b, [to];
  mbarrier.init.shared.b64 [bar], 1; fence.proxy.async;
  mbarrier.arrive.expect_tx.shared.b64 _, [bar], 32;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
      [tile], [m, {4, 1}], [bar];
  wait: mbarrier.try_wait.parity.shared.b64 done, [bar], 0; @!done bra wait;
  cp.async.bulk.global.shared::cta.bulk_group [b], [tile], 32;
  cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
})";

class Launch : public testing::Test {
 protected:
  Launch() {
    std::filesystem::create_directory(scratch / "job");
    scratch.write("job/k.ptx", kPtx);
    std::vector<std::int32_t> values(24);
    std::iota(values.begin(), values.end(), 10);
    const auto bytes = std::as_bytes(std::span(values));
    const npy::File input{
        .path = scratch / "job/x.npy",
        .array = {.dtype = "<i4", .shape = {3, 8}, .data = {bytes.begin(), bytes.end()}}};
    npy::write({&input, 1});
  }

  support::Scratch::Run run_text(const std::string& text, const std::string& options = "") {
    scratch.write("job/l.json", text);
    return scratch.run(PROGRAM_FOLDER "/tcgen05-sim", options + " --launch job/l.json");
  }

  // Runs the usual description with some of it replaced.
  support::Scratch::Run run(const std::string& changes, const std::string& options = "") {
    Json description = Json::parse(R"({
      "version": 1, "ptx": "k.ptx", "kernel": "scale", "grid": 2, "block": [3, 1],
      "buffers": {"x": {"in": "x.npy"}, "y": {"dtype": "int32", "shape": [2, 4], "out": "y.npy"}},
      "arguments": [{"buffer": "x", "offset": 8}, {"buffer": "y"}, {"s32": -2}]})");
    description.merge_patch(Json::parse(changes));
    return run_text(description.dump(), options);
  }

  std::vector<std::int32_t> output(const std::string& changes) {
    const auto result = run(changes);
    EXPECT_EQ(result.exit_code, 0) << result.output;
    const npy::Array array = npy::read(scratch / "job/y.npy");
    EXPECT_EQ(array.dtype, "<i4");
    EXPECT_THAT(array.shape, ElementsAre(2, 4));
    std::vector<std::int32_t> values(array.data.size() / 4);
    std::memcpy(values.data(), array.data.data(), array.data.size());
    return values;
  }

  static void expect(const support::Scratch::Run& result, int exit_code, const std::string& text) {
    EXPECT_EQ(result.exit_code, exit_code) << result.output;
    EXPECT_THAT(result.output, HasSubstr(text));
  }

  support::Scratch scratch;
};

TEST_F(Launch, RunsAKernelOnFilesBesideTheDescription) {
  EXPECT_THAT(output("{}"), ElementsAre(-24, -26, -28, -30, -32, -34, -1, -1));
  EXPECT_THAT(output(R"({"cluster": 2.0, "buffers": {"y": {"zeroed": true}}})"),
              ElementsAre(-24, -26, -28, -29, -31, -33, 0, 0));
}

TEST_F(Launch, LaysOutAStructAsCDoes) {
  const std::vector<std::uint32_t> expected{0x3FC000FE, 0x0201C100, 0xFF800000, 0,
                                            0,          0xBFE00000, 0xFFFFFFFF, 0xFFFFFFFF};
  EXPECT_THAT(output(R"({"kernel": "echo", "grid": 1, "block": 4, "arguments": [
      {"struct": [{"s8": -2}, {"bf16": 1.5}, {"struct": [{"f16": -2.5}, {"bytes": "0102"}]},
                  {"f32": "-inf"}, {"f64": -0.5}, {"u64": 18446744073709551615}]},
      {"buffer": "y"}]})"),
              ElementsAreArray(std::vector<std::int32_t>(expected.begin(), expected.end())));
}

TEST_F(Launch, BuildsTensorMapsWithAxesInNumPysOrder) {
  const auto with_map = [&](const std::string& keys) {
    return output(R"({"kernel": "box", "grid": 1, "block": 1, "shared_bytes": 32, "arguments": [
        {"tensor_map": "x", "box": [2, 4])" +
                  keys + R"(}, {"buffer": "y"}]})");
  };
  EXPECT_THAT(with_map(""), ElementsAre(22, 23, 24, 25, 30, 31, 32, 33));
  EXPECT_THAT(with_map(R"(, "offset": 16, "shape": [2, 6], "strides": [12, 1], "type": "u32")"),
              ElementsAre(30, 31, 0, 0, 0, 0, 0, 0));
}

TEST_F(Launch, NamesThePlaceAndCauseOfAMistake) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"version": 2})", "version: version 2 needs a later tcgen05-sim"},
      {R"({"grid": null})", R"("grid" is missing)"},
      {R"({"gird": 1})", R"("gird" is not one of its keys)"},
      {R"({"grid": [1, 0]})", "grid[1]: expected a whole number from 1 to 2147483647, found 0"},
      {R"({"grid": 1.5})", "grid: expected a whole number from 1 to 2147483647, found 1.5"},
      {R"({"grid": [1, 70000]})", "the grid is [1, 70000, 1], but"},
      {R"({"block": 4})", "the block is [4, 1, 1], but the kernel requires [3, 1, 1]"},
      {R"({"cluster": 4})", "the cluster is [4, 1, 1], but must divide the grid"},
      {R"({"shared_bytes": 300000})", "shared_bytes: the kernel has room for 232448 bytes"},
      {R"({"kernel": null})", "kernel: it must be one of box, echo, scale"},
      {R"({"ptx": "absent.ptx"})", "ptx: cannot read job/absent.ptx: No such file"},
      {R"({"buffers": {"x": {"in": "k.ptx"}}})",
       "buffers.x.in: cannot read job/k.ptx: it is not a"},
      {R"({"buffers": {"x": {"out": "./y.npy"}}})",
       "buffers.y.out: job/y.npy is also the file of buffers.x.out"},
      {R"({"buffers": {"y": {"out": "absent/y.npy"}}})", "buffers.y.out: cannot write job/absent"},
      {R"({"buffers": {"y": {"dtype": "half"}}})", "buffers.y.dtype: expected one of bool, int8"},
      {R"({"arguments": []})", "there are 0, but the kernel has 3 parameters, of [8, 8, 4] bytes"},
      {R"({"arguments": [{"buffer": "z"}]})", R"(arguments[0].buffer: "buffers" has no "z")"},
      {R"({"arguments": [null, null, {"s8": 128}]})",
       "arguments[2].s8: expected a whole number from -128 to 127"},
      {R"({"arguments": [null, null, {"s64": 1}]})",
       "arguments[2]: it has 8 bytes, but the kernel's parameter has 4"},
      {R"({"arguments": [{"buffer": "x", "offset": 97}, null, null]})", R"("x" has only 96 bytes)"},
      {R"({"arguments": [{"tensor_map": "x", "box": [2, 3]}, null, null]})",
       "arguments[0]: the tensor map is invalid: its box's rows must be a multiple of 16 bytes"},
  };
  for (const auto& [changes, text] : cases) expect(run(changes), 2, text);
  expect(run_text("{\n \"version\": 1,"), 2, "job/l.json: parse error at line 2");
  expect(run_text(R"({"grid": 1, "grid": 2})"), 2, R"(has the key "grid" twice)");
  expect(run_text(std::string(100'000, '[')), 2, "nest more than 32 deep");
  expect(run_text(std::string(2'000'000, ' ')), 2, "longer than 1 MiB");
  EXPECT_FALSE(std::filesystem::exists(scratch / "job/y.npy"));
}

TEST_F(Launch, RefusesPtxThatItCannotRun) {
  expect(run("{}", "--arch sm_90a"), 87,
         "PTX for sm_100a does not run on sm_90a; pass --arch sm_100a");
  scratch.write("job/k.ptx", std::string(kPtx).substr(0, 200));
  expect(run("{}"), 87, "job/k.ptx:4: this '{' is never closed");
  scratch.write("job/k.ptx", "\177ELF");
  expect(run("{}"), 87, "job/k.ptx: the machine code is damaged");
}

TEST_F(Launch, RunsMachineCodeOnlyIfItHoldsItsPtx) {
  ASSERT_EQ(scratch.run(PTXAS, "-arch=sm_100a job/k.ptx -o job/k.cubin").exit_code, 0);
  expect(run(R"({"ptx": "k.cubin"})"), 87,
         "job/k.cubin: it is machine code, with no PTX; compile it with -ptx");
  scratch.write("job/k.ptx", std::string(kPtx) + R"(
      .entry located() { .loc 1 1 1
      ret; }
      .file 1 "k.cu")");
  ASSERT_EQ(scratch.run(PTXAS, "-arch=sm_100a -lineinfo job/k.ptx -o job/k.cubin").exit_code, 0);
  EXPECT_THAT(output(R"({"ptx": "k.cubin"})"), ElementsAre(-24, -26, -28, -30, -32, -34, -1, -1));
}

TEST_F(Launch, ReportsPtxThatNoGpuWouldLoad) {
  const auto run_statements = [&](const std::string& statements) {
    scratch.write("job/k.ptx", ".version 9.0\n.target sm_100a\n.address_size 64\n.entry k() {\n" +
                                   statements + "}");
    return run(R"({"kernel": "k", "block": 32, "cluster": 2, "arguments": []})", "--strict");
  };
  expect(run_statements("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; ret;\n"
                        "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;"),
         86, "error: cta_group::1 and cta_group::2 are both used");
  expect(run_statements(".reg .b32 x; add.u32 x, %tid.x, 1;"), 86,
         "ptxas refuses its PTX: line 5; Special register argument not allowed");
}

TEST_F(Launch, OverwritesNoneOfItsInputsUnderAnyName) {
  namespace fs = std::filesystem;
  const std::string input = scratch.read("job/x.npy");
  fs::create_symlink("x.npy", scratch / "job/soft.npy");
  fs::create_hard_link(scratch / "job/x.npy", scratch / "job/a.npy");
  fs::create_directory_symlink("job", scratch / "alias");
  for (const std::string name :
       {"k.ptx", "l.json", "x.npy", "soft.npy", "a.npy", "../alias/x.npy"}) {
    expect(run("{}", "--json job/" + name), 2, "--json: writing job/" + name + " would overwrite");
    expect(run(R"({"buffers": {"y": {"out": ")" + name + R"("}}})"), 2, "would overwrite");
    EXPECT_THAT(scratch.read("job/l.json"), HasSubstr("k.ptx"));
  }
  expect(run("{}", "--at k.ptx:9 --dump operands --dump-to job"), 2, "overwrite buffers.x.in");
  expect(run(R"({"gird": 1})", "--json job/k.ptx"), 2, "gird");
  fs::create_symlink("y.npy", scratch / "job/dangling");
  expect(run("{}", "--json job/dangling"), 2, "is also the file of --json");
  EXPECT_EQ(scratch.read("job/k.ptx"), kPtx);
  EXPECT_EQ(scratch.read("job/x.npy"), input);
}

TEST_F(Launch, UpdatesABufferInPlaceIfAskedTo) {
  output("{}");
  EXPECT_THAT(output(R"({"grid": 1, "buffers": {"y": {"in": "y.npy", "dtype": null, "shape": null}},
                         "arguments": [{"buffer": "y"}, {"buffer": "y"}, {"s32": 2}]})"),
              ElementsAre(-48, -52, -56, -30, -32, -34, -1, -1));
}

TEST_F(Launch, AFailedRunLeavesItsOutputsAsTheyWere) {
  scratch.write("job/y.npy", "precious");
  const auto result = run(R"({"grid": 3})");
  expect(result, 86, "overrun an allocation of 32 bytes, in kernel scale");
  expect(result, 86, "at job/k.ptx:9");
  expect(result, 86, "an error was found, so no output is written");
  expect(run(R"({"buffers": {"z": {"dtype": "int8", "shape": [1], "out": "/dev/full"}}})"), 2,
         "cannot write /dev/full: No space left");
  EXPECT_EQ(scratch.read("job/y.npy"), "precious");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch / "job"), {}), 4);
}

}  // namespace
