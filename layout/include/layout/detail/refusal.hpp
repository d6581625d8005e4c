#pragma once

#include <cstdint>
#include <string>

#include <tcgen05/require.hpp>

namespace layout::detail {

using tcgen05::require;

/// Like a broken require(), but each `{}` in the reason shows one of the numbers that prove it.
template <class... Numbers>
TCGEN05_HOST_DEVICE void refuse([[maybe_unused]] const char* reason,
                                [[maybe_unused]] Numbers... witness) {
#ifdef __CUDA_ARCH__
  __trap();
#else
  std::string text = reason;
  (text.replace(text.find("{}"), 2, std::to_string(witness)), ...);
  throw std::invalid_argument(text);
#endif
}

TCGEN05_HOST_DEVICE constexpr std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  require(b == 0 || a <= INT64_MAX / b, "a layout's size and offsets must fit in 63 bits");
  return a * b;
}

TCGEN05_HOST_DEVICE constexpr std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  require(a <= INT64_MAX - b, "a layout's size and offsets must fit in 63 bits");
  return a + b;
}

}  // namespace layout::detail
