#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <layout/notation.hpp>

// Reads the words of the command line, as people paste them.
namespace layout::cli {

/// A word of the command line is wrong.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Like parse_tensor(), but a syntax error shows the text with a caret.
ParsedTensor parse_argument(const std::string& text, const std::vector<int>& shape);

/// Strips what surrounds a printed number: a label, brackets, quotes, CuTe's `_` and C's suffixes.
std::string bare_number(std::string_view text);

/// Decimal or hexadecimal.
int to_int(std::string_view text);
std::uint64_t to_uint64(std::string_view text);

}  // namespace layout::cli
