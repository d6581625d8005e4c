#include "sim/session/suppressions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "sim/findings/rules.hpp"
#include "sim/io/bad_input.hpp"
#include "sim/io/json_node.hpp"

namespace sim {
namespace {

constexpr int kSuppressionsVersion = 1;

std::string checked_rule(std::string_view name, const std::string& place) {
  if (name != Suppression::kEveryRule && std::ranges::count(kRules, name) == 0)
    throw BadInput(place, fmt::format(R"("{}" is not "all" or one of the rules: {})", name,
                                      fmt::join(kRules, ", ")));
  return std::string(name);
}

Suppression read_entry(const Node& entry) {
  entry.allow_only({"rule", "file", "line", "reason"});
  Suppression suppression{.rule = checked_rule(entry.at("rule").text(), entry.place)};
  if (const auto file = entry.find("file")) suppression.place.file = file->text();
  if (const auto line = entry.find("line")) {
    if (suppression.place.file.empty()) entry.fail("a line needs a file");
    suppression.place.line = static_cast<int>(line->integer(1, INT_MAX));
  }
  return suppression;
}

}  // namespace

Suppression Suppression::parse(std::string_view text) {
  const std::size_t at = text.find('@');
  return {.rule = checked_rule(text.substr(0, at), "--silence"),
          .place = at == std::string_view::npos ? Place{} : Place::parse(text.substr(at + 1))};
}

bool Suppression::covers(const Finding& finding) const {
  if (std::ranges::count(kRules, finding.rule) == 0 || (rule != kEveryRule && rule != finding.rule))
    return false;
  return place.file.empty() || std::ranges::any_of(finding.parties, [&](const Party& party) {
           return place.holds(party.stack);
         });
}

std::vector<Suppression> parse_suppressions(std::string_view text) {
  if (text.size() > kMaxSuppressionsBytes) throw BadInput("", "it is longer than 16 MiB");
  const nlohmann::json document = parse_json(text);
  const Node root{.value = document, .place = ""};
  if (const auto version = root.at("version").integer(1, INT_MAX); version > kSuppressionsVersion)
    root.fail(fmt::format("its version is {}, but this tcgen05-sim reads up to {}", version,
                          kSuppressionsVersion));
  root.allow_only({"version", "silence"});
  std::vector<Suppression> suppressions;
  for (const Node& entry : root.at("silence").elements(0, INT_MAX))
    suppressions.push_back(read_entry(entry));
  return suppressions;
}

}  // namespace sim
