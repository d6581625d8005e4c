// Operands go where the maps say, the simulator runs the real instruction, and the results must be
// where the maps say. The simulator places everything by arithmetic of its own.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include <layout/layout.hpp>

#include "sim/numerics/float_format.hpp"
#include "support/ptx_machine.hpp"

namespace layout {
namespace {

using std::string;
using std::uint32_t;

/// The memories of two CTAs, before and after some statements that each of their threads runs.
class Memories {
 public:
  static constexpr int kColumns = 128;
  static constexpr int kSharedWords = 4096;
  static constexpr int kWordsPerCta = 128 * kColumns + kSharedWords;

  Memories() { machine_.words.assign(std::size_t{2} * kWordsPerCta, 0); }

  uint32_t& cell(const TmemPosition& place) {
    return machine_.words[place.cta * kWordsPerCta + place.lane * kColumns + place.column];
  }
  void put(const TmemPosition& place, uint32_t code) { cell(place) |= code << place.bit; }
  void put_shared(int cta, std::int64_t bit, uint32_t code) {
    machine_.words[cta * kWordsPerCta + 128 * kColumns + bit / 32] |= code << bit % 32;
  }

  // All 512 columns are allocated, so the statements may count from column 0.
  void run(const string& statements, CtaGroup group = CtaGroup::one) {
    machine_.launch = {.grid = {2, 1, 1}, .block = {128, 1, 1}, .cluster = {2, 1, 1}};
    EXPECT_EQ(
        machine_.report(fmt::format(kProgram, fmt::arg("statements", statements),
                                    fmt::arg("group", static_cast<int>(group)),
                                    fmt::arg("bytes", 4 * kWordsPerCta), fmt::arg("meet", kMeet))),
        "");
  }

 private:
  static constexpr const char* kMeet = R"(
      tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned;
      tcgen05.fence::before_thread_sync; barrier.cluster.arrive; barrier.cluster.wait;
      tcgen05.fence::after_thread_sync;)";
  static constexpr const char* kProgram = R"(
      setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1; {meet}
      setp.lt.u32 q, thread, 32;
      @q tcgen05.alloc.cta_group::{group}.sync.aligned.shared::cta.b32 [shared], 512; {meet}
      mad.wide.u32 a2, cta, {bytes}, data; mad.wide.u32 a0, thread, 512, a2;
      mul.lo.u32 r2, thread, 4;
    copy:
      cvt.u64.u32 a1, r2; add.u64 a1, a1, a2; ld.global.u32 r3, [a1+65536];
      mov.u32 r4, shared; add.u32 r4, r4, r2; st.shared.u32 [r4], r3;
      add.u32 r2, r2, 512; setp.lt.u32 q, r2, 16384; @q bra copy;
      mov.u32 r2, 0;
    fill:
      mad.wide.u32 a1, r2, 4, a0; ld.global.u32 r3, [a1];
      tcgen05.st.sync.aligned.32x32b.x1.b32 [r2], {{r3}};
      add.u32 r2, r2, 1; setp.lt.u32 q, r2, 128; @q bra fill;
      fence.proxy.async; {meet} {statements} {meet}
      mov.u32 r2, 0;
    fetch:
      mad.wide.u32 a1, r2, 4, a0; tcgen05.ld.sync.aligned.32x32b.x1.b32 {{r3}}, [r2];
      st.global.u32 [a1], r3; add.u32 r2, r2, 1; setp.lt.u32 q, r2, 128; @q bra fetch; {meet}
      setp.lt.u32 q, thread, 32; @q tcgen05.dealloc.cta_group::{group}.sync.aligned.b32 0, 512;)";

  support::PtxMachine machine_;
};

TEST(RoundTrip, EveryTransferShape) {
  constexpr const char* kNames[] = {"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"};
  for (int form = 0; form < 10; ++form) {
    const TransferSpec spec{.shape = static_cast<Shape>(form / 2),
                            .repeats = 2,
                            .packed = form % 2 == 1,
                            .half_split = 9};
    const RegisterFragment fragment = transfer_fragment(spec);
    Memories memories;
    for (int i = 0; i < 128 * 64; ++i) memories.cell({.lane = i / 64, .column = i % 64}) = i;
    string registers;
    string keep;
    for (int j = 0; j < fragment.registers(); ++j) {
      registers += fmt::format("{}r{}", j == 0 ? "" : ", ", 5 + j);
      keep += fmt::format("tcgen05.st.sync.aligned.32x32b.x1.b32 [{}], {{r{}}};", 64 + j, 5 + j);
    }
    memories.run(fmt::format("tcgen05.ld.sync.aligned.{}.x2{}.b32 {{{}}}, [0]{}; {}",
                             kNames[form / 2], spec.packed ? ".pack::16b" : "", registers,
                             spec.shape == Shape::k16x32bx2 ? ", 9" : "", keep));
    for (int i = 0; i < 128 * fragment.registers(); ++i) {
      const auto [lane, column] = fragment(i % 32, i / 128);
      const uint32_t number = (i % 128 / 32 * 32 + lane) * 64 + column;
      ASSERT_EQ(memories.cell({.lane = i % 128, .column = 64 + i / 128}),
                spec.packed ? number | (number + 1) << 16 : number)
          << kNames[form / 2];
    }
  }
}

struct Mma {
  int m = 128;
  Type type = Type::bf16;
  CtaGroup group = CtaGroup::one;
  bool a_in_tmem = false;
  int lane = 0;
  bool ws = false;
  int scales = 0;
  int scale_id = 0;
  Major major = Major::k;
};

constexpr int kN = 64;
constexpr int kAColumn = 64;
constexpr int kScaleColumn = 80;
constexpr int kBStart = 8192;

string statement_for(const Mma& mma, const SmemLayout& a, const SmemLayout& b) {
  const int bits = bits_of(mma.type);
  const uint32_t code = bits == 32 ? 2 : static_cast<uint32_t>(bits != 8);
  uint32_t word = code << 7 | code << 10 | (mma.major == Major::mn ? 3 << 15 : 0) | kN / 8 << 17 |
                  mma.m / 16 << 24;
  word |= mma.scales == 0 ? 1 << 4 : mma.scale_id << 4 | 1 << 23 | mma.scale_id << 29;
  const string unscaled = bits == 32 ? "tf32" : (bits == 16 ? "f16" : "f8f6f4");
  return fmt::format(
      R"(setp.eq.and.u32 p, cta, 0, p; @p tcgen05.mma{0}.cta_group::{1}.kind::{2} [{3}], {4}, {5}, {6}, {7} 0;
      @p tcgen05.commit.cta_group::{1}.mbarrier::arrive::one.shared::cluster.b64 [bar];
      @!p bra done; again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again; done: bar.warp.sync -1;)",
      mma.ws ? ".ws" : "", static_cast<int>(mma.group),
      mma.scales == 0 ? unscaled
                      : fmt::format("{}.block_scale.scale_vec::{}X",
                                    bits == 4 ? "mxf4nvf4" : "mxf8f6f4", mma.scales),
      mma.lane << 16,
      mma.a_in_tmem ? fmt::format("[{}]", mma.lane << 16 | kAColumn)
                    : std::to_string(a.descriptor().advanced(1024).bits),
      b.descriptor().advanced(1024 + kBStart).bits, word,
      mma.scales == 0 ? "" : fmt::format("[{}], [{}],", kScaleColumn, kScaleColumn + 8));
}

// Values and scales are small powers of two and their like, so that every sum is exact.
void expect_round_trip(const Mma& mma) {
  const int ctas = static_cast<int>(mma.group);
  const int depth = tcgen05::mma_k(mma.type);
  const int bits = bits_of(mma.type);
  const SmemLayout a_tile = smem_tile(mma.type, mma.m / ctas, depth, mma.major);
  const SmemLayout b_tile = smem_tile(mma.type, kN / ctas, depth, mma.major);
  const sim::FloatFormat format =
      bits == 32 ? sim::kF32Format : sim::float_format(name_of(mma.type));
  Memories memories;
  std::mt19937 random(1);

  const auto fill = [&](Operand operand, const SmemLayout& tile) {
    const bool is_a = operand == Operand::a;
    std::vector<double> values(static_cast<std::size_t>(tile.rows) * ctas * depth);
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = static_cast<int>(random() % 9) - 4;
      const auto code = static_cast<uint32_t>(format.encode(values[i]));
      if (is_a && mma.a_in_tmem) {
        memories.put(p_fragment({.m = mma.m,
                                 .n = depth,
                                 .type = mma.type,
                                 .column = kAColumn,
                                 .cta_group = mma.group,
                                 .lane = mma.lane})(i / depth, i % depth),
                     code);
      } else {
        memories.put_shared(
            i / depth / tile.rows,
            (is_a ? 0 : 8 * kBStart) + tile.in_elements()(i / depth % tile.rows, i % depth) * bits,
            code);
      }
    }
    for (int i = 0; i < tile.rows * ctas * mma.scales; ++i) {
      const ScaleFragment scales = scale_fragment({.operand = operand,
                                                   .m = mma.m,
                                                   .n = kN,
                                                   .scales = mma.scales,
                                                   .id = mma.scale_id,
                                                   .column = kScaleColumn + (is_a ? 0 : 8),
                                                   .cta_group = mma.group});
      const auto exponent = static_cast<int>(random() % 5);
      for (int copy = 0; copy < scales.copies.size(); ++copy)
        memories.put(scales(i / mma.scales, i % mma.scales, copy), 127 + exponent);
      for (int k = 0; k < depth / mma.scales; ++k)
        values[i * depth / mma.scales + k] *= 1 << exponent;
    }
    return values;
  };
  const std::vector<double> a = fill(Operand::a, a_tile);
  const std::vector<double> b = fill(Operand::b, b_tile);
  const string statement = statement_for(mma, a_tile, b_tile);
  memories.run(statement, mma.group);

  const Fragment d = c_fragment(
      {.m = mma.m, .n = kN, .cta_group = mma.group, .lane = mma.lane, .weight_stationary = mma.ws});
  for (int i = 0; i < mma.m * kN; ++i) {
    double sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[i / kN * depth + k] * b[i % kN * depth + k];
    ASSERT_EQ(std::bit_cast<float>(memories.cell(d(i / kN, i % kN))), sum)
        << "element " << i << " of " << statement;
  }
}

TEST(RoundTrip, EveryAccumulator) {
  for (const int m : {32, 64, 128}) expect_round_trip({.m = m, .ws = true});
  for (const int m : {64, 128}) {
    expect_round_trip({.m = m});
    expect_round_trip({.m = 2 * m, .group = CtaGroup::two});
  }
  expect_round_trip({.m = 64, .lane = 16});
}

TEST(RoundTrip, EveryOperandInTmem) {
  for (const Type type : {Type::tf32, Type::bf16, Type::e4m3}) {
    expect_round_trip({.type = type, .a_in_tmem = true});
    expect_round_trip({.m = 64, .type = type, .a_in_tmem = true, .lane = 16});
    expect_round_trip({.m = 256, .type = type, .group = CtaGroup::two, .a_in_tmem = true});
    expect_round_trip({.type = type, .major = Major::mn});
  }
  expect_round_trip({.type = Type::e2m1, .a_in_tmem = true, .scales = 2});
}

TEST(RoundTrip, EveryScaleLayout) {
  for (const auto& [m, group] :
       {std::pair(128, CtaGroup::one), {128, CtaGroup::two}, {256, CtaGroup::two}}) {
    expect_round_trip({.m = m, .type = Type::e4m3, .group = group, .scales = 1, .scale_id = 3});
    expect_round_trip({.m = m, .type = Type::e2m1, .group = group, .scales = 2, .scale_id = 2});
    expect_round_trip({.m = m, .type = Type::e2m1, .group = group, .scales = 4});
  }
}

}  // namespace
}  // namespace layout
