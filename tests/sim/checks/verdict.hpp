#pragma once

#include <gmock/gmock.h>

#include <set>
#include <string>

#include "support/ptx_machine.hpp"

namespace support {

/// The errors and warnings of an outcome, such as "error shared-race, warning lane-race".
inline std::string verdict_of(const sim::Outcome& outcome) {
  std::set<std::string> names;
  for (const sim::Finding& finding : outcome.findings) {
    if (finding.severity != sim::Severity::note)
      names.insert((finding.severity == sim::Severity::error ? "error " : "warning ") +
                   finding.rule);
  }
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

/// The verdict on a kernel under eight schedules. If they differ, it lists them all.
inline std::string verdict(const sim::Launch& launch, const std::string& statements) {
  std::set<std::string> verdicts;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    PtxMachine machine{.launch = launch};
    machine.launch.options.seed = seed;
    verdicts.insert(verdict_of(machine.run(statements)));
  }
  return verdicts.size() == 1 ? *verdicts.begin() : testing::PrintToString(verdicts);
}

/// Runs statements only in the threads for which a comparison holds, as in only("lt", "thread,
/// 32").
inline std::string only(const std::string& relation, const std::string& operands,
                        const std::string& statements) {
  return "{ .reg .pred is; setp." + relation + ".u32 is, " + operands + "; @!is bra skip; " +
         statements + " skip: }";
}

inline std::string in_thread(int thread, const std::string& statements) {
  return only("eq", "thread, " + std::to_string(thread), statements);
}

inline std::string in_cta(int cta, const std::string& statements) {
  return only("eq", "cta, " + std::to_string(cta), statements);
}

/// Waits for the first phase of `bar`.
inline std::string await_bar(const std::string& order = "") {
  return "{ .reg .pred done; again: mbarrier.try_wait.parity" + order +
         ".shared.b64 done, [bar], 0; @!done bra again; }";
}

/// Loads a word until it is not 0.
inline std::string poll(const std::string& load, const std::string& address) {
  return "{ .reg .pred unset; again: " + load + ".u32 r9, " + address +
         "; setp.eq.u32 unset, r9, 0; @unset bra again; }";
}

}  // namespace support
