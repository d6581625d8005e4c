#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sim {

/// Refuses bad syntax by line and column, repeated keys, and deep nesting.
nlohmann::json parse_json(std::string_view text);

/// A JSON value and its place. Asking it for what it is not throws BadInput.
struct Node {
  const nlohmann::json& value;
  std::string place;

  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail_expecting(const std::string& what) const;

  /// A misspelt key must not be ignored.
  void allow_only(std::initializer_list<std::string_view> allowed) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] std::optional<Node> find(const std::string& key) const;
  [[nodiscard]] Node at(const std::string& key) const;
  [[nodiscard]] std::vector<Node> elements(std::size_t fewest, std::size_t most) const;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool flag() const;
  /// In two's complement.
  [[nodiscard]] std::uint64_t integer(std::int64_t lowest, std::uint64_t highest) const;
  /// Also takes "inf", "-inf" and "nan", which JSON has no numbers for.
  [[nodiscard]] double real() const;
};

}  // namespace sim
