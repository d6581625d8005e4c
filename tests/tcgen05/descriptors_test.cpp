#include <functional>

#include <tcgen05/instruction_descriptor.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/zero_column_mask.hpp>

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
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .b = Type::e4m3}), "must both be");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .a = Type::s32}), "floats, s8, u8 or s1z4m11");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .a = Type::s8, .d = Type::fp32}), "must be s32");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 40, .a = Type::s8}), "an integer N");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .a = Type::s8, .negate_b = true}), "negated");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .saturate = true}), "only integers");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .sparsity_selector = 1}), "selector");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .kind = Kind::tf32}), "the kind must");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .max_shift = 8}), "maximum shift");
  EXPECT_REFUSED(encode(MmaSpec{.m = 16, .n = 64, .weight_stationary = true}), "32, 64 or 128");
  EXPECT_REFUSED(encode(MmaSpec{.m = 32, .n = 256, .sparse = true, .weight_stationary = true}),
                 "also sparse");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .scaling = Scaling::ue8m0_per32}),
                 "block scaling needs");
  EXPECT_REFUSED(
      encode(MmaSpec{.m = 128, .n = 64, .a = Type::e4m3, .scaling = Scaling::ue4m3_per16}),
      "needs e2m1");
  EXPECT_REFUSED(encode(MmaSpec{.m = 128, .n = 64, .d = Type::fp16}), "D must be fp32");
}

constexpr MmaSpec kNvfp4{.m = 128, .n = 64, .a = Type::e2m1, .scaling = Scaling::ue4m3_per16};
constexpr MmaSpec kMxfp8{.m = 128, .n = 64, .a = Type::e4m3, .scaling = Scaling::ue8m0_per32};

TEST(InstructionDescriptor, NamesTheBrokenRuleOfBlockScaling) {
  const auto encode_after = [](const std::function<void(MmaSpec&)>& change) {
    MmaSpec spec = kNvfp4;
    change(spec);
    return encode(spec);
  };
  EXPECT_REFUSED(encode_after([](MmaSpec& s) { s.m = 64; }), "a block-scaled M");
  EXPECT_REFUSED(encode_after([](MmaSpec& s) { s.cta_group = CtaGroup::two, s.sparse = true; }),
                 "a block-scaled M");
  EXPECT_REFUSED(encode_after([](MmaSpec& s) { s.weight_stationary = true; }), "no block scaling");
  EXPECT_REFUSED(encode_after([](MmaSpec& s) { s.b_major = Major::mn; }), "K-major");
  EXPECT_REFUSED(encode_after([](MmaSpec& s) { s.b_scale_id = 2; }), "a scale id");
  EXPECT_REFUSED(encode_after([](MmaSpec& s) { s.k96 = true; }), "K = 96");
}

TEST(InstructionDescriptor, ChangesAtRunTime) {
  constexpr MmaSpec kSparse{.m = 128, .n = 64, .negate_a = true, .sparse = true};
  EXPECT_EQ(instruction_descriptor<kSparse>()
                .with_n(24)
                .with_negated(false, true)
                .with_sparsity_selector(3)
                .bits,
            encode({.m = 128, .n = 24, .negate_b = true, .sparse = true, .sparsity_selector = 3}));
  EXPECT_EQ(instruction_descriptor<kMxfp8>().with_scale_ids(3, 3).with_scale_ids(1, 2).bits,
            encode(kMxfp8) | 1U << 29 | 2U << 4);
  EXPECT_REFUSED(instruction_descriptor<kSparse>().with_n(20), "a multiple of 8");
  EXPECT_REFUSED(instruction_descriptor<kSparse>().with_sparsity_selector(4), "up to 3");
  EXPECT_REFUSED(instruction_descriptor<kNvfp4>().with_scale_ids(2, 0), "a scale id");
}

// Each word is put together by hand from the ISA's tables.
TEST(InstructionDescriptor, EncodesDecodesAndDescribesEachKind) {
  const auto expect = [](const MmaSpec& spec, std::uint32_t word, const char* words) {
    EXPECT_EQ(encode(spec), word) << words;
    EXPECT_EQ(describe(spec), words);
    EXPECT_EQ(decode(word, {.kind = spec.kind,
                            .cta_group = spec.cta_group,
                            .weight_stationary = spec.weight_stationary,
                            .block16 = spec.scaling == Scaling::ue8m0_per16,
                            .block32 = values_per_scale(spec.scaling) == 32}),
              spec)
        << words;
  };
  expect({.m = 64, .n = 24, .a = Type::s8, .b = Type::u8, .saturate = true},
         4U << 24 | 3U << 17 | 1U << 7 | 2U << 4 | 1U << 3,
         "64 x 24 x 32, K-major s8 times K-major u8 into saturating s32");
  expect({.m = 128, .n = 8, .a = Type::e2m3, .b = Type::e2m1, .d = Type::fp16},
         8U << 24 | 1U << 17 | 5U << 10 | 3U << 7,
         "128 x 8 x 32, K-major e2m3 times K-major e2m1 into fp16");
  expect({.m = 32,
          .n = 128,
          .a = Type::tf32,
          .sparse = true,
          .weight_stationary = true,
          .sparsity_selector = 2,
          .max_shift = 32},
         3U << 30 | 2U << 24 | 16U << 17 | 2U << 10 | 2U << 7 | 1U << 4 | 1U << 2 | 2U,
         "32 x 128 x 16, sparse K-major tf32 times K-major tf32 into fp32, sparsity selector 2, "
         "weight-stationary, maximum shift 32");
  expect({.m = 128,
          .n = 64,
          .a = Type::e3m2,
          .b = Type::e2m1,
          .scaling = Scaling::ue8m0_per32,
          .a_scale_id = 3,
          .b_scale_id = 1},
         3U << 29 | 1U << 27 | 1U << 23 | 8U << 17 | 5U << 10 | 4U << 7 | 1U << 4,
         "128 x 64 x 32, K-major e3m2 times K-major e2m1 into fp32, kind mxf8f6f4 with one ue8m0 "
         "scale for each 32 of K, A's scales from byte 3, B's scales from byte 1");
  expect({.m = 256,
          .n = 16,
          .a = Type::e2m1,
          .cta_group = CtaGroup::two,
          .scaling = Scaling::ue8m0_per32,
          .k96 = true},
         1U << 31 | 2U << 27 | 1U << 23 | 2U << 17 | 1U << 10 | 1U << 7,
         "256 x 16 x 96, K-major e2m1 times K-major e2m1 into fp32, kind mxf4 with one ue8m0 scale "
         "for each 32 of K, on a CTA pair");
  expect({.m = 128, .n = 64, .a = Type::e2m1, .sparse = true, .scaling = Scaling::ue8m0_per16},
         1U << 27 | 1U << 23 | 8U << 17 | 1U << 10 | 1U << 7 | 1U << 2,
         "128 x 64 x 128, sparse K-major e2m1 times K-major e2m1 into fp32, kind mxf4nvf4 with one "
         "ue8m0 scale for each 32 of K");
  expect(kNvfp4, 1U << 27 | 8U << 17 | 1U << 10 | 1U << 7,
         "128 x 64 x 64, K-major e2m1 times K-major e2m1 into fp32, kind mxf4nvf4 with one ue4m3 "
         "scale for each 16 of K");
  expect({.m = 128, .n = 16, .a = Type::s1z4m11, .negate_b = true},
         8U << 24 | 2U << 17 | 1U << 14 | 3U << 10 | 3U << 7 | 2U << 4,
         "128 x 16 x 16, K-major s1z4m11 times negated K-major s1z4m11 into s32");
  expect({.m = 128, .n = 8, .a = Type::e4m3, .double_k = true},
         1U << 29 | 8U << 24 | 1U << 17 | 1U << 4,
         "128 x 8 x 64, K-major e4m3 times K-major e4m3 into fp32");
  expect({.m = 128,
          .n = 8,
          .a = Type::e4m3,
          .scaling = Scaling::ue8m0_per32,
          .double_k = true,
          .a_scales_in_128_lanes = true},
         1U << 31 | 1U << 27 | 1U << 26 | 1U << 23 | 1U << 17,
         "128 x 8 x 64, K-major e4m3 times K-major e4m3 into fp32, kind mxf8f6f4 with one ue8m0 "
         "scale for each 32 of K, A's scales in 128 lanes");
  expect({.m = 128, .n = 8, .a = Type::e2m1, .scaling = Scaling::ue5m3_per32, .double_k = true},
         1U << 27 | 2U << 23 | 1U << 17 | 1U << 10 | 1U << 7 | 1U << 3,
         "128 x 8 x 128, K-major e2m1 times K-major e2m1 into fp32, kind mxf4nvf4 with one ue5m3 "
         "scale for each 32 of K");
}

TEST(InstructionDescriptor, Decodes) {
  EXPECT_EQ(describe(decode(0x10112410, {.kind = Kind::f8f6f4, .cta_group = CtaGroup::two})),
            "256 x 64 x 32, negated K-major e4m3 times MN-major e5m2 into fp32, on a CTA pair");
  EXPECT_REFUSED(decode(0x08200490, {.kind = Kind::tf32}), "of this kind");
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

TEST(SmemDescriptor, HasTheBitsOfSm107) {
  const SmemOperand operand{.start = 0x4FF00, .leading_offset = 0x40000, .second_segment = true};
  EXPECT_EQ(SmemDescriptor::encode(operand).bits, 0x0020'4000'4000'4FF0U);
  EXPECT_EQ(SmemDescriptor::encode(operand).decode(), operand);
  EXPECT_REFUSED(SmemDescriptor::encode({.start = 1 << 19}), "below 512 KiB");
}

TEST(SmemDescriptor, HasABaseOffsetAndAnAbsoluteLbo) {
  EXPECT_EQ(describe(SmemDescriptor{0x400A'4040'0001'0068}),
            "start 1664, LBO 16, SBO 1024, 128-byte swizzle, base offset 5");
  EXPECT_EQ(describe(SmemDescriptor{0x4010'4040'0100'0046}),
            "start 1120, LBO 4096 (an address), SBO 1024, 128-byte swizzle");
  EXPECT_REFUSED(SmemDescriptor::encode({.base_offset = 1}), "0 without a swizzle");
  EXPECT_REFUSED(SmemDescriptor::encode({.swizzle = Swizzle::bytes64, .leading_is_address = true}),
                 "needs the 128-byte swizzle");
}

TEST(ZeroColumnMask, EncodesDecodesAndDescribesTheIsasLastExample) {
  const ColumnPattern pattern{
      .zeroed = 3, .used = 4, .zeros_first = {true, true}, .skipped = {0, 1, 2, 1}, .shift = 2};
  const ZeroColumnMask mask = ZeroColumnMask::encode(pattern);
  EXPECT_EQ(mask.bits, 0x0203'0283'0102'0100U);
  EXPECT_EQ(mask.decode(), pattern);
  EXPECT_EQ(describe(mask),
            "runs of 3 zeroed and 4 used columns, whose parts begin at zeroed, zeroed + 1, used + "
            "2, used + 1, B from column 2");
  EXPECT_EQ(describe(ZeroColumnMask::encode({})), "no zeros");
  EXPECT_REFUSED(ZeroColumnMask::encode({.zeroed = 3}), "1 to 256 long");
  EXPECT_REFUSED(ZeroColumnMask::encode({.skipped = {256}}), "0 to 255");
  EXPECT_REFUSED(ZeroColumnMask::encode({.shift = 33}), "from 0 to 32");
  EXPECT_REFUSED(ZeroColumnMask{1ULL << 36}.decode(), "must be clear");
}

TEST(Descriptors, DescribeThemselves) {
  EXPECT_EQ(describe(SmemDescriptor{0x4000'4040'0001'0040}),
            "start 1024, LBO 16, SBO 1024, 128-byte swizzle");
  EXPECT_EQ(describe(MmaSpec{.m = 128, .n = 64, .b_major = Major::mn}),
            "128 x 64 x 16, K-major bf16 times MN-major bf16 into fp32");
}

TEST(InstructionDescriptor, HasTheSparsityVersionInBit12) {
  MmaSpec spec{.m = 128, .n = 64, .a = Type::e2m1, .sparse = true, .scaling = Scaling::ue8m0_per32};
  const std::uint32_t first = encode(spec);
  spec.sparsity_version = 1;
  EXPECT_EQ(encode(spec), first + (1U << 12));
  EXPECT_EQ(decode(encode(spec), {.kind = Kind::mxf4}), spec);
}

}  // namespace
}  // namespace tcgen05
