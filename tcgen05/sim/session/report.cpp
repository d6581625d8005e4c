#include "sim/session/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

namespace sim {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

const char* name_of(Severity severity) {
  constexpr const char* kNames[] = {"error", "warning", "note"};
  return kNames[static_cast<int>(severity)];
}

std::string serialise(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string source_text(const Location& location) {
  constexpr std::size_t kMaxShown = 120;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(location.file, ignored)) return "";
  std::ifstream file(location.file);
  std::string line;
  for (int number = 0; number < location.line; ++number) {
    if (!std::getline(file, line)) return "";
  }
  line.erase(0, line.find_first_not_of(" \t"));
  line.erase(line.find_last_not_of(" \t\r") + 1);
  return line.size() > kMaxShown ? line.substr(0, kMaxShown) + "..." : line;
}

// A library's lines are named, and the user's own are quoted too.
std::string render(const std::vector<Location>& stack) {
  std::string text;
  for (const Location& location : stack) {
    text += fmt::format("    {} {}:{}\n", &location == stack.data() ? "at" : "inlined into",
                        location.file, location.line);
    if (&location != &stack.back() && location.file.find("/include/") != std::string::npos)
      continue;
    if (const std::string source = source_text(location); !source.empty())
      text += fmt::format("      | {}\n", source);
  }
  return text;
}

// Parties at one place, such as warps stuck on one line, share a listing of its stack.
std::string render(const Finding& finding) {
  std::string text = fmt::format("tcgen05-sim: {}: {} [{}]\n", name_of(finding.severity),
                                 finding.message, finding.rule);
  for (auto party = finding.parties.begin(); party != finding.parties.end(); ++party) {
    text += fmt::format("  {}\n", party->description);
    if (party + 1 == finding.parties.end() || party[1].stack != party->stack)
      text += render(party->stack);
  }
  return finding.fix.empty() ? text : text + fmt::format("  fix: {}\n", finding.fix);
}

Json to_json(const Finding& finding) {
  Json locations = Json::array();
  std::string message = finding.message;
  for (const Party& party : finding.parties) {
    message += '\n' + party.description;
    for (const Location& location : party.stack)
      locations.push_back({{"file", location.file}, {"line", location.line}});
  }
  return {{"rule", finding.rule},
          {"severity", name_of(finding.severity)},
          {"message", message},
          {"fix", finding.fix},
          {"locations", locations}};
}

}  // namespace

void Reporter::report(const Finding& finding) {
  if (finding.severity == Severity::note && !session_.options.pedantic &&
      finding.rule != kInspectionRule)
    return;
  if (!seen_.insert(finding.identity()).second) return;
  const bool is_silenced = std::ranges::any_of(
      session_.suppressions, [&](const Suppression& each) { return each.covers(finding); });
  if (!is_silenced) std::fputs(render(finding).c_str(), stderr);
  std::ofstream(session_.journal, std::ios::app)
      << serialise(is_silenced ? Json() : to_json(finding));
}

Verdict read_journal(const std::string& journal) {
  Verdict verdict;
  Json findings = Json::array();
  std::ifstream lines(journal);
  for (std::string line; std::getline(lines, line);) {
    const Json finding = Json::parse(line, nullptr, false);
    verdict.silenced += finding.is_null() ? 1 : 0;
    if (!finding.is_object()) continue;  // Or the program was killed in mid-line.
    const auto rule = finding["rule"].get<std::string>();
    verdict.met_unsupported |= rule == kUnsupportedRule;
    verdict.has_inspected |= rule == kInspectionRule;
    verdict.errors +=
        rule != kUnsupportedRule && finding["severity"] == name_of(Severity::error) ? 1 : 0;
    verdict.warnings += finding["severity"] == name_of(Severity::warning) ? 1 : 0;
    findings.push_back(finding);
  }
  verdict.json = serialise(
      {{"version", kFormatVersion}, {"findings", findings}, {"silenced", verdict.silenced}}, 2);
  return verdict;
}

}  // namespace sim
