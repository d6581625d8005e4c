#pragma once

#include <cstdint>

namespace sim {

/// The system keeps the first KiB of a CTA's shared memory.
inline constexpr std::uint32_t kReservedSharedBytes = 1024;
inline constexpr std::uint32_t kMaxSharedBytes = 227 * 1024;

}  // namespace sim
