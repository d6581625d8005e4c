#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/findings/place.hpp"

namespace sim {

/// Silences the findings of a rule that have a party at a place.
struct Suppression {
  static constexpr std::string_view kEveryRule = "all";

  std::string rule;
  Place place{};

  /// Takes RULE, RULE@FILE or RULE@FILE:LINE. Throws BadInput.
  static Suppression parse(std::string_view text);

  [[nodiscard]] bool covers(const Finding& finding) const;
};

inline constexpr std::size_t kMaxSuppressionsBytes = 16 << 20;

/// Takes the text of a suppressions file. Throws BadInput.
std::vector<Suppression> parse_suppressions(std::string_view text);

}  // namespace sim
