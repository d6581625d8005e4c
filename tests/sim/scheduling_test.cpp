// How a grid's CTAs take turns: how many are resident, when a loop is a hang, and what a seed
// fixes.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "support/ptx_machine.hpp"

namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kGridBarrier = R"(
    atom.global.add.u32 r0, [data], 1; mov.u32 r1, %nctaid.x;
    poll: ld.acquire.gpu.global.u32 r0, [data]; setp.lt.u32 p, r0, r1; )";

class Scheduling : public testing::Test {
 protected:
  Scheduling() {
    machine.launch.options.sms = 2;
    machine.launch.block = {1, 1, 1};
    machine.launch.max_resident_clusters = [] { return 7; };
  }

  support::PtxMachine machine;
};

TEST_F(Scheduling, AGridBarrierPassesIfTheGpuHoldsAllItsCtas) {
  machine.launch.grid = {7, 1, 1};
  for (const std::string also :
       {"", "bar.sync 0;", "mov.u64 a0, %clock64; setp.eq.or.u64 p, a0, 0, p;"}) {
    machine.words[0] = 0;
    EXPECT_EQ(machine.report(kGridBarrier + also + "@p bra poll;"), "") << also;
    EXPECT_EQ(machine.words[0], 7);
  }
}

TEST_F(Scheduling, AGridBarrierHangsIfItDoesNot) {
  machine.launch.grid = {10, 1, 1};
  EXPECT_THAT(
      machine.report(kGridBarrier + std::string("@p bra poll;")),
      AllOf(StartsWith("hang:"), HasSubstr("3 CTAs have not started, since the GPU holds only 7")));
}

TEST_F(Scheduling, ALongLoopIsNoHang) {
  machine.words[1] = 3;
  EXPECT_EQ(machine.report(R"(
      mov.u32 r1, 0; mov.u32 r2, 0;
      outer: mov.u32 r3, 0;
      inner: ld.volatile.global.u32 r0, [data+4]; add.u32 r1, r1, r0;
      add.u32 r3, r3, 1; setp.lt.u32 p, r3, 50; @p bra inner;
      add.u32 r2, r2, 1; setp.lt.u32 p, r2, 500; @p bra outer;
      st.global.u32 [data], r1;)"),
            "");
  EXPECT_EQ(machine.words[0], 75'000);
}

TEST_F(Scheduling, AnEndlessPollIsAHangThoughItCountsItsTries) {
  machine.launch.block = {96, 1, 1};
  for (const int seed : {0, 1}) {
    machine.launch.options.seed = seed;
    EXPECT_THAT(machine.report(R"(
        mov.u32 r1, 0; mov.u32 r2, 8;
        poll: add.u32 r1, r1, 1; nanosleep.u32 r2; shl.b32 r2, r2, 1; min.u32 r2, r2, 4096;
        ld.volatile.global.u32 r0, [data]; setp.eq.u32 p, r0, 0; @p bra poll;
        st.global.u32 [mine], r1;)"),
                StartsWith("hang: the kernel spins"));
  }
}

TEST_F(Scheduling, ACountOfTriesMattersOnlyIfItCanEndThePoll) {
  machine.launch.block = {40, 1, 1};
  const std::string backs_off = R"(mov.u32 r1, 0;
      poll: add.u32 r1, r1, 1; and.b32 r2, r1, 63; setp.ne.u32 p, r2, 0; @p bra load;
      nanosleep.u32 r1;
      load: ld.volatile.global.u32 r0, [data]; setp.eq.u32 p, r0, 0;)";
  EXPECT_THAT(machine.report(backs_off + "@p bra poll;"), StartsWith("hang: the kernel spins"));
  EXPECT_EQ(machine.report(backs_off + "setp.lt.and.u32 p, r1, 5000, p; @p bra poll;"), "");
}

// Both warps run every op of the loop, but only the second is slow to reach the poll.
TEST_F(Scheduling, OneWarpsPollSaysNothingOfAnothersLongLoop) {
  machine.launch.block = {33, 1, 1};
  EXPECT_EQ(machine.report(R"(
      setp.eq.u32 q, thread, 32; selp.u32 r3, 5000, 2, q;
      poll: mov.u32 r1, 0;
      work: ld.volatile.global.u32 r2, [data+4]; add.u32 r1, r1, 1; setp.lt.u32 p, r1, r3; @p bra work;
      @q st.volatile.global.u32 [data], 1;
      ld.volatile.global.u32 r0, [data]; setp.eq.u32 p, r0, 0; @p bra poll;)"),
            "");
}

TEST_F(Scheduling, APollWithATimeLimitReachesIt) {
  EXPECT_EQ(machine.report(R"(
      poll: ld.volatile.global.u32 r0, [data]; mov.u64 a0, %clock64;
      setp.eq.u32 p, r0, 0; setp.lt.and.u64 p, a0, 60000000000, p; @p bra poll;)"),
            "");
}

TEST_F(Scheduling, ACtaSeesItsOwnStoresAtOnce) {
  machine.launch.grid = {2, 1, 1};
  machine.words = {0x11111111, 0x22222222};
  EXPECT_EQ(machine.report(R"(
      st.global.u8 [mine+1], cta; ld.global.u32 r1, [mine]; add.u32 r1, r1, 1;
      st.global.u16 [mine], r1;)"),
            "");
  EXPECT_THAT(machine.words, testing::ElementsAre(0x11110012, 0x22220123));
}

// Every CTA updates the same word, with nothing to order them.
TEST_F(Scheduling, ASeedFixesTheResultOfARace) {
  machine.launch.options = {.sms = 16, .checks = false};
  machine.launch.grid = {16, 1, 1};
  const auto result_at = [&](std::uint64_t seed) {
    machine.launch.options.seed = seed;
    machine.words[0] = 1;
    machine.run(R"(
        mov.u32 r2, 0;
        again: ld.global.u32 r1, [data]; mad.lo.u32 r1, r1, 33, cta; st.global.u32 [data], r1;
        add.u32 r2, r2, 1; setp.lt.u32 p, r2, 10000; @p bra again;)");
    return machine.words[0];
  };
  const std::uint32_t first = result_at(1);
  for (int run = 0; run < 4; ++run) EXPECT_EQ(result_at(1), first);
  EXPECT_NE(result_at(2), first);
}

TEST(GlobalMemory, CostsOnlyThePagesThatAreWritten) {
  const auto page_faults = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  constexpr std::uint64_t kBytes = (std::uint64_t{16} << 30) + 5;
  const auto before = page_faults();
  sim::GlobalMemory memory;
  std::byte* bytes = memory.allocate(kBytes);
  ASSERT_NE(bytes, nullptr);
  bytes[7] = std::byte{7};
  memory.clear(bytes + 100, kBytes / 2);
  for (const std::uint64_t at : {0UL, 99UL, kBytes / 2 + 100, kBytes - 14 - (1 << 23), kBytes - 1})
    EXPECT_EQ(bytes[at], sim::kPoison) << at;
  for (const std::uint64_t at : {100UL, kBytes / 4, kBytes / 2 + 99})
    EXPECT_EQ(bytes[at], std::byte{0}) << at;
  EXPECT_EQ(bytes[(std::uint64_t{12} << 30) + 7], sim::kPoison);
  EXPECT_LT(page_faults() - before, 10'000);
}

}  // namespace
