#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/scratch.hpp"

namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::Not;

class LayoutCommand : public testing::Test {
 protected:
  support::Scratch::Run run(const std::string& arguments) {
    return scratch.run(PROGRAM_FOLDER "/tcgen05-layout", arguments);
  }

  void expect_json(const std::string& arguments, const char* expected) {
    EXPECT_EQ(nlohmann::json::parse(run(arguments + " --json").output),
              nlohmann::json::parse(expected))
        << arguments;
  }

  support::Scratch::Run agree(const std::string& writer, const std::string& reader) {
    return run("agree '" + writer + "' '" + reader + "'");
  }

  static std::string line_of(const std::string& output, const std::string& label) {
    const std::size_t start = output.find('\n' + label) + 1;
    return output.substr(start, output.find('\n', start) - start);
  }

  support::Scratch scratch;
};

TEST_F(LayoutCommand, AnswersScriptsInBothDirections) {
  expect_json("p-fragment --m 128 --n=128 --column 32 --at 5,7",
              R"({"cta": 0, "lane": 5, "column": 35, "bit": 16})");
  expect_json("p-fragment --m 128 --n 128 --column 32 --place 5,35,16",
              R"({"row": 5, "column": 7})");
  expect_json("c-fragment --m 128 --n 128 --cta-group 2 --at=69,70",
              R"({"cta": 1, "lane": 69, "column": 6, "bit": 0})");
  expect_json("a-fragment --m 64 --n 64 --type e2m1 --at 63,11",
              R"({"cta": 0, "lane": 111, "column": 1, "bit": 12})");
  expect_json("smem --rows 64 --cols 64 --type bf16 --major k --swizzle 128 --at 1,0",
              R"({"byte": 144})");
  expect_json("smem --rows 64 --cols 64 --type bf16 --major mn --swizzle 128 --place 144",
              R"({"row": 0, "column": 1})");
  expect_json("transfer --shape 16x256b --repeats 2 --at 9,11", R"({"thread": 5, "register": 7})");
  expect_json("wgmma --n 24 --place 37,7", R"({"row": 25, "column": 11})");
  expect_json("eval 4:2 --values",
              R"({"layout": "4:2", "size": 4, "cosize": 7, "values": [0, 2, 4, 6]})");
}

TEST_F(LayoutCommand, CountsBanksInThePointersElements) {
  const auto passes = [&](const std::string& arguments) {
    const std::string output = run("banks " + arguments + " --json").output;
    return output.starts_with('{') ? nlohmann::json::parse(output)["passes"].get<int>() : -1;
  };
  EXPECT_EQ(passes("'Sw<3,4,3> o 32:16'"), 4);
  EXPECT_EQ(passes("'Sw<3,4,3> o smem_ptr[32b](unset) o _32:_4'"), 4);
  EXPECT_EQ(passes("'Sw<3,4,3>_smem_ptr[16b](0x7f0000000400) o _32:_64' --width 16"), 4);
  EXPECT_EQ(passes("'tensor<ptr<bf16, smem, align<1024>> o 32:64>' --width 16"), 32);
  EXPECT_EQ(passes("'tensor<ptr<bf16, smem> o S<3,3,3> o 0 o 32:64>' --width 16"), 4);
  EXPECT_EQ(passes("'fp32 32:32'"), 32);
  EXPECT_EQ(passes("'bf16 32:1'"), 1);
  EXPECT_EQ(passes("'e2m1 32:256' --width 16"), 32);
  EXPECT_EQ(passes("'slice(smem_ptr[32b](0x400) o (32,32):(32,1), (_,0))'"), 32);
  EXPECT_EQ(passes("--shape 32,64 'slice(#ttg.nvmma_shared<{swizzlingByteWidth = 128, "
                   "elementBitWidth = 16}>, (_,0))' --width 16"),
            4);
  EXPECT_THAT(run("banks 'smem_ptr[32b](0x404) o 32:4' --width 16").output,
              HasSubstr("lane 0 is at byte 4"));
  EXPECT_THAT(run("banks 'tmem_[32b](0x0000.0000) o 32:65536'").output, HasSubstr("no banks"));
}

TEST_F(LayoutCommand, ComparesViewsAsTheyArePrinted) {
  const std::string p = "bf16 (128,128):(131072,1) @ 64";
  for (const char* view :
       {"bf16 tmem_[16b](0x0000.0020) o (_128,_128):(_131072,_1)",
        "tOrP: tmem_[16b](0x0000.0020) o ((_128,_16),_1,(_4,_2)):((_131072,_1),_0,(_16,_64))",
        "tensor<ptr<bf16, tmem, align<1>> o ((128,16),1,(4,2),1):((131072,1),0,(16,64),0)> @ 64",
        "raw_ptr(0x0000000000000020: f32, tmem, align<16>) o (128,64):(65536,1)",
        ("!ttg.memdesc<128x128xbf16, #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, "
         "colStride = 1>, #ttng.tensor_memory, mutable> at column 32")}) {
    EXPECT_EQ(agree(view, p).exit_code, 0) << view << '\n' << agree(view, p).output;
    EXPECT_EQ(agree(p, view).exit_code, 0) << view;
    EXPECT_EQ(agree(view, "bf16 (128,128):(131072,1) @ 32").exit_code, 1) << view;
  }
  EXPECT_THAT(agree("tmem_[32b](0x0010.0120) o (16,8):(65536,1)", "fp32 (16,8):(65536,1)").output,
              HasSubstr("written at lane 16, column 288"));
  EXPECT_THAT(agree("fp32 (128,64):(65536,2) @ 32", p).output, HasSubstr("element (0,2)"));
  EXPECT_THAT(agree("smem_ptr[16b](0x400) o (128,128):(128,1)", p).output,
              HasSubstr("not in tensor memory"));
  EXPECT_THAT(agree("(128,64):(65536,1)", p).output, HasSubstr("the writer has no element type"));
  EXPECT_THAT(agree("bf16 ((128,16),1,8,2):((131072,1),0,16,128)", p).output,
              HasSubstr("several stages"));
}

TEST_F(LayoutCommand, ReadsTheFragmentsThatItPrints) {
  for (const char* command :
       {"c-fragment --m 128 --n 64", "c-fragment --m 64 --n 32 --lane 16 --column 40 --type fp16",
        "c-fragment --m 128 --n 128 --cta-group 2", "c-fragment --m 256 --n 256 --cta-group 2",
        "c-fragment --m 32 --n 64 --ws", "a-fragment --m 64 --n 64 --type e2m1",
        "p-fragment --m 128 --n 128 --column 32",
        "scale-fragment --operand a --m 128 --n 128 --scales 2 --id 2",
        "scale-fragment --operand b --m 128 --n 8 --scales 4"}) {
    SCOPED_TRACE(command);
    const auto facts = nlohmann::json::parse(run(command + " --json"s).output);
    const std::string view = line_of(run(command).output, "for agree");
    const std::string title = facts["fragment"];
    const std::string retyped = title.substr(title.rfind(' ') + 1) + ' ' +
                                facts["layout_in_bits"].get<std::string>() + " at column " +
                                facts["first_column"].dump();
    EXPECT_EQ(agree(view, retyped).exit_code, 0) << agree(view, retyped).output;
  }
  const std::string in_bits = line_of(run("a-fragment --m 128 --n 64").output, "layout in bits");
  EXPECT_EQ(agree(in_bits, "bf16 (128,64):(131072,1)").exit_code, 0);
  EXPECT_EQ(agree(in_bits, "layout in bits (128,64):(2097152,32)").exit_code, 1);
  EXPECT_EQ(agree("fp32 (128,64):(2097152,32)", "fp32 (128,64):(65536,1)").exit_code, 0);
  EXPECT_EQ(agree(line_of(run("p-fragment --m 64 --n 64 --column 8 --lane 16").output, "for agree"),
                  "tmem_[16b](0x0010.0008) o ((16,4),64):((131072,4194304),1)")
                .exit_code,
            0);
}

TEST_F(LayoutCommand, ReadsEachLineThatHoldsALayout) {
  int lines_read = 0;
  for (const char* command :
       {"smem --rows 16 --cols 64", "smem --rows 64 --cols 64 --type e2m1", "wgmma --n 24",
        "transfer --shape 16x256b --repeats 2", "c-fragment --m 64 --n 8 --lane 16", "p-views"}) {
    std::istringstream output(run(command).output);
    for (std::string line; std::getline(output, line);) {
      if (line.find("):(") == std::string::npos) continue;
      const auto [exit_code, layout] = run("eval '" + line + "'");
      EXPECT_EQ(exit_code, 0) << layout;
      EXPECT_THAT(line, HasSubstr(' ' + layout.substr(0, layout.size() - 1)));
      ++lines_read;
    }
  }
  EXPECT_EQ(lines_read, 13);
  expect_json("c-fragment --m 64 --n 8 --at '16, 1'",
              R"({"cta": 0, "lane": 32, "column": 1, "bit": 0})");
  EXPECT_EQ(run("tile --m 128 --n 64 --tile 'pv_mma_tiler: (128, 64, 128)'").exit_code, 0);
  EXPECT_EQ(run("descriptor 'desc = 0x4000404000010000ULL;'").exit_code, 0);
}

// The expected layouts are what the CuTe DSL prints for these MMAs.
TEST_F(LayoutCommand, ShowsTheViewsOfTheUsersOwnP) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "((128,16),1,(4,2)):((131072,1),0,(16,64)) in bf16, at offset 64"},
      {"--tiler 128,128,256 --instruction 128,128 --column 0",
       "((128,16),1,(4,4)):((131072,1),0,(16,64)) in bf16, at offset 0"},
      {"--tiler 64,128,128 --instruction 64,128",
       "(((16,4),16),1,(4,2)):(((131072,4194304),1),0,(16,64)) in bf16"},
      {"--tiler 128,256,64 --instruction 128,128 --type fp16", "((128,16),1,4):((131072,1),0,16)"},
      {"--tiler 128,128,128 --instruction 128,128 --type e4m3",
       "((128,32),1,4):((262144,1),0,32) in e4m3, at offset 128"},
      {"--tiler 256,128,128 --instruction 256,128", "((128,16),1,(4,2)):((131072,1),0,(16,64))"}};
  for (const auto& [options, expected] : cases) {
    const auto [exit_code, output] = run("p-views "s + options);
    EXPECT_EQ(exit_code, 0) << output;
    EXPECT_THAT(line_of(output, "tOrP"), HasSubstr(expected));
    EXPECT_EQ(agree(line_of(output, "tStS_P"), line_of(output, "tOrP")).exit_code, 0) << output;
  }
  EXPECT_THAT(run("p-views --instruction 128,64").output, HasSubstr("fault       none"));
  const auto [exit_code, output] = run("p-views --tiler 128,96,128 --instruction 128,64");
  EXPECT_EQ(exit_code, 1);
  EXPECT_THAT(output, HasSubstr("N is 64 but the tile's is 96"));
  EXPECT_EQ(run("p-views --tiler 128,64,128").exit_code, 2);
  EXPECT_THAT(run("p-views --column 480").output, HasSubstr("within the 512 columns"));
}

TEST_F(LayoutCommand, LosesNothingWhenAWriteFails) {
  const auto shell = [&](const std::string& before, const std::string& arguments) {
    return scratch.run("sh", "-c '" + before + PROGRAM_FOLDER "/tcgen05-layout " + arguments + "'");
  };
  scratch.write("old.svg", "precious");
  EXPECT_EQ(shell("ulimit -f 1; ", "plan S=8 --svg old.svg").exit_code, 1);
  EXPECT_EQ(run("plan S=0 --svg old.svg").exit_code, 1);
  EXPECT_EQ(shell("", "plan S=8 --svg ./old.svg >>old.svg").exit_code, 2);
  EXPECT_EQ(scratch.read("old.svg"), "precious");
  EXPECT_THAT(shell("", "eval 4:1 >/dev/full").output, HasSubstr("cannot write standard output"));
  EXPECT_EQ(shell("", "eval 4:1 >/dev/full").exit_code, 1);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch / "."), {}), 2);
}

TEST_F(LayoutCommand, ExitsOneOnARefusalOrANo) {
  for (const char* arguments :
       {"eval 'composition((6,4):(1,8), 4:4)'", "eval 99999999999:1 --values",
        "c-fragment --m 96 --n 8", "c-fragment --m 64 --n 8 --at 64,0",
        "c-fragment --m 64 --n 8 --place 16,0", "plan S=256 O=257",
        "tile --m 128 --n 128 --tile 128,64,16", "descriptor 0x7", "plan S=8 --svg absent/a.svg"}) {
    EXPECT_EQ(run(arguments).exit_code, 1) << arguments;
  }
}

TEST_F(LayoutCommand, ExitsTwoOnAWrongCommandLine) {
  for (const char* arguments :
       {"", "eval", "eval '(4,'", "c-fragment --m 128", "smem --rows 8 --cols 64 --swizzle 48",
        "wgmma --n 8 --at 1", "plan S", "descriptor zz", "agree a b"}) {
    EXPECT_EQ(run(arguments).exit_code, 2) << arguments;
  }
}

TEST_F(LayoutCommand, KeepsTheUsersTextAsTextInAPicture) {
  EXPECT_EQ(run("plan '<script>&\x01\xFF=8' --svg plan.svg --json").exit_code, 0);
  EXPECT_THAT(scratch.read("plan.svg"), HasSubstr("&#60;script&#62;&#38; \xEF\xBF\xBD: 0-7"));
  EXPECT_THAT(scratch.read("plan.svg"), Not(HasSubstr("<script")));
}

std::string read_doc(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(DOCS_FOLDER "/" + name).rdbuf();
  return text.str();
}

// What follows a `$ tcgen05-layout` line is its output, and a picture that it draws is the
// manual's.
TEST_F(LayoutCommand, DoesWhatTheManualSays) {
  const std::string prompt = "\n$ tcgen05-layout ";
  const std::string manual = read_doc("layouts.md");
  std::filesystem::create_directory(scratch / "pictures");
  int examples = 0;
  for (std::size_t at = manual.find(prompt); at != std::string::npos;
       at = manual.find(prompt, at + 1), ++examples) {
    const std::size_t line_end = manual.find('\n', at + 1);
    const std::size_t end = std::min(manual.find("\n$ ", line_end), manual.find("\n```", line_end));
    const std::string arguments = manual.substr(at + prompt.size(), line_end - at - prompt.size());
    EXPECT_EQ(run(arguments).output, manual.substr(line_end + 1, end - line_end)) << arguments;
  }
  EXPECT_GT(examples, 20);
  EXPECT_FALSE(std::filesystem::is_empty(scratch / "pictures"));
  for (const auto& picture : std::filesystem::directory_iterator(scratch / "pictures")) {
    const std::string name = "pictures/" + picture.path().filename().string();
    EXPECT_TRUE(scratch.read(name) == read_doc(name)) << name;
  }
}

}  // namespace
