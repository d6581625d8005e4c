#pragma once

#include <cstdint>
#include <vector>

#include "sim/program/program.hpp"

namespace sim {

/// Gives one function's virtual registers slots from `slot_count` up, and raises `slot_count`.
///
/// Registers that are never live together share a slot, so that a warp's state stays in the CPU's
/// cache. Copies between them are removed, as ptxas would: a copy of a register that an
/// asynchronous instruction has yet to write must not count as a use.
void assign_slots(std::vector<Op>& ops, std::uint32_t register_count, std::uint32_t& slot_count);

}  // namespace sim
