// The commands that work something out.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "pictures.hpp"
#include "request.hpp"

namespace layout::cli {
namespace {

template <class T>
T to_number(std::string_view text) {
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  T value{};
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), value, is_hex ? 16 : 10);
  if (error != std::errc{} || end != text.end())
    throw UsageError(fmt::format("'{}' is not a whole number of {} bits", text, 8 * sizeof(T)));
  return value;
}

// TYPE LAYOUT[ @ START], as CuTe would print the tensor.
Fragment to_view(const std::string& text) {
  const std::size_t space = text.find(' ');
  const auto* type = std::ranges::find(tcgen05::kTypes, text.substr(0, space),
                                       [](Type each) { return name_of(each); });
  if (space == std::string::npos || type == std::end(tcgen05::kTypes))
    throw UsageError(fmt::format("'{}' must be 'TYPE LAYOUT' or 'TYPE LAYOUT @ START'", text));
  const std::size_t at = text.find('@');
  const std::int64_t start = at == std::string::npos
                                 ? 0
                                 : to_number<std::int64_t>(text.substr(
                                       std::min(text.find_first_not_of(' ', at + 1), text.size())));
  return from_cute(parse_argument(text.substr(space + 1, at - space - 1)), *type, start);
}

// NAME=COUNT[@FIRST]
Region to_region(const std::string& text, int next_free) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos)
    throw UsageError(fmt::format("'{}' must be NAME=COUNT or NAME=COUNT@FIRST", text));
  const std::size_t at = text.find('@', equals);
  return {.name = text.substr(0, equals),
          .columns = {
              .first = at == std::string::npos ? next_free : to_number<int>(text.substr(at + 1)),
              .count = to_number<int>(text.substr(equals + 1, at - equals - 1))}};
}

std::string name_of(const BitSwizzle& swizzle) {
  return swizzle.bits == 0 ? "none"
                           : fmt::format("Sw<{},{},{}>", swizzle.bits, swizzle.base, swizzle.shift);
}

// A fragment of 128 rows as CuTe would hold it: (M,N), in elements.
Layout in_elements(const Fragment& fragment) {
  const std::int64_t bits = bits_of(fragment.type);
  return nest(strided(fragment.m(), fragment.bits(1, 0) / bits),
              strided(fragment.n(), fragment.bits(0, 1) / bits));
}

// CuTe's form for the operand of an MMA: (one instruction's (M,N), instructions along M, along N).
Layout partitioned(const Layout& matrix, int n) {
  return tiled_divide(matrix, by_mode(strided(matrix[0].size(), 1), strided(n, 1)));
}

}  // namespace

Layout parse_argument(const std::string& text) {
  try {
    return parse(text);
  } catch (const SyntaxError& error) {
    constexpr std::size_t kContext = 60;
    const std::size_t first = error.position() - std::min(error.position(), kContext);
    std::string shown = text.substr(first, 2 * kContext);
    std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
    throw UsageError(
        fmt::format("{}\n  {}\n  {:>{}}", error.what(), shown, '^', error.position() - first + 1));
  }
}

Answer answer_eval(const Request& request) {
  const Layout layout = parse_argument(request.words[0]);
  Answer answer{.facts = {{"layout", to_string(layout)}, {"size", layout.size()}},
                .text = to_string(layout) + '\n'};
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

// Every shared-memory descriptor has bit 46 set, so its size tells the two kinds apart.
Answer answer_descriptor(const Request& request) {
  const auto word = to_number<std::uint64_t>(request.words[0]);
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
  const Agreement agreement = agree(to_view(request.words[0]), to_view(request.words[1]));
  Answer answer{
      .facts = {{"agree", static_cast<bool>(agreement)}, {"reason", to_string(agreement)}},
      .text = to_string(agreement) + '\n',
      .is_fault = !agreement};
  if (agreement.first.exists())
    answer.facts["first"] = {agreement.first.row, agreement.first.column};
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
  Layout access = parse_argument(request.words[0]);
  const BankCost cost = bank_cost(access, request.width);
  access.swizzle = best_swizzle(access, request.width);
  return {.facts = {{"passes", cost.passes},
                    {"conflicts", cost.conflicts()},
                    {"best_swizzle", name_of(access.swizzle)},
                    {"conflicts_with_it", bank_cost(access, request.width).conflicts()}}};
}

// A common recipe makes P V's tiler from Q K^T's by swapping N and K, and keeps the instruction's
// shape.
Answer answer_p_views(const Request& request) {
  constexpr tcgen05::MmaSpec kInstruction{.m = 128, .n = 128};
  constexpr Extents kQkTiler{.m = 128, .n = 128, .k = 64};
  constexpr Extents kPvTiler{.m = kQkTiler.m, .n = kQkTiler.k, .k = kQkTiler.n};
  constexpr int kColumn = 32;
  const Layout scores = in_elements(c_fragment({.m = kQkTiler.m, .n = kQkTiler.n}));
  const Layout written =
      composition(scores, by_mode(strided(kQkTiler.m, 1), strided(kQkTiler.n / 2, 1)));
  const Layout steps = partitioned(in_elements(a_fragment({.m = kPvTiler.m, .n = kPvTiler.k})),
                                   tcgen05::mma_k(Type::bf16));
  // CuTe groups the steps by the four that one 128-byte swizzle row holds.
  const Layout read = nest(steps[0], steps[1], logical_divide(steps[2], strided(4, 1)));
  const Agreement agreement = agree(from_cute(recast(written, 32, 16), Type::bf16, 2 * kColumn),
                                    from_cute(read, Type::bf16, 2 * kColumn));

  Json facts{
      {"tStS, tOtO", to_string(partitioned(scores, kInstruction.n)) + " in fp32"},
      {"tStS_P", fmt::format("{} in fp32, at offset {}", to_string(written), kColumn)},
      {"tOrP", fmt::format("{} in bf16, at offset {}", to_string(read), 2 * kColumn)},
      {"views of P", to_string(agreement)},
      {"P[m,k]", fmt::format("lane m, column {} + k/2, half k%2",
                             p_fragment({.m = 128, .n = 128, .column = kColumn})(0, 0).column)},
      {"PV tiler", fmt::format("({},{},{}) at every head dim", kPvTiler.m, kPvTiler.n, kPvTiler.k)},
      {"fault", to_string(check_tile(kInstruction, kPvTiler))}};
  for (const int dim : request.extents.empty() ? std::vector{64, 128, 256} : request.extents) {
    const tcgen05::MmaSpec mended{.m = kInstruction.m, .n = dim};
    facts["head_dims"].push_back(
        {{"head_dim", dim},
         {"columns_of_V_in_the_tile", std::min(dim, kPvTiler.n)},
         {"instruction_N", kInstruction.n},
         {"fix", fmt::format("N = {} for both: {}", dim,
                             to_string(check_tile(
                                 mended, {.m = kPvTiler.m, .n = dim, .k = kPvTiler.k})))}});
  }
  return {.facts = facts};
}

}  // namespace layout::cli
