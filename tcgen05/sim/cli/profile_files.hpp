#pragma once

#include "sim/cli/command_line.hpp"

namespace sim {

/// Gathers the profiles that the program's processes have recorded, prints them, and writes the
/// files of --profile and --trace.
void write_profile_files(const Command& command);

}  // namespace sim
