#include <layout/layout.hpp>

#include "support/errors.hpp"

namespace layout {
namespace {

using Cause = Agreement::Cause;

TEST(Agree, FindsTheFirstDifferenceAndItsCause) {
  const Fragment p = a_fragment({.m = 128, .n = 128, .column = 32});
  const auto cute = [](const char* text, std::int64_t start) {
    return from_cute(parse(text), Type::bf16, start);
  };
  EXPECT_TRUE(agree(p, cute("((128,16),1,(4,2)):((131072,1),0,(16,64))", 64)));
  EXPECT_EQ(agree(p, cute("(128,128):(131072,1)", 32)).cause, Cause::units);
  EXPECT_EQ(agree(p, cute("(128,128):(65536,1)", 64)).cause, Cause::units);
  EXPECT_EQ(agree(p, cute("(128,128):(131072,2)", 64)).cause, Cause::packing);
  EXPECT_EQ(agree(p, cute("(128,128):(131072,1)", 80)).cause, Cause::start);
  EXPECT_EQ(agree(p, cute("(128,64):(131072,1)", 64)).cause, Cause::shape);
  EXPECT_EQ(agree(p, a_fragment({.m = 128, .n = 128, .type = Type::fp16, .column = 32})).cause,
            Cause::type);
  EXPECT_EQ(agree(a_fragment({.m = 64, .n = 16}), a_fragment({.m = 64, .n = 16, .lane = 16})).cause,
            Cause::lane_half);
  EXPECT_TRUE(
      agree(c_fragment({.m = 128, .n = 64}), a_fragment({.m = 128, .n = 64, .type = Type::tf32})));
  EXPECT_EQ(to_string(agree(p, cute("(128,(16,4,2)):(131072,(1,32,16))", 64))),
            "element (0,16) is written at lane 0, column 40, bit 0 but read at lane 0, column 48, "
            "bit 0; the views order their elements differently");
}

TEST(Plan, FindsTheAllocationAndTheFirstOverlap) {
  const PlanCheck shared = check_plan({{0, 128}, {128, 8}, {32, 64}});
  EXPECT_EQ(std::tuple(shared.columns, shared.allocation, shared.first, shared.second),
            std::tuple(136, 256, 0, 2));
  EXPECT_EQ(check_plan({{0, 8}}).allocation, 32);
  EXPECT_FALSE(check_plan({{0, 256}, {256, 257}}).fits());
  EXPECT_REFUSED(check_plan({{0, 0}}), "1 to 2^20 columns");
}

TEST(Tile, NamesTheAxisThatDoesNotMatch) {
  EXPECT_TRUE(check_tile({.m = 128, .n = 64}, {.m = 256, .n = 192, .k = 48}));
  EXPECT_EQ(
      to_string(check_tile({.m = 128, .n = 64, .a = Type::e4m3}, {.m = 128, .n = 64, .k = 48})),
      "the instruction's K is 32 but the tile's is 48, which is no multiple of it");
  EXPECT_REFUSED(check_tile({.m = 96, .n = 64}, {.m = 96, .n = 64, .k = 16}), "M must be");
}

TEST(Banks, CountsPasses) {
  const auto passes = [](const char* access, int width) {
    return bank_cost(parse(access), width).passes;
  };
  EXPECT_EQ(passes("32:4", 4), 1);
  EXPECT_EQ(passes("32:0", 4), 1);
  EXPECT_EQ(passes("32:1", 1), 1);
  EXPECT_EQ(passes("32:24", 4), 2);
  EXPECT_EQ(passes("32:128", 4), 32);
  EXPECT_EQ(passes("32:132", 4), 1);
  EXPECT_EQ(passes("32:8", 8), 2);
  EXPECT_EQ(passes("32:64", 16), 16);
  EXPECT_REFUSED(passes("32:4", 8), "lane 1 is at byte 4");
  EXPECT_REFUSED(passes("16:4", 4), "32 lanes");
}

TEST(Banks, FindsTheSwizzle) {
  EXPECT_EQ(best_swizzle(strided(32, 16), 16), BitSwizzle{});
  EXPECT_EQ(best_swizzle(strided(32, 64), 16), on_bytes(Swizzle::bytes64));
  EXPECT_EQ(best_swizzle(strided(32, 128), 4), (BitSwizzle{.bits = 5, .base = 2, .shift = 5}));
  EXPECT_EQ(best_swizzle(strided(32, 1024), 16), (BitSwizzle{.bits = 3, .base = 4, .shift = 6}));
}

}  // namespace
}  // namespace layout
