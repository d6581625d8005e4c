#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sim {

enum class Severity : std::uint8_t { error, warning, note };

/// The rule of every finding that is the simulator's limit and not the program's fault.
inline constexpr std::string_view kUnsupportedRule = "unsupported";
/// The rule of the notes that answer --at.
inline constexpr std::string_view kInspectionRule = "inspection";

struct Location {
  std::string file;
  int line = 0;

  friend auto operator<=>(const Location&, const Location&) = default;
};

/// Someone involved in a finding, with the inline stack of their instruction, innermost first.
struct Party {
  std::string description;
  std::vector<Location> stack;
};

struct Finding {
  std::string rule;
  Severity severity = Severity::error;
  std::string message;
  std::vector<Party> parties{};
  std::string fix{};

  /// Equal for repeats: those of one rule whose parties have the same inline stacks.
  [[nodiscard]] std::string identity() const {
    std::string text;
    for (const Party& party : parties) {
      for (const Location& location : party.stack)
        text += ' ' + location.file + ':' + std::to_string(location.line);
      text += ';';
    }
    return rule + (parties.empty() || rule == kInspectionRule ? message : text);
  }
};

/// Whether a kernel cannot go on past such a fault, and the program must learn of it.
constexpr bool is_fatal(std::string_view rule) {
  return rule == kUnsupportedRule || rule == "trap" || rule == "assertion";
}

/// Thrown where a real GPU would stop the kernel.
class Fault : public std::runtime_error {
 public:
  Fault(std::string_view rule, const std::string& message)
      : std::runtime_error(message), rule_(rule) {}

  [[nodiscard]] std::string_view rule() const { return rule_; }

  [[nodiscard]] Finding finding(std::vector<Party> parties = {}) const {
    return {.rule = std::string(rule_), .message = what(), .parties = std::move(parties)};
  }

 private:
  std::string_view rule_;  // A literal.
};

/// Thrown for what the simulator cannot read or does not model.
class Unsupported : public Fault {
 public:
  explicit Unsupported(const std::string& message) : Fault(kUnsupportedRule, message) {}
};

}  // namespace sim
