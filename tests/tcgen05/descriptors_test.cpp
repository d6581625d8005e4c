#include <functional>

#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/tensor_map.hpp>

#include "support/errors.hpp"

namespace tcgen05 {
namespace {

// The words that CuTe makes for these shapes.
static_assert(encode(MmaSpec{.m = 128, .n = 128}) == 0x08200490);
static_assert(encode(MmaSpec{.m = 128, .n = 16}) == 0x08040490);
static_assert(instruction_descriptor<MmaSpec{.m = 128, .n = 64, .b_major = Major::mn}>().bits ==
              0x08110490);

static_assert(Address{0x00200010}.offset(32, 5).lane() == 64);
static_assert(Address{0x00200010}.offset(32, 5).column() == 21);

TEST(InstructionDescriptor, PutsEachFieldWhereTheIsaSays) {
  EXPECT_EQ(encode(MmaSpec{.m = 64, .n = 8, .a = Type::fp16, .d = Type::fp16}),
            4U << 24 | 1U << 17);
  EXPECT_EQ(encode(MmaSpec{.m = 256,
                           .n = 256,
                           .a = Type::e5m2,
                           .b = Type::e4m3,
                           .a_major = Major::mn,
                           .negate_b = true,
                           .cta_group = CtaGroup::two}),
            16U << 24 | 32U << 17 | 1U << 15 | 1U << 14 | 1U << 7 | 1U << 4);
  EXPECT_EQ(encode(MmaSpec{.m = 128, .n = 8, .a = Type::tf32, .negate_a = true}),
            8U << 24 | 1U << 17 | 1U << 13 | 2U << 10 | 2U << 7 | 1U << 4);
}

TEST(InstructionDescriptor, NamesTheBrokenRule) {
  EXPECT_REFUSED(encode(MmaSpec{.m = 256, .n = 64}), "M must be 64 or 128");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 264}), "N must be at most 256");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 24, .cta_group = CtaGroup::two}),
                 "of 16 for a pair");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 24, .a = Type::e4m3, .b_major = Major::mn}),
                 "N-major 8-bit B");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .b = Type::fp16}), "cannot be mixed");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .b = Type::e4m3}), "equally wide");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .d = Type::fp16}), "D must be fp32");
}

TEST(InstructionDescriptor, Decodes) {
  EXPECT_EQ(describe(decode(0x10112410, Kind::f8f6f4, CtaGroup::two)),
            "256 x 64 x 32, negated K-major e4m3 times MN-major e5m2 into fp32, on a CTA pair");
  EXPECT_REFUSED(decode(0x08200490, Kind::tf32), "of this kind");
}

TEST(SmemDescriptor, EncodesAndDecodes) {
  const SmemOperand operand{.start = 0x1230,
                            .leading_offset = 0x40,
                            .stride_offset = 0x400,
                            .swizzle = Swizzle::bytes128};
  EXPECT_EQ(SmemDescriptor::encode(operand).bits, 0x4000'4040'0004'0123U);
  EXPECT_EQ(SmemDescriptor::encode(operand).advanced(32).decode().start, 0x1250U);
  for (const Swizzle swizzle : {Swizzle::none, Swizzle::bytes32, Swizzle::bytes64,
                                Swizzle::bytes128, Swizzle::bytes128_atom32}) {
    SmemOperand each = operand;
    each.swizzle = swizzle;
    EXPECT_EQ(SmemDescriptor::encode(each).decode(), each);
  }
  EXPECT_REFUSED(SmemDescriptor::encode({.start = 8}), "multiples of 16");
  EXPECT_REFUSED(SmemDescriptor::encode({.stride_offset = 1 << 18}), "below 256 KiB");
  EXPECT_REFUSED(SmemDescriptor{0}.decode(), "bit 46");
}

TEST(Descriptors, DescribeThemselves) {
  EXPECT_EQ(describe(SmemDescriptor{0x4000'4040'0001'0040}),
            "start 1024, LBO 16, SBO 1024, 128-byte swizzle");
  EXPECT_EQ(describe(MmaSpec{.m = 128, .n = 64, .b_major = Major::mn}),
            "128 x 64 x 16, K-major bf16 times MN-major bf16 into fp32");
}

TEST(TensorMap, NamesTheBrokenRule) {
  alignas(16) static constexpr char kData[32] = {};
  const auto message_after = [](const std::function<void(TensorMapSpec&)>& change) {
    TensorMapSpec spec{.data = kData,
                       .rank = 2,
                       .axes = {{.extent = 100, .box = 64}, {.extent = 7, .stride = 104, .box = 8}},
                       .swizzle = Swizzle::bytes128};
    change(spec);
    return validate(spec).message();
  };
  using Spec = TensorMapSpec;
  EXPECT_EQ(message_after([](Spec&) {}), "");
  EXPECT_EQ(message_after([](Spec& s) { s.rank = 6; }), "rank is 6 but must be from 1 to 5");
  EXPECT_EQ(message_after([](Spec& s) { s.data = kData + 2; }),
            "data must be a device address aligned to 16 bytes");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].extent = 0; }),
            "axes[1].extent is 0 but must be from 1 to 2^32");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].box = 257; }),
            "axes[1].box is 257 but must be from 1 to 256");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[0].stride = 2; }),
            "axes[0].stride is 2 but must be 1");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[0].box = 4; }),
            "axes[0].box is 4 but must span a multiple of 16 bytes");
  EXPECT_EQ(message_after([](Spec& s) { s.axes[1].stride = 100; }),
            "axes[1].stride is 100 but must span a multiple of 16 bytes below 2^40");
  EXPECT_EQ(message_after([](Spec& s) { s.swizzle = Swizzle::bytes64; }),
            "axes[0].box is 64 but must not be wider than the swizzle");
}

}  // namespace
}  // namespace tcgen05
