// A read of memory that nothing has written is reported where its value matters.

#include "sim/checks/verdict.hpp"

namespace support {
namespace {

using std::string;

const string kWarning = "warning unwritten-read";
const string kError = "error unwritten-read";
const string kStore = "st.global.u32 [mine], r1;";

// The second KiB of `data` is allocated, but not written. The first holds -1.
string run(const string& statements, std::uint32_t threads = 32) {
  PtxMachine machine{.words = std::vector<std::uint32_t>(256, UINT32_MAX),
                     .unwritten_bytes = 1024,
                     .launch = {.block = {threads, 1, 1}}};
  return verdict_of(machine.run("mad.lo.u32 r8, thread, 4, 1024;" + statements));
}

TEST(Unwritten, MattersInTheOutputInABranchAndInAnAddress) {
  const auto check = [](const string& load) {
    EXPECT_EQ(run(load), "");
    EXPECT_EQ(run(load + "setp.eq.u32 p, thread, 99; selp.u32 r1, r1, 0, p;" + kStore), "");
    EXPECT_EQ(run(load + "and.b32 r1, r1, 0;" + kStore), "");
    EXPECT_EQ(run(load + "setp.le.s32 p, r1, 0; selp.u32 r1, 1, 0, p;" + kStore), kWarning);
    EXPECT_EQ(run(load + only("eq", "r1, 5", "st.global.u32 [mine], 1;")), kWarning);
    EXPECT_EQ(run(load + "mad.wide.s32 a1, r1, 4, data; ld.global.u32 r2, [a1+8];"), kWarning);
  };
  check("ld.global.u32 r1, [mine+1024];");
  check("ld.shared.u32 r1, [r8];");
}

TEST(Unwritten, GarbageFromTheChipInTheOutputIsAnError) {
  const string garbage = "ld.shared.u32 r1, [r8]; add.f32 r1, r1, 0f3F800000;";
  const string staged = garbage + "st.shared.u32 [r8+512], r1; fence.proxy.async; bar.sync 0;";
  EXPECT_EQ(run(garbage + kStore), kError);
  EXPECT_EQ(run(garbage + "shfl.sync.bfly.b32 r1, r1, 1, 31, -1;" + kStore), kError);
  EXPECT_EQ(run(staged), "");
  EXPECT_EQ(run(staged + "ld.shared.u32 r1, [r8+512];" + kStore), kError);
  EXPECT_EQ(
      run(staged +
          in_thread(0, R"(cp.async.bulk.global.shared::cta.bulk_group [data], [shared+512], 128;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)")),
      kError);
}

TEST(Unwritten, IsToldFromAWrittenMinusOne) {
  EXPECT_EQ(run("ld.global.u32 r1, [mine];" + kStore), "");
  EXPECT_EQ(run("st.global.u32 [mine+1024], -1; ld.global.u32 r1, [mine+1024];" + kStore), "");
  EXPECT_EQ(run(only("lt", "thread, 16", "st.shared.u32 [r8], -1;") + "ld.shared.u32 r1, [r8];" +
                only("lt", "thread, 16", kStore)),
            "");
  EXPECT_EQ(run("ld.global.u32 r1, [mine+1024];" + kStore), kWarning);
}

TEST(Unwritten, IsFollowedThroughACopyAndFoundByAnAtomic) {
  EXPECT_EQ(run("cp.async.ca.shared.global [r8], [mine+1024], 4; cp.async.wait_all; ld.shared.u32 "
                "r1, [r8];" +
                kStore),
            kWarning);
  EXPECT_EQ(run("red.add.u32 [data+1024], 1;"), kWarning);
  EXPECT_EQ(run("red.shared.add.u32 [shared], 1;"), kWarning);
}

TEST(Unwritten, RowsOfAnOperandMatterIfTheirSumsAreStored) {
  // Only the first 64 of A's 128 rows are written, and B is among them.
  const string product =
      R"(setp.lt.u32 q, thread, 32; @q tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+8192], 32;)" +
      in_thread(
          0,
          R"(st.bulk.weak.shared::cta [shared], 1024, 0; st.bulk.weak.shared::cta [shared+2048], 1024, 0;
        mbarrier.init.shared.b64 [bar], 1;)") +
      "fence.proxy.async; bar.sync 0;" +
      in_thread(
          0,
          R"(tcgen05.mma.cta_group::1.kind::f16 [0], 0x400800800040, 0x400800800040, 0x08040490, 0;
        tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar];)") +
      await_bar() +
      "tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [0]; tcgen05.wait::ld.sync.aligned; bar.sync 0;"
      "@q tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;";
  EXPECT_EQ(run(product + only("lt", "thread, 64", kStore), 128), kWarning);
  EXPECT_EQ(run(product + kStore, 128), kError + ", " + kWarning);
}

}  // namespace
}  // namespace support
