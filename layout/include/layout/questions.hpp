/// @file
/// Questions about tensor memory and MMAs, fit for `static_assert`. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <layout/tmem.hpp>
#include <tcgen05/instruction_descriptor.hpp>

namespace layout {

/// Whether two views of a matrix in tensor memory are the same.
struct Agreement {
  /// The likely reason why they are not.
  enum class Cause : std::uint8_t {
    none,
    shape,      ///< The matrices differ in size.
    units,      ///< One counts elements where the other counts cells.
    packing,    ///< Neighbours in a row share a cell in one, and not in the other.
    lane_half,  ///< With 64 rows, one uses the upper 16 lanes of each 32.
    start,      ///< They begin at different places.
    type,       ///< The places agree, but the types do not.
    order,      ///< Something else.
  };

  Cause cause = Cause::none;  ///< none if they agree.
  Element first{};            ///< The first element that differs, row by row.
  TmemPosition written{};     ///< Where the writer puts that one.
  TmemPosition read{};        ///< Where the reader looks for it.

  /// Whether they agree.
  TCGEN05_HOST_DEVICE constexpr explicit operator bool() const { return cause == Cause::none; }
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr bool differ_by_a_width(std::int64_t a, std::int64_t b) {
  const std::int64_t low = a < b ? a : b;
  const std::int64_t high = a < b ? b : a;
  return low > 0 && high % low == 0 && (high / low == 2 || high / low == 4 || high / low == 8);
}

TCGEN05_HOST_DEVICE constexpr Agreement::Cause likely_cause(const Fragment& writer,
                                                            const Fragment& reader,
                                                            const Agreement& found) {
  using Cause = Agreement::Cause;
  const auto step = [&](const Fragment& view) {
    return view.bits(found.first.row, found.first.column) - view.bits(0, 0);
  };
  if (found.first == Element{.row = 0, .column = 0}) {
    if (found.written.column != found.read.column)
      return differ_by_a_width(found.written.column, found.read.column) ? Cause::units
                                                                        : Cause::start;
    return (found.written.lane ^ found.read.lane) == 16 ? Cause::lane_half : Cause::start;
  }
  if (!differ_by_a_width(step(writer), step(reader))) return Cause::order;
  if (found.first == Element{.row = 0, .column = 1}) return Cause::packing;
  return found.first == Element{.row = 1, .column = 0} ? Cause::units : Cause::order;
}

}  // namespace detail

/// Does the reader find each element where the writer put it?
TCGEN05_HOST_DEVICE constexpr Agreement agree(const Fragment& writer, const Fragment& reader) {
  using Cause = Agreement::Cause;
  if (writer.m() != reader.m() || writer.n() != reader.n()) return {.cause = Cause::shape};
  // An offset is the sum of a row's term and a column's, so if the first row and the first column
  // agree, every element does.
  for (int i = 0, n = writer.n(), m = writer.m(); i < n + m; ++i) {
    const Element element =
        i < n ? Element{.row = 0, .column = i} : Element{.row = i - n, .column = 0};
    Agreement found{.first = element,
                    .written = writer(element.row, element.column),
                    .read = reader(element.row, element.column)};
    if (found.written == found.read) continue;
    found.cause = detail::likely_cause(writer, reader, found);
    return found;
  }
  const auto stored_as = [](Type type) { return type == Type::tf32 ? Type::fp32 : type; };
  return {.cause = stored_as(writer.type) == stored_as(reader.type) ? Cause::none : Cause::type};
}

/// Some columns of tensor memory.
struct Columns {
  int first = 0;  ///< From the start of the allocation.
  int count = 0;  ///< How many.

  /// The first column after them.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int end() const { return first + count; }
  /// Compares every field.
  friend constexpr bool operator==(const Columns&, const Columns&) = default;
};

/// The columns that a fragment takes.
TCGEN05_HOST_DEVICE constexpr Columns columns_of(const Fragment& fragment) {
  return {.first = fragment.first_column, .count = fragment.column_count};
}

/// The columns that two ranges share.
TCGEN05_HOST_DEVICE constexpr Columns overlap(const Columns& a, const Columns& b) {
  const int first = a.first > b.first ? a.first : b.first;
  const int end = a.end() < b.end() ? a.end() : b.end();
  return first < end ? Columns{.first = first, .count = end - first} : Columns{};
}

/// What check_plan() finds.
struct PlanCheck {
  int columns = 0;     ///< The end of the last region.
  int allocation = 0;  ///< The count to pass to `alloc`; 0 if the plan does not fit.
  int first = -1;      ///< The index of the first region that overlaps a later one, or -1.
  int second = -1;     ///< That later one.

  /// Whether the plan fits in 512 columns.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr bool fits() const { return allocation > 0; }
  /// Whether any regions share a column. That may be meant: P often reuses S's columns.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr bool overlaps() const { return first >= 0; }
};

/// Does a plan fit in tensor memory, and what overlaps?
TCGEN05_HOST_DEVICE constexpr PlanCheck check_plan(const Columns* regions, int count) {
  PlanCheck check;
  for (int i = 0; i < count; ++i) {
    detail::require(regions[i].first >= 0 && regions[i].count > 0 && regions[i].first <= 1 << 20 &&
                        regions[i].count <= 1 << 20,
                    "a region starts from 0 to 2^20 and has 1 to 2^20 columns");
    if (regions[i].end() > check.columns) check.columns = regions[i].end();
  }
  for (int i = 0; i < count && !check.overlaps(); ++i) {
    for (int j = i + 1; j < count && !check.overlaps(); ++j) {
      if (overlap(regions[i], regions[j]).count > 0)
        check = {.columns = check.columns, .first = i, .second = j};
    }
  }
  for (int size = tcgen05::kTmemColumns; size >= 32 && size >= check.columns; size /= 2)
    check.allocation = size;
  return check;
}

/// The same for a list in braces.
template <int kCount>
TCGEN05_HOST_DEVICE constexpr PlanCheck check_plan(const Columns (&regions)[kCount]) {
  return check_plan(regions, kCount);
}

/// The extents of a product.
struct Extents {
  int m = 0;  ///< Rows of A and D.
  int n = 0;  ///< Rows of B, and columns of D.
  int k = 0;  ///< Columns of A and B.
};

/// What check_tile() finds.
struct TileCheck {
  char axis = 0;  ///< 'M', 'N' or 'K' if whole instructions do not fill the tile that way; else 0.
  int instruction = 0;  ///< The instruction's extent along that axis.
  int tile = 0;         ///< The tile's.

  /// Whether they match.
  TCGEN05_HOST_DEVICE constexpr explicit operator bool() const { return axis == 0; }
};

/// Do whole MMAs of this shape fill this tile? An MMA that the ISA forbids is refused.
TCGEN05_HOST_DEVICE constexpr TileCheck check_tile(const tcgen05::MmaSpec& mma,
                                                   const Extents& tile) {
  tcgen05::encode(mma);
  const TileCheck axes[] = {{.axis = 'M', .instruction = mma.m, .tile = tile.m},
                            {.axis = 'N', .instruction = mma.n, .tile = tile.n},
                            {.axis = 'K', .instruction = tcgen05::mma_k(mma), .tile = tile.k}};
  for (const TileCheck& axis : axes) {
    if (axis.tile <= 0 || axis.tile % axis.instruction != 0) return axis;
  }
  return {};
}

/// The answer in words.
std::string to_string(const Agreement& agreement);
/// The answer in words.
std::string to_string(const TileCheck& check);

}  // namespace layout
