// Instructions that no intrinsic has a host version of, on examples worked from the ISA.

#include <gmock/gmock.h>

#include "support/ptx_machine.hpp"

namespace {

using testing::HasSubstr;

// What the statements leave in r1.
std::uint32_t result_of(const std::string& statements, int lane = 0) {
  support::PtxMachine machine;
  EXPECT_EQ(machine.report(statements + "st.global.u32 [mine], r1;"), "");
  return machine.words[lane];
}

TEST(Instructions, FindTheNthSetBit) {
  EXPECT_EQ(result_of("fns.b32 r1, 0xAAAAAAAA, 2, 3;"), 7U);
  EXPECT_EQ(result_of("fns.b32 r1, 0xAAAAAAAA, 7, -2;"), 5U);
  EXPECT_EQ(result_of("fns.b32 r1, 0xAAAAAAAA, 3, 0;"), 3U);
  EXPECT_EQ(result_of("fns.b32 r1, 0xAAAAAAAA, 2, 0;"), ~0U);
  EXPECT_EQ(result_of("fns.b32 r1, 0xAAAAAAAA, 2, -2;"), ~0U);
}

TEST(Instructions, PermuteBytesByAMode) {
  const auto permuted = [](const std::string& mode) {
    return result_of("prmt.b32." + mode + " r1, 0xB3B2B1B0, 0xB7B6B5B4, 5;");
  };
  EXPECT_EQ(permuted("f4e"), 0xB4B3B2B1);
  EXPECT_EQ(permuted("b4e"), 0xB6B7B0B1);
  EXPECT_EQ(permuted("rc8"), 0xB1B1B1B1);
  EXPECT_EQ(permuted("ecl"), 0xB3B2B1B1);
  EXPECT_EQ(permuted("ecr"), 0xB1B1B1B0);
  EXPECT_EQ(permuted("rc16"), 0xB3B2B3B2);
}

TEST(Instructions, PackWithSaturation) {
  EXPECT_EQ(result_of("cvt.pack.sat.s16.s32 r1, -40000, 5;"), 0x80000005);
  EXPECT_EQ(result_of("cvt.pack.sat.u8.s32.b32 r1, -1, 300, 0x12345678;"), 0x567800FFU);
  EXPECT_EQ(result_of("cvt.pack.sat.s4.s32.b32 r1, 9, -3, 0x12345678;"), 0x3456787DU);
}

TEST(Instructions, Lop3AlsoGivesAPredicate) {
  EXPECT_EQ(result_of("lop3.and.b32 r1|p, 12, 10, 1, 0xEA, 1; @p add.u32 r1, r1, 100;"), 109U);
  EXPECT_EQ(result_of("lop3.or.b32 r1|p, 12, 3, 0, 0xEA, 0; @p add.u32 r1, r1, 100;"), 0U);
}

TEST(Instructions, MixPrecisions) {
  const std::string halves = ".reg .b16 x, y; mov.b32 {x, y}, 0xC0003E00;";
  EXPECT_EQ(result_of(halves + "fma.rn.f32.f16 r1, x, y, 0.5;"), 0xC0200000);  // 1.5 * -2 + 0.5
  EXPECT_EQ(result_of(halves + "sub.f32.bf16 r1, x, 1.0;"), 0xBF600000);       // 0.125 - 1
  EXPECT_EQ(result_of(halves + "add.rp.f32.f16 r1, x, 1e-30;"), 0x3FC00001U);
}

TEST(Instructions, ReduceFloatsWithNanAndMagnitudes) {
  const std::string values = "sub.s32 r2, 9, thread; cvt.rn.f32.s32 r2, r2;";
  const std::string with_nan = values + "setp.eq.u32 p, thread, 20; @p mov.b32 r2, 0x7FC00000;";
  EXPECT_EQ(result_of(values + "redux.sync.max.abs.NaN.f32 r1, r2, -1;"), 0x41B00000U);  // 22
  EXPECT_EQ(result_of(with_nan + "redux.sync.max.f32 r1, r2, -1;"), 0x41100000U);        // 9
  EXPECT_EQ(result_of(with_nan + "redux.sync.min.NaN.f32 r1, r2, -1;"), 0x7FFFFFFFU);
}

TEST(Instructions, RoundFourValuesStochastically) {
  // 1.03125 is a quarter of the way from 1 to the next e4m3, and 4.5 from 4 to the next e2m1.
  EXPECT_EQ(result_of("cvt.rs.satfinite.e4m3x4.f32 r1, {0f3F840000, 0fBF840000, 0f40000000, "
                      "0f7F000000}, 0xBFC0FF00;"),
            0x38B9407EU);
  EXPECT_EQ(result_of(".reg .b16 four; cvt.rs.relu.satfinite.e2m1x4.f32 four, {0f40900000, "
                      "0f40900000, 0fBF800000, 0f3F000000}, 0xC0BFFFFF; cvt.u32.u16 r1, four;"),
            0x7601U);
}

TEST(Instructions, RoundStochasticallyByTheCarry) {
  EXPECT_EQ(result_of("cvt.rs.bf16x2.f32 r1, 0f3F804000, 0fBF804000, 0xBFFFC000;"), 0x3F80BF81U);
  EXPECT_EQ(result_of("cvt.rs.f16x2.f32 r1, 0f3F800800, 0f3F800800, 0x180017FF;"), 0x3C013C00U);
  EXPECT_EQ(result_of("cvt.rs.relu.satfinite.f16x2.f32 r1, 0f477FF000, 0fBF800000, 0x1FFF1FFF;"),
            0x7BFF0000U);
}

TEST(Instructions, ConvertFixedPointWithScales) {
  const std::string halves =
      ".reg .b16 x, y; mov.b32 {x, y}, 0x807E60F0;";  // 1.5 by 2, and -1/4 by 1/2.
  EXPECT_EQ(result_of(halves + "cvt.rn.scaled::n2::ue8m0.bf16x2.s2f6x2 r1, x, y;"), 0x4040BE00U);
  EXPECT_EQ(
      result_of(
          halves +
          "cvt.rn.satfinite.scaled::n2::ue8m0.s2f6x2.f32 x, 3.0, -0.125, y; cvt.u32.u16 r1, x;"),
      0x60F0U);
}

// The places are those of CuTe's copy atoms.
TEST(Instructions, MoveMatricesOfBytes) {
  const std::string rows = "mad.lo.u32 r3, thread, 16, 1024;";
  const std::string numbered =
      rows + R"(mad.lo.u32 r4, thread, 8, 1024; mad.lo.u32 r1, thread, 0x08080808, 0x03020100;
    add.u32 r2, r1, 0x04040404; st.shared.v2.b32 [r4], {r1, r2}; bar.sync 0;)";
  EXPECT_EQ(
      result_of(numbered + "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {r2, r1}, [r3];", 9),
      0x7A6A5A4AU);
  EXPECT_EQ(
      result_of(numbered + "ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {r1}, [r3];", 9),
      0x02030202U);
  EXPECT_EQ(result_of(rows + R"(mad.lo.u32 r1, thread, 0x04040404, 0x03020100;
    stmatrix.sync.aligned.m16n8.x1.trans.shared.b8 [r3], {r1}; bar.sync 0; ld.shared.u32 r1, [1024+56];)"),
            0x37271707U);
}

TEST(Instructions, ReleaseToGlobalMemoryAsynchronously) {
  EXPECT_EQ(
      result_of("st.async.release.gpu.global.u32 [mine], 5; red.async.release.gpu.global.add.u32 "
                "[mine], 2; ld.relaxed.gpu.global.u32 r1, [mine];"),
      7U);
}

TEST(Instructions, TransposeAMatrixOfHalves) {
  // Each element holds its own index. Lane 6 has row 1's columns 4 and 5.
  EXPECT_EQ(result_of("mad.lo.u32 r1, thread, 0x20002, 0x10000;"
                      "movmatrix.sync.aligned.m8n8.trans.b16 r1, r1;",
                      6),
            (5U * 8 + 1) << 16 | (4 * 8 + 1));
}

TEST(Instructions, CompareAndExchangeAll128Bits) {
  support::PtxMachine machine{.words = {1, 0, 2, 0, 1, 0, 3, 0, 0, 0, 0, 0}};
  machine.launch.block = {1, 1, 1};
  EXPECT_EQ(machine.report(".reg .b128 old, wanted, next; mov.b128 wanted, {1, 2};"
                           "mov.b128 next, {8, 9}; atom.global.cas.b128 old, [data], wanted, next;"
                           "atom.global.cas.b128 old, [data+16], wanted, next;"
                           "atom.global.exch.b128 old, [data+32], old;"),
            "");
  EXPECT_THAT(machine.words, testing::ElementsAre(8, 0, 9, 0, 1, 0, 3, 0, 1, 0, 3, 0));
}

TEST(Instructions, DiscardPoisonsOneLine) {
  support::PtxMachine machine;
  EXPECT_EQ(machine.report("applypriority.global.L2::evict_normal [data], 128;"
                           "discard.global.L2 [data+128], 128;"),
            "");
  for (int i = 0; i < 96; ++i) EXPECT_EQ(machine.words[i], i / 32 == 1 ? ~0U : 0) << i;
}

TEST(Instructions, AWildFunctionPointerIsAFinding) {
  support::PtxMachine machine{.functions = ".func f(.param .b32 x) { ret; }"};
  const std::string call = "kind: .callprototype ()_ (); call a0, (), kind;";
  EXPECT_THAT(
      machine.report("mov.u64 a0, 0x1234;" + call),
      HasSubstr("illegal-operand: the call goes to 0x1234, which is no function's address"));
  EXPECT_THAT(machine.report("mov.u64 a0, f;" + call), HasSubstr("another signature"));
}

TEST(Instructions, EndlessRecursionAndASmashedStackStopTheKernel) {
  support::PtxMachine machine{.functions = ".func f() { call f; }"};
  EXPECT_THAT(machine.report("call f;"), HasSubstr("raise cudaLimitStackSize"));
  // The inner call wipes the 32 bytes below its frame, where the outer one's registers are.
  machine.functions =
      ".func f(.param .b32 n) { .reg .b32 x; .reg .b64 a; .reg .pred p; .param .b32 m;"
      "ld.param.b32 x, [n]; setp.eq.u32 p, x, 0; @p bra wipe; st.param.b32 [m], 0; call f, (m); "
      "ret;"
      "wipe: mov.u64 a, n; st.local.v2.u64 [a-16], {-1, -1}; st.local.v2.u64 [a-32], {-1, -1}; }";
  EXPECT_THAT(machine.report(".param .b32 n; st.param.b32 [n], 1; call f, (n);"),
              HasSubstr("local-out-of-bounds"));
}

}  // namespace
