#include "sim/io/json_node.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "sim/io/bad_input.hpp"

namespace sim {

using Json = nlohmann::json;

Json parse_json(std::string_view text) {
  constexpr int kMaxDepth = 32;
  std::vector<std::set<std::string>> open_objects;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMaxDepth)
      throw BadInput("", fmt::format("brackets nest more than {} deep", kMaxDepth));
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(parsed).second)
      throw BadInput("", fmt::format("an object has the key {} twice", parsed.dump()));
    return event == Json::parse_event_t::object_start ||
           event == Json::parse_event_t::array_start || event == Json::parse_event_t::key;
  };
  try {
    // With a callback, the library searches an object's parent each time that one ends, which takes
    // quadratic time. So the pass that checks keeps no values, and a second pass reads them.
    const Json discarded = Json::parse(text, watch);
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string message = error.what();  // It begins with "[json.exception.name] ".
    throw BadInput("", message.substr(message.find(' ') + 1));
  }
}

void Node::fail(const std::string& cause) const { throw BadInput(place, cause); }

void Node::fail_expecting(const std::string& what) const {
  constexpr std::size_t kMaxShown = 40;
  const std::string found = value.dump(-1, ' ', true);
  fail(fmt::format("expected {}, found {}{}", what, found.substr(0, kMaxShown),
                   found.size() > kMaxShown ? "..." : ""));
}

void Node::allow_only(std::initializer_list<std::string_view> allowed) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(allowed, key) == 0)
      fail(fmt::format("\"{}\" is not one of its keys: {}", key,
                       fmt::join(allowed.begin(), allowed.end(), ", ")));
  }
}

std::vector<std::string> Node::keys() const {
  if (!value.is_object()) fail_expecting("an object");
  std::vector<std::string> names;
  for (const auto& item : value.items()) names.push_back(item.key());
  return names;
}

std::optional<Node> Node::find(const std::string& key) const {
  if (!value.is_object()) fail_expecting("an object");
  const auto found = value.find(key);
  if (found == value.end()) return std::nullopt;
  return Node{.value = *found, .place = place.empty() ? key : place + '.' + key};
}

Node Node::at(const std::string& key) const {
  auto found = find(key);
  if (!found) fail(fmt::format("\"{}\" is missing", key));
  return std::move(*found);
}

std::vector<Node> Node::elements(std::size_t fewest, std::size_t most) const {
  if (!value.is_array() || value.size() < fewest || value.size() > most) {
    fail_expecting(fewest == most ? fmt::format("a list of {}", most)
                                  : fmt::format("a list of {} to {}", fewest, most));
  }
  std::vector<Node> nodes;
  for (const Json& element : value)
    nodes.push_back({.value = element, .place = fmt::format("{}[{}]", place, nodes.size())});
  return nodes;
}

std::string Node::text() const {
  std::string result = value.is_string() ? value.get<std::string>() : "";
  if (result.empty() || result.find('\0') != std::string::npos) fail_expecting("some text");
  return result;
}

bool Node::flag() const {
  if (!value.is_boolean()) fail_expecting("true or false");
  return value.get<bool>();
}

std::uint64_t Node::integer(std::int64_t lowest, std::uint64_t highest) const {
  const auto in_range = [&](auto number) {
    return std::cmp_greater_equal(number, lowest) && std::cmp_less_equal(number, highest);
  };
  // Programs write 128.0 for the result of a division. A double holds every integer below 2^53.
  if (const double number = value.is_number_float() ? value.get<double>() : NAN;
      std::abs(number) < 0x1p53 && number == std::trunc(number) &&
      in_range(static_cast<std::int64_t>(number))) {
    return static_cast<std::int64_t>(number);
  }
  if (!value.is_number_integer() ||
      !(value.is_number_unsigned() ? in_range(value.get<std::uint64_t>())
                                   : in_range(value.get<std::int64_t>()))) {
    fail_expecting(fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return value.get<std::uint64_t>();
}

double Node::real() const {
  if (value == "inf") return INFINITY;
  if (value == "-inf") return -INFINITY;
  if (value == "nan") return NAN;
  if (!value.is_number()) fail_expecting(R"(a number, "inf", "-inf" or "nan")");
  return value.get<double>();
}

}  // namespace sim
