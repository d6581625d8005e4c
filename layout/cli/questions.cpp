// The commands that work something out.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "pictures.hpp"
#include "request.hpp"
#include "views.hpp"

namespace layout::cli {
namespace {

// NAME=COUNT[@FIRST]
Region to_region(const std::string& text, int next_free) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos)
    throw UsageError(fmt::format("'{}' must be NAME=COUNT or NAME=COUNT@FIRST", text));
  const std::size_t at = text.find('@', equals);
  return {.name = text.substr(0, equals),
          .columns = {.first = at == std::string::npos ? next_free : to_int(text.substr(at + 1)),
                      .count = to_int(text.substr(equals + 1, at - equals - 1))}};
}

std::string name_of(const BitSwizzle& swizzle) {
  return swizzle.bits == 0 ? "none"
                           : fmt::format("Sw<{},{},{}>", swizzle.bits, swizzle.base, swizzle.shift);
}

}  // namespace

Answer answer_eval(const Request& request) {
  const Layout layout = parse_argument(request.words[0], request.tensor_shape).layout;
  Answer answer{.facts = {{"layout", to_string(layout)}, {"size", layout.size()}},
                .text = to_string(layout) + '\n',
                .draw = [=] { return draw_offsets(layout); }};
  if (layout.swizzle.base + layout.swizzle.bits <= kWidestMeasuredSwizzle)
    answer.facts["cosize"] = layout.cosize();
  if (!request.values) return answer;

  if (layout.size() > 1 << 20)
    throw std::invalid_argument(
        fmt::format("--values lists at most 2^20 offsets, not {}", layout.size()));
  std::vector<std::int64_t> values(layout.size());
  for (int i = 0; i < layout.size(); ++i) values[i] = layout(i);
  answer.facts["values"] = values;
  answer.text = fmt::format("{}\n", fmt::join(values, " "));
  return answer;
}

// A shared-memory descriptor has bit 46 set, so a word of 32 bits is an instruction descriptor.
Answer answer_descriptor(const Request& request) {
  const auto word = to_uint64(bare_number(request.words[0]));
  const bool is_instruction = word <= UINT32_MAX;
  const std::string meaning =
      is_instruction ? describe(tcgen05::decode(static_cast<std::uint32_t>(word),
                                                {.kind = request.kind,
                                                 .cta_group = request.group(),
                                                 .weight_stationary = request.weight_stationary}))
                     : describe(tcgen05::SmemDescriptor{word});
  return {.facts = {{"descriptor", is_instruction ? "instruction" : "shared memory"},
                    {"meaning", meaning}}};
}

Answer answer_agree(const Request& request) {
  const ParsedTensor writer = parse_argument(request.words[0], request.tensor_shape);
  const Comparison found = compare(writer, parse_argument(request.words[1], request.tensor_shape));
  Answer answer{.facts = {{"agree", static_cast<bool>(found)}, {"reason", to_string(found)}},
                .text = to_string(found) + '\n',
                .is_fault = !found};
  if (const int count = found.elements_per_cell; count > 1) {
    answer.facts["elements_per_cell"] = count;
    answer.text += fmt::format("(each 32-bit element of one is {} elements of the other)\n", count);
  }
  if (found.first.exists()) answer.facts["first"] = {found.first.row, found.first.column};
  return answer;
}

Answer answer_plan(const Request& request) {
  std::vector<Region> regions;
  std::vector<Columns> columns;
  PlanCheck check;
  for (const std::string& word : request.words) {
    columns.push_back(regions.emplace_back(to_region(word, check.columns)).columns);
    check = check_plan(columns.data(), static_cast<int>(columns.size()));
  }
  Json facts{{"columns", check.columns},
             {"fits", check.fits()},
             {"allocation", check.fits() ? Json(check.allocation) : Json()},
             {"regions", Json::array()},
             {"overlaps", Json::array()}};
  for (auto region = regions.begin(); region != regions.end(); ++region) {
    facts["regions"].push_back({{"region", region->name},
                                {"first", region->columns.first},
                                {"last", region->columns.end() - 1}});
    for (auto later = region + 1; later != regions.end(); ++later) {
      const Columns shared = overlap(region->columns, later->columns);
      if (shared.count > 0)
        facts["overlaps"].push_back({{"overlap", {region->name, later->name}},
                                     {"first", shared.first},
                                     {"last", shared.end() - 1}});
    }
  }
  return {
      .facts = facts, .draw = [=] { return draw_plan(regions, check); }, .is_fault = !check.fits()};
}

Answer answer_tile(const Request& request) {
  const TileCheck check =
      check_tile({.m = request.m,
                  .n = request.n,
                  .a = request.type.value_or(Type::bf16),
                  .cta_group = request.group()},
                 {.m = request.extents[0], .n = request.extents[1], .k = request.extents[2]});
  return {.facts = {{"matches", static_cast<bool>(check)}, {"reason", to_string(check)}},
          .text = to_string(check) + '\n',
          .is_fault = !check};
}

Answer answer_banks(const Request& request) {
  const ParsedTensor tensor = parse_argument(request.words[0], request.tensor_shape);
  Layout access = in_bytes(tensor);
  const int width = request.width.value_or(lane_width(tensor));
  const BankCost cost = bank_cost(access, width);
  access.swizzle = best_swizzle(access, width);
  return {.facts = {{"passes", cost.passes},
                    {"conflicts", cost.conflicts()},
                    {"best_swizzle", name_of(access.swizzle)},
                    {"conflicts_with_it", bank_cost(access, width).conflicts()}}};
}

}  // namespace layout::cli
