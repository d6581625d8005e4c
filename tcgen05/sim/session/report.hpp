#pragma once

#include <set>
#include <string>

#include "sim/session/session.hpp"

namespace sim {

inline constexpr int kExitFoundError = 86;
inline constexpr int kExitUnsupported = 87;

/// Prints findings to standard error, once for each rule and set of places, and appends them to the
/// session's journal. The journal outlives a crash, and takes findings from several processes.
class Reporter {
 public:
  explicit Reporter(const Session& session) : session_(session) {}

  void report(const Finding& finding);

 private:
  const Session& session_;
  std::set<std::string> seen_;
};

/// What a run's journal amounts to.
struct Verdict {
  int errors = 0;
  int warnings = 0;
  int silenced = 0;
  bool met_unsupported = false;
  bool has_inspected = false;
  std::string json;  // The document that --json writes.
};

Verdict read_journal(const std::string& journal);

}  // namespace sim
