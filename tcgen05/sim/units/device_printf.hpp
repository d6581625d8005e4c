#pragma once

#include <cstdint>
#include <string>

#include "sim/machine/warp.hpp"

namespace sim {

/// The zero-terminated string at a generic address.
std::string read_string(Warp& warp, int lane, std::uint64_t address);

/// What device-side `printf` prints, given the generic addresses of its format and its arguments.
std::string format_printf(Warp& warp, int lane, std::uint64_t format, std::uint64_t arguments);

}  // namespace sim
