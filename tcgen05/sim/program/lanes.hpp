#pragma once

#include <bit>
#include <cstdint>

namespace sim {

inline constexpr int kWarpLanes = 32;

using LaneMask = std::uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr int first_lane(LaneMask lanes) { return std::countr_zero(lanes); }

/// The set bits of a mask, for a range-based loop.
class SetBits {
 public:
  explicit constexpr SetBits(std::uint32_t mask) : rest_(mask) {}

  [[nodiscard]] constexpr SetBits begin() const { return *this; }
  [[nodiscard]] static constexpr SetBits end() { return SetBits(0); }
  constexpr int operator*() const { return std::countr_zero(rest_); }
  constexpr void operator++() { rest_ &= rest_ - 1; }
  constexpr bool operator==(const SetBits&) const = default;

 private:
  std::uint32_t rest_;
};

}  // namespace sim
