#pragma once

#include "sim/cli/command_line.hpp"
#include "sim/cli/launcher/description.hpp"

namespace sim {

/// Throws BadInput if the command would write over a file that it reads, or write one file twice.
/// `launch` is null unless it runs a launch description.
void protect_inputs(const Command& command, const launcher::Description* launch);

}  // namespace sim
