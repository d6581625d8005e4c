// The tcgen05 forms that neither the libraries nor the CUTLASS cases use.

#include <gtest/gtest.h>

#include <bit>

#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using std::string;

// Runs statements on columns 0 to 7, whose cells start as 256 * lane + column, and keeps r1.
std::vector<std::uint32_t> on_numbered_cells(const string& statements) {
  string program =
      "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+16000], 32; mul.lo.u32 r1, "
      "thread, 256;";
  for (int column = 0; column < 8; ++column) {
    program += "tcgen05.st.sync.aligned.32x32b.x1.b32 [" + std::to_string(column) +
               "], {r1}; add.u32 r1, r1, 1;";
  }
  support::PtxMachine machine;
  EXPECT_EQ(machine.report(program + "tcgen05.wait::st.sync.aligned;" + statements +
                           "st.global.u32 [mine], r1; tcgen05.wait::st.sync.aligned; "
                           "tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;"),
            "");
  return machine.words;
}

TEST(TensorMemory, PackingJoinsTheLowHalvesOfNeighbours) {
  EXPECT_EQ(on_numbered_cells("tcgen05.ld.sync.aligned.32x32b.x2.pack::16b.b32 {r0, r1}, [1];")[5],
            0x0504'0503U);
  EXPECT_EQ(
      on_numbered_cells(R"(tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [2], {0x12345678};
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [3];)")[5] &
          0xFFFF,
      0x1234U);
}

TEST(TensorMemory, TheSplitShapeSendsHalfTheWarpFurtherOn) {
  const auto words =
      on_numbered_cells("tcgen05.ld.sync.aligned.16x32bx2.x2.b32 {r0, r1}, [0x100000], 5;");
  EXPECT_EQ(words[2], 0x1201U);
  EXPECT_EQ(words[18], 0x1206U);
}

TEST(TensorMemory, AMaskedLaneKeepsItsCells) {
  const auto words =
      on_numbered_cells(R"(setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1;
    mov.u32 r2, shared; mad.lo.u32 r2, thread, 16, r2; st.shared.v4.u32 [r2], {0x3F803F80, 0, 0, 0};
    fence.proxy.async; bar.sync 0;
    @p tcgen05.mma.cta_group::1.kind::f16 [0], 0x400000000040, 0x400000000040, 0x08020490, {4, 0, 0, 0}, 0;
    @p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar];
    again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {r1}, [7];)");
  EXPECT_EQ(words[1], std::bit_cast<std::uint32_t>(4.0F));
  EXPECT_EQ(words[2], 0x207U);
}

}  // namespace
}  // namespace sim
