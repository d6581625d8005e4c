// The commands that say where elements live.

#include <fmt/core.h>

#include <set>

#include "pictures.hpp"
#include "request.hpp"

namespace layout::cli {
namespace {

Json facts_of(const TmemPosition& place) {
  return {{"cta", place.cta}, {"lane", place.lane}, {"column", place.column}, {"bit", place.bit}};
}

Answer element_answer(const Element& element, const char* row_name = "row") {
  if (!element.exists()) throw std::invalid_argument("no element begins there");
  return {.facts = {{row_name, element.row}, {"column", element.column}}};
}

Element requested_element(const Request& request, int rows, int columns) {
  const Element element{.row = request.at[0], .column = request.at[1]};
  if (element.row < 0 || element.row >= rows || element.column < 0 || element.column >= columns) {
    throw std::invalid_argument(fmt::format("element ({},{}) lies outside the {} x {} matrix",
                                            element.row, element.column, rows, columns));
  }
  return element;
}

// The first and last elements, and those where a layout's strides usually change.
Json samples(int rows, int columns, const std::function<Json(int, int)>& place_of) {
  const std::set<std::pair<int, int>> chosen{
      {0, 0}, {0, 1},  {0, 2},        {0, columns / 2},
      {1, 0}, {16, 0}, {rows / 2, 0}, {rows - 1, columns - 1}};
  Json records = Json::array();
  for (const auto& [row, column] : chosen) {
    if (row >= rows || column >= columns) continue;
    records.push_back({{"element", {row, column}}});
    records.back().update(place_of(row, column));
  }
  return records;
}

Answer tmem_answer(const Request& request, const std::string& name, const Fragment& fragment,
                   const std::function<Element(const TmemPosition&)>& element_at) {
  const auto place_of = [&](int row, int column) { return facts_of(fragment(row, column)); };
  const std::string title =
      fmt::format("{}: {} x {} {}", name, fragment.m(), fragment.n(), name_of(fragment.type));
  Answer answer;
  if (!request.at.empty()) {
    const auto [row, column] = requested_element(request, fragment.m(), fragment.n());
    answer.facts = place_of(row, column);
  } else if (std::vector<int> place = request.place; !place.empty()) {
    place.resize(4);
    answer = element_answer(
        element_at({.cta = place[3], .lane = place[0], .column = place[1], .bit = place[2]}));
  } else {
    answer.facts = {{"fragment", title},
                    {"first_column", fragment.first_column},
                    {"columns", fragment.column_count},
                    {"layout_in_bits", to_string(fragment.bits)},
                    {"for_agree", to_string(fragment)},
                    {"samples", samples(fragment.m(), fragment.n(), place_of)}};
    if (fragment.copies == 2) answer.facts["second_copy"] = "64 lanes further";
  }
  answer.draw = [=] { return draw_cells(title, fragment, element_at); };
  return answer;
}

Answer tmem_answer(const Request& request, const std::string& name, const Fragment& fragment) {
  return tmem_answer(request, name, fragment,
                     [fragment](const TmemPosition& place) { return fragment.element_at(place); });
}

OperandSpec operand_spec(const Request& request) {
  return {.m = request.m,
          .n = request.n,
          .type = request.type.value_or(Type::bf16),
          .column = request.column,
          .cta_group = request.group(),
          .lane = request.lane,
          .weight_stationary = request.weight_stationary};
}

Answer register_answer(const Request& request, const std::string& title,
                       const RegisterFragment& fragment, const char* row_name) {
  const auto holder_of = [&](int row, int column) -> Json {
    const Holder holder = fragment.holder({.row = row, .column = column});
    if (holder.thread < 0) return {{"thread", nullptr}, {"register", nullptr}};
    return {{"thread", holder.thread}, {"register", holder.index}};
  };
  const auto rows = static_cast<int>(fragment.row.cosize());
  const auto columns = static_cast<int>(fragment.column.cosize());
  Answer answer;
  if (!request.at.empty()) {
    answer.facts = holder_of(request.at[0], request.at[1]);
    if (answer.facts["thread"].is_null()) throw std::invalid_argument("no register begins there");
  } else if (!request.place.empty()) {
    answer = element_answer(fragment(request.place[0], request.place[1]), row_name);
  } else {
    answer.facts = {{"fragment", title},
                    {"threads", fragment.threads()},
                    {"registers", fragment.registers()},
                    {fmt::format("{}_layout", row_name), to_string(fragment.row)},
                    {"column_layout", to_string(fragment.column)},
                    {"samples", samples(rows, columns, holder_of)}};
  }
  answer.draw = [=] { return draw_holders(title, fragment, row_name); };
  return answer;
}

// Some valid tiles have no descriptor, since no MMA can read them. The answer then says why.
void add_descriptors(const SmemLayout& tile, Json& facts) {
  try {
    facts["descriptor"] = describe(tile.descriptor());
    for (int column = 0; column < tile.columns; column += tcgen05::mma_k(tile.type)) {
      const tcgen05::SmemDescriptor descriptor = tile.descriptor(column);
      facts["k_steps"].push_back({{"k", column},
                                  {"start_byte", descriptor.decode().start},
                                  {"descriptor", fmt::format("{:#018x}", descriptor.bits)}});
    }
  } catch (const std::invalid_argument& refusal) {
    facts["no_descriptor"] = refusal.what();
  }
}

}  // namespace

Answer answer_c_fragment(const Request& request) {
  return tmem_answer(request, "accumulator",
                     c_fragment({.m = request.m,
                                 .n = request.n,
                                 .type = request.type.value_or(Type::fp32),
                                 .column = request.column,
                                 .cta_group = request.group(),
                                 .lane = request.lane,
                                 .weight_stationary = request.weight_stationary}));
}

Answer answer_a_fragment(const Request& request) {
  return tmem_answer(request, "A operand", a_fragment(operand_spec(request)));
}
Answer answer_p_fragment(const Request& request) {
  return tmem_answer(request, "P", p_fragment(operand_spec(request)));
}

Answer answer_scale_fragment(const Request& request) {
  const ScaleFragment scales = scale_fragment({.operand = request.operand,
                                               .m = request.m,
                                               .n = request.n,
                                               .scales = request.scales,
                                               .id = request.id,
                                               .column = request.column,
                                               .cta_group = request.group()});
  Answer answer = tmem_answer(
      request, request.operand == Operand::a ? "scales of A" : "scales of B", scales.first,
      [scales](const TmemPosition& place) { return scales.element_at(place); });
  for (int copy = 0; request.place.empty() && copy < scales.copies.size(); ++copy) {
    answer.facts["copies"].push_back(facts_of(
        request.at.empty() ? scales(0, 0, copy) : scales(request.at[0], request.at[1], copy)));
  }
  return answer;
}

Answer answer_transfer(const Request& request) {
  constexpr const char* kShapes[] = {"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"};
  if (request.half_split && request.shape != Shape::k16x32bx2)
    throw UsageError("--half-split belongs to 16x32bx2");
  TransferSpec spec{.shape = request.shape, .repeats = request.repeats, .packed = request.packed};
  spec.half_split = request.half_split.value_or(spec.half_split);
  return register_answer(
      request,
      fmt::format("tcgen05.ld and st, {}.x{}{}", kShapes[static_cast<int>(spec.shape)],
                  spec.repeats, spec.packed ? ", packed" : ""),
      transfer_fragment(spec), "lane");
}

Answer answer_wgmma(const Request& request) {
  return register_answer(request, fmt::format("wgmma accumulator: 64 x {}", request.n),
                         wgmma_fragment(request.n), "row");
}

Answer answer_smem(const Request& request) {
  const Type type = request.type.value_or(Type::bf16);
  const SmemLayout tile =
      request.swizzle
          ? smem_tile(type, request.rows, request.columns, request.major, *request.swizzle)
          : smem_tile(type, request.rows, request.columns, request.major);
  const std::string title = fmt::format(
      "{} x {} {}, {}-major, {}", tile.rows, tile.columns, name_of(type),
      tile.major == Major::k ? "K" : "MN",
      tile.swizzle == Swizzle::none ? "no swizzle"
                                    : fmt::format("{}-byte swizzle", row_bytes(tile.swizzle)));
  Answer answer;
  if (!request.at.empty()) {
    const auto [row, column] = requested_element(request, tile.rows, tile.columns);
    answer.facts = {{"byte", tile(row, column)}};
  } else if (!request.place.empty()) {
    answer = element_answer(tile.element_at(request.place[0]));
  } else {
    answer.facts = {{"tile", title},
                    {"bytes", tile.bytes()},
                    {"alignment", tile.alignment()},
                    {"layout_in_elements", to_string(tile.in_elements())},
                    {"layout_in_bytes", to_string(tile.in_bytes())},
                    {"tma_box", {tile.panel_width(), tile.lines()}},
                    {"tma_copies", tile.panels()}};
    add_descriptors(tile, answer.facts);
    answer.facts["samples"] = samples(tile.rows, tile.columns, [&](int row, int column) -> Json {
      return {{"byte", tile(row, column)}, {"bank", bank_of(tile(row, column))}};
    });
  }
  answer.draw = [=] { return draw_banks(title, tile); };
  return answer;
}

}  // namespace layout::cli
