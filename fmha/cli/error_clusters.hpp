#pragma once

#include <string>
#include <vector>

#include "host_problem.hpp"

namespace fmha::host {

/// Says, in a few lines, in which rows and columns results miss the reference, and which key tiles
/// account for that. `results.lse` may be empty.
std::vector<std::string> locate_errors(const Problem& problem, const Results<float>& results,
                                       const Results<double>& expected);

}  // namespace fmha::host
