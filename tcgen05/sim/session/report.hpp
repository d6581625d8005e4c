#pragma once

#include <csignal>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "sim/session/session.hpp"

namespace sim {

inline constexpr int kExitFoundError = 86;
inline constexpr int kExitUnsupported = 87;

/// Tells the command that the journal lacks a finding, as on a full disk. Any other process would
/// ignore this signal.
inline constexpr int kLostFindingSignal = SIGURG;

/// Prints findings to standard error, once for each rule and set of places, and appends them to the
/// session's journal. The journal outlives a crash, and takes findings from several processes.
class Reporter {
 public:
  /// When a held finding is dropped, besides by withdraw().
  enum class Hold : std::uint8_t { until_withdrawn, unless_program_fails };

  explicit Reporter(const Session& session) : session_(session) {}

  void report(const Finding& finding);
  /// Records a finding that is shown only when the program has ended, and returns its key.
  std::string hold(const Finding& finding, Hold how);
  void withdraw(const std::string& key);
  /// The text of the first errors that were reported since the last call, even if seen before.
  std::string take_errors() { return std::exchange(errors_, {}); }

 private:
  [[nodiscard]] bool is_silenced(const Finding& finding) const;
  void record(const std::string& line) const;

  const Session& session_;
  std::set<std::string> seen_;
  std::string errors_;
  std::uint64_t held_ = 0;
};

/// What a run's journal amounts to.
struct Verdict {
  std::string held;  // The text of the held findings that still stand, yet to be shown.
  int errors = 0;
  int warnings = 0;
  int silenced = 0;
  bool met_unsupported = false;
  bool has_inspected = false;
  std::string json;  // The document that --json writes.
};

Verdict read_journal(const std::string& journal, bool program_failed = false);

}  // namespace sim
