#pragma once

#include <cstdint>
#include <string>

#include "sim/machine/launch.hpp"

// Addresses, as the program's source names them.
namespace sim {

/// "`tile` + 128 (shared address 1152)", or only the address if no variable holds it.
std::string name_shared(const Program& program, std::uint64_t address);

/// "bytes 0..127 of `out`", where `out` is a device variable, or a kernel's argument that points
/// into the allocation.
std::string name_global(const Launch& launch, std::uint64_t begin, std::uint64_t end);

}  // namespace sim
