#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sim {

struct Arch {
  std::string_view name;
  int version;  // 10 * major + minor
  int sms;      // As on its best-known card.
};

inline constexpr std::array kArchs{Arch{.name = "sm_100a", .version = 100, .sms = 148},
                                   Arch{.name = "sm_103a", .version = 103, .sms = 148},
                                   Arch{.name = "sm_110a", .version = 110, .sms = 20},
                                   Arch{.name = "sm_90a", .version = 90, .sms = 132}};

/// The first architecture whose version passes a test, or null.
template <class Predicate>
const Arch* first_arch_that(Predicate holds) {
  for (const Arch& arch : kArchs) {
    if (holds(arch.version)) return &arch;
  }
  return nullptr;
}

struct Options {
  int arch = kArchs[0].version;
  int sms = kArchs[0].sms;
  std::uint64_t seed = 0;
  bool pedantic = false;
  bool checks = true;
};

}  // namespace sim
