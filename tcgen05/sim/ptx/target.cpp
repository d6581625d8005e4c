#include "sim/ptx/target.hpp"

#include <charconv>

namespace sim::ptx {

std::optional<Target> Target::named(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  Target target;
  const auto [end, error] = std::from_chars(name.begin() + 3, name.end(), target.version);
  const std::string_view letter(end, name.end());
  if (letter == "a") target.scope = Scope::exact;
  if (letter == "f") target.scope = Scope::family;
  if (error != std::errc{} || (target.scope == Scope::portable && !letter.empty()))
    return std::nullopt;
  return target;
}

bool Target::runs_on(int arch) const {
  if (scope == Scope::exact) return version == arch;
  return version <= arch && (scope == Scope::portable || version / 10 == arch / 10);
}

std::string Target::suffix() const {
  constexpr const char* kLetters[] = {"", "f", "a"};
  return std::to_string(version) + kLetters[static_cast<int>(scope)];
}

}  // namespace sim::ptx
