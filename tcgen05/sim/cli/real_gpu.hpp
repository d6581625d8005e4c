#pragma once

#include <optional>

namespace sim {

/// The compute capability of the real GPU 0, as 10 * major + minor, if there is one.
std::optional<int> real_gpu_arch();

}  // namespace sim
