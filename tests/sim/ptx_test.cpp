// Reading PTX and fatbins.

#include "sim/ptx/fatbin.hpp"
#include "sim/ptx/ptx_source.hpp"
#include "support/errors.hpp"
#include "support/ptx_machine.hpp"

namespace sim::ptx {
namespace {

using testing::HasSubstr;

void parse_fully(const std::string& text) {
  const Module module = parse_module("a.ptx", ".version 9.0\n.target sm_100a\n" + text);
  for (const auto& [name, function] : module.functions) parse_body(module, function);
}

TEST(Ptx, NamesThePlaceAndCauseOfBadText) {
  EXPECT_REFUSED(parse_module("a.ptx", "hello"), "a.ptx:1: expected '.version', found 'hello'");
  EXPECT_REFUSED(parse_fully(".entry k() {\nret;"), "a.ptx:3: this '{' is never closed");
  EXPECT_REFUSED(parse_fully(".entry k() {\n\nadd.u32 a, b c; }"),
                 "a.ptx:5: expected ';', found 'c'");
  EXPECT_REFUSED(parse_fully(".entry k() { mov.u64 a, 99999999999999999999; }"),
                 "is not a 64-bit number");
  EXPECT_REFUSED(parse_fully(".global .b8 x[2] = {1, 2, 3};"), "more initial values than elements");
  EXPECT_REFUSED(parse_fully(".global .b64 x[99999][99999];"), "expected a whole number up to");
  EXPECT_REFUSED(parse_fully("/* open"), "never closed");
  EXPECT_REFUSED(parse_fully(".entry k() " + std::string(100, '{') + std::string(100, '}')),
                 "nest more than 64 deep");
}

TEST(Ptx, AKernelIsReadOnlyWhenItIsLaunched) {
  support::PtxMachine machine{.functions = ".entry other() { this is { no } PTX }"};
  EXPECT_EQ(machine.report("ret;"), "");
}

TEST(Ptx, ScopesHaveTheirOwnRegistersAndLabels) {
  support::PtxMachine machine{.functions = ".global .u16 table[4] = {7, 0x10};"};
  EXPECT_EQ(machine.report(R"(mov.u32 r1, 1;
    { .reg .b32 r1; mov.u32 r1, 50; bra skip; trap; skip: }
    { bra skip; trap; skip: }
    mov.u64 a0, table; add.u64 a0, a0, 8; ld.global.u16 r2, [a0+-6]; ld.global.u16 r3, [table+6];
    add.u32 r1, r1, r2; add.u32 r1, r1, r3; st.u32.global [mine], r1;)"),
            "");
  EXPECT_EQ(machine.words[31], 17U);
}

TEST(Ptx, WhatIsNotModelledFailsByNameOnceItIsReached) {
  support::PtxMachine machine;
  EXPECT_THAT(machine.report("frobnicate.u32 r0, r1;"),
              HasSubstr("unsupported: cannot run frobnicate.u32: the simulator does not know"));
  EXPECT_THAT(machine.report("add.quickly.u32 r0, r1, r2;"), HasSubstr(".quickly is not modelled"));
  EXPECT_THAT(machine.report("add.u32 r0, r1, r2, r3;"), HasSubstr("too many operands"));
  EXPECT_THAT(machine.report("add.u64 a0, r1, r2;"), HasSubstr("the wrong width"));
  EXPECT_THAT(machine.report("mov.u32 r0, %envreg3;"),
              HasSubstr("%envreg3 is not defined, or not modelled"));
  EXPECT_THAT(machine.report("wgmma.fence.sync.aligned;"), HasSubstr("only sm_90a has wgmma"));
  EXPECT_EQ(machine.report("bra over; frobnicate; over:"), "");
}

// A container with one uncompressed image for each {version, flags}, whose text is its index.
std::vector<std::uint32_t> fatbin_of(
    const std::vector<std::pair<std::uint32_t, std::uint32_t>>& images) {
  std::vector<std::uint32_t> words{0xBA55ED50, 0x00100001,
                                   static_cast<std::uint32_t>(72 * images.size()), 0};
  for (std::uint32_t i = 0; i < images.size(); ++i) {
    words.insert(words.end(), {1, 64, 8, 0, 0, 0, 0, images[i].first, 0, 0, images[i].second, 0, 0,
                               0, 0, 0, '0' + i, 0});
  }
  return words;
}

std::string_view bytes_of(const std::vector<std::uint32_t>& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]};
}

TEST(Fatbin, GivesTheMostSpecificImageThatRuns) {
  const auto words = fatbin_of({{80, 0}, {100, 0}, {100, 0x100000}, {100, 0x200000}});
  const std::string_view bytes = bytes_of(words);
  EXPECT_EQ(select_code(bytes, 100).ptx, "2");
  EXPECT_EQ(select_code(bytes, 103).ptx, "3");
  EXPECT_EQ(select_code(bytes, 90).ptx, "0");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_REFUSED(entries_of(bytes.substr(0, size)), "cut off");
}

TEST(Fatbin, RefusesDamagedCompression) {
  auto words = fatbin_of({{100, 0x8000}});
  words[8] = 8;
  words[18] = 100;
  EXPECT_REFUSED(select_code(bytes_of(words), 100), "damaged");
}

}  // namespace
}  // namespace sim::ptx
