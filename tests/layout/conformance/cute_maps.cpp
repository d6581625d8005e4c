// Each map against CuTe's, element by element.
#include <gtest/gtest.h>

#include <cute/atom/copy_traits_sm100.hpp>
#include <cute/atom/mma_traits_sm100.hpp>
#include <cute/atom/mma_traits_sm90_gmma.hpp>
#include <cute/tensor.hpp>
#include <layout/layout.hpp>

namespace {

namespace umma = cute::UMMA;
using cute::Int;
using cute::make_shape;
using layout::CtaGroup;
using layout::Major;
using layout::Swizzle;
using layout::Type;
using Bf16 = cutlass::bfloat16_t;
using E4m3 = cutlass::float_e4m3_t;
using E2m1 = cutlass::float_e2m1_t;

template <class Value, class Atom>
void expect_tile(Type type, Major major, Swizzle swizzle, Atom atom) {
  const layout::Layout ours = layout::smem_tile(type, 256, 256, major, swizzle).in_bytes();
  const auto panels = cute::conditional_return<(cute::stride<0>(Atom{}.layout_b()) == 1)>(
      cute::Step<cute::_2, cute::_1>{}, cute::Step<cute::_1, cute::_2>{});
  const auto theirs = cute::tile_to_shape(atom, make_shape(Int<256>{}, Int<256>{}), panels);
  for (int i = 0; i < 256 * 256; ++i) {
    ASSERT_EQ(ours(i), theirs.layout_a()(theirs.layout_b()(i) * cute::sizeof_bits_v<Value> / 8))
        << layout::to_string(ours) << " at " << i;
  }
}

template <class Value>
void expect_tiles(Type type) {
  expect_tile<Value>(type, Major::k, Swizzle::none, umma::Layout_K_INTER_Atom<Value>{});
  expect_tile<Value>(type, Major::k, Swizzle::bytes32, umma::Layout_K_SW32_Atom<Value>{});
  expect_tile<Value>(type, Major::k, Swizzle::bytes64, umma::Layout_K_SW64_Atom<Value>{});
  expect_tile<Value>(type, Major::k, Swizzle::bytes128, umma::Layout_K_SW128_Atom<Value>{});
  expect_tile<Value>(type, Major::mn, Swizzle::none, umma::Layout_MN_INTER_Atom<Value>{});
  expect_tile<Value>(type, Major::mn, Swizzle::bytes32, umma::Layout_MN_SW32_Atom<Value>{});
  expect_tile<Value>(type, Major::mn, Swizzle::bytes64, umma::Layout_MN_SW64_Atom<Value>{});
  expect_tile<Value>(type, Major::mn, Swizzle::bytes128, umma::Layout_MN_SW128_Atom<Value>{});
}

TEST(CuteMaps, SharedMemory) {
  expect_tiles<float>(Type::tf32);
  expect_tiles<Bf16>(Type::bf16);
  expect_tiles<E4m3>(Type::e4m3);
  expect_tiles<E2m1>(Type::e2m1);
  expect_tile<float>(Type::tf32, Major::mn, Swizzle::bytes128_atom32,
                     umma::Layout_MN_SW128_32B_Atom<float>{});
}

// CuTe describes one CTA's share, so a pair's second CTA is held to the first.
template <class Maker, int kRows>
void expect_fragment(const layout::Fragment& ours) {
  const auto theirs =
      Maker::make(make_shape(make_shape(Int<kRows>{}, Int<128>{}), Int<1>{}, Int<1>{})).layout();
  for (int row = 0; row < ours.m(); ++row) {
    for (int column = 0; column < 128; ++column) {
      const std::int64_t element = theirs(cute::make_coord(row % kRows, column), 0, 0);
      ASSERT_EQ(ours.bits(row, column),
                element * bits_of(ours.type) + row / kRows * layout::kCtaBits)
          << to_string(ours) << " at " << row << "," << column;
    }
  }
}

TEST(CuteMaps, Accumulators) {
  using layout::c_fragment;
  expect_fragment<umma::tmem_frg_1sm<float, int>, 128>(c_fragment({.m = 128, .n = 128}));
  expect_fragment<umma::tmem_frg_1sm<float, int>, 64>(c_fragment({.m = 64, .n = 128}));
  expect_fragment<umma::tmem_frg_1sm<cutlass::half_t, int>, 128>(
      c_fragment({.m = 128, .n = 128, .type = Type::fp16}));
  expect_fragment<umma::tmem_frg_2sm<float, int>, 128>(
      c_fragment({.m = 256, .n = 128, .cta_group = CtaGroup::two}));
  expect_fragment<umma::tmem_frg_2sm<float, int>, 64>(
      c_fragment({.m = 128, .n = 128, .cta_group = CtaGroup::two}));
  expect_fragment<umma::tmem_frg_ws_1sm<float, int>, 32>(
      c_fragment({.m = 32, .n = 128, .weight_stationary = true}));
  expect_fragment<umma::tmem_frg_ws_1sm<float, int>, 64>(
      c_fragment({.m = 64, .n = 128, .weight_stationary = true}));
  expect_fragment<umma::tmem_frg_ws_1sm<float, int>, 128>(
      c_fragment({.m = 128, .n = 128, .weight_stationary = true}));
}

template <class Value>
void expect_operands(Type type) {
  using One = umma::tmem_frg_1sm<Value, Value, umma::TmemAllocMode::NonInterleaved>;
  using Two = umma::tmem_frg_2sm<Value, Value, umma::TmemAllocMode::Duplicated>;
  for (const auto make : {layout::a_fragment, layout::p_fragment}) {
    expect_fragment<One, 128>(make({.m = 128, .n = 128, .type = type}));
    expect_fragment<One, 64>(make({.m = 64, .n = 128, .type = type}));
    expect_fragment<Two, 64>(make({.m = 128, .n = 128, .type = type, .cta_group = CtaGroup::two}));
    expect_fragment<Two, 128>(make({.m = 256, .n = 128, .type = type, .cta_group = CtaGroup::two}));
  }
}

TEST(CuteMaps, Operands) {
  expect_operands<float>(Type::tf32);
  expect_operands<Bf16>(Type::bf16);
  expect_operands<E4m3>(Type::e4m3);
  expect_operands<E2m1>(Type::e2m1);
}

template <int kRows, int kScales, int kCtas, bool kIsA, umma::TmemAllocMode kMode>
void expect_scales(int m, int n) {
  using Maker = umma::tmem_sf_frg<std::uint8_t, 16, kCtas, kIsA, kMode>;
  const auto theirs =
      Maker::make(make_shape(make_shape(Int<kRows>{}, make_shape(Int<16>{}, Int<kScales>{})),
                             Int<1>{}, Int<1>{}))
          .layout();
  const auto ours =
      layout::scale_fragment({.operand = kIsA ? layout::Operand::a : layout::Operand::b,
                              .m = m,
                              .n = n,
                              .scales = kScales,
                              .cta_group = CtaGroup{kCtas}});
  // CuTe lists the copies after the rows.
  for (int i = 0; i < cute::size<0, 0>(theirs); ++i) {
    for (int scale = 0; scale < kScales; ++scale) {
      const std::int64_t byte = theirs(cute::make_coord(i, 16 * scale), 0, 0);
      ASSERT_EQ(ours.first.bits(i % kRows, scale) + ours.copies(i / kRows), 8 * byte)
          << to_string(ours.first) << " at " << i;
    }
  }
}

TEST(CuteMaps, Scales) {
  constexpr auto kFourCopies = umma::TmemAllocMode::ScaleFactorDuplicated4by1;
  expect_scales<128, 1, 1, true, kFourCopies>(128, 128);
  expect_scales<128, 2, 1, true, kFourCopies>(128, 128);
  expect_scales<128, 4, 2, true, kFourCopies>(256, 128);
  expect_scales<256, 4, 1, false, kFourCopies>(128, 256);
  expect_scales<256, 4, 2, false, umma::TmemAllocMode::ScaleFactorDuplicated2by2>(128, 256);
}

template <class Load>
void expect_transfer(const layout::TransferSpec& spec) {
  using Traits = cute::Copy_Traits<Load>;
  const auto ours = transfer_fragment(spec);
  ASSERT_EQ(ours.registers() * 32, cute::size<1>(typename Traits::DstLayout{}));
  for (int thread = 0; thread < 32; ++thread) {
    for (int index = 0; index < ours.registers(); ++index) {
      const std::int64_t bit =
          typename Traits::ValID{}(typename Traits::DstLayout{}(thread, 32 * index));
      const layout::Element cell = ours(thread, index);
      ASSERT_EQ(cell.row * layout::kLaneBits + cell.column * layout::kColumnBits, bit)
          << typeid(Load).name() << " in thread " << thread;
    }
  }
}

TEST(CuteMaps, Transfers) {
  using enum layout::Shape;
  expect_transfer<cute::SM100_TMEM_LOAD_32dp32b4x>({.shape = k32x32b, .repeats = 4});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp64b4x>({.shape = k16x64b, .repeats = 4});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp128b4x>({.shape = k16x128b, .repeats = 4});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp256b4x>({.shape = k16x256b, .repeats = 4});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp32b4x>({.shape = k16x32bx2, .repeats = 4});
  expect_transfer<cute::SM100_TMEM_LOAD_32dp32b2x_16b>(
      {.shape = k32x32b, .repeats = 2, .packed = true});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp64b2x_16b>(
      {.shape = k16x64b, .repeats = 2, .packed = true});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp128b2x_16b>(
      {.shape = k16x128b, .repeats = 2, .packed = true});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp256b2x_16b>(
      {.shape = k16x256b, .repeats = 2, .packed = true});
  expect_transfer<cute::SM100_TMEM_LOAD_16dp32b2x_16b>(
      {.shape = k16x32bx2, .repeats = 2, .packed = true});
}

TEST(CuteMaps, WgmmaAccumulator) {
  const auto ours = layout::wgmma_fragment(136);
  const cute::SM90::GMMA::CLayout_64xN<136> theirs;
  for (int thread = 0; thread < 128; ++thread) {
    for (int index = 0; index < ours.registers(); ++index) {
      ASSERT_EQ(ours(thread, index).row + 64 * ours(thread, index).column, theirs(thread, index));
    }
  }
}

}  // namespace
