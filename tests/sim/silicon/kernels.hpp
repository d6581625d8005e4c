#pragma once

#include "sim/silicon/source.hpp"

namespace silicon {

inline constexpr int kThreads = 64 * kThreadsPerCta;
/// For each thread of a form without a box.
inline constexpr int kResultWords = 8;
inline constexpr int kWordOfR32 = 2;

struct Trial {
  std::vector<uint64_t> operands;
  std::vector<uint64_t> results;
};

/// Runs a form on edge and random operands, which are the same each time.
Trial run(const Form& form);

}  // namespace silicon
