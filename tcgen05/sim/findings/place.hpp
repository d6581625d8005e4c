#pragma once

#include <string>
#include <string_view>

#include "sim/findings/finding.hpp"

namespace sim {

/// Source lines as a user names them: by the end of a file's path, and perhaps a line.
struct Place {
  std::string file;  // Empty for every file.
  int line = 0;      // 0 for every line.

  /// Takes FILE or FILE:LINE. Throws BadInput.
  static Place parse(std::string_view text);

  /// Whether any frame of an inline stack is here.
  [[nodiscard]] bool holds(const std::vector<Location>& stack) const;
};

}  // namespace sim
