#include "answer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace layout::cli {
namespace {

using Line = std::vector<std::string>;

std::string words(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (value.is_null()) return "none";
  if (!value.is_structured()) return value.dump();
  std::string text;
  for (const auto& [key, part] : value.items())
    text += (text.empty() ? "" : ", ") + (value.is_object() ? key + ' ' : "") + words(part);
  return text.empty() ? "none" : text;
}

// Underscores become spaces, except in CuTe's names for tensors, such as tStS_P.
std::string label(std::string key) {
  if (key.size() < 2 || std::isupper(static_cast<unsigned char>(key[1])) == 0)
    std::ranges::replace(key, '_', ' ');
  return key;
}

std::string aligned(const std::vector<Line>& lines) {
  std::vector<std::size_t> widths;
  for (const Line& line : lines) {
    widths.resize(std::max(widths.size(), line.size()));
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const Line& line : lines) {
    for (std::size_t i = 0; i + 1 < line.size(); ++i)
      text += fmt::format("{:{}}  ", line[i], widths[i]);
    text += line.back() + '\n';
  }
  return text;
}

std::string columns(const Json& records) {
  std::vector<Line> lines(1);
  for (const auto& [key, value] : records.front().items()) lines[0].push_back(label(key));
  for (const Json& record : records)
    std::ranges::transform(record, std::back_inserter(lines.emplace_back()), words);
  return aligned(lines);
}

}  // namespace

std::string to_table(const Json& facts) {
  std::vector<Line> fields;
  std::string tables;
  for (const auto& [key, value] : facts.items()) {
    if (value.is_array() && !value.empty() && value.front().is_object()) {
      tables += '\n' + columns(value);
    } else {
      fields.push_back({label(key), words(value)});
    }
  }
  return aligned(fields) + tables;
}

}  // namespace layout::cli
