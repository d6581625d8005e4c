#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "sim/finding.hpp"

namespace sim {

inline constexpr int kExitFoundError = 86;
inline constexpr int kExitUnsupported = 87;

/// Prints findings to standard error, once for each rule and set of places, and appends them to a
/// journal. The journal outlives a crash, and takes findings from several processes.
class Reporter {
 public:
  Reporter(std::filesystem::path journal, bool pedantic)
      : journal_(std::move(journal)), pedantic_(pedantic) {}

  void report(const Finding& finding);

 private:
  std::filesystem::path journal_;
  bool pedantic_;
  std::set<std::string> seen_;
};

/// What a run's journal amounts to.
struct Verdict {
  bool found_error = false;
  bool met_unsupported = false;
  std::string json;  // The document that --json writes.
};

Verdict read_journal(const std::filesystem::path& journal);

}  // namespace sim
