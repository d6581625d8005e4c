#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

namespace layout::cli {

using Json = nlohmann::ordered_json;

/// What a command found. The same facts make the table and the JSON.
struct Answer {
  Json facts;
  std::string text{};  // If empty, the facts are shown as a table.
  std::function<std::string()> draw{};
  bool is_fault = false;  // The question's answer is no.
};

/// Each field on a line, and each list of objects as columns.
std::string to_table(const Json& facts);

}  // namespace layout::cli
