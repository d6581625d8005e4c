#include <random>

#include <layout/layout.hpp>

#include "support/errors.hpp"

namespace layout {
namespace {

TEST(Parse, ReadsWhatCutePrints) {
  const std::pair<const char*, const char*> cases[] = {
      {" ( _128 , (_2, 3) ) : (_1,(128,\n_256))", "(128,(2,3)):(1,(128,256))"},
      {"(4,(2,3))", "(4,(2,3)):(1,(4,8))"},
      {"(8,):(2,)", "(8):(2)"},
      {"S<3,4,3> o 0 o (8,64):(64,1)", "Sw<3,4,3> o 0 o (8,64):(64,1)"},
      {"Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)", "Sw<3,3,3> o 0 o (8,64):(64,1)"},
      {"composition(Sw<2,0,2>, (4,4):(4,1))", "Sw<2,0,2> o 0 o (4,4):(4,1)"},
      {"(6,2):(8,2) o (4,3):(3,1)", "((2,2),3):((24,2),8)"},
      {"zipped_divide((8,8), (2,4))", "((2,4),(4,2)):((1,8),(2,32))"},
      {"slice((4,(2,3)), (1,(_,2)))", "17 o (2):(4)"},
      {"recast(8:1, fp32, e2m1)", "64:1"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(to_string(parse(text)), expected);
}

std::string complaint(const std::string& text) {
  try {
    parse(text);
  } catch (const SyntaxError& error) {
    return std::to_string(error.position()) + ": " + error.what();
  }
  return {};
}

TEST(Parse, GivesThePlaceAndTheCause) {
  using testing::StartsWith;
  EXPECT_EQ(complaint("(4,2:(1,4)"), "10: expected ',' or ')'");
  EXPECT_EQ(complaint("(4,2):(1,4,8)"), "6: expected 2 strides in brackets, to match the shape");
  EXPECT_EQ(complaint("4:1 4"), "4: expected the end of the text");
  EXPECT_EQ(complaint("coalesce(4:1, 2)"), "0: coalesce takes 1 argument");
  EXPECT_EQ(complaint("99999999999999999999:1"), "0: expected a number that fits in 63 bits");
  EXPECT_EQ(complaint(""), "0: the text ends too early");
  EXPECT_THAT(complaint("compose(4:1, 2:1)"),
              StartsWith("0: there is no such operation; there are blocked_product"));
  EXPECT_EQ(complaint(std::string(4000, '(')), "32: the text nests more than 32 deep");
  EXPECT_EQ(complaint(std::string(1 << 20, '1')), "4096: the text is longer than 4096 bytes");
}

// Mutated text is refused, or gives a layout that survives being printed.
TEST(Parse, SurvivesFuzzing) {
  const std::string seeds[] = {"composition((6,2):(8,2), (4,3):(3,1))",
                               "tiled_divide(Sw<3,3,3> o 4 o (8,64):(64,1), <2:1,4:2>)",
                               "recast(slice((4,(2,3)), (_,(1,_))), 32, bf16)",
                               "logical_product(left_inverse(4:2), complement(2:3, 24))",
                               "Sw<3,4,3> o smem_ptr[16b](unset) o right_inverse((8,64):(64,1))"};
  const std::string pieces[] = {"(",    ")", ",",   ":",          "<",
                                ">",    "_", " o ", "-",          "0",
                                "1",    "3", "62",  "4294967296", "9223372036854775807",
                                "\xFF", ""};
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 60'000; ++trial) {
    std::string text = seeds[random() % std::size(seeds)];
    for (auto edits = 1 + random() % 3; edits > 0; --edits)
      text.replace(random() % text.size(), random() % 2, pieces[random() % std::size(pieces)]);
    Layout layout;
    try {
      layout = parse(text);
    } catch (const std::invalid_argument&) {
      continue;
    }
    ++accepted;
    ASSERT_EQ(parse(to_string(layout)), layout) << text;
    ASSERT_GE(layout(layout.size() - 1), 0) << text;
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace layout
