#include "pictures.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "svg.hpp"

namespace layout::cli {
namespace {

using Anchor = Svg::Anchor;

constexpr int kGap = -1;  // Stands for omitted rows or columns, which are drawn as "...".
constexpr double kLeft = 90;
constexpr double kTop = 72;
constexpr double kRowHeight = 20;

struct Part {
  std::string label;  // Empty for an unused part.
  int colour = 0;
};

struct Table {
  std::string title;
  std::string legend;
  std::vector<int> rows;
  std::vector<int> columns;
  std::function<std::string(int)> row_name;
  std::function<std::string(int)> column_name;
  std::function<std::vector<Part>(int row, int column)> cell;
  double cell_width;
};

Svg page(const std::string& title, const std::string& legend) {
  Svg svg;
  svg.text(10, 16, title, Anchor::start, 14);
  svg.text(10, 36, legend, Anchor::start);
  return svg;
}

std::string draw(const Table& table) {
  Svg svg = page(table.title, table.legend);
  double x = kLeft;
  for (const int column : table.columns) {
    const double width = column == kGap ? kRowHeight : table.cell_width;
    svg.text(x + width / 2, kTop - 10, column == kGap ? "..." : table.column_name(column));
    double y = kTop;
    for (const int row : table.rows) {
      if (x == kLeft)
        svg.text(kLeft - 6, y + kRowHeight / 2, row == kGap ? "..." : table.row_name(row),
                 Anchor::end);
      const std::vector<Part> parts =
          row == kGap || column == kGap ? std::vector<Part>{} : table.cell(row, column);
      double left = x;
      for (const auto& [label, colour] : parts) {
        const double share = width / static_cast<double>(parts.size());
        svg.box(left, y, share, kRowHeight, label.empty() ? "white" : Svg::colour(colour));
        if (!label.empty()) svg.text(left + share / 2, y + kRowHeight / 2, label);
        left += share;
      }
      y += kRowHeight;
    }
    x += width;
  }
  return svg.document();
}

// The indices that are shown, with a kGap for each run of the others.
std::vector<int> shown_indices(int first, int end, const std::function<bool(int)>& is_shown) {
  std::vector<int> list;
  for (int i = first; i < end; ++i) {
    if (is_shown(i)) {
      list.push_back(i);
    } else if (list.empty() || list.back() != kGap) {
      list.push_back(kGap);
    }
  }
  return list;
}

std::string coordinates(const Element& element) {
  return element.exists() ? fmt::format("{},{}", element.row, element.column) : "";
}

}  // namespace

std::string draw_offsets(const Layout& layout) {
  constexpr int kShown = 16;
  const std::int64_t rows = layout.rank() == 1 ? 1 : layout[0].size();
  const auto first_of = [&](std::int64_t count) {
    return shown_indices(0, static_cast<int>(std::min<std::int64_t>(count, kShown + 1)),
                         [&](int i) { return i < kShown; });
  };
  const auto cell = [&](int row, int column) {
    const std::int64_t offset = layout(row + rows * column);
    return std::vector<Part>{
        {.label = std::to_string(offset), .colour = static_cast<int>(offset % 8)}};
  };
  const auto number = [](int index) { return std::to_string(index); };
  return draw(
      {.title = to_string(layout),
       .legend = "Each cell shows its offset, and is coloured by that modulo 8.",
       .rows = first_of(rows),
       .columns = first_of(layout.size() / rows),
       .row_name = number,
       .column_name = number,
       .cell = cell,
       .cell_width = 16 + 7 * static_cast<double>(
                                  std::to_string(layout.origin + layout.plain().cosize()).size())});
}

std::string draw_cells(const std::string& title, const Fragment& fragment,
                       const std::function<Element(const TmemPosition&)>& element_at) {
  const int width = bits_of(fragment.type);
  const int per_cell = 32 / width;
  const int columns_shown = std::max(8 / per_cell, 1);
  const auto in_lane = [&](int lane) {
    return element_at({.lane = lane, .column = fragment.first_column, .bit = fragment(0, 0).bit});
  };
  const auto begins_run = [&](int lane) {
    return lane % tcgen05::kTmemLanes == 0 ||
           in_lane(lane).row != in_lane(lane - 1).row + (in_lane(lane).exists() ? 1 : 0);
  };
  const auto cell = [&](int lane, int column) {
    std::vector<Part> parts;
    for (int bit = 0; bit < 32; bit += width) {
      const Element element = element_at({.lane = lane, .column = column, .bit = bit});
      parts.push_back({.label = coordinates(element), .colour = element.row});
    }
    return parts;
  };
  return draw({.title = title,
               .legend = fmt::format(
                   "Each 32-bit cell shows the row,column of its elements, low bits first.{}",
                   fragment.cta_group == CtaGroup::two ? " This is CTA 0." : ""),
               .rows = shown_indices(
                   0, tcgen05::kTmemLanes,
                   [&](int lane) { return lane < 4 || begins_run(lane) || begins_run(lane + 1); }),
               .columns = shown_indices(fragment.first_column, fragment.end_column(),
                                        [&](int column) {
                                          return column < fragment.first_column + columns_shown ||
                                                 column + 1 == fragment.end_column();
                                        }),
               .row_name = [](int lane) { return fmt::format("lane {}", lane); },
               .column_name = [](int column) { return fmt::format("column {}", column); },
               .cell = cell,
               .cell_width = std::max(56.0 * per_cell, 76.0)});
}

std::string draw_banks(const std::string& title, const SmemLayout& tile) {
  constexpr int kChunk = 16;
  constexpr int kAllBanks = 4 * kBanks;
  const auto cell = [&](int row, int chunk) {
    const Element element = tile.element_at(row * kAllBanks + chunk * kChunk);
    const int along = tile.major == Major::k ? element.column : element.row;
    return std::vector<Part>{
        {.label = coordinates(element), .colour = along * bits_of(tile.type) / 8 / kChunk}};
  };
  return draw({.title = title,
               .legend = "Each 16-byte chunk shows its first element's row,column. Its colour is "
                         "its place in the row before the swizzle.",
               .rows = shown_indices(0, tile.bytes() / kAllBanks, [](int row) { return row < 10; }),
               .columns = shown_indices(0, kAllBanks / kChunk, [](int) { return true; }),
               .row_name = [](int row) { return fmt::format("byte {}", row * kAllBanks); },
               .column_name =
                   [](int chunk) { return fmt::format("banks {}-{}", 4 * chunk, 4 * chunk + 3); },
               .cell = cell,
               .cell_width = 84});
}

std::string draw_holders(const std::string& title, const RegisterFragment& fragment,
                         const char* row_name) {
  const auto cell = [&](int row, int column) {
    const auto [thread, index] = fragment.holder({.row = row, .column = column});
    return std::vector<Part>{
        {.label = thread < 0 ? "" : fmt::format("t{} r{}", thread, index), .colour = thread}};
  };
  return draw({.title = title,
               .legend = "Each cell shows its thread and register.",
               .rows = shown_indices(0, static_cast<int>(fragment.row.cosize()),
                                     [](int row) { return row < 17; }),
               .columns = shown_indices(0, static_cast<int>(fragment.column.cosize()),
                                        [](int column) { return column < 10; }),
               .row_name = [=](int row) { return fmt::format("{} {}", row_name, row); },
               .column_name = [](int column) { return fmt::format("column {}", column); },
               .cell = cell,
               .cell_width = 66});
}

std::string draw_plan(const std::vector<Region>& regions, const PlanCheck& check) {
  constexpr double kWidth = 640;
  constexpr int kTicks = 8;
  const double scale = kWidth / std::max(check.columns, tcgen05::kTmemColumns);
  const auto x_of = [&](int column) { return 20 + column * scale; };
  Svg svg =
      page(check.fits() ? fmt::format("TMEM plan: {} columns, in an allocation of {}",
                                      check.columns, check.allocation)
                        : fmt::format("TMEM plan: {} columns do not fit in 512", check.columns),
           "Regions that lie above one another share columns.");
  const double height = (kRowHeight + 6) * static_cast<double>(regions.size()) + 6;
  for (int tick = 0; tick <= kTicks; ++tick) {
    const int column = tick * tcgen05::kTmemColumns / kTicks;
    svg.text(x_of(column), kTop - 10, std::to_string(column));
    if (tick < kTicks)
      svg.box(x_of(column), kTop, scale * tcgen05::kTmemColumns / kTicks, height, "#f7f7f7");
  }
  for (int i = 0; i < std::ssize(regions); ++i) {
    const auto& [name, columns] = regions[i];
    const double y = kTop + 6 + i * (kRowHeight + 6);
    svg.box(x_of(columns.first), y, columns.count * scale, kRowHeight, Svg::colour(i));
    svg.text(x_of(0) + kWidth + 10, y + kRowHeight / 2,
             fmt::format("{}: {}-{}", name, columns.first, columns.end() - 1), Anchor::start);
  }
  return svg.document();
}

}  // namespace layout::cli
