// What the Hopper sweep cannot cover: bounded functions, and forms that only Blackwell has.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "sim/instructions/fast_f32.hpp"
#include "support/ptx_machine.hpp"

namespace sim {
namespace {

TEST(Arithmetic, Exp2IsWithinTwoUlp) {
  for (int step = -126'000; step < 128'000; ++step) {
    const float x = static_cast<float>(step) / 1000;
    const auto exact = std::bit_cast<int>(static_cast<float>(std::exp2(double{x})));
    ASSERT_LE(std::abs(std::bit_cast<int>(f32::exp2(x)) - exact), step % 1000 == 0 ? 0 : 2) << x;
  }
  EXPECT_EQ(f32::exp2(-INFINITY), 0);
  EXPECT_EQ(f32::exp2(-140), 0x1p-140F);
  EXPECT_EQ(f32::exp2(128), INFINITY);
  EXPECT_TRUE(std::isnan(f32::exp2(NAN)));
}

TEST(Arithmetic, PackedFloatsAndThreeInputMaximaHonourTheirGuards) {
  support::PtxMachine machine;
  EXPECT_EQ(machine.report(R"(
    cvt.rn.f32.u32 r1, thread; mov.b64 a0, {r1, 0f40000000}; mov.b64 a1, {0f40400000, r1};
    and.b32 r2, thread, 1; setp.eq.u32 p, r2, 1;
    @p fma.rn.f32x2 a0, a0, a1, a1;
    mov.b64 {r1, r2}, a0; max.f32 r3, 0f7FC00000, r1, r2; min.f32 r4, r1, r2, 0f41200000;
    st.global.b32 [mine], r3; st.global.b32 [mine+128], r4;)"),
            "");
  for (int lane = 0; lane < 32; ++lane) {
    const bool is_odd = lane % 2 == 1;
    EXPECT_EQ(std::bit_cast<float>(machine.words[lane]), is_odd ? 3 * lane + 3 : std::max(lane, 2));
    EXPECT_EQ(std::bit_cast<float>(machine.words[32 + lane]),
              is_odd ? std::min(3 * lane, 10) : std::min(lane, 2));
  }
}

}  // namespace
}  // namespace sim
