// Each law, by brute force on seeded random layouts.

#include <algorithm>
#include <optional>
#include <random>
#include <set>

#include <layout/layout.hpp>

#include "support/errors.hpp"

namespace layout {
namespace {

using std::int64_t;
using Offsets = std::vector<int64_t>;

constexpr int kTrials = 4000;

class Laws : public testing::Test {
 protected:
  int below(int bound) { return static_cast<int>(random_() % bound); }

  // Half are dense or gapped, with the leaves in any order; the others have any small strides.
  Layout any_layout(int most_leaves = 4) {
    std::vector<Layout> leaves;
    const bool is_orderly = below(2) == 0;
    for (int count = 1 + below(most_leaves), covered = 1; count > 0; --count) {
      const int extent = 1 + below(6);
      const int stride = is_orderly ? covered * (1 + below(5) / 3) : below(13);
      leaves.insert(leaves.begin() + below(static_cast<int>(leaves.size()) + 1),
                    strided(extent, stride));
      covered = stride * extent;
    }
    while (leaves.size() > 1) {
      const int at = below(static_cast<int>(leaves.size()) - 1);
      leaves[at] = nest(leaves[at], leaves[at + 1]);
      leaves.erase(leaves.begin() + at + 1);
    }
    return leaves[0];
  }

  // A small matrix that numbers its elements from 0, by rows or by columns.
  Layout any_numbering() {
    const int rows = 1 + below(4), columns = 1 + below(4);
    return below(2) == 0 ? nest(strided(rows, 1), strided(columns, rows))
                         : nest(strided(rows, columns), strided(columns, 1));
  }

  Layout maybe_swizzled(const Layout& layout) {
    const int bits = below(3);
    return composition(BitSwizzle{.bits = bits, .base = below(3), .shift = bits + below(2)},
                       layout);
  }

  // A trial ends early if an operation refuses; a fair share of them must not.
  static void for_accepted(const auto& trial) {
    int accepted = 0;
    for (int i = 0; i < kTrials && !HasFailure(); ++i)
      accepted += support::message_of(trial).empty() ? 1 : 0;
    EXPECT_GT(accepted, kTrials / 10);
  }

 private:
  std::mt19937 random_{1};
};

Offsets offsets(const Layout& layout) {
  Offsets values(layout.size());
  for (int64_t i = 0; i < layout.size(); ++i) values[i] = layout(i);
  return values;
}

Offsets sorted(Offsets values) {
  std::ranges::sort(values);
  return values;
}

bool is_injective(const Layout& layout) {
  const Offsets values = offsets(layout);
  return std::set(values.begin(), values.end()).size() == values.size();
}

int64_t extended(Layout layout, int64_t index) {
  layout.leaves[layout.leaf_count - 1].extent = 1 << 20;
  return layout(index);
}

// Tries every way to factor the length.
bool is_some_layout(const Offsets& values) {
  if (values.size() == 1) return true;
  for (std::size_t run = 2; run <= values.size(); ++run) {
    bool fits = values.size() % run == 0 && values[1] >= values[0];
    Offsets starts;
    for (std::size_t i = 0; fits && i < values.size(); ++i) {
      if (i % run == 0) starts.push_back(values[i]);
      fits = values[i] == starts.back() + static_cast<int64_t>(i % run) * (values[1] - values[0]);
    }
    if (fits && is_some_layout(starts)) return true;
  }
  return false;
}

// Whether the values are a sum of one layout along each leaf of `shape`.
bool has_modes_of(const Offsets& values, const Layout& shape) {
  Offsets sums(values.size(), values[0]);
  for (int64_t leaf = 0, step = 1; leaf < shape.leaf_count; step *= shape.leaves[leaf++].extent) {
    Offsets along(shape.leaves[leaf].extent);
    for (std::size_t i = 0; i < along.size(); ++i) along[i] = values[i * step];
    if (!is_some_layout(along)) return false;
    for (std::size_t i = 0; i < sums.size(); ++i)
      sums[i] += along[i / step % along.size()] - values[0];
  }
  return sums == values;
}

TEST_F(Laws, CompositionIsRightAndRefusesOnlyTheImpossible) {
  int refused = 0;
  for (int trial = 0; trial < 5 * kTrials; ++trial) {
    const Layout a = maybe_swizzled(any_layout());
    const Layout b = below(8) == 0 ? maybe_swizzled(any_layout(3)) : any_layout(3);
    SCOPED_TRACE(to_string(a) + " after " + to_string(b));
    Offsets sums = offsets(b);
    for (int64_t& value : sums) value = extended(a.plain(), value);
    std::optional<Layout> result;
    support::message_of([&] { result = composition(a, b); });
    ASSERT_EQ(result.has_value(), has_modes_of(sums, b));
    refused += result ? 0 : 1;
    if (!result) continue;
    for (int64_t& value : sums) value = a.swizzle(value);
    ASSERT_EQ(offsets(*result), sums);
    for (int mode = 0; !b.is_leaf() && mode < b.rank(); ++mode)
      ASSERT_EQ((*result)[mode].size(), b[mode].size());
  }
  EXPECT_GT(refused, kTrials);
  EXPECT_LT(refused, 4 * kTrials);
}

TEST_F(Laws, CoalesceKeepsTheFunctionAndCosizeBoundsIt) {
  for_accepted([&] {
    const Layout a = maybe_swizzled(any_layout());
    const Layout flat = coalesce(a);
    ASSERT_EQ(offsets(flat), offsets(a)) << to_string(a);
    ASSERT_EQ(a.cosize(), sorted(offsets(a)).back() + 1) << to_string(a);
    for (int i = 1; i < flat.leaf_count; ++i)
      ASSERT_NE(flat.leaves[i].stride, flat.leaves[i - 1].stride * flat.leaves[i - 1].extent);
  });
}

TEST_F(Laws, AComplementFillsTheGaps) {
  for_accepted([&] {
    const Layout a = any_layout();
    const int extent = 1 + below(300);
    const Offsets starts = offsets(complement(a, extent));
    const Offsets own = offsets(a);
    Offsets all;
    for (const int64_t offset : std::set(own.begin(), own.end())) {
      for (const int64_t start : starts) all.push_back(start + offset);
    }
    ASSERT_TRUE(std::ranges::is_sorted(starts));
    ASSERT_GE(std::ssize(all), extent);
    ASSERT_EQ(sorted(all), offsets(strided(std::ssize(all), 1))) << to_string(a);
  });
}

TEST_F(Laws, InversesUndo) {
  for_accepted([&] {
    const Layout a = any_layout();
    const Layout right = right_inverse(a);
    for (int64_t i = 0; i < right.size(); ++i) ASSERT_EQ(a(right(i)), i) << to_string(a);
    const bool is_bijection = is_injective(a) && a.cosize() == a.size();
    ASSERT_TRUE(!is_bijection || right.size() == a.size()) << to_string(a);
    const Layout left = left_inverse(a);
    for (int64_t i = 0; i < a.size(); ++i) ASSERT_EQ(left(a(i)), i) << to_string(a);
  });
}

TEST_F(Laws, ADivideRegroupsTheSameOffsets) {
  for_accepted([&] {
    const Layout a = maybe_swizzled(any_layout());
    const Layout tile = any_layout(2);
    const Layout divided = logical_divide(a, tile);
    const Layout rest = complement(tile, a.size());
    for (int64_t i = 0; i < divided.size(); ++i) {
      ASSERT_EQ(divided(i % tile.size(), i / tile.size()),
                extended(a, tile(i % tile.size()) + rest(i / tile.size())));
    }
    ASSERT_TRUE(divided.size() != a.size() || !is_injective(tile) ||
                sorted(offsets(divided)) == sorted(offsets(a)));
  });
}

TEST_F(Laws, AProductPlacesCopiesApart) {
  for_accepted([&] {
    const Layout block = any_layout(2);
    const Layout blocks = any_layout(2);
    const Layout product = logical_product(block, blocks);
    const Layout places = complement(block, block.size() * blocks.cosize());
    ASSERT_EQ(product[0], block);
    for (int64_t i = 0; i < blocks.size(); ++i) ASSERT_EQ(product(0, i), places(blocks(i)));
    ASSERT_EQ(is_injective(product), is_injective(block) && is_injective(blocks));
  });
}

void expect_regrouped(const Layout& logical, const Layout& zipped, const Layout& tiled) {
  ASSERT_EQ(zipped, nest(nest(logical[0][0], logical[1][0]),
                         nest(logical[0][1], logical[1][1], logical[2])));
  ASSERT_EQ(tiled, nest(zipped[0], logical[0][1], logical[1][1], logical[2]));
}

TEST_F(Laws, TilersWorkModeByMode) {
  for_accepted([&] {
    const Layout a = nest(any_layout(2), any_layout(1), any_layout(1));
    const Tiler tiler = by_mode(any_layout(1), any_layout(1));
    ASSERT_EQ(composition(a, tiler),
              nest(composition(a[0], tiler.modes[0]), composition(a[1], tiler.modes[1])));
    ASSERT_EQ(logical_divide(a, tiler)[1], logical_divide(a[1], tiler.modes[1]));
    ASSERT_EQ(logical_product(a, tiler)[0], logical_product(a[0], tiler.modes[0]));
    expect_regrouped(logical_divide(a, tiler), zipped_divide(a, tiler), tiled_divide(a, tiler));
    expect_regrouped(logical_product(a, tiler), zipped_product(a, tiler), tiled_product(a, tiler));
  });
}

TEST_F(Laws, FlatFormsOnlyUngroup) {
  for_accepted([&] {
    const Layout a = maybe_swizzled(nest(any_layout(2), any_layout(1), any_layout(1)));
    const Tiler tiler = by_mode(any_layout(1), any_layout(1));
    for (const auto& [flat, zipped] : {std::pair{flat_divide(a, tiler), zipped_divide(a, tiler)},
                                       {flat_product(a, tiler), zipped_product(a, tiler)}}) {
      ASSERT_EQ(flat.plain(),
                nest(zipped[0][0], zipped[0][1], zipped[1][0], zipped[1][1], zipped[1][2]));
      ASSERT_EQ(offsets(flat), offsets(zipped));
    }
  });
}

TEST_F(Laws, BlocksLieSideBySideOrInterleaved) {
  for_accepted([&] {
    const Layout block = maybe_swizzled(nest(any_layout(1), any_layout(1)));
    const Layout blocks = nest(any_layout(1), any_layout(1));
    const Layout product = logical_product(block, blocks);
    const Layout blocked = blocked_product(block, blocks);
    const Layout raked = raked_product(block, blocks);
    const int64_t rows = block[0].size(), columns = block[1].size();
    const int64_t down = blocks[0].size(), across = blocks[1].size();
    for (int64_t i = 0; i < product.size(); ++i) {
      const int64_t row = i % rows, column = i / rows % columns, copy = i / block.size();
      ASSERT_EQ(blocked(row + copy % down * rows, column + copy / down * columns), product(i));
      ASSERT_EQ(raked(copy % down + row * down, copy / down + column * across), product(i));
    }
  });
}

TEST_F(Laws, TileToShapeRepeatsABlockInOrder) {
  for (int trial = 0; trial < 200; ++trial) {
    const Layout block = any_numbering();
    const int64_t rows = block[0].size(), columns = block[1].size();
    const int down = 1 + below(4), across = 1 + below(4), depth = 1 + below(3);
    const bool is_across_first = below(2) == 0;
    const std::initializer_list<int64_t> shape{rows * down, columns * across, depth};
    const Layout tiled =
        is_across_first ? tile_to_shape(block, shape, {2, 1, 3}) : tile_to_shape(block, shape);
    ASSERT_EQ(tiled.size(), block.size() * down * across * depth);
    for (int64_t i = 0; i < tiled.size(); ++i) {
      const int64_t row = i % (rows * down), column = i / (rows * down) % (columns * across);
      const int64_t layer = i / (tiled.size() / depth), y = row / rows, x = column / columns;
      const int64_t copy =
          (is_across_first ? y * across + x : x * down + y) + layer * down * across;
      ASSERT_EQ(tiled(row, column, layer),
                copy * block.size() + block(row % rows, column % columns));
    }
  }
}

TEST_F(Laws, PartitionsGiveEachElementToItsThread) {
  for (int trial = 0; trial < 200; ++trial) {
    const Layout threads = any_numbering(), values = any_numbering();
    const int64_t tall = values[0].size(), wide = values[1].size();
    const int64_t rows = threads[0].size() * tall, columns = threads[1].size() * wide;
    const int down = 1 + below(3), across = 1 + below(3);
    const Layout a = maybe_swizzled(nest(strided(rows * down, 100), strided(columns * across, 1)));
    const ThreadValueLayout shares = thread_value_layout(threads, values);
    const Layout parts = partition(a, shares);
    ASSERT_EQ(parts.size(), a.size());
    for (int64_t i = 0; i < a.size(); ++i) {
      const int64_t row = i % (rows * down), column = i / (rows * down);
      const int64_t y = row % rows, x = column % columns;
      ASSERT_EQ(parts(threads(y / tall, x / wide), values(y % tall, x % wide),
                      row / rows + column / columns * down),
                a(i));
      if (i % 7 != 0) continue;  // Each of the next two divides the layout anew.
      ASSERT_EQ(local_tile(a, shares.tile, row / rows, column / columns)(y, x), a(i));
      const int64_t high = threads[0].size(), broad = threads[1].size();
      ASSERT_EQ(local_partition(a, threads, threads(row % high, column % broad))(row / high,
                                                                                 column / broad),
                a(i));
    }
  }
}

// All of it works at compile time.
constexpr Layout kRowMajor = nest(strided(4, 8), strided(8, 1));
static_assert(tile_to_shape(kRowMajor, {8, 16})(4, 8) == 96);
static_assert(partition(nest(strided(8, 64), strided(64, 1)),
                        thread_value_layout(kRowMajor, nest(strided(1, 0), strided(8, 1))))(9, 3,
                                                                                            1) ==
              5 * 64 + 11);

TEST(Algebra, RefusesWhatDoesNotDivide) {
  const Layout gapped = nest(strided(4, 16), strided(8, 1));
  EXPECT_REFUSED(tile_to_shape(kRowMajor, {8, 12}), "mode 1 of the shape is 12");
  EXPECT_REFUSED(tile_to_shape(kRowMajor, {8}), "an extent for each mode");
  EXPECT_REFUSED(tile_to_shape(kRowMajor, {8, 8}, {1}), "a number for each mode");
  EXPECT_REFUSED(local_tile(kRowMajor, by_mode(strided(3, 1)), 0),
                 "cover 48 indices and it has 32");
  EXPECT_REFUSED(local_tile(kRowMajor, by_mode(strided(2, 1)), 2, 0), "inside the layout");
  EXPECT_REFUSED(local_partition(kRowMajor, gapped, 8), "no thread 8");
  EXPECT_REFUSED(thread_value_layout(gapped, kRowMajor), "with no gap or repeat");
}

TEST_F(Laws, ARecastCoversTheSameBits) {
  const auto nibbles = [](const Layout& layout, int bits) {
    Offsets all;
    for (const int64_t offset : offsets(layout)) {
      for (int part = 0; part < bits / 4; ++part) all.push_back(offset * bits / 4 + part);
    }
    return sorted(all);
  };
  for_accepted([&] {
    const Layout a = maybe_swizzled(any_layout());
    const int from = 4 << below(4);
    const int to = 4 << below(4);
    const Layout result = recast(a, from, to);
    ASSERT_EQ(nibbles(result, to), nibbles(a, from))
        << to_string(a) << " from " << from << " to " << to;
  });
}

TEST_F(Laws, ASliceKeepsItsPlaceAndTextKeepsALayout) {
  for_accepted([&] {
    const Layout a = maybe_swizzled(nest(any_layout(2), any_layout(2)));
    const int64_t column = below(static_cast<int>(a[1].size()));
    const Layout part = slice(a, kAll, column);
    for (int64_t row = 0; row < a[0].size(); ++row) ASSERT_EQ(part(row), a(row, column));
    ASSERT_EQ(parse(to_string(part)), part);
  });
}

TEST(Algebra, GetsRightWhatOthersHaveGotWrong) {
  const auto answer = [](const char* text) { return to_string(parse(text)); };
  EXPECT_EQ(answer("composition((4,6,8):(2,3,5), 2:3)"), "2:6");
  EXPECT_EQ(answer("composition((2,3):(1,2), (2,3):(3,1))"), "(2,3):(3,1)");
  EXPECT_EQ(answer("right_inverse(((2,4),(3,2)):((1,6),(2,24)))"), "(2,3,4,2):(1,8,2,24)");
  EXPECT_EQ(answer("right_inverse((2,4,6):(4,1,8))"), "(4,2,6):(2,1,8)");
  EXPECT_EQ(answer("complement(4:2, 8)"), "2:1");
  EXPECT_EQ(parse("Sw<3,3,3> o 65:1").cosize(), 73);
  EXPECT_EQ(offsets(parse("slice(Sw<3,4,3> o (10,2):(2,1), (_,0))")), offsets(strided(10, 2)));
  EXPECT_REFUSED(parse("composition((6,2):(1,7), (3,2):(2,3))"),
                 "index 5 must give 8, but the only layout that fits each mode gives 7");
  EXPECT_REFUSED(parse("composition((6,4):(1,8), 4:4)"),
                 "index 3 must give 16, but the only layout that fits each mode gives 14");
}

TEST(Algebra, RefusesWithAWitness) {
  EXPECT_REFUSED(parse("left_inverse((4,2):(1,2))"), "the indices 2 and 4 are both at offset 2");
  EXPECT_REFUSED(parse("left_inverse((2,2):(1,0))"), "the indices 0 and 2 are both at offset 0");
  EXPECT_REFUSED(parse("complement((2,2):(1,3), 12)"), "index 2 is at offset 3");
  EXPECT_REFUSED(parse("recast((3,4):(1,4), 16, 32)"), "do not fill whole groups of 2");
  EXPECT_REFUSED(parse("composition(2:4611686018427387904, 2:2)"), "63 bits");
  EXPECT_REFUSED(parse("composition((6,2):(1,7), (3,2,9999):(2,3,12))"),
                 "more than the 8192 that are searched");
  EXPECT_EQ(to_string(parse("composition((65536,65536):(65536,1), (65536,65536):(65536,1))")),
            "(65536,65536):(1,65536)");
}

}  // namespace
}  // namespace layout
