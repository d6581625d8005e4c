#pragma once

#include <bit>
#include <cstdint>

#include <tcgen05/detail/config.hpp>

namespace fmha::detail {

/// Divides numbers below 2^31 by a multiplication and a shift.
class Divisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  explicit Divisor(int value = 1)
      : value_(value),
        shift_(31 + static_cast<int>(std::bit_width(static_cast<unsigned>(value - 1)))),
        multiplier_(
            static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) + value - 1) / value)) {}

  [[nodiscard]] TCGEN05_HOST_DEVICE int value() const { return value_; }

  [[nodiscard]] TCGEN05_HOST_DEVICE Result divide(int dividend) const {
    const auto quotient = static_cast<int>(
        std::uint64_t{static_cast<std::uint32_t>(dividend)} * multiplier_ >> shift_);
    return {.quotient = quotient, .remainder = dividend - quotient * value_};
  }

 private:
  int value_;
  int shift_;
  std::uint32_t multiplier_;
};

}  // namespace fmha::detail
