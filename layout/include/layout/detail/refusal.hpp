#pragma once

#include <cstdint>
#include <initializer_list>

#include <tcgen05/detail/config.hpp>

namespace layout::detail {

// Out of line, since <stdexcept> takes longer to compile than the whole algebra.
[[noreturn]] void throw_refusal(const char* reason, std::initializer_list<std::int64_t> witness);

/// Each `{}` in the reason shows one of the numbers that prove it. Not constexpr, so reaching it in
/// a constant expression is an error.
template <class... Numbers>
TCGEN05_HOST_DEVICE void refuse([[maybe_unused]] const char* reason,
                                [[maybe_unused]] Numbers... witness) {
#ifdef __CUDA_ARCH__
  __trap();
#else
  throw_refusal(reason, {static_cast<std::int64_t>(witness)...});
#endif
}

TCGEN05_HOST_DEVICE constexpr void require(bool holds, const char* rule) {
  if (!holds) refuse(rule);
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
