#pragma once

#include <vector>

#include "sim/program/program.hpp"

namespace sim {

/// For each op, whether CTAs may use it to wait for each other or to share out work: a strong load
/// of global memory, or an atomic there whose result is read.
std::vector<bool> communicating_ops(const Program& program);

}  // namespace sim
