#include "sim/report.hpp"

#include <fmt/core.h>

#include <cstdio>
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

// Parties at one place, such as warps stuck on one line, share a listing of its stack.
std::string render(const Finding& finding) {
  std::string text = fmt::format("tcgen05-sim: {}: {} [{}]\n", name_of(finding.severity),
                                 finding.message, finding.rule);
  for (auto party = finding.parties.begin(); party != finding.parties.end(); ++party) {
    text += fmt::format("  {}\n", party->description);
    if (party + 1 != finding.parties.end() && party[1].stack == party->stack) continue;
    for (const Location& location : party->stack) {
      text +=
          fmt::format("      {} {}:{}\n", &location == party->stack.data() ? "at" : "inlined into",
                      location.file, location.line);
    }
  }
  return text;
}

}  // namespace

void Reporter::report(const Finding& finding) {
  if (finding.severity == Severity::note && !pedantic_) return;
  Json locations = Json::array();
  std::string message = finding.message;
  for (const Party& party : finding.parties) {
    message += '\n' + party.description;
    for (const Location& location : party.stack)
      locations.push_back({{"file", location.file}, {"line", location.line}});
  }
  if (!seen_.insert(finding.rule + (locations.empty() ? message : serialise(locations))).second)
    return;

  std::fputs(render(finding).c_str(), stderr);
  std::ofstream(journal_, std::ios::app) << serialise({{"rule", finding.rule},
                                                       {"severity", name_of(finding.severity)},
                                                       {"message", message},
                                                       {"locations", locations}});
}

Verdict read_journal(const std::filesystem::path& journal) {
  Verdict verdict;
  Json findings = Json::array();
  std::ifstream lines(journal);
  for (std::string line; std::getline(lines, line);) {
    const Json finding = Json::parse(line, nullptr, false);
    if (finding.is_discarded()) continue;  // The program was killed in mid-line.
    const bool unsupported = finding["rule"].get<std::string>() == kUnsupportedRule;
    verdict.met_unsupported |= unsupported;
    verdict.found_error |= !unsupported && finding["severity"] == name_of(Severity::error);
    findings.push_back(finding);
  }
  verdict.json = serialise({{"version", kFormatVersion}, {"findings", findings}}, 2);
  return verdict;
}

}  // namespace sim
