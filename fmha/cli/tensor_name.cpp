#include "tensor_name.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

namespace fmha::host {

std::size_t TensorName::index_in(const std::vector<std::string>& names) const {
  if (names.empty()) throw std::runtime_error("it holds no tensor");
  if (exact.empty() && names.size() == 1) return 0;
  const auto matches = [&](std::string name) {
    if (!exact.empty()) return name == exact;
    name.erase(0, name.rfind('.') + 1);
    for (char& letter : name) letter = std::tolower(static_cast<unsigned char>(letter));
    return std::ranges::count(usual, name) != 0;
  };
  const auto count = std::ranges::count_if(names, matches);
  if (count == 1) return std::ranges::find_if(names, matches) - names.begin();
  if (count > 1 && !exact.empty())
    throw std::runtime_error(fmt::format("it holds {} tensors named '{}'", count, exact));

  constexpr std::size_t kMaxListed = 12;
  const std::size_t listed = std::min(names.size(), kMaxListed);
  throw std::runtime_error(
      fmt::format("{}; name one of these as FILE:NAME: {}{}",
                  exact.empty() ? "it holds several tensors" : "it has no tensor '" + exact + "'",
                  fmt::join(std::span(names).first(listed), ", "),
                  listed < names.size() ? fmt::format(" and {} more", names.size() - listed) : ""));
}

}  // namespace fmha::host
