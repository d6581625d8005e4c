#include <gmock/gmock.h>

#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using std::string;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

string report(const string& statements, std::uint32_t threads = 32) {
  support::PtxMachine machine;
  machine.launch.block = {threads, 1, 1};
  return machine.report(statements);
}

string alloc(int columns) {
  return "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared], " +
         std::to_string(columns) + ";";
}
string dealloc(int first, int columns) {
  return "tcgen05.dealloc.cta_group::1.sync.aligned.b32 " + std::to_string(first) + ", " +
         std::to_string(columns) + ";";
}

TEST(Faults, AWildAccessIsAFinding) {
  EXPECT_THAT(
      report("\n st.global.u32 [data+1024], r0;"),
      AllOf(StartsWith(
                "global-out-of-bounds: 4 bytes at offset 1024 overrun an allocation of 1024 bytes"),
            HasSubstr("line 1: warp 0 of CTA (0, 0, 0), at st.global.u32")));
  EXPECT_THAT(report("ld.u32 r0, [8];"),
              StartsWith("global-out-of-bounds: 4 bytes at 0x8 lie in no device allocation"));
  EXPECT_THAT(report("ld.shared.u32 r0, [shared+20000];"), StartsWith("shared-out-of-bounds"));
  EXPECT_THAT(report("ld.global.v2.u32 {r0, r1}, [data+4];"), StartsWith("misaligned-address"));
  EXPECT_THAT(report("ld.local.u32 r0, [0];"), StartsWith("local-out-of-bounds"));
  EXPECT_THAT(report("tcgen05.ld.sync.aligned.32x32b.x2.b32 {r0, r1}, [511];"),
              StartsWith("tmem-out-of-bounds"));
  EXPECT_THAT(report("mbarrier.arrive.shared.b64 _, [bar];"), HasSubstr("is not initialised"));
}

TEST(Faults, AnIllegalDescriptorNamesItsRule) {
  const auto mma = [](const string& descriptor, const string& instruction) {
    return report("tcgen05.mma.cta_group::1.kind::f16 [0], " + descriptor + ", " + descriptor +
                      ", " + instruction + ", 0;",
                  1);
  };
  EXPECT_THAT(mma("0x400800800040", "0x02020490"), HasSubstr("M is 32 but must be 64 or 128"));
  EXPECT_THAT(mma("0x000800800040", "0x08020490"), HasSubstr("bits 46 to 48 must be 1"));
  EXPECT_THAT(mma("0x6000400800800040", "0x08020490"), HasSubstr("the swizzle code must be"));
}

TEST(Hang, SaysWhatAnMbarrierLacks) {
  EXPECT_THAT(report(R"(setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 2; bar.sync 0;
      @p mbarrier.arrive.expect_tx.shared.b64 _, [bar], 512; setp.ge.u32 p, thread, 32; @p exit;
      again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again;)",
                     64),
              AllOf(StartsWith("hang:"), HasSubstr("these warps have exited: 1"),
                    HasSubstr("line 2: warp 0"), HasSubstr("lacks 1 of 2 arrivals and 512 bytes")));
}

TEST(Hang, SaysWhatABarrierLacks) {
  EXPECT_THAT(report("bar.sync 3, 96;", 64), HasSubstr("barrier 3 has 2 warps in, and lacks 1"));
}

TEST(Hang, EndsASpinOnAFlagThatNobodySets) {
  EXPECT_THAT(report("spin: ld.volatile.global.u32 r1, [data]; setp.eq.u32 p, r1, 0; @p bra spin;"),
              StartsWith("hang: the kernel spins"));
}

TEST(TmemOwnership, IsSilentOnRightUse) {
  EXPECT_EQ(
      report(
          alloc(64) + alloc(32) +
          "tcgen05.st.sync.aligned.32x32b.x2.b32 [63], {r0, r0}; tcgen05.wait::st.sync.aligned;" +
          dealloc(64, 32) + dealloc(0, 32) + dealloc(32, 32)),
      "");
}

TEST(TmemOwnership, AnExclusiveAllocationIsAloneAndFreedWhole) {
  const auto exclusive = [](std::string ptx) {
    return ptx.insert(ptx.find(".cta_group"), ".exclusive");
  };
  EXPECT_EQ(report(exclusive(alloc(96)) + exclusive(dealloc(0, 96)) + alloc(32) + alloc(32) +
                   dealloc(0, 64)),
            "");
  EXPECT_THAT(report(exclusive(alloc(48))), HasSubstr("must be a multiple of 32"));
  EXPECT_THAT(report(exclusive(alloc(96)) + alloc(32)), HasSubstr("waits for 32 free columns"));
  EXPECT_THAT(report(alloc(32) + exclusive(alloc(32))), HasSubstr("until no other columns"));
  EXPECT_THAT(report(exclusive(alloc(64)) + dealloc(0, 64)), StartsWith("tmem-bad-free"));
  EXPECT_THAT(report(alloc(64) + exclusive(dealloc(0, 64))), StartsWith("tmem-bad-free"));
  EXPECT_THAT(report(exclusive(alloc(64)) + exclusive(dealloc(0, 32)) + dealloc(32, 32)),
              StartsWith("tmem-bad-free"));
}

// A delay lets the second warp come late, but orders nothing.
TEST(TmemOwnership, AKnownAddressStillNeedsABarrierAfterTheAllocation) {
  const auto with = [](const string& wait) {
    return report("setp.lt.u32 p, thread, 32; @p " + alloc(512) + wait +
                      "@!p tcgen05.st.sync.aligned.32x32b.x1.b32 [0x200000], {r0};"
                      "tcgen05.wait::st.sync.aligned; bar.sync 0; @p " +
                      dealloc(0, 512),
                  64);
  };
  EXPECT_EQ(with("bar.sync 0;"), "");
  EXPECT_THAT(
      with("mov.u32 r1, 0; delay: add.u32 r1, r1, 1; setp.lt.u32 q, r1, 100000; @q bra delay;"),
      HasSubstr("nothing orders that after its allocation"));
}

TEST(TmemOwnership, ReportsEachRule) {
  EXPECT_THAT(
      report(alloc(32) + "tcgen05.ld.sync.aligned.32x32b.x2.b32 {r0, r1}, [31];" + dealloc(0, 32)),
      StartsWith("tmem-unallocated: columns 31..32"));
  EXPECT_THAT(report(alloc(64)), StartsWith("tmem-leak: the CTA exits without freeing 64 columns"));
  EXPECT_THAT(report(alloc(32) + dealloc(0, 32) + dealloc(0, 32)), StartsWith("tmem-bad-free"));
  EXPECT_THAT(report(alloc(32) + dealloc(0, 32) + alloc(64) + dealloc(0, 64)),
              HasSubstr("requests must not grow"));
  EXPECT_THAT(report("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + alloc(32) +
                     dealloc(0, 32)),
              HasSubstr("after it has relinquished"));
  EXPECT_THAT(report(alloc(96)), HasSubstr("must be 32, 64, 128, 256 or 512"));
  EXPECT_THAT(report(alloc(512) + alloc(32)), HasSubstr("waits for 32 free columns"));
}

}  // namespace
}  // namespace sim
