// Products and partitions against CuTe's, at every index and in the sizes of their modes.
#include <gtest/gtest.h>

#include <sstream>

#include <cute/tensor.hpp>
#include <layout/layout.hpp>

namespace {

using namespace cute;

template <class Theirs>
::layout::Layout ours(const Theirs& theirs) {
  std::ostringstream text;
  text << theirs;
  return ::layout::parse(text.str());
}

// `theirs` is a layout, or a tensor whose elements are their own offsets.
template <class Theirs>
void expect_same_layout(const ::layout::Layout& result, const Theirs& theirs) {
  SCOPED_TRACE(to_string(result));
  ASSERT_EQ(result.rank(), int{rank(theirs)});
  for_each(make_seq<decltype(rank(theirs))::value>{},
           [&](auto mode) { EXPECT_EQ(result[mode].size(), int{size(get<mode>(shape(theirs)))}); });
  for (int i = 0; i < result.size(); ++i) ASSERT_EQ(result(i), int{theirs(i)}) << i;
}

constexpr Layout<Shape<_2, _4>, Stride<_4, _1>> kBlock;
constexpr Layout<Shape<_16, _32>, Stride<_40, _1>> kMatrix;

TEST(CuteTiling, GivesTheSameProducts) {
  const auto expect_products = [](auto blocks) {
    expect_same_layout(blocked_product(ours(kBlock), ours(blocks)),
                       blocked_product(kBlock, blocks));
    expect_same_layout(raked_product(ours(kBlock), ours(blocks)), raked_product(kBlock, blocks));
    expect_same_layout(flat_product(ours(kBlock), ours(blocks)), flat_product(kBlock, blocks));
  };
  expect_products(Layout<Shape<_3, _2>, Stride<_2, _1>>{});
  expect_products(Layout<_3, _2>{});
  expect_products(Layout<Shape<_2, Shape<_2, _2>, _3>>{});

  const auto tiler = make_tile(Layout<_4, _2>{}, Layout<_8>{});
  expect_same_layout(
      flat_divide(ours(kMatrix), ::layout::by_mode(ours(get<0>(tiler)), ours(get<1>(tiler)))),
      flat_divide(kMatrix, tiler));
}

TEST(CuteTiling, RepeatsASwizzleAtomAlike) {
  const auto atom =
      composition(cute::Swizzle<3, 3, 3>{}, Layout<Shape<_8, _64>, Stride<_64, _1>>{});
  const ::layout::Layout own = ::layout::parse("Sw<3,3,3> o (8,64):(64,1)");
  expect_same_layout(tile_to_shape(own, {32, 128}), tile_to_shape(atom, Shape<_32, _128>{}));
  expect_same_layout(tile_to_shape(own, {16, 128, 3}, {2, 1, 3}),
                     tile_to_shape(atom, Shape<_16, _128, _3>{}, Step<_2, _1, _3>{}));
}

TEST(CuteTiling, GivesTheSamePartitions) {
  const auto matrix = make_tensor(counting_iterator<int>(0), kMatrix);
  const Layout<Shape<_4, _2>, Stride<_2, _1>> threads;
  const auto copy = make_tiled_copy(Copy_Atom<UniversalCopy<int>, int>{}, threads, kBlock);
  const auto shares = ::layout::thread_value_layout(ours(threads), ours(kBlock));
  expect_same_layout(shares.indices, typename decltype(copy)::TiledLayout_TV{});
  expect_same_layout(local_tile(ours(kMatrix), shares.tile, 1, 2),
                     local_tile(matrix, Shape<_8, _8>{}, make_coord(1, 2)));

  const ::layout::Layout parts = partition(ours(kMatrix), shares);
  for (int thread = 0; thread < size(threads); ++thread) {
    expect_same_layout(local_partition(ours(kMatrix), ours(threads), thread),
                       local_partition(matrix, threads, thread));
    expect_same_layout(slice(parts, thread, ::layout::kAll, ::layout::kAll),
                       group_modes<1, 3>(copy.get_slice(thread).partition_S(matrix)));
  }
}

}  // namespace
