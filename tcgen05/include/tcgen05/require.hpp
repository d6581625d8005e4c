/// @file
/// One way to state a rule for compile time, the host and the device.
#pragma once

#include <stdexcept>

#include <tcgen05/detail/config.hpp>

namespace tcgen05 {
namespace detail {

// Not constexpr, so reaching it in a constant expression is an error at the rule's line.
TCGEN05_HOST_DEVICE inline void rule_is_broken([[maybe_unused]] const char* rule) {
#ifdef __CUDA_ARCH__
  __trap();
#else
  throw std::invalid_argument(rule);
#endif
}

}  // namespace detail

/// A broken rule stops the compiler in a constant expression, throws `std::invalid_argument` on
/// the host, and traps on the device.
TCGEN05_HOST_DEVICE constexpr void require(bool holds, const char* rule) {
  if (!holds) detail::rule_is_broken(rule);
}

}  // namespace tcgen05
