#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/scratch.hpp"

namespace {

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
  for (const auto& picture : std::filesystem::directory_iterator(DOCS_FOLDER "/pictures")) {
    const std::string name = "pictures/" + picture.path().filename().string();
    EXPECT_TRUE(scratch.read(name) == read_doc(name)) << name;
  }
}

}  // namespace
