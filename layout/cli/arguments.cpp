#include "arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace layout::cli {
namespace {

template <class T>
T to_number(std::string_view text) {
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  T value{};
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), value, is_hex ? 16 : 10);
  if (error != std::errc{} || end != text.end())
    throw UsageError(fmt::format("'{}' is not a whole number of {} bits", text, 8 * sizeof(T)));
  return value;
}

bool continues_a_character(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

ParsedTensor parse_argument(const std::string& text, const std::vector<int>& shape) {
  try {
    return parse_tensor(text, shape);
  } catch (const SyntaxError& error) {
    constexpr std::size_t kContext = 60;
    std::size_t first = error.position() - std::min(error.position(), kContext);
    std::size_t end = std::min(first + 2 * kContext, text.size());
    while (first > 0 && continues_a_character(text[first])) --first;
    while (continues_a_character(text[end])) ++end;
    std::string shown = text.substr(first, end - first);
    std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
    const std::string before = shown.substr(0, error.position() - first);
    const auto indent = std::ssize(before) - std::ranges::count_if(before, continues_a_character);
    throw UsageError(fmt::format("{}\n  {}\n  {:>{}}", error.what(), shown, '^', indent + 1));
  }
}

std::string bare_number(std::string_view text) {
  text.remove_prefix(text.find_last_of(":=") + 1);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\xC2\xA0\"'`(<[_"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t\r\n\xC2\xA0\"'`)>],;uUlL") + 1));
}

int to_int(std::string_view text) { return to_number<int>(text); }
std::uint64_t to_uint64(std::string_view text) { return to_number<std::uint64_t>(text); }

}  // namespace layout::cli
