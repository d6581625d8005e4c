#include <stdexcept>
#include <string>

#include <layout/detail/refusal.hpp>

namespace layout::detail {

void throw_refusal(const char* reason, std::initializer_list<std::int64_t> witness) {
  std::string text = reason;
  for (const std::int64_t number : witness)
    text.replace(text.find("{}"), 2, std::to_string(number));
  throw std::invalid_argument(text);
}

}  // namespace layout::detail
