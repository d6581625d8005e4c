#include "sim/findings/place.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "sim/io/bad_input.hpp"

namespace sim {
namespace {

std::string normal(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return std::filesystem::path(path).lexically_normal();
}

}  // namespace

Place Place::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  Place place{.file = std::string(text.substr(0, colon))};
  bool is_valid = !place.file.empty();
  if (colon != std::string_view::npos) {
    const auto parsed = std::from_chars(text.begin() + colon + 1, text.end(), place.line);
    is_valid &= parsed.ptr == text.end() && place.line > 0;
  }
  if (!is_valid)
    throw BadInput(std::string(text), "expected FILE, or FILE:LINE with a line from 1 up");
  return place;
}

bool Place::holds(const std::vector<Location>& stack) const {
  return std::ranges::any_of(stack, [&](const Location& location) {
    if (line != 0 && line != location.line) return false;
    const std::string path = normal(location.file);
    return file.empty() || path == normal(file) || path.ends_with('/' + normal(file));
  });
}

}  // namespace sim
