// The algebra against CuTe's. Operands and results cross over as the text that CuTe prints.
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include <cute/layout.hpp>
#include <cute/swizzle_layout.hpp>
#include <layout/layout.hpp>

namespace {

using cute::make_layout;
using cute::make_shape;
using cute::make_stride;
using layout::parse;

template <class CuteLayout>
std::string printed_layout(const CuteLayout& layout) {
  std::ostringstream text;
  text << layout;
  return text.str();
}

template <class Theirs>
void expect_same_values(const std::string& expression, const Theirs& theirs) {
  const layout::Layout ours = parse(expression);
  ASSERT_EQ(ours.size(), int{cute::size(theirs)}) << expression;
  for (int i = 0; i < ours.size(); ++i)
    ASSERT_EQ(ours(i), int{theirs(i)}) << expression << " at " << i;
}

template <class Theirs>
void expect_same(const std::string& expression, const Theirs& theirs) {
  EXPECT_EQ(to_string(parse(expression)), to_string(parse(printed_layout(theirs)))) << expression;
}

template <class A, class B>
std::string call(const std::string& name, const A& a, const B& b) {
  return name + "(" + printed_layout(a) + "," + printed_layout(b) + ")";
}

TEST(CuteAlgebra, GivesTheSameModesForStaticOperands) {
  using namespace cute;
  const Layout<Shape<_6, _2>, Stride<_8, _2>> outer;
  const Layout<Shape<_4, _3>, Stride<_3, _1>> inner;
  const Layout<Shape<_4, _2, _3>, Stride<_2, _1, _8>> dense;
  const Layout<Shape<_2, _2>, Stride<_4, _1>> block;
  const Layout<Shape<_2, Shape<_1, _6>>, Stride<_1, Stride<_6, _2>>> nested;
  const Layout<_4, _2> evens;
  expect_same(call("composition", outer, inner), composition(outer, inner));
  expect_same("coalesce(" + printed_layout(nested) + ")", coalesce(nested));
  expect_same(call("complement", block, 24), complement(block, _24{}));
  expect_same("right_inverse(" + printed_layout(dense) + ")", right_inverse(dense));
  expect_same("left_inverse(" + printed_layout(dense) + ")", left_inverse(dense));
  expect_same(call("logical_divide", dense, evens), logical_divide(dense, evens));
  expect_same(call("logical_product", block, Layout<_6>{}), logical_product(block, Layout<_6>{}));

  const Layout<Shape<_8, _16>, Stride<_16, _1>> matrix;
  const auto tiler = make_tile(evens, Layout<_4>{});
  const std::string arguments = "(" + printed_layout(matrix) + ",<4:2,4:1>)";
  expect_same("logical_divide" + arguments, logical_divide(matrix, tiler));
  expect_same("zipped_divide" + arguments, zipped_divide(matrix, tiler));
  expect_same("tiled_divide" + arguments, tiled_divide(matrix, tiler));
  expect_same_values("zipped_product" + arguments, zipped_product(matrix, tiler));
  expect_same_values("tiled_product" + arguments, tiled_product(matrix, tiler));
  expect_same("recast(" + printed_layout(matrix) + ",16,32)", upcast<2>(matrix));
  expect_same("recast(" + printed_layout(matrix) + ",32,8)", downcast<4>(matrix));
  expect_same_values("slice(" + printed_layout(dense) + ",(_,0,_))",
                     slice(make_coord(_, 0, _), dense));
  expect_same_values("Sw<2,1,3> o " + printed_layout(matrix),
                     composition(cute::Swizzle<2, 1, 3>{}, matrix));
}

// Powers of two meet CuTe's divisibility conditions, which it cannot check at run time.
TEST(CuteAlgebra, GivesTheSameValuesForRandomOperands) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto power = [&](unsigned low, unsigned high) {
      return 1 << (low + random() % (high - low + 1));
    };
    const auto outer = make_layout(make_shape(power(2, 3), power(2, 3), power(2, 4)),
                                   make_stride(power(0, 9) + 1, power(0, 9), 3 * power(0, 9)));
    const auto tile = make_layout(power(1, 3), power(0, 3));
    const auto inner =
        make_layout(make_shape(2, power(1, 2)), make_stride(power(3, 5), power(0, 1)));
    expect_same_values(call("composition", outer, inner), cute::composition(outer, inner));
    expect_same_values(call("complement", tile, 512), cute::complement(tile, 512));
    expect_same_values(call("logical_divide", outer, tile), cute::logical_divide(outer, tile));
    expect_same_values(call("logical_product", tile, make_layout(8, 1)),
                       cute::logical_product(tile, make_layout(8, 1)));
  }
}

}  // namespace
