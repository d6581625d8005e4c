#include "sim/session/report.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "sim/io/whole_files.hpp"

namespace sim {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;
constexpr std::size_t kKeptErrorBytes = 8192;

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

// A line of the journal is a finding, null for a silenced one, or the holding or withdrawal of one.
std::vector<Json> standing_findings(const std::string& journal, bool program_failed,
                                    std::string& held_text) {
  std::ifstream lines(journal);
  if (!lines) throw std::runtime_error("the record of findings is gone: " + journal);
  std::vector<Json> findings;
  std::map<std::string, Json> held;
  for (std::string line; std::getline(lines, line);) {
    Json entry = Json::parse(line, nullptr, false);
    if (entry.is_discarded()) continue;  // Its process was killed, or has signalled the loss.
    if (entry.contains("withdraw")) {
      held.erase(entry["withdraw"].get<std::string>());
    } else if (!entry.contains("hold")) {
      findings.push_back(std::move(entry));
    } else if (!program_failed || entry["unless_program_fails"] == false) {
      held[entry["hold"].get<std::string>()] = entry;
    }
  }
  std::set<std::string> shown;
  for (auto& [key, entry] : held) {
    const auto text = entry["text"].get<std::string>();
    if (!shown.insert(text).second) continue;
    if (!entry["finding"].is_null()) held_text += text;
    findings.push_back(entry["finding"]);
  }
  return findings;
}

}  // namespace

void Reporter::report(const Finding& finding) {
  if (finding.severity == Severity::note && !session_.options.pedantic &&
      finding.rule != kInspectionRule)
    return;
  if (finding.severity == Severity::error && errors_.size() < kKeptErrorBytes &&
      !is_silenced(finding))
    errors_ += render(finding);
  if (!seen_.insert(finding.identity()).second) return;
  if (!is_silenced(finding)) std::fputs(render(finding).c_str(), stderr);
  record(serialise(is_silenced(finding) ? Json() : to_json(finding)));
}

std::string Reporter::hold(const Finding& finding, Hold how) {
  std::string key = fmt::format("{}.{}", getpid(), ++held_);
  record(serialise({{"hold", key},
                    {"unless_program_fails", how == Hold::unless_program_fails},
                    {"text", render(finding)},
                    {"finding", is_silenced(finding) ? Json() : to_json(finding)}}));
  return key;
}

void Reporter::withdraw(const std::string& key) { record(serialise({{"withdraw", key}})); }

bool Reporter::is_silenced(const Finding& finding) const {
  return std::ranges::any_of(session_.suppressions,
                             [&](const Suppression& each) { return each.covers(finding); });
}

void Reporter::record(const std::string& line) const {
  if (append_line(session_.journal, line)) return;
  if (session_.command > 0 && kill(session_.command, kLostFindingSignal) == 0) return;
  std::fflush(nullptr);
  std::_Exit(kExitUnsupported);  // The exit code is the last way left to say so.
}

Verdict read_journal(const std::string& journal, bool program_failed) {
  Verdict verdict;
  Json findings = Json::array();
  for (const Json& finding : standing_findings(journal, program_failed, verdict.held)) {
    verdict.silenced += finding.is_null() ? 1 : 0;
    if (finding.is_null()) continue;
    const auto rule = finding["rule"].get<std::string>();
    verdict.met_unsupported |= rule == kUnsupportedRule;
    verdict.has_inspected |= rule == kInspectionRule;
    verdict.errors +=
        rule != kUnsupportedRule && finding["severity"] == name_of(Severity::error) ? 1 : 0;
    verdict.warnings += finding["severity"] == name_of(Severity::warning) ? 1 : 0;
    findings.push_back(finding);
  }
  verdict.json = serialise(
      {{"version", kReportVersion}, {"findings", findings}, {"silenced", verdict.silenced}}, 2);
  return verdict;
}

}  // namespace sim
