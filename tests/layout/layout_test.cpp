#include <set>
#include <tuple>

#include <layout/layout.hpp>

#include "support/errors.hpp"

namespace layout {
namespace {

static_assert(p_fragment({.m = 128, .n = 128, .column = 32})(5, 7).column == 35);

constexpr Layout kNested =
    nest(nest(strided(2, 1), strided(4, 6)), nest(strided(3, 2), strided(2, 24)));

TEST(Layout, SplitsAnIndexLeftmostFirst) {
  EXPECT_EQ(to_string(kNested), "((2,4),(3,2)):((1,6),(2,24))");
  EXPECT_EQ(kNested.size(), 48);
  EXPECT_EQ(kNested.cosize(), 48);
  for (int i = 0; i < 48; ++i) {
    const int expected = i % 2 + i / 2 % 4 * 6 + i / 8 % 3 * 2 + i / 24 * 24;
    EXPECT_EQ(kNested(i), expected);
    EXPECT_EQ(kNested(i % 8, i / 8), expected);
    EXPECT_EQ(offset<kNested>(i), expected);
    EXPECT_EQ(offset<kNested>(i % 8, i / 8), expected);
  }
}

TEST(Layout, GivesBackTheModesThatItWasMadeOf) {
  const Layout leaf = strided(5, 3);
  const Layout single = nest(leaf);
  const Layout whole = nest(kNested, leaf, single);
  EXPECT_EQ(to_string(single), "(5):(3)");
  EXPECT_EQ(whole.rank(), 3);
  EXPECT_EQ(whole[0], kNested);
  EXPECT_EQ(whole[1], leaf);
  EXPECT_EQ(whole[2], single);
  EXPECT_EQ(single[0], leaf);
  EXPECT_EQ(leaf[0], leaf);
  EXPECT_EQ(nest(kNested).rank(), 1);
}

TEST(Layout, RefusesWhatItCannotHold) {
  const Layout huge = strided(std::int64_t{1} << 40, 1);
  EXPECT_REFUSED(strided(0, 1), "extent must be positive");
  EXPECT_REFUSED(strided(2, -1), "must not be negative");
  EXPECT_REFUSED(nest(huge, huge), "63 bits");
  EXPECT_REFUSED(nest(strided(2, INT64_MAX - 1), strided(2, 2)), "63 bits");
  EXPECT_REFUSED(nest(kNested, kNested, kNested, kNested, kNested), "at most 16 leaves");
  EXPECT_REFUSED(kNested(48), "inside the layout");
  EXPECT_REFUSED(kNested(0, 0, 0), "one index for each mode");
  EXPECT_REFUSED(kNested[2], "below the layout's rank");
}

TEST(SmemLayout, PlacesKnownElements) {
  constexpr SmemLayout kTile = smem_tile<__nv_bfloat16>(128, 128, Major::k);
  EXPECT_EQ(kTile(1, 0), 144);
  EXPECT_EQ(kTile.in_elements()(1, 0), 72);
  EXPECT_EQ(slice(zipped_divide(kTile.in_elements(), by_mode(strided(64, 1))), kAll, 0)(1), 72);
  EXPECT_EQ(composition(kTile.in_elements(), by_mode(strided(64, 1), strided(128, 1)))(0, 64),
            8192);
  EXPECT_EQ(kTile(0, 64), 2 * 8192);
  EXPECT_EQ(to_string(kTile.in_bytes()), "Sw<3,4,3> o 0 o (128,(64,2)):(128,(2,16384))");
  EXPECT_EQ(smem_tile<__half>(8, 48, Major::k).swizzle, Swizzle::bytes32);
}

// The ISA's table of canonical layouts, read with the offsets that the tile's descriptor gives.
int byte_by_the_isa(const SmemLayout& tile, int i, int k) {
  const tcgen05::SmemOperand operand = tile.descriptor().decode();
  const auto lbo = static_cast<int>(operand.leading_offset);
  const auto sbo = static_cast<int>(operand.stride_offset);
  const int w = row_bytes(tile.swizzle);
  int address = 0;
  if (tile.major == Major::k) {
    const int x = k * bits_of(tile.type) / 8;
    address =
        w == 16 ? i / 8 * sbo + i % 8 * 16 + x / 16 * lbo + x % 16 : i / 8 * sbo + i % 8 * w + x;
  } else {
    const int x = i * bits_of(tile.type) / 8;
    address = w == 16 ? x / 16 * sbo + x % 16 + k / 8 * lbo + k % 8 * 16
                      : x / w * lbo + x % w + k / 8 * sbo + k % 8 * w;
  }
  return address ^ (address >> 7 & (w / 16 - 1)) << 4;
}

void expect_canonical(const SmemLayout& tile) {
  SCOPED_TRACE(to_string(tile.in_bytes()));
  std::set<int> bytes;
  for (int row = 0; row < tile.rows; ++row) {
    for (int column = 0; column < tile.columns; ++column) {
      bytes.insert(tile(row, column));
      ASSERT_EQ(tile.element_at(tile(row, column)),
                (Element{.row = row, .column = bits_of(tile.type) == 4 ? column / 2 * 2 : column}));
      if (column < tcgen05::mma_k(tile.type)) {
        ASSERT_EQ(tile(row, column), byte_by_the_isa(tile, row, column));
      }
    }
  }
  EXPECT_EQ(std::ssize(bytes), std::min(tile.rows * tile.columns, tile.bytes()));
  EXPECT_FALSE(tile.element_at(tile.bytes()).exists());
  EXPECT_EQ(*bytes.rbegin() + (bits_of(tile.type) + 7) / 8, tile.bytes());
}

TEST(SmemLayout, FillsItsBytesAndAgreesWithItsDescriptor) {
  for (const Swizzle swizzle :
       {Swizzle::none, Swizzle::bytes32, Swizzle::bytes64, Swizzle::bytes128}) {
    for (const Type type : {Type::e2m1, Type::e4m3, Type::bf16, Type::tf32}) {
      expect_canonical(smem_tile(type, 24, 256, Major::k, swizzle));
      if (type == Type::e4m3 || type == Type::bf16)
        expect_canonical(smem_tile(type, 256, 32, Major::mn, swizzle));
    }
  }
}

TEST(SmemLayout, RefusesShapesThatHardwareCannotRead) {
  EXPECT_REFUSED(smem_tile(Type::bf16, 12, 64, Major::k), "multiple of 8");
  EXPECT_REFUSED(smem_tile(Type::bf16, 96, 64, Major::mn, Swizzle::bytes128), "whole swizzle rows");
  EXPECT_REFUSED(smem_tile(Type::bf16, 1 << 20, 1 << 20, Major::k), "256 KiB");
  EXPECT_REFUSED(smem_tile(Type::e3m2, 64, 64, Major::k), "6-bit types are padded");
  EXPECT_REFUSED(smem_tile(Type::tf32, 64, 64, Major::mn, Swizzle::bytes128).descriptor(),
                 "32-byte atoms");
}

TEST(SmemLayout, GivesTheBoxOfOnePanel) {
  const auto spec =
      tensor_map(smem_tile<__half>(128, 80, Major::mn), nullptr, {{128, 1}, {999, 256}, {4, 128}});
  EXPECT_EQ(std::tuple(spec.rank, spec.type, spec.swizzle),
            std::tuple(3, Type::fp16, Swizzle::bytes128));
  EXPECT_EQ(std::tuple(spec.axes[0].box, spec.axes[1].box, spec.axes[2].box),
            std::tuple(64, 80, 1));
  EXPECT_EQ(std::tuple(spec.axes[1].extent, spec.axes[1].stride), std::tuple(999, 256));
}

TEST(Fragment, PlacesAccumulators) {
  EXPECT_EQ(c_fragment({.m = 128, .n = 128, .column = 256})(77, 9),
            (TmemPosition{.lane = 77, .column = 265}));
  EXPECT_EQ(c_fragment({.m = 64, .n = 8})(16, 0).lane, 32);
  EXPECT_EQ(c_fragment({.m = 64, .n = 8})(63, 0).lane, 111);
  EXPECT_EQ(c_fragment({.m = 128, .n = 128, .cta_group = CtaGroup::two})(69, 70),
            (TmemPosition{.cta = 1, .lane = 69, .column = 6}));
  EXPECT_EQ(c_fragment({.m = 256, .n = 64, .cta_group = CtaGroup::two})(130, 63),
            (TmemPosition{.cta = 1, .lane = 2, .column = 63}));
  EXPECT_EQ(to_string(c_fragment({.m = 128, .n = 64})),
            "fp32 at column 0, in bits (128,64):(2097152,32)");
}

TEST(Fragment, SoftmaxWritesPWhereTheNextMmaReadsIt) {
  for (const Type type : {Type::tf32, Type::bf16, Type::e4m3}) {
    const OperandSpec spec{.m = 128, .n = 64, .type = type, .column = 32};
    const int bits = bits_of(type);
    for (int i = 0; i < 128 * 64; ++i) {
      const TmemPosition expected{
          .lane = i / 64, .column = 32 + i % 64 * bits / 32, .bit = i % 64 * bits % 32};
      ASSERT_EQ(p_fragment(spec)(i / 64, i % 64), expected);
      ASSERT_EQ(a_fragment(spec)(i / 64, i % 64), expected);
    }
    EXPECT_EQ(p_fragment(spec).end_column(), 32 + 2 * bits);
  }
}

TEST(Fragment, RefusesShapesThatNoMmaHas) {
  EXPECT_REFUSED(c_fragment({.m = 32, .n = 64}), "M must be 64 or 128");
  EXPECT_REFUSED(c_fragment({.m = 128, .n = 12}), "multiple of 8");
  EXPECT_REFUSED(c_fragment({.m = 128, .n = 256, .column = 257}), "512 columns");
  EXPECT_REFUSED(a_fragment({.m = 128, .n = 24}), "multiple of 32 bytes");
  EXPECT_REFUSED(a_fragment({.m = 32, .n = 16, .weight_stationary = true}), "M = 64 or 128");
}

TEST(Fragment, AnOperandOf64RowsHasTwoCopiesUnderWsAndInAPair) {
  for (const Fragment& a : {a_fragment({.m = 64, .n = 32, .weight_stationary = true}),
                            p_fragment({.m = 128, .n = 32, .cta_group = CtaGroup::two})}) {
    EXPECT_EQ(a.copies, 2);
    EXPECT_EQ(a(37, 5), (TmemPosition{.lane = 37, .column = 2, .bit = 16}));
    EXPECT_EQ(a.element_at({.lane = 101, .column = 2, .bit = 16}), (Element{37, 5}));
  }
}

TEST(Scales, ArePackedInPaddedBlocks) {
  const ScaleLayout matrix = scale_layout(Scaling::ue4m3_per16, 130, 80);
  std::vector<std::uint8_t> scales(std::size_t{130} * 5);
  scales[5 * 33 + 2] = 1;
  scales[5 * 129 + 4] = 2;
  std::vector<std::uint8_t> expected(std::size_t{4} * 512);
  expected[16 + 4 + 2] = 1;
  expected[3 * 512 + 16] = 2;
  EXPECT_EQ(pack_scales(matrix, scales), expected);
  EXPECT_REFUSED(pack_scales(matrix, expected), "has 650 scales, but 2048 were given");
}

TEST(Fragment, FindsEachElementAgainFromItsPlace) {
  for (const Fragment& fragment :
       {c_fragment({.m = 64, .n = 24, .column = 8, .lane = 16}),
        c_fragment({.m = 128, .n = 32, .cta_group = CtaGroup::two}),
        c_fragment({.m = 32, .n = 64, .weight_stationary = true}),
        a_fragment({.m = 256, .n = 64, .type = Type::e2m1, .cta_group = CtaGroup::two})}) {
    int found = 0;
    for (int i = 0; i < 2 * 128 * 40 * 8; ++i) {
      const TmemPosition place{
          .cta = i % 2, .lane = i / 2 % 128, .column = i / 256 % 40, .bit = i / (256 * 40) * 4};
      const Element element = fragment.element_at(place);
      if (!element.exists()) continue;
      ASSERT_EQ(fragment(element.row, element.column), place);
      ++found;
    }
    EXPECT_EQ(found, fragment.m() * fragment.n());
  }
  const ScaleFragment scales =
      scale_fragment({.operand = Operand::b, .n = 256, .scales = 2, .id = 2, .column = 4});
  EXPECT_EQ(scales(200, 1, 3), (TmemPosition{.lane = 104, .column = 10, .bit = 24}));
  EXPECT_EQ(scales.element_at(scales(200, 1, 3)), (Element{.row = 200, .column = 1}));
  EXPECT_FALSE(scales.element_at({.column = 4, .bit = 8}).exists());
}

TEST(RegisterFragment, FindsEachRegisterAgainFromItsElement) {
  std::vector fragments{
      wgmma_fragment(24),
      transfer_fragment(
          {.shape = Shape::k16x32bx2, .repeats = 4, .packed = true, .half_split = 11})};
  for (int shape = 0; shape < 10; ++shape)
    fragments.push_back(transfer_fragment(
        {.shape = static_cast<Shape>(shape / 2), .repeats = 4, .packed = shape % 2 == 1}));
  for (const RegisterFragment& fragment : fragments) {
    for (int i = 0; i < fragment.threads() * fragment.registers(); ++i) {
      const Holder holder{.thread = i % fragment.threads(), .index = i / fragment.threads()};
      ASSERT_EQ(fragment.holder(fragment(holder.thread, holder.index)), holder);
    }
    EXPECT_EQ(fragment.holder({.row = 0, .column = 500}), Holder{});
  }
}

TEST(RegisterFragment, CoversTheAccumulatorOnce) {
  constexpr RegisterFragment kFragment = wgmma_fragment(24);
  std::set<std::int64_t> elements;
  for (int i = 0; i < 128 * 12; ++i) elements.insert(kFragment.row(i) * 24 + kFragment.column(i));
  EXPECT_EQ(elements.size(), 64U * 24);
  EXPECT_EQ(*elements.rbegin(), 64 * 24 - 1);
  EXPECT_EQ(std::pair(kFragment.row(37, 7), kFragment.column(37, 7)), std::pair(25L, 11L));
}

}  // namespace
}  // namespace layout
