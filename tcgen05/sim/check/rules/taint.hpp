#pragma once

#include <cstdint>
#include <vector>

#include "sim/machine/warp.hpp"

namespace sim {

/// Whether a word looks like poison, or like the NaN that arithmetic makes of it.
constexpr bool looks_poisoned(std::uint32_t word) {
  return word == UINT32_MAX || word >> 16 == 0x7FFF;
}

/// The lanes of a register whose value comes from unwritten memory.
struct Taint {
  LaneMask lanes = 0;
  std::uint8_t source = 0;  // Stands for the read.
  /// If not 0, only those lanes count whose value, of so many bits, looks poisoned when it is used.
  /// That follows values through loads, shuffles, MMAs and bit fields without modelling each.
  std::uint8_t test_bits = 0;
};

/// Follows values from unwritten memory through a warp's registers.
class RegisterTaint {
 public:
  /// How an op uses such values.
  struct Uses {
    Taint control{};  // In its guard, if it branches or touches memory; or in an address.
    Taint stored{};
    bool stores_poison = false;
  };

  explicit RegisterTaint(Warp& warp);

  /// Taints the results of an op that has just run, where they look poisoned.
  void taint_results(const Op& op, LaneMask lanes, std::uint8_t source);
  /// Carries taint from the sources of an op that is about to run to its results.
  Uses step(const Site& site);

 private:
  [[nodiscard]] Taint taint_of(const Arg& arg, LaneMask among) const;
  [[nodiscard]] Taint taint_of_sources(const Op& op, std::size_t first, std::size_t end) const;
  [[nodiscard]] Taint result_of(const Op& op, Taint sources) const;
  [[nodiscard]] LaneMask poisoned_lanes(const Arg& arg, LaneMask among, int bits) const;
  void set_results(const Op& op, LaneMask lanes, Taint taint);

  Warp& warp_;
  std::vector<Taint> slots_;
  int tainted_slots_ = 0;
};

}  // namespace sim
